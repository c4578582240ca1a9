"""Built-in drivers send HTTP through `request`, except when a cloud library looks up its own credentials. Rules:

- Time: a request has what is left of the call, is written only through the call's gate, and is never retried here.
- Size: a reply may have 1 MiB, after decompression.
- Redirects: up to three are followed, and only to the same scheme, host and port, since the login goes along.
- Redaction: if an error reply echoes the request's token, the token is removed. `_redact.py` does the rest.
"""

import email.utils
import http.client
import ssl
import time
from collections.abc import Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

import urllib3
from urllib3.connection import HTTPConnection

from fencing_drivers._config import IDLE_LIMIT
from fencing_drivers._sockets import abort
from fencing_drivers.contract import Attempt, ConfigError, DriverError, Unreachable

_MAX_REPLY = 1 << 20
_MAX_REDIRECTS = 3
_TOKEN_HEADERS = ("authorization", "x-auth-token", "x-amz-security-token")
# urllib3 has no way to hand a value to the connection that it picks for a request.
_current: ContextVar[tuple[Attempt, ExitStack]] = ContextVar("request")


@dataclass(frozen=True)
class Response:
    status_code: int
    headers: Mapping[str, str]
    """By their names in lower case."""
    content: bytes


class GatedConnection(HTTPConnection):
    """The class that a pool must use for its connections."""

    used_at = 0.0

    @property
    def is_connected(self) -> bool:
        return time.monotonic() - self.used_at < IDLE_LIMIT and super().is_connected

    def send(self, data: Any) -> None:
        # Connecting can be slow, so it comes before the gate.
        if self.sock is None:
            self.connect()
        attempt, scope = _current.get()
        sock, self.used_at = self.sock, time.monotonic()
        scope.enter_context(attempt.interrupting(lambda: abort(sock)))
        with attempt.sending():
            super().send(data)


def request(
    attempt: Attempt, pool: urllib3.HTTPConnectionPool, method: str, url: str, headers: Mapping[str, Any], body: Any
) -> Response:
    for _ in range(_MAX_REDIRECTS + 1):
        response = _request_once(attempt, pool, method, url, headers, body)
        if response.status_code not in ((301, 302, 303, 307, 308) if method == "GET" else (307, 308)):
            return response
        url = follow(url, response.headers.get("location"))
    raise DriverError(f"the device redirected {method} {urlsplit(url).path} more than {_MAX_REDIRECTS} times")


def follow(url: str, link: object) -> str:
    """The URL that a link on the page `url` leads to. Raises if that is on another server."""
    if not isinstance(link, str) or not link:
        raise DriverError("the device's answer lacks a link that it must have")
    try:
        here, there = urlsplit(url), urlsplit(urljoin(url, link))
        servers = {
            (one.scheme, one.hostname, one.port or (443 if one.scheme == "https" else 80)) for one in (here, there)
        }
    except ValueError:
        raise DriverError(f"the device gave a malformed link: {link}") from None
    if len(servers) > 1:
        raise ConfigError(f"the device points to another host, port or scheme, and we send no login there: {link}")
    path = "/" + there.path.lstrip("/") + (f"?{there.query}" if there.query else "")
    return f"{here.scheme}://{here.netloc}" + quote(path, safe="%/?&=:@!$'()*+,;", errors="replace")


def retry_after(header: str | None) -> float:
    """The seconds that a `Retry-After` header asks for, whether it gives a count or a date."""
    text = (header or "").strip()
    if text.isascii() and text.isdigit():
        return float(text[:9])
    try:
        return max(0.0, email.utils.parsedate_to_datetime(text).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0.0


def _request_once(
    attempt: Attempt, pool: urllib3.HTTPConnectionPool, method: str, url: str, headers: Mapping[str, Any], body: Any
) -> Response:
    parts = urlsplit(url)
    # A proxy that carries plain HTTP needs the whole URL.
    target = url if pool.proxy and parts.scheme == "http" else parts.path + (f"?{parts.query}" if parts.query else "")
    with ExitStack() as scope:
        scope.callback(_current.reset, _current.set((attempt, scope)))
        try:
            reply = pool.urlopen(
                *(method, target or "/", body, headers),
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=attempt.remaining(),
                preload_content=False,
            )
            content = _read(reply)
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise _explain(error, parts.netloc) from None
    if reply.status >= 400:
        content = _without_tokens(content, headers)
    return Response(reply.status, {name.lower(): value for name, value in reply.headers.itermerged()}, content)


def _read(reply: urllib3.BaseHTTPResponse) -> bytes:
    content = bytearray()
    for chunk in reply.stream(1 << 16, decode_content=True):
        content += chunk
        if len(content) > _MAX_REPLY:
            reply.close()
            raise DriverError(f"the reply is larger than {_MAX_REPLY >> 20} MiB")
    reply.release_conn()
    return bytes(content)


def _without_tokens(content: bytes, headers: Mapping[str, Any]) -> bytes:
    for name, value in headers.items():
        words = (value if isinstance(value, bytes) else str(value).encode()).split()
        if name.lower() in _TOKEN_HEADERS and words and len(words[-1]) > 3:
            content = content.replace(words[-1], b"***")
    return content


def _explain(error: BaseException, host: str) -> DriverError:
    """The innermost error is the one that a person can act on."""
    for _ in range(10):
        if isinstance(error, ssl.SSLCertVerificationError):
            return ConfigError(f"the TLS certificate of {host} is not trusted: {error.verify_message}")
        if isinstance(error, http.client.IncompleteRead):
            return Unreachable(f"the reply from {host} broke off")
        if not (inner := error.__cause__ or error.__context__):
            break
        error = inner
    return Unreachable(f"cannot reach {host}: {getattr(error, 'strerror', None) or error}")
