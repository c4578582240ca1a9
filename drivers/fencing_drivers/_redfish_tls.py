"""The connection to a Redfish service: how its certificate is trusted, and which TLS versions it may use.

No proxy is ever used, whatever the environment says.
"""

import functools
import hashlib
import re
import ssl
import warnings
from collections.abc import Mapping
from typing import Any

import urllib3

from fencing_drivers import _config, _http
from fencing_drivers.contract import ConfigError, Unreachable

# OpenSSL's reasons for a handshake that failed because the other side is too old.
_TOO_OLD = re.compile(
    r"UNSUPPORTED_PROTOCOL|PROTOCOL_VERSION|HANDSHAKE_FAILURE|INSUFFICIENT_SECURITY|LEGACY_RENEGOTIATION|LEGACY_SIGALG"
    r"|DH_KEY_TOO_SMALL|WRONG_SIGNATURE_TYPE"
)
_WEAK_CERTIFICATE = (66, 67, 68)  # X509_V_ERR_EE_KEY_TOO_SMALL, _CA_KEY_TOO_SMALL and _CA_MD_TOO_WEAK
_LEGACY_SERVER_CONNECT = 0x4  # the ssl module has a name for it only from Python 3.12
_USE_LEGACY = 'If its firmware cannot be updated, set the option legacyTLS: "true"'


def pool(
    where: _config.Place, secure: bool, options: Mapping[str, str], secret: Mapping[str, str]
) -> urllib3.HTTPConnectionPool:
    """A pool of one kept-alive connection, for `_http.request`."""
    fingerprint = _fingerprint(options) if "fingerprint" in options else None
    insecure, legacy = _config.flag(options, "insecure"), _config.flag(options, "legacyTLS")
    if not secure and (fingerprint or legacy):
        name = "fingerprint" if fingerprint else "legacyTLS"
        raise ConfigError(f"the option {name} needs TLS: use redfish://, not redfish+http://")
    if fingerprint and insecure:
        raise ConfigError("the options fingerprint and insecure exclude each other")
    if not secure:
        return _PlainPool(where.host, where.port)
    verify = not (insecure or fingerprint)
    context = _context(verify, secret.get("ca.crt") if verify else None, legacy)
    return _TlsPool(where.host, where.port, context=context, fingerprint=fingerprint, legacy=legacy)


class _TlsConnection(_http.GatedConnection):
    """urllib3's own TLS would change the shared context, and warn of `insecure` at every request."""

    def __init__(self, *, context: ssl.SSLContext, fingerprint: str | None, legacy: bool, **settings: Any) -> None:
        super().__init__(**settings)
        self.default_port = 443  # type: ignore[misc]
        self._tls, self._fingerprint, self._legacy = context, fingerprint, legacy

    def connect(self) -> None:
        super().connect()
        place = _config.Place(self.host, self.port, "")
        try:
            self.sock = secure = self._tls.wrap_socket(self.sock, server_hostname=self.host.partition("%")[0])
        except (ssl.SSLEOFError, ConnectionResetError):
            # An old TLS library may hang up without saying why, but so may a BMC that is restarting.
            hint = "" if self._legacy else f", as it may if its TLS is too old. {_USE_LEGACY}"
            raise Unreachable(f"{place} hung up during the TLS handshake{hint}") from None
        except ssl.SSLError as error:
            weak = getattr(error, "verify_code", None) in _WEAK_CERTIFICATE
            if not self._legacy and (weak or _TOO_OLD.search(str(error))):
                why = getattr(error, "verify_message", None) or error.reason
                raise ConfigError(f"{place} offers only TLS that is too old or weak ({why}). {_USE_LEGACY}") from None
            raise
        if self._fingerprint and hashlib.sha256(secure.getpeercert(True) or b"").hexdigest() != self._fingerprint:
            raise ConfigError(f"the TLS certificate of {place} does not match the option fingerprint")


class _PlainPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _http.GatedConnection


class _TlsPool(urllib3.HTTPConnectionPool):
    scheme = "https"
    ConnectionCls = _TlsConnection


def _fingerprint(options: Mapping[str, str]) -> str:
    digest = re.sub(r"^sha-?256( fingerprint)?[:=]|:", "", options["fingerprint"].strip().lower())
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ConfigError("the option fingerprint must be the certificate's SHA-256 digest, as 64 hex digits")
    return digest


@functools.lru_cache(maxsize=16)
def _context(verify: bool, authority: str | None, legacy: bool) -> ssl.SSLContext:
    """Shared between devices: the system's authorities take a megabyte and tens of milliseconds to load."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if legacy:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            context.minimum_version = ssl.TLSVersion.TLSv1
        context.set_ciphers("ALL:!aNULL:!eNULL:@SECLEVEL=0")
        context.options |= _LEGACY_SERVER_CONNECT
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
