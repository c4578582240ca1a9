"""Serves a mockup. Its documents go out as captured, apart from what the simulator's own state and faults decide."""

from functools import partial
from typing import Literal
from urllib.parse import unquote

import msgspec

from fencing_simulator.bmc.device import PowerAction
from fencing_simulator.bmc.errors import SimulatorError
from fencing_simulator.bmc.faults import Faults
from fencing_simulator.bmc.mockup import OUTLET_CONTROL, RESET, Mockup, dig, key
from fencing_simulator.bmc.redfish import chassis, power, root, system
from fencing_simulator.bmc.redfish.documents import ACCOUNT_SERVICE, ROOT, SESSION_SERVICE, SESSIONS, Document, link
from fencing_simulator.bmc.redfish.handlers import DONE, Call, Methods, Refusal, Reply

_ANY_RESET_TYPE = Faults().reset_types
_OUTLET_ACTIONS: dict[str, PowerAction] = {"On": "on", "Off": "off", "PowerCycle": "cycle"}
# Real BMCs offer these beside the simulator's own.
_RESET_ACTIONS: dict[str, PowerAction] = {**power.ACTIONS, "Off": "shutdown", "FullPowerCycle": "cycle"}


class _OutletControl(msgspec.Struct):
    PowerState: Literal["On", "Off", "PowerCycle"]


def methods(mockup: Mockup, call: Call) -> Methods | None:
    path, faults = key(call.path), call.device.faults
    if faults.odd_reset_target and path == key(power.ODD_TARGET) and mockup.switches:
        return {"POST": partial(_switch, mockup, mockup.machine)}
    if owner := mockup.switches.get(path):
        moved = faults.odd_reset_target and owner == mockup.machine
        return None if moved else {"POST": partial(_switch, mockup, owner)}
    if call.path == power.ACTION_INFO and (faults.action_info or path not in mockup.files) and mockup.switches:
        return {"GET": lambda call: power.action_info(_allowed(mockup, mockup.machine, faults))}
    if (page := f"{path}?{unquote(call.request.query).lower()}") in mockup.files:
        path = page
    if path not in mockup.files:
        return root.ROUTES.get(call.path)
    if path.endswith("$metadata"):
        return {"GET": lambda call: Reply(200, mockup.files[path])}
    get: Methods = {"GET": partial(_get, mockup, path)}
    return get | {"PATCH": system.change} if path == mockup.machine and "/systems/" in path else get


def _get(mockup: Mockup, path: str, call: Call) -> Document:
    try:
        document = mockup.document(path)
    except SimulatorError as error:
        raise Refusal(500, "InternalError", f"The mockup is damaged: {error}.") from None
    if path == key(ROOT):
        links = document["Links"] if isinstance(document.get("Links"), dict) else {}
        logins = {"SessionService": link(SESSION_SERVICE), "AccountService": link(ACCOUNT_SERVICE)}
        return document | logins | {"Links": links | {"Sessions": link(SESSIONS)}}
    if path == mockup.systems:
        return system.in_pages(call, document)
    if path == mockup.machine:
        return _machine(mockup, call, document)
    if path in call.state.other_power:
        return document | {"PowerState": call.state.other_power[path]}
    return document


def _machine(mockup: Mockup, call: Call, document: Document) -> Document:
    """A property that the capture lacks stays absent, since that is what its clients have to cope with."""
    device, faults = call.device, call.device.faults
    _overwrite(document, {"PowerState": power.read(call), "UUID": str(device.uuid), **chassis.labels(call)})
    _overwrite(document.get("Boot"), system.boot_override(device.chassis.boot))
    if isinstance(reset := dig(document, "Actions", RESET), dict):
        if faults.odd_reset_target:
            reset["target"] = power.ODD_TARGET
        if faults.action_info:
            reset.pop("ResetType@Redfish.AllowableValues", None)
            reset["@Redfish.ActionInfo"] = power.ACTION_INFO
        elif faults.reset_types != _ANY_RESET_TYPE:
            reset.pop("@Redfish.ActionInfo", None)
            reset["ResetType@Redfish.AllowableValues"] = faults.reset_types
    return document


def _overwrite(captured: object, ours: Document) -> None:
    if isinstance(captured, dict):
        captured.update({name: value for name, value in ours.items() if name in captured})


def _allowed(mockup: Mockup, owner: str, faults: Faults) -> list[str]:
    """The values of ResetType that the capture lists, unless the fault `reset_types` says otherwise."""
    if owner == mockup.machine and faults.reset_types != _ANY_RESET_TYPE:
        return list(faults.reset_types)
    reset = dig(mockup.document(owner), "Actions", RESET)
    parameters = dig(mockup.document_or_none(key(dig(reset, "@Redfish.ActionInfo"))), "Parameters")
    lists = [dig(reset, "ResetType@Redfish.AllowableValues")]
    if isinstance(parameters, list):
        lists += [dig(each, "AllowableValues") for each in parameters if dig(each, "Name") == "ResetType"]
    return next((values for values in lists if isinstance(values, list)), list(_ANY_RESET_TYPE))


async def _switch(mockup: Mockup, owner: str, call: Call) -> Reply:
    document, is_machine = mockup.document(owner), owner == mockup.machine
    if dig(document, "Actions", OUTLET_CONTROL):
        asked: str = call.body(_OutletControl).PowerState
        actions, allowed = _OUTLET_ACTIONS, list(_OUTLET_ACTIONS)
    else:
        state = call.state.other_power.get(owner, document.get("PowerState"))
        on = call.device.chassis.on if is_machine else state == "On"
        actions = _RESET_ACTIONS | {"PushPowerButton": "shutdown" if on else "on"}
        asked, allowed = power.reset_type(call, actions), _allowed(mockup, owner, call.device.faults)
    if is_machine:
        return await power.switch(call, asked, actions, allowed)
    power.admit(call, asked, allowed)
    if actions[asked] in ("off", "shutdown", "on", "cycle"):
        call.state.other_power[owner] = "On" if actions[asked] in ("on", "cycle") else "Off"
    return DONE
