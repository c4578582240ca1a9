"""What a Redfish service does with a request: logins, reads, and the Reset action with its tasks."""

import asyncio
import base64
import itertools
import math
import secrets
import time
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import msgspec

from fencing_simulator.bmc import redfish_resources as resources
from fencing_simulator.bmc.device import Device, PowerAction
from fencing_simulator.bmc.sessions import Sessions

T = TypeVar("T")

_MAX_TASKS = 100
_ACTIONS: dict[str, PowerAction] = {
    "On": "on",
    "ForceOn": "on",
    "ForceOff": "off",
    "GracefulShutdown": "shutdown",
    "GracefulRestart": "restart",
    "ForceRestart": "reset",
    "PowerCycle": "cycle",
    "Nmi": "interrupt",
}


class Request(NamedTuple):
    method: str
    path: str
    page: str | None
    headers: Mapping[str, str]
    body: bytes


class Reply(NamedTuple):
    status: int
    document: resources.Document | None = None
    headers: Mapping[str, str] = {}


class _Login(msgspec.Struct):
    UserName: str
    Password: str


class _Reset(msgspec.Struct):
    ResetType: str


def failure(status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> Reply:
    return Reply(status, resources.error(code, message), headers or {})


_NOT_FOUND = failure(404, "ResourceMissingAtURI", "There is no such resource.")
_NOT_ALLOWED = failure(405, "GeneralError", "This resource does not take that method.")
_BROKEN = failure(500, "InternalError", "The BMC cannot reach the power controller.")
_UNAUTHORIZED = failure(401, "NoValidSession", "The login is not valid.", {"WWW-Authenticate": 'Basic realm="BMC"'})


def is_part_of_login(path: str) -> bool:
    return path in ("/redfish", resources.ROOT) or path.startswith(resources.SESSIONS)


class RedfishService:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._sessions = Sessions[str](resources.SESSION_IDLE_LIMIT)  # token to path
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._numbers = itertools.count(1)
        self._busy_until: float | None = None
        device.count_sessions_of(self._sessions)
        device.on_restart.append(self._tasks.clear)

    async def answer(self, request: Request) -> Reply:
        method, path = request.method, request.path
        if path in ("/redfish", resources.ROOT):
            document = resources.root() if path == resources.ROOT else {"v1": f"{resources.ROOT}/"}
            return Reply(200, document) if method == "GET" else _NOT_ALLOWED
        if (method, path) == ("POST", resources.SESSIONS):
            return self._log_in(request.body)
        if not self._authorized(request.headers):
            return self._refuse(had_password="Authorization" in request.headers)
        if path == resources.reset_target(self._device.faults):
            return await self._reset(request.body) if method == "POST" else _NOT_ALLOWED
        if path.startswith(f"{resources.SESSIONS}/"):
            return self._session(method, path)
        if method != "GET":
            return _NOT_ALLOWED if path in (resources.SYSTEMS, resources.SYSTEM) else _NOT_FOUND
        return self._get(path, request.page)

    def _get(self, path: str, page: str | None) -> Reply:
        if path == resources.SYSTEM:
            reading = self._device.read("redfish")
            return Reply(200, resources.system(self._device, reading)) if reading else _BROKEN
        if path == resources.SYSTEMS:
            return Reply(200, resources.systems(self._device.faults, page))
        if path == resources.ACTION_INFO:
            return Reply(200, resources.action_info(self._device.faults))
        if path == resources.SESSION_SERVICE:
            return Reply(200, resources.session_service())
        if path == resources.SESSIONS:
            return Reply(200, resources.collection(path, "Session", list(self._sessions.all().values())))
        parent, _, number = path.rpartition("/")
        if parent == resources.TASKS and number in self._tasks:
            return Reply(200, resources.task(number, self._tasks[number].done()))
        if parent == resources.TASK_MONITORS and number in self._tasks:
            return Reply(204) if self._tasks[number].done() else _running(number)
        return _NOT_FOUND

    def _authorized(self, headers: Mapping[str, str]) -> bool:
        kinds = self._device.faults.redfish_auth
        if token := headers.get("X-Auth-Token"):
            known = self._sessions.get(token) is not None
            self._sessions.touch(token)
            return known and kinds != "basic"
        scheme, _, encoded = headers.get("Authorization", "").partition(" ")
        try:
            username, colon, password = base64.b64decode(encoded, validate=True).partition(b":")
        except ValueError:
            return False
        return (
            scheme.lower() == "basic"
            and bool(colon)
            and kinds != "session"
            and self._device.check_login(username, password) is not None
        )

    def _refuse(self, had_password: bool) -> Reply:
        self._device.record("redfish", "login", "refused")
        return _UNAUTHORIZED._replace(status=self._device.faults.refusal_status) if had_password else _UNAUTHORIZED

    def _log_in(self, body: bytes) -> Reply:
        if self._device.faults.redfish_auth == "basic":
            return _NOT_ALLOWED
        login = _decode(body, _Login)
        if login is None:
            return failure(400, "MalformedJSON", "Send a JSON object with UserName and Password.")
        if not self._device.check_login(login.UserName.encode(), login.Password.encode()):
            return self._refuse(had_password=True)
        if self._device.full:
            self._device.record("redfish", "login", "refused")
            return failure(503, "SessionLimitExceeded", "The BMC has no free session.")
        token, path = secrets.token_hex(16), f"{resources.SESSIONS}/{next(self._numbers)}"
        self._sessions.add(token, path)
        self._device.record("redfish", "login")
        return Reply(201, resources.session(path, login.UserName), {"X-Auth-Token": token, "Location": path})

    def _session(self, method: str, path: str) -> Reply:
        token = next((token for token, own in self._sessions.all().items() if own == path), None)
        if token is None:
            return _NOT_FOUND
        if method == "DELETE":
            self._sessions.remove(token)
            self._device.record("redfish", "logout")
            return Reply(204)
        return (
            Reply(200, resources.session(path, self._device.accounts.first.username))
            if method == "GET"
            else _NOT_ALLOWED
        )

    async def _reset(self, body: bytes) -> Reply:
        reset = _decode(body, _Reset)
        if reset is None or reset.ResetType not in _ACTIONS:
            return failure(400, "ActionParameterMissing", "Send a JSON object with a known ResetType.")
        action = _ACTIONS[reset.ResetType]
        if reset.ResetType not in self._device.faults.reset_types:
            self._device.record("redfish", action, "refused")
            return failure(400, "ActionParameterNotSupported", f"This system does not allow {reset.ResetType}.")
        if wait := self._still_busy():
            self._device.record("redfish", action, "refused")
            return failure(503, "ServiceTemporarilyUnavailable", "The BMC is busy.", {"Retry-After": str(wait)})
        work = await self._device.power("redfish", action)
        if work is None:
            return _BROKEN
        if not self._device.faults.tasks:
            return Reply(204)
        if len(self._tasks) >= _MAX_TASKS:
            del self._tasks[next(iter(self._tasks))]
        number = str(next(self._numbers))
        self._tasks[number] = work
        return _running(number)

    def _still_busy(self) -> int:
        """The whole seconds for which this Reset is still turned away. One that gets through starts the wait anew."""
        now, wait = time.monotonic(), self._device.faults.retry_after
        if self._busy_until is None:
            self._busy_until = now + wait
        if wait and now < self._busy_until:
            return max(1, math.ceil(round(self._busy_until - now, 3)))
        self._busy_until = None
        return 0


def _running(number: str) -> Reply:
    return Reply(202, resources.task(number, done=False), {"Location": f"{resources.TASK_MONITORS}/{number}"})


def _decode(body: bytes, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, RecursionError):
        return None
