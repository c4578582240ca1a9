"""A Redfish service: TLS, the login, and requests that never leave its host.

The redfish library builds the requests. Its defaults would skip TLS checks, retry a command ten times, and carry the
session's token along any redirect, so it is given our own connection.
"""

import base64
import logging
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

from redfish.rest.v1 import HttpClient, RetriesExhaustedError

from fencing_drivers import _config, _http
from fencing_drivers._json import dig, parse
from fencing_drivers._redfish_link import Link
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
        self._hint = _config.login_hint(secret) if self._login else " (no username and password were given)"
        self._link = Link(where, secure, options, secret)
        self._origin = self._link.origin
        self._client = HttpClient(self._origin, max_retry=0, check_connectivity=False)
        self._client._session = self._link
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
        self._log_in(attempt)
        return self._root or self.get(attempt, ROOT)

    def request(self, attempt: Attempt, method: str, link: object, body: object = None) -> Reply:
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
        with closing(self._link), suppress(DriverError):
            if location := self._client.get_session_location():
                self._send(attempt, "DELETE", location)

    def _log_in(self, attempt: Attempt) -> None:
        if self._logged_in:
            return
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
        self._link.attempt = attempt
        path = self._path(link, ROOT)
        for _ in range(_MAX_REDIRECTS + 1):
            try:
                raw = self._client._rest_request(path, method, body=body, headers={"Accept": "application/json"})
            except RetriesExhaustedError as error:
                raise error.__cause__ or error from None
            reply = Reply(raw.status, dict(raw.getheaders()), parse(raw.read))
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
