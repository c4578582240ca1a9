"""Power, the identify light and the boot options (IPMI v2.0, chapter 28)."""

import math

from fencing_simulator.bmc.accounts import Role
from fencing_simulator.bmc.boot import BootDevice
from fencing_simulator.bmc.device import PowerAction
from fencing_simulator.bmc.ipmi.handlers import (
    BAD_FIELD,
    BAD_LENGTH,
    CHASSIS,
    FAILED,
    FORBIDDEN,
    NO_SUCH_PARAMETER,
    OK,
    Call,
    Handler,
    Handlers,
)

_CONTROLS: tuple[PowerAction, ...] = ("off", "on", "cycle", "reset", "interrupt", "shutdown")
_IDENTIFY_SECONDS = 15
_LIT_FOR_A_TIME, _LIT_FOR_GOOD = 0x50, 0x60

_BOOT_FLAGS = 5
_VALID, _PERSISTENT, _UEFI = 0x80, 0x40, 0x20
_SELECTOR = 0x3C
# Clients set these around the boot flags: a lock, a time-out and an acknowledgement. They are accepted and not kept.
_OTHER_PARAMETERS = {0: bytes(1), 3: b"\x08", 4: bytes(2)}
# The first selector of each device is the one that is reported.
_DEVICES: dict[int, BootDevice | None] = {
    0: None, 1: "pxe", 2: "disk", 3: "disk", 4: "diag", 5: "cdrom", 6: "bios", 15: "floppy", 7: "floppy", 8: "cdrom",
    9: "usb", 11: "disk",
}  # fmt: skip


def _status(call: Call) -> bytes:
    reading, chassis = call.device.read("ipmi"), call.device.chassis
    if reading is None:
        return FAILED
    light = _LIT_FOR_GOOD if chassis.light_until == math.inf else _LIT_FOR_A_TIME if chassis.light_on else 0
    return OK + bytes([reading != "Off", 0, light])


async def _control(call: Call) -> bytes:
    if call.data[0] >= len(_CONTROLS):
        return BAD_FIELD
    action = _CONTROLS[call.data[0]]
    if call.privilege < Role.Operator:
        call.device.record("ipmi", action, "refused")
        return FORBIDDEN
    return OK if await call.device.power("ipmi", action) else FAILED


def _identify(call: Call) -> bytes:
    for_good = len(call.data) == 2 and call.data[1] & 1
    call.device.chassis.set_light(math.inf if for_good else call.data[0] if call.data else _IDENTIFY_SECONDS)
    return OK


def _set_boot_option(call: Call) -> bytes:
    parameter, boot = call.data[0] & 0x7F, call.device.chassis.boot
    if parameter != _BOOT_FLAGS:
        return OK if parameter in _OTHER_PARAMETERS else NO_SUCH_PARAMETER
    if len(call.data) != 6:
        return BAD_LENGTH
    flags, selector = call.data[1], (call.data[2] & _SELECTOR) >> 2
    if selector not in _DEVICES:
        return BAD_FIELD
    boot.device, boot.ipmi_flags = _DEVICES[selector], call.data[2:]
    if flags & _VALID:
        boot.override, boot.uefi = "Continuous" if flags & _PERSISTENT else "Once", bool(flags & _UEFI)
    else:
        boot.override = "Disabled"
    return OK


def _get_boot_option(call: Call) -> bytes:
    parameter, boot = call.data[0] & 0x7F, call.device.chassis.boot
    head = OK + bytes([1, parameter])
    if parameter != _BOOT_FLAGS:
        return head + _OTHER_PARAMETERS[parameter] if parameter in _OTHER_PARAMETERS else NO_SUCH_PARAMETER
    flags = {"Disabled": 0, "Once": _VALID, "Continuous": _VALID | _PERSISTENT}[boot.override] | _UEFI * boot.uefi
    selector = (boot.ipmi_flags[0] & _SELECTOR) >> 2
    if _DEVICES[selector] != boot.device:  # Redfish has changed it
        selector = next(each for each, device in _DEVICES.items() if device == boot.device)
    return head + bytes([flags, boot.ipmi_flags[0] & ~_SELECTOR | selector << 2]) + boot.ipmi_flags[1:]


HANDLERS: Handlers = {
    (CHASSIS, 0x01): Handler(_status),
    (CHASSIS, 0x02): Handler(_control, [1]),
    (CHASSIS, 0x04): Handler(_identify, [0, 1, 2], Role.Operator),
    (CHASSIS, 0x08): Handler(_set_boot_option, range(1, 20), Role.Operator),
    (CHASSIS, 0x09): Handler(_get_boot_option, [3], Role.Operator),
}
