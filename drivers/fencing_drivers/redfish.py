"""`redfish://HOST[:PORT][/PATH]`, or `redfish+http://` without TLS. The path names a system or a PDU's outlet."""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from fencing_drivers import _config
from fencing_drivers._described import Described
from fencing_drivers._json import dig
from fencing_drivers._redfish_log import RedfishLog
from fencing_drivers._redfish_service import ROOT, Service, error_of
from fencing_drivers.contract import Attempt, CommandFailed, ConfigError, DriverError, LogEntry, Power, Unsupported

_SYSTEMS = f"{ROOT}Systems"
_SEGMENT = r"/(?!\.+(?:/|$))[\w.~:+=,%-]+"
_SYSTEM_PATH = re.compile(rf"(?:{_SEGMENT})*/Systems(?:{_SEGMENT})+")
_OUTLET_PATH = re.compile(rf"(?:{_SEGMENT})*/PowerEquipment(?:{_SEGMENT})+/Outlets{_SEGMENT}")
_STATES = {"On": Power.ON, "Off": Power.OFF}
_FAILED_TASKS = ("Exception", "Killed", "Cancelled")
_MAX_PAGES = 20


@dataclass(frozen=True)
class _Action:
    """How one kind of resource is switched. `values` lists what may be sent for each state, the best first."""

    name: str
    parameter: str
    values: Mapping[Power, tuple[str, ...]]


_RESET = _Action("ComputerSystem.Reset", "ResetType", {Power.OFF: ("ForceOff",), Power.ON: ("On", "ForceOn")})
_POWER_CONTROL = _Action("Outlet.PowerControl", "PowerState", {Power.OFF: ("Off",), Power.ON: ("On",)})


@dataclass
class _Task:
    """A command that the BMC answered with 202. Its success proves nothing, but after a failure it is sent again."""

    attempt: Attempt
    monitor: str
    want: Power
    ask_at: float
    gap: float


