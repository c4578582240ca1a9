"""A Redfish service: TLS, the login, and requests that never leave its host.

The redfish library builds the requests. Its defaults would skip TLS checks, retry a command ten times, and carry the
session's token along any redirect, so it is given our HTTP session.
"""

import base64
import functools
import logging
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

from redfish.rest.v1 import HttpClient, RetriesExhaustedError

from fencing_drivers import _config, _http
from fencing_drivers._json import dig, parse
from fencing_drivers.contract import Attempt, ConfigError, DriverError, LoginRefused, Unreachable

ROOT = "/redfish/v1/"
_MAX_REDIRECTS = 3

# At debug level the library logs the session's token.
logging.getLogger("redfish").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: dict[str, Any] | None

    @property
    def retry_after(self) -> float:
        return _http.retry_after(self.headers.get("retry-after"))


class Service:
    def __init__(
        self, where: _config.Place, secure: bool, options: Mapping[str, str], secret: Mapping[str, str]
    ) -> None:
        self._auth = _config.choice(options, "auth", "auto", "session", "basic")
        self._login: tuple[str, str] | None = None
        if "username" in secret or "password" in secret or "auth" in options:
            self._login = (_config.need(secret, "username"), _config.need(secret, "password"))
        if not secure and "fingerprint" in options:
            raise ConfigError("the option fingerprint needs TLS: use redfish://, not redfish+http://")
        self._hint = _config.login_hint(secret) if self._login else " (no username and password were given)"
        self._origin = f"{'https' if secure else 'http'}://{where}"
        self._adapter = _http.Adapter(_tls(options, secret) if secure else {})
        self._client = HttpClient(self._origin, max_retry=0, check_connectivity=False)
        self._client._session = self._session = _http.Session(self._adapter)
        self._session.trust_env = False  # a proxy that is meant for the internet gets no BMC's login
        self._logged_in = False
        self._token_worked = False
        self._root: dict[str, Any] | None = None

    def get(self, attempt: Attempt, link: object) -> dict[str, Any]:
        reply = self.request(attempt, "GET", link)
        if reply.status != 200:
            raise self.error(reply, f"GET {link}")
        if reply.body is None:
            raise DriverError(f"the BMC's answer to GET {link} is not a JSON object")
        return reply.body

    def root(self, attempt: Attempt) -> dict[str, Any]:
        return self._root or self.get(attempt, ROOT)

    def request(self, attempt: Attempt, method: str, link: object, body: object = None) -> Reply:
        if not self._logged_in:
            self._log_in(attempt)
        reply = self._send(attempt, method, link, body)
        if reply.status == 401:
            expired = self._token_worked
            self._forget()
            if expired:
                raise Unreachable("the BMC ended the session")
            raise self.error(reply, method)
        self._token_worked = bool(self._client.get_session_key())
        return reply

    def error(self, reply: Reply, what: str) -> DriverError:
        if reply.status == 401:
            return LoginRefused(f"the BMC refused the login{self._hint}")
        said = dig(reply.body, "error", "@Message.ExtendedInfo", 0, "Message") or dig(reply.body, "error", "message")
        message = f"the BMC answered {what} with HTTP {reply.status}" + (f": {said}" if isinstance(said, str) else "")
        if token := self._client.get_session_key():
            message = message.replace(token, "***")
        return LoginRefused(message) if reply.status == 403 else DriverError(message, retry_after=reply.retry_after)

    def close(self, attempt: Attempt) -> None:
        with self._session, suppress(DriverError):
            if location := self._client.get_session_location():
                self._send(attempt, "DELETE", location)

    def _log_in(self, attempt: Attempt) -> None:
        if self._login and (self._auth == "basic" or not self._open_session(attempt, *self._login)):
            pair = ":".join(self._login).encode(errors="surrogateescape")
            self._client.set_authorization_key(f"Basic {base64.b64encode(pair).decode()}")
        self._logged_in = True

    def _open_session(self, attempt: Attempt, username: str, password: str) -> bool:
        root = self._send(attempt, "GET", ROOT)
        if root.status not in (200, 401):
            raise self.error(root, f"GET {ROOT}")
        self._root = root.body if root.status == 200 else None
        sessions = dig(self._root, "Links", "Sessions", "@odata.id")
        if not sessions and self._auth == "auto":
            return False
        login = {"UserName": username, "Password": password}
        reply = self._send(attempt, "POST", sessions or f"{ROOT}SessionService/Sessions", login)
        token = reply.headers.get("x-auth-token", "")
        if 200 <= reply.status < 300 and re.fullmatch(r"[!-~]+", token):
            self._client.set_session_key(token)
            self._client.set_session_location(reply.headers.get("location") or dig(reply.body, "@odata.id"))
            return True
        if reply.status == 401 or self._auth == "session":
            raise self.error(reply, "the login")
        # A BMC whose sessions are all taken still serves basic authentication.
        return False

    def _forget(self) -> None:
        self._logged_in = self._token_worked = False
        self._client.set_session_key(None)
        self._client.set_session_location(None)
        self._client.set_authorization_key(None)

    def _send(self, attempt: Attempt, method: str, link: object, body: object = None) -> Reply:
        self._adapter.attempt = attempt
        path = self._path(link, ROOT)
        for _ in range(_MAX_REDIRECTS + 1):
            try:
                raw = self._client._rest_request(path, method, body=body, headers={"Accept": "application/json"})
            except RetriesExhaustedError as error:
                raise error.__cause__ or error from None
            reply = Reply(raw.status, {name.lower(): value for name, value in raw.getheaders()}, parse(raw.read))
            if reply.status not in ((301, 302, 303, 307, 308) if method == "GET" else (307, 308)):
                return reply
            path = self._path(reply.headers.get("location"), path)
        raise DriverError(f"the BMC redirected {method} {link} more than {_MAX_REDIRECTS} times")

    def _path(self, link: object, base: str) -> str:
        """Where a link leads on this service. The login goes with every request, so no link may lead elsewhere."""
        if not isinstance(link, str) or not link:
            raise DriverError("the BMC's answer lacks a link that Redfish requires")
        try:
            ours, theirs = urlsplit(self._origin), urlsplit(urljoin(self._origin + base, link))
            port = theirs.port or {"http": 80, "https": 443}.get(theirs.scheme)
        except ValueError:
            raise DriverError(f"the BMC gave a malformed link: {link}") from None
        if (theirs.scheme, theirs.hostname, port) != (ours.scheme, ours.hostname, ours.port):
            raise ConfigError(f"the BMC points to another host, port or scheme, which gets no login: {link}")
        return "/" + theirs.path.lstrip("/") + (f"?{theirs.query}" if theirs.query else "")


def _tls(options: Mapping[str, str], secret: Mapping[str, str]) -> dict[str, Any]:
    insecure = _config.choice(options, "insecure", "false", "true") == "true"
    if "fingerprint" in options:
        digest = re.sub(r"^sha-?256[:=]|:", "", options["fingerprint"].strip().lower())
        if not re.fullmatch(r"[0-9a-f]{64}", digest):
            raise ConfigError("the option fingerprint must be the certificate's SHA-256 digest, as 64 hex digits")
        if insecure:
            raise ConfigError("the options fingerprint and insecure exclude each other")
        return {"ssl_context": _context(False, None), "cert_reqs": "CERT_NONE", "assert_fingerprint": digest}
    if insecure:
        return {"ssl_context": _context(False, None), "cert_reqs": "CERT_NONE"}
    return {"ssl_context": _context(True, secret.get("ca.crt")), "cert_reqs": "CERT_REQUIRED"}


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
            context.load_verify_locations(cadata=authority)
        except (ssl.SSLError, ValueError, TypeError):
            raise ConfigError("the secret's ca.crt is not a certificate in PEM form") from None
    return context
