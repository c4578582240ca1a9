"""The HTTP session under the cloud drivers, whichever library builds the requests, and what Redfish shares of it.

It writes only through the attempt's gate, never retries or follows a redirect, and limits the size of a reply.
"""

import email.utils
import ssl
import time
from collections.abc import Iterable
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection, HTTPSConnection

from fencing_drivers._sockets import abort
from fencing_drivers.contract import Attempt, ConfigError, DriverError, Unreachable

MAX_REPLY = 1 << 20
_request: ContextVar[tuple[Attempt, ExitStack]] = ContextVar("request")


class _Gated(HTTPConnection):
    def send(self, data: Any) -> None:
        # Connecting can be slow, so it comes before the gate.
        if self.sock is None:
            self.connect()
        attempt, scope = _request.get()
        sock = self.sock
        scope.enter_context(attempt.interrupting(lambda: abort(sock)))
        with attempt.sending():
            super().send(data)


class _GatedTls(_Gated, HTTPSConnection):
    pass


class Adapter(HTTPAdapter):
    """Set `attempt` before each use."""

    attempt: Attempt

    def __init__(self) -> None:
        super().__init__(pool_connections=2, pool_maxsize=1, max_retries=0)

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        conn.ConnectionCls = _GatedTls if conn.scheme == "https" else _Gated
        super().cert_verify(conn, url, verify, cert)  # type: ignore[no-untyped-call]

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        kwargs["timeout"] = self.attempt.remaining()
        host = urllib3.util.parse_url(request.url or "").netloc
        with ExitStack() as scope:
            scope.callback(_request.reset, _request.set((self.attempt, scope)))
            try:
                response = super().send(request, *args, **kwargs)
                with response:
                    response._content = limited(response.iter_content(1 << 16))
                return response
            except (OSError, urllib3.exceptions.HTTPError) as error:
                raise explain(error, host) from None


class Session(requests.Session):
    def __init__(self, adapter: Adapter) -> None:
        super().__init__()
        self.mount("http://", adapter)
        self.mount("https://", adapter)
        # With no `auth` of its own, requests would replace a driver's login with one from ~/.netrc.
        self.auth = lambda request: request

    def get_redirect_target(self, resp: requests.Response) -> None:
        return None


def retry_after(header: str | None) -> float:
    """The seconds that a `Retry-After` header asks for, whether it gives a count or a date."""
    text = (header or "").strip()
    if text.isascii() and text.isdigit():
        return float(text[:9])
    try:
        return max(0.0, email.utils.parsedate_to_datetime(text).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0.0


def limited(chunks: Iterable[bytes]) -> bytes:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > MAX_REPLY:
            raise DriverError(f"the reply is larger than {MAX_REPLY >> 20} MiB")
    return bytes(body)


def explain(error: BaseException, host: str | None) -> DriverError:
    """The innermost error is the one that a person can act on."""
    for _ in range(10):
        if isinstance(error, ssl.SSLCertVerificationError):
            return ConfigError(f"the TLS certificate of {host} is not trusted: {error.verify_message}")
        if not (inner := error.__cause__ or error.__context__):
            break
        error = inner
    return Unreachable(f"cannot reach {host}: {getattr(error, 'strerror', None) or error}")