class Redfish(Described):
    OPTIONS = ("auth", "fingerprint", "insecure", "legacyTLS")

    def __init__(self, address: str, options: Mapping[str, str], secret: Mapping[str, str]) -> None:
        secure = not address.startswith("redfish+http:")
        where = _config.place(address, 443 if secure else 80, with_path=True)
        self._path = "" if where.path in (ROOT.rstrip("/"), _SYSTEMS) else where.path
        self._action = _POWER_CONTROL if _OUTLET_PATH.fullmatch(self._path) else _RESET
        if self._path and self._action is _RESET and not _SYSTEM_PATH.fullmatch(self._path):
            raise ConfigError(
                "the address's path must name one system, as in /redfish/v1/Systems/1, "
                "or one outlet, as in /redfish/v1/PowerEquipment/RackPDUs/1/Outlets/A1"
            )
        self._service = Service(where, secure, options, secret)
        self._path_is_given = bool(self._path)
        self._offer: Any = None  # the action, as the last reading described it
        self._power = Power.UNKNOWN
        self._read_in: Attempt | None = None
        self._task: _Task | None = None

    def describe(self, attempt: Attempt) -> tuple[Power, str | None]:
        try:
            self._path = self._path or self._only_system(attempt)
            resource = self._service.get(attempt, self._path)
        except DriverError:
            # What answers after a fault may be another service, with other systems.
            self._path = self._path if self._path_is_given else ""
            raise
        if "PowerState" not in resource:
            raise DriverError(f"{self._path} has no PowerState")
        state = str(resource["PowerState"]) + (" (in transition)" if resource.get("PowerInTransition") is True else "")
        attempt.saw(state)
        self._power, self._read_in = _STATES.get(state, Power.UNKNOWN), attempt
        self._offer = dig(resource, "Actions", f"#{self._action.name}")
        self._check_task(attempt)
        uuid = resource.get("UUID") if self._action is _RESET else None
        # Boards without one put "N/A" or the like in its place.
        return self._power, uuid if isinstance(uuid, str) and re.search(r"[0-9A-Fa-f]{8}", uuid) else None

    def cut(self, attempt: Attempt) -> None:
        self._command(attempt, Power.OFF)

    def restore(self, attempt: Attempt) -> None:
        self._command(attempt, Power.ON)

    def shut_down(self, attempt: Attempt) -> None:
        self._optional_reset(attempt, "GracefulShutdown")

    def interrupt(self, attempt: Attempt) -> None:
        self._optional_reset(attempt, "Nmi")

    def _optional_reset(self, attempt: Attempt, value: str) -> None:
        target = self._target()
        if self._action is not _RESET or value not in (self._allowed(attempt) or [value]):
            raise Unsupported(f"{self._path} does not allow {value}")
        reply = self._service.request(attempt, "POST", target, body={_RESET.parameter: value})
        if not 200 <= reply.status < 300:
            raise error_of(reply, value)

    def check_capability(self, attempt: Attempt) -> str:
        self._target()
        # Some BMCs allow only what would change the present state.
        if self._power is Power.ON:
            self._choose(Power.OFF, self._allowed(attempt))
        return ""

    def read_event_log(self, attempt: Attempt) -> Iterator[LogEntry | str]:
        if self._action is not _RESET:
            raise DriverError("an outlet has no event log")
        return RedfishLog(self._service, attempt).read(self._path)

    def close(self, attempt: Attempt) -> None:
        self._service.close(attempt)

    def _only_system(self, attempt: Attempt) -> str:
        # The standard fixes this URI, so the service root is read only if it is missing.
        collection = self._service.find(attempt, _SYSTEMS)
        if collection is None:
            if not (link := dig(self._service.get(attempt, ROOT), "Systems", "@odata.id")):
                raise DriverError("the service has no systems. For a PDU, the address must name an outlet")
            collection = self._service.get(attempt, link)
        systems: set[str] = set()
        count = None
        for _ in range(_MAX_PAGES):
            members = collection.get("Members")
            systems.update(str(dig(one, "@odata.id")) for one in (members if isinstance(members, list) else ()))
            count = collection.get("Members@odata.count", count)
            page = collection.get("Members@odata.nextLink") or collection.get("@odata.nextLink")
            if len(systems) > 1 or (systems and not page and isinstance(count, int) and count > 1):
                listed = ", ".join(sorted(systems)[:4])
                raise ConfigError(f"the BMC has more than one system, so the address must name one, such as {listed}")
            if not page and systems:
                return systems.pop()
            if not page:
                raise DriverError("the BMC lists no system")
            collection = self._service.get(attempt, page)
        raise DriverError(f"the BMC's list of systems has more than {_MAX_PAGES} pages")

    def _command(self, attempt: Attempt, want: Power) -> None:
        target = self._target()
        # An Off that follows an earlier read must be the next request. If it is not allowed, the BMC will say so.
        at_once = want is Power.OFF and self._read_in is not attempt
        value = self._choose(want, self._allowed_inline() if at_once else self._allowed(attempt))
        started = time.monotonic()
        reply = self._service.request(attempt, "POST", target, body={self._action.parameter: value})
        if reply.status == 400 and at_once:
            self._choose(want, self._allowed(attempt))
        if not 200 <= reply.status < 300:
            raise error_of(reply, value)
        if reply.status == 202 and (monitor := reply.headers.get("location")):
            # On a slow BMC, each question about the task delays a reading by a whole round trip.
            gap = max(0.25, 3 * (time.monotonic() - started))
            self._task = _Task(attempt, monitor, want, time.monotonic() + max(gap, reply.retry_after), gap)

    def _target(self) -> object:
        if not (target := dig(self._offer, "target")):
            raise self._cannot(f"{self._path} has no {self._action.name} action, so it cannot be switched")
        return target

    def _choose(self, want: Power, allowed: list[Any] | None) -> str:
        values = self._action.values[want]
        if not (value := next((value for value in values if not allowed or value in allowed), None)):
            raise self._cannot(f"the BMC does not allow {values[0]}, only {', '.join(map(str, allowed or ()))}")
        return value

    def _cannot(self, message: str) -> DriverError:
        """During a change of power a BMC may offer less. At any other time, asking again only delays the next level."""
        return DriverError(message) if self._power is Power.UNKNOWN else ConfigError(message)

    def _allowed_inline(self) -> list[Any] | None:
        values = dig(self._offer, f"{self._action.parameter}@Redfish.AllowableValues")
        return values if isinstance(values, list) else None

    def _allowed(self, attempt: Attempt) -> list[Any] | None:
        values = self._allowed_inline()
        if values is None and (info := dig(self._offer, "@Redfish.ActionInfo")):
            # Some BMCs link to a page that they do not serve. The command is still worth sending.
            parameters = dig(self._service.request(attempt, "GET", info).body, "Parameters")
            for parameter in parameters if isinstance(parameters, list) else ():
                if dig(parameter, "Name") == self._action.parameter:
                    values = dig(parameter, "AllowableValues")
        return values if isinstance(values, list) else None

    def _check_task(self, attempt: Attempt) -> None:
        task, self._task = self._task, None
        if not task or task.attempt is not attempt or self._power is task.want:
            return
        if time.monotonic() < task.ask_at:
            self._task = task
            return
        try:
            reply = self._service.request(attempt, "GET", task.monitor)
        except ConfigError:
            return  # a monitor on another host is not asked, and the power state decides alone
        state = dig(reply.body, "TaskState")
        # A monitor that is gone has only been cleared away.
        if state in _FAILED_TASKS or (reply.status >= 400 and reply.status not in (404, 410, 429, 502, 503, 504)):
            why = f"ended as {state}" if state in _FAILED_TASKS else f"failed: {error_of(reply, 'it')}"
            raise CommandFailed(f"the BMC's task for {task.want.value} {why}")
        if reply.status in (202, 429, 503) or (reply.status == 200 and state not in (None, "Completed")):
            task.ask_at = time.monotonic() + max(task.gap, reply.retry_after)
            self._task = task
