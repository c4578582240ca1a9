"""What holds for every Redfish request: the login, the allowed methods, ETags and the standard headers (DSP0266)."""

import hashlib

import msgspec

from fencing_simulator.bmc.device import Device
from fencing_simulator.bmc.mockup import Mockup
from fencing_simulator.bmc.redfish import (
    accounts,
    captured,
    chassis,
    logs,
    manager,
    media,
    power,
    root,
    sessions,
    system,
)
from fencing_simulator.bmc.redfish.documents import ROOT, SESSIONS, Document
from fencing_simulator.bmc.redfish.handlers import (
    Call,
    Methods,
    Refusal,
    Reply,
    Request,
    Routes,
    ServiceState,
    not_found,
)

_OPEN_TO_ALL = ("/redfish", ROOT, f"{ROOT}/odata", f"{ROOT}/$metadata")
# These are ours even when a mockup is served.
_OWN_ROUTES = accounts.ROUTES | sessions.ROUTES | power.TASK_ROUTES
ROUTES = _OWN_ROUTES | root.ROUTES | system.ROUTES | power.ROUTES | chassis.ROUTES | manager.ROUTES
ROUTES |= media.ROUTES | logs.ROUTES


def is_part_of_login(path: str) -> bool:
    return path in ("/redfish", ROOT) or path.startswith(SESSIONS)


class RedfishService:
    def __init__(self, device: Device, mockup: Mockup | None) -> None:
        self._device = device
        self._mockup = mockup
        self._state = ServiceState()
        device.count_sessions_of(self._state.sessions)
        device.on_restart.append(self._state.tasks.clear)

    async def answer(self, request: Request) -> Reply:
        if request.method == "POST":
            request = request._replace(path=request.path.removesuffix("/Members"))
        try:
            return await self._answer(Call(self._device, self._state, None, request))
        except Refusal as refusal:
            return refusal.reply

    async def _answer(self, call: Call) -> Reply:
        method, headers = call.request.method, call.request.headers
        if call.path not in _OPEN_TO_ALL and (method, call.path) != ("POST", SESSIONS):
            call = call._replace(account=sessions.authenticate(call))
        if headers.get("OData-Version", "4.0") != "4.0":
            raise Refusal(412, "HeaderInvalid", "This service speaks OData-Version 4.0 only.")
        methods = self._methods(call)
        allow = {"Allow": ", ".join(methods).replace("GET", "GET, HEAD")}
        if method not in methods:
            raise Refusal(405, "GeneralError", "This resource does not take that method.", allow)
        if method in ("PATCH", "DELETE") and "If-Match" in headers:
            current = methods["GET"](call)
            if not isinstance(current, dict) or not _matches(headers["If-Match"], _etag(current)):
                raise Refusal(412, "PreconditionFailed", "The resource has changed. Read it again for its ETag.")
        result = methods[method](call)
        if not isinstance(result, dict):
            return result if isinstance(result, Reply) else await result
        etag = _etag(result)
        described = {**allow, **_link_to_schema(result), "ETag": etag}
        if method == "GET" and _matches(headers.get("If-None-Match", ""), etag):
            return Reply(304, None, described)
        return Reply(200, {**result, "@odata.etag": etag} if "PATCH" in methods else result, described)

    def _methods(self, call: Call) -> Methods:
        if self._mockup:
            methods = _find(_OWN_ROUTES, call.path) or captured.methods(self._mockup, call)
        else:
            methods = _find(ROUTES, call.path)
        if not methods:
            raise not_found()
        if call.path == SESSIONS and call.device.faults.redfish_auth == "basic":
            return {"GET": methods["GET"]}
        return methods


def _find(routes: Routes, path: str) -> Methods | None:
    return routes.get(path) or routes.get(f"{path.rpartition('/')[0]}/*")


def _etag(document: Document) -> str:
    return f'"{hashlib.sha256(msgspec.json.encode(document)).hexdigest()[:16]}"'


def _matches(condition: str, etag: str) -> bool:
    return any(each.strip().removeprefix("W/") in (etag, "*") for each in condition.split(","))


def _link_to_schema(document: Document) -> dict[str, str]:
    schema = str(document.get("@odata.type", "")).removeprefix("#").rpartition(".")[0]
    # A mockup's type may hold anything, and this goes into a header.
    if not (schema.isascii() and schema.replace(".", "").isidentifier()):
        return {}
    return {"Link": f"<{root.SCHEMAS}/{schema}.json>; rel=describedby"}
