"""The adapter for the `redfish` library, and the only file that uses its private parts. It is pinned exactly.

The library builds the requests. By default it would skip TLS checks, retry a command ten times, and carry the login
along any redirect, so its HTTP session is replaced by `_http.request`.
"""

import logging
from dataclasses import dataclass
from typing import Any

import urllib3
from redfish.rest.v1 import HttpClient, RetriesExhaustedError

from fencing_drivers import _http
from fencing_drivers._json import parse
from fencing_drivers.contract import Attempt

# At debug level the library logs the session's token.
logging.getLogger("redfish").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: dict[str, Any] | None

    @property
    def retry_after(self) -> float:
        return _http.retry_after(self.headers.get("retry-after"))


class Client:
    def __init__(self, origin: str, pool: urllib3.HTTPConnectionPool) -> None:
        self._origin = origin
        self._transport = _Transport(pool)
        self._library = HttpClient(origin, max_retry=0, check_connectivity=False)
        self._library._session = self._transport

    def send(self, attempt: Attempt, method: str, link: object, login: dict[str, str], body: object = None) -> Reply:
        """`link` is as the service gave it, and `login` holds the headers that authenticate the request."""
        path = _http.follow(f"{self._origin}/redfish/v1/", link).removeprefix(self._origin)
        self._transport.attempt = attempt
        try:
            raw = self._library._rest_request(path, method, body=body, headers={"Accept": "application/json", **login})
        except RetriesExhaustedError as error:
            raise error.__cause__ or error from None
        return Reply(raw.status, dict(raw.getheaders()), parse(raw.read))

    def close(self) -> None:
        self._transport.pool.close()


class _Transport:
    """Stands where the library expects a `requests` session."""

    attempt: Attempt

    def __init__(self, pool: urllib3.HTTPConnectionPool) -> None:
        self.pool = pool

    def request(self, method: str, url: str, data: str | None, headers: dict[str, str], **_: object) -> _http.Response:
        return _http.request(self.attempt, self.pool, method, url, headers, data)
