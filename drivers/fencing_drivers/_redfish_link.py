"""One kept-alive connection to a BMC, in the place of the redfish library's HTTP session.

It can reach no other host, whatever a link, a redirect or a proxy setting says, and writes only through the attempt's
gate. It also takes half the processor time of requests, which counts when a whole rack is fenced at once.
"""

import functools
import hashlib
import http.client
import re
import socket
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote

from urllib3.util import wait_for_read

from fencing_drivers import _config, _http
from fencing_drivers._sockets import abort
from fencing_drivers.contract import Attempt, ConfigError

_IDLE_LIMIT = _config.IDLE_LIMIT


@dataclass(frozen=True)
class Response:
    """What the redfish library reads of a requests response."""

    status_code: int
    headers: dict[str, str]
    content: bytes


class Link:
    """Set `attempt` before each use."""

    attempt: Attempt

    def __init__(
        self, where: _config.Place, secure: bool, options: Mapping[str, str], secret: Mapping[str, str]
    ) -> None:
        self.origin = f"{'https' if secure else 'http'}://{where}"
        self._place = where
        self._fingerprint = _fingerprint(options) if "fingerprint" in options else None
        insecure = _config.choice(options, "insecure", "false", "true") == "true"
        if self._fingerprint and not secure:
            raise ConfigError("the option fingerprint needs TLS: use redfish://, not redfish+http://")
        if self._fingerprint and insecure:
            raise ConfigError("the options fingerprint and insecure exclude each other")
        verify = not (insecure or self._fingerprint)
        self._tls = _context(verify, secret.get("ca.crt") if verify else None) if secure else None
        self._connection = http.client.HTTPConnection(where.host, where.port)
        self._connection.default_port = 443 if secure else 80
        self._connection.auto_open = False
        self._used_at = 0.0

    def request(self, method: str, url: str, data: str | None, headers: dict[str, str], **_: object) -> Response:
        path = quote(url.removeprefix(self.origin), safe="%/?&=:@!$'()*+,;", errors="replace")
        try:
            sock = self._socket()
            sock.settimeout(self.attempt.remaining())
            with self.attempt.interrupting(lambda: abort(sock)):
                with self.attempt.sending():
                    self._connection.request(method, path, data, headers)
                with self._connection.getresponse() as reply:
                    body = _http.limited(iter(lambda: reply.read(1 << 16), b""))
                    if reply.length:
                        raise ConnectionError("the reply broke off")
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | http.client.HTTPException):
                raise _http.explain(error, str(self._place)) from None
            raise
        self._used_at = time.monotonic()
        return Response(reply.status, {name.lower(): value for name, value in reply.getheaders()}, body)

    def close(self) -> None:
        self._connection.close()

    def _socket(self) -> socket.socket:
        sock: socket.socket | None = self._connection.sock
        if sock and time.monotonic() - self._used_at < _IDLE_LIMIT and not wait_for_read(sock, 0):
            return sock
        self.close()
        host = self._place.host
        self._connection.sock = sock = socket.create_connection((host, self._place.port), self.attempt.remaining())
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not self._tls:
            return sock
        sock.settimeout(self.attempt.remaining())
        self._connection.sock = secure = self._tls.wrap_socket(sock, server_hostname=host.partition("%")[0].rstrip("."))
        if self._fingerprint and hashlib.sha256(secure.getpeercert(True) or b"").hexdigest() != self._fingerprint:
            raise ConfigError(f"the TLS certificate of {self._place} does not match the option fingerprint")
        return secure


def _fingerprint(options: Mapping[str, str]) -> str:
    digest = re.sub(r"^sha-?256( fingerprint)?[:=]|:", "", options["fingerprint"].strip().lower())
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ConfigError("the option fingerprint must be the certificate's SHA-256 digest, as 64 hex digits")
    return digest


@functools.lru_cache(maxsize=16)
def _context(verify: bool, authority: str | None) -> ssl.SSLContext:
    """Shared between devices: the system's authorities take a megabyte and tens of milliseconds to load."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority is None:
        context.load_default_certs()
    else:
        # ca.crt may be an intermediate authority, or the BMC's own certificate.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            # The ssl module takes only ASCII, and a bundle's comments name authorities in their own languages.
            context.load_verify_locations(cadata=authority.encode("ascii", "ignore").decode())
        except (ssl.SSLError, ValueError):
            raise ConfigError("the secret's ca.crt is not a certificate in PEM form") from None
    return context
