"""`redfish://HOST[:PORT][/redfish/v1/Systems/ID]`, or `redfish+http://` without TLS."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fencing_drivers import _config
from fencing_drivers._described import Described
from fencing_drivers._json import dig
from fencing_drivers._redfish_service import ROOT, Service
from fencing_drivers.contract import Attempt, CommandFailed, ConfigError, DriverError, Power

_STATES = {"On": Power.ON, "Off": Power.OFF}
_FAILED_TASKS = ("Exception", "Killed", "Cancelled")
_MAX_PAGES = 20


@dataclass
class _Task:
    """A command that the BMC answered with 202. Its success proves nothing; its failure is worth knowing."""

    attempt: Attempt
    monitor: str
    want: Power
    ask_at: float


class Redfish(Described):
    OPTIONS = ("auth", "fingerprint", "insecure")

    def __init__(self, address: str, options: Mapping[str, str], secret: Mapping[str, str]) -> None:
        secure = not address.startswith("redfish+http:")
        where = _config.place(address, 443 if secure else 80, with_path=True)
        self._path = "" if where.path in (ROOT.rstrip("/"), f"{ROOT}Systems") else where.path
        if self._path and not re.fullmatch(r"(/(?!\.+(/|$))[\w.~:+=,%-]+)*/Systems/(?!\.+$)[\w.~:+=,%-]+", self._path):
            raise ConfigError("the address's path must name one system, as in /redfish/v1/Systems/1")
        self._service = Service(where, secure, options, secret)
        self._named = bool(self._path)
        self._reset: Any = None
        self._steady = False
        self._task: _Task | None = None

    def describe(self, attempt: Attempt) -> tuple[Power, str | None]:
        try:
            self._path = self._path or self._only_system(attempt)
            system = self._service.get(attempt, self._path)
        except DriverError:
            # What answers after a fault may be another service, with other systems.
            self._path = self._path if self._named else ""
            raise
        state, uuid = system.get("PowerState"), system.get("UUID")
        if "PowerState" not in system:
            raise DriverError(f"{self._path} has no PowerState")
        attempt.saw(str(state))
        power = _STATES.get(str(state), Power.UNKNOWN)
        self._reset = dig(system, "Actions", "#ComputerSystem.Reset")
        self._steady = power is not Power.UNKNOWN
        self._check_task(attempt, power)
        # Boards without one put "N/A" or the like in its place.
        return power, uuid if isinstance(uuid, str) and re.search(r"[0-9A-Fa-f]{8}", uuid) else None

    def cut(self, attempt: Attempt) -> None:
        self._command(attempt, Power.OFF, "ForceOff")

    def restore(self, attempt: Attempt) -> None:
        self._command(attempt, Power.ON, "On", "ForceOn")

    def close(self, attempt: Attempt) -> None:
        self._service.close(attempt)

    def _only_system(self, attempt: Attempt) -> str:
        page = dig(self._service.root(attempt), "Systems", "@odata.id")
        systems: set[str] = set()
        count = None
        for _ in range(_MAX_PAGES):
            collection = self._service.get(attempt, page)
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
        raise DriverError(f"the BMC's list of systems has more than {_MAX_PAGES} pages")

    def _command(self, attempt: Attempt, want: Power, *kinds: str) -> None:
        if not (target := dig(self._reset, "target")):
            raise DriverError("the BMC offers no ComputerSystem.Reset action")
        allowed = self._allowed(attempt) or kinds
        if not (kind := next((kind for kind in kinds if kind in allowed), None)):
            # During a change of power a BMC may allow less. Otherwise asking again only delays the next level.
            error = ConfigError if self._steady else DriverError
            raise error(f"the BMC does not allow {kinds[0]}, only {', '.join(map(str, allowed))}")
        reply = self._service.request(attempt, "POST", target, {"ResetType": kind})
        if not 200 <= reply.status < 300:
            raise self._service.error(reply, kind)
        if reply.status == 202 and (monitor := reply.headers.get("location")):
            self._task = _Task(attempt, monitor, want, time.monotonic() + reply.retry_after)

    def _allowed(self, attempt: Attempt) -> list[Any] | None:
        values = dig(self._reset, "ResetType@Redfish.AllowableValues")
        if values is None and (info := dig(self._reset, "@Redfish.ActionInfo")):
            # Some BMCs link to a page that they do not serve. The command is still worth sending.
            parameters = dig(self._service.request(attempt, "GET", info).body, "Parameters")
            for parameter in parameters if isinstance(parameters, list) else ():
                if dig(parameter, "Name") == "ResetType":
                    values = dig(parameter, "AllowableValues")
        return values if isinstance(values, list) else None

    def _check_task(self, attempt: Attempt, power: Power) -> None:
        task, self._task = self._task, None
        if not task or task.attempt is not attempt or power is task.want:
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
        if state in _FAILED_TASKS or (reply.status >= 400 and reply.status not in (404, 410, 429, 503)):
            why = f"ended as {state}" if state in _FAILED_TASKS else f"failed: {self._service.error(reply, 'it')}"
            raise CommandFailed(f"the BMC's task for {task.want.value} {why}")
        if reply.status in (202, 429, 503) or (reply.status == 200 and state not in (None, "Completed")):
            task.ask_at = time.monotonic() + max(0.25, reply.retry_after)
            self._task = task
