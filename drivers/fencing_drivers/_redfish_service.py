"""Logging in to a Redfish service, and turning its error replies into our errors.

Basic authentication goes with each request, so it costs no round trip, and is tried first. If it is refused, one
session login follows. So a wrong password costs two failed logins at most.
"""

import base64
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from fencing_drivers import _config, _redfish_tls
from fencing_drivers._errors import SessionExpired
from fencing_drivers._json import dig
from fencing_drivers._redfish_library import Client, Reply
from fencing_drivers.contract import Attempt, DriverError, LoginRefused, Unreachable

ROOT = "/redfish/v1/"
_REFUSALS = (400, 401, 403)  # BMCs answer a wrong password with any of these
_BUSY = (429, 503)
_GATEWAY_FAILED = (502, 504)


class Service:
    def __init__(
        self, where: _config.Place, secure: bool, options: Mapping[str, str], secret: Mapping[str, str]
    ) -> None:
        self._auth = _config.choice(options, "auth", "auto", "session", "basic")
        self._login: tuple[str, str] | None = None
        if "username" in secret or "password" in secret or "auth" in options:
            self._login = (_config.need(secret, "username"), _config.need(secret, "password"))
        self._hint = _config.login_hint(secret) if self._login else " (no username and password were given)"
        pool = _redfish_tls.pool(where, secure, options, secret)
        self._client = Client(f"{'https' if secure else 'http'}://{where}", pool)
        self._needs_session = self._auth == "session"
        self._token = ""
        self._served: set[str] = set()  # the links that the token has worked for
        self._session_link: object = None

    def get(self, attempt: Attempt, link: object) -> dict[str, Any]:
        return _document(self.request(attempt, "GET", link, _REFUSALS), link)

    def find(self, attempt: Attempt, link: str) -> dict[str, Any] | None:
        """Like `get`, but None if the service has no such page."""
        reply = self.request(attempt, "GET", link, _REFUSALS)
        return None if reply.status == 404 else _document(reply, link)

    def request(
        self, attempt: Attempt, method: str, link: object, refusals: tuple[int, ...] = (401,), body: object = None
    ) -> Reply:
        """`refusals` are the statuses that mean a wrong login in answer to this request."""
        if not self._needs_session:
            reply = self._client.send(attempt, method, link, self._basic(), body)
            if reply.status not in (refusals if self._login else (401,)):
                return reply
            if self._auth == "basic" or not self._login:
                raise self._refused(reply)
            self._needs_session = True
        if not self._token:
            self._open_session(attempt)
        reply = self._client.send(attempt, method, link, {"X-Auth-Token": self._token}, body)
        # A 400 or a 403 may be about this page alone, and a new session for each would fill the BMC's few slots.
        if reply.status == 401 or (reply.status in refusals and str(link) in self._served):
            expired, self._token, self._served = bool(self._served), "", set()
            raise SessionExpired("the BMC ended the session") if expired else self._refused(reply)
        if reply.status not in _REFUSALS:
            self._served.add(str(link))
        return reply

    def close(self, attempt: Attempt) -> None:
        with closing(self._client), suppress(DriverError):
            if self._token and self._session_link:
                self._client.send(attempt, "DELETE", self._session_link, {"X-Auth-Token": self._token})

    def _basic(self) -> dict[str, str]:
        if not self._login:
            return {}
        pair = ":".join(self._login).encode(errors="surrogateescape")
        return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}

    def _open_session(self, attempt: Attempt) -> None:
        assert self._login
        root = self._client.send(attempt, "GET", ROOT, {})
        if root.status not in (200, *_REFUSALS):
            raise error_of(root, f"GET {ROOT}")
        sessions = dig(root.body, "Links", "Sessions", "@odata.id") or f"{ROOT}SessionService/Sessions"
        reply = self._client.send(
            attempt, "POST", sessions, {}, {"UserName": self._login[0], "Password": self._login[1]}
        )
        token = reply.headers.get("x-auth-token", "")
        if 200 <= reply.status < 300 and re.fullmatch(r"[!-~]+", token):
            self._token, self._session_link = token, reply.headers.get("location") or dig(reply.body, "@odata.id")
        elif reply.status in _BUSY:
            raise error_of(reply, "the login")
        else:
            raise self._refused(reply)

    def _refused(self, reply: Reply) -> LoginRefused:
        # The next operation starts with basic authentication again: the BMC may serve nothing else.
        self._needs_session = self._auth == "session"
        detail = "" if reply.status == 401 else f" ({_status(reply)})"
        return LoginRefused(f"the BMC refused the login{self._hint}{detail}")


def _document(reply: Reply, link: object) -> dict[str, Any]:
    if reply.status != 200:
        raise error_of(reply, f"GET {link}")
    if reply.body is None:
        raise DriverError(f"the BMC's answer to GET {link} is not a JSON object")
    return reply.body


def error_of(reply: Reply, what: str) -> DriverError:
    message = f"the BMC answered {what} with {_status(reply)}"
    if reply.status == 403:
        return LoginRefused(message)
    # Behind a gateway that gave up, the request may still be carried out.
    kind = Unreachable if reply.status in _GATEWAY_FAILED else DriverError
    return kind(message, retry_after=reply.retry_after)


def _status(reply: Reply) -> str:
    """The status, and the reason that the service gave. Some give only an ID from a message registry."""
    error = dig(reply.body, "error") or reply.body
    info = dig(error, "@Message.ExtendedInfo") or dig(error, "Messages")
    first = dig(info, 0) or info or error
    reasons = (*(dig(first, key) for key in ("Message", "MessageId", "MessageID")), dig(error, "message"))
    reason = next((one for one in (*reasons, dig(error, "code")) if isinstance(one, str) and one), "")
    return f"HTTP {reply.status}" + (f": {reason}" if reason else "")
