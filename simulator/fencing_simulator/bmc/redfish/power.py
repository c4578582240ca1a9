"""Reading the power, and the Reset action with its tasks."""

import math
import time
from collections.abc import Container, Mapping

import msgspec

from fencing_simulator.bmc.accounts import Role
from fencing_simulator.bmc.device import PowerAction, Reading
from fencing_simulator.bmc.faults import Faults
from fencing_simulator.bmc.redfish.documents import (
    ROOT,
    SYSTEM,
    TASK_SERVICE,
    Document,
    collection,
    link,
    resource,
)
from fencing_simulator.bmc.redfish.handlers import DONE, Call, Refusal, Reply, Routes, forbidden, not_found

ACTION_INFO = f"{SYSTEM}/ResetActionInfo"
USUAL_TARGET, ODD_TARGET = f"{SYSTEM}/Actions/ComputerSystem.Reset", f"{ROOT}/Oem/Power/1/Switch"
ACTIONS: dict[str, PowerAction] = {
    "On": "on",
    "ForceOn": "on",
    "ForceOff": "off",
    "GracefulShutdown": "shutdown",
    "GracefulRestart": "restart",
    "ForceRestart": "reset",
    "PowerCycle": "cycle",
    "Nmi": "interrupt",
}
_TASKS, _TASK_MONITORS = f"{TASK_SERVICE}/Tasks", f"{TASK_SERVICE}/TaskMonitors"
_MAX_TASKS = 100


class _Reset(msgspec.Struct):
    ResetType: str


def read(call: Call) -> Reading:
    """The power as the BMC reports it. Only a GET goes into the record, and not the check of a PATCH's ETag."""
    reading = call.device.read("redfish") if call.request.method == "GET" else call.device.reading
    if reading is None:
        raise _broken()
    return reading


def reset_action(faults: Faults) -> Document:
    target = {"target": ODD_TARGET if faults.odd_reset_target else USUAL_TARGET}
    if faults.action_info:
        return {**target, "@Redfish.ActionInfo": ACTION_INFO}
    return {**target, "ResetType@Redfish.AllowableValues": faults.reset_types}


def action_info(allowed: object) -> Document:
    parameter = {"Name": "ResetType", "Required": True, "DataType": "String", "AllowableValues": allowed}
    return resource(ACTION_INFO, "ActionInfo", "Reset", Parameters=[parameter])


def reset_type(call: Call, known: Container[str]) -> str:
    try:
        if (asked := call.body(_Reset).ResetType) in known:
            return asked
    except Refusal:
        pass
    raise Refusal(400, "ActionParameterMissing", "Send a JSON object with a known ResetType.")


def admit(call: Call, asked: str, allowed: Container[str]) -> None:
    if not call.has_role(Role.Operator):
        raise forbidden()
    if asked not in allowed:
        raise Refusal(400, "ActionParameterNotSupported", f"This system does not allow {asked}.")


async def switch(call: Call, asked: str, actions: Mapping[str, PowerAction], allowed: Container[str]) -> Reply:
    """Carry out what a client asked of the machine's power, with every fault."""
    device, tasks = call.device, call.state.tasks
    try:
        admit(call, asked, allowed)
        if wait := _still_busy(call):
            raise Refusal(503, "ServiceTemporarilyUnavailable", "The BMC is busy.", {"Retry-After": str(wait)})
    except Refusal:
        device.record("redfish", actions[asked], "refused")
        raise
    work = await device.power("redfish", actions[asked])
    if work is None:
        raise _broken()
    if not device.faults.tasks:
        return DONE
    if len(tasks) >= _MAX_TASKS:
        del tasks[next(iter(tasks))]
    number = str(next(call.state.numbers))
    tasks[number] = work
    return _running(number)


async def _reset(call: Call) -> Reply:
    faults = call.device.faults
    if call.path != reset_action(faults)["target"]:
        raise not_found()
    return await switch(call, reset_type(call, ACTIONS), ACTIONS, faults.reset_types)


def _still_busy(call: Call) -> int:
    """The whole seconds for which this Reset is still turned away. One that gets through starts the wait anew."""
    state, now, wait = call.state, time.monotonic(), call.device.faults.retry_after
    if state.busy_until is None:
        state.busy_until = now + wait
    if wait and now < state.busy_until:
        return max(1, math.ceil(round(state.busy_until - now, 3)))
    state.busy_until = None
    return 0


def _broken() -> Refusal:
    return Refusal(500, "InternalError", "The BMC cannot reach the power controller.")


def _is_done(call: Call) -> bool:
    if call.member not in call.state.tasks:
        raise not_found()
    return call.state.tasks[call.member].done()


def _task(number: str, done: bool) -> Document:
    state, monitor = "Completed" if done else "Running", f"{_TASK_MONITORS}/{number}"
    return resource(f"{_TASKS}/{number}", "Task", "Reset", TaskState=state, TaskStatus="OK", TaskMonitor=monitor)


def _running(number: str) -> Reply:
    return Reply(202, _task(number, done=False), {"Location": f"{_TASK_MONITORS}/{number}"})


TASK_ROUTES: Routes = {
    TASK_SERVICE: {"GET": lambda call: resource(TASK_SERVICE, "TaskService", "Tasks", Tasks=link(_TASKS))},
    _TASKS: {"GET": lambda call: collection(_TASKS, "Task", [f"{_TASKS}/{number}" for number in call.state.tasks])},
    f"{_TASKS}/*": {"GET": lambda call: _task(call.member, _is_done(call))},
    f"{_TASK_MONITORS}/*": {"GET": lambda call: DONE if _is_done(call) else _running(call.member)},
}
ROUTES: Routes = {
    USUAL_TARGET: {"POST": _reset},
    ODD_TARGET: {"POST": _reset},
    ACTION_INFO: {"GET": lambda call: action_info(call.device.faults.reset_types)},
}
