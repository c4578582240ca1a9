"""The computer system: its power, identity, boot override and network port."""

from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from fencing_simulator.bmc import inventory
from fencing_simulator.bmc.boot import BootDevice, BootSettings
from fencing_simulator.bmc.redfish import chassis, power
from fencing_simulator.bmc.redfish.documents import (
    CHASSIS,
    MANAGER,
    SYSTEM,
    SYSTEMS,
    Document,
    collection,
    link,
    resource,
    status,
)
from fencing_simulator.bmc.redfish.handlers import DONE, Call, Changes, Refusal, Reply, Routes

_PORTS = f"{SYSTEM}/EthernetInterfaces"
_DEVICES: dict[str, BootDevice | None] = {
    "None": None,
    "Pxe": "pxe",
    "Hdd": "disk",
    "Cd": "cdrom",
    "Usb": "usb",
    "Floppy": "floppy",
    "BiosSetup": "bios",
    "Diags": "diag",
}
_TARGETS = {device: target for target, device in _DEVICES.items()}


class _BootChanges(Changes):
    BootSourceOverrideTarget: str | UnsetType = UNSET
    BootSourceOverrideEnabled: Literal["Disabled", "Once", "Continuous"] | UnsetType = UNSET
    BootSourceOverrideMode: Literal["UEFI", "Legacy"] | UnsetType = UNSET


class _SystemChanges(chassis.LabelChanges):
    Boot: _BootChanges = msgspec.field(default_factory=_BootChanges)


def in_pages(call: Call, systems: Document) -> Document:
    """The collection of systems, as the fault `paged` changes it."""
    if call.device.faults.paged and "page=2" not in call.request.query.split("&"):
        return systems | {"Members": [], "Members@odata.nextLink": f"{call.path}?page=2"}
    return systems


def boot_override(boot: BootSettings) -> Document:
    return {
        "BootSourceOverrideTarget": _TARGETS[boot.device],
        "BootSourceOverrideEnabled": boot.override,
        "BootSourceOverrideMode": "UEFI" if boot.uefi else "Legacy",
    }


def change(call: Call) -> Reply:
    changes, boot = call.body(_SystemChanges), call.device.chassis.boot
    target = changes.Boot.BootSourceOverrideTarget
    if target is not UNSET and target not in _DEVICES:
        raise Refusal(400, "PropertyValueNotInList", f"BootSourceOverrideTarget is one of {', '.join(_DEVICES)}.")
    chassis.change_labels(call, changes)
    if target is not UNSET:
        boot.device = _DEVICES[target]
    if changes.Boot.BootSourceOverrideEnabled is not UNSET:
        boot.override = changes.Boot.BootSourceOverrideEnabled
    if changes.Boot.BootSourceOverrideMode is not UNSET:
        boot.uefi = changes.Boot.BootSourceOverrideMode == "UEFI"
    return DONE


def _system(call: Call) -> Document:
    device = call.device
    allowed = {
        "BootSourceOverrideTarget@Redfish.AllowableValues": list(_DEVICES),
        "BootSourceOverrideMode@Redfish.AllowableValues": ["UEFI", "Legacy"],
    }
    return resource(
        SYSTEM,
        "ComputerSystem",
        device.name,
        SystemType="Physical",
        UUID=str(device.uuid),
        **chassis.common_properties(call),
        Boot=boot_override(device.chassis.boot) | allowed,
        EthernetInterfaces=link(_PORTS),
        LogServices=link(f"{SYSTEM}/LogServices"),
        VirtualMedia=link(f"{SYSTEM}/VirtualMedia"),
        Links={"Chassis": [link(CHASSIS)], "ManagedBy": [link(MANAGER)]},
        Actions={"#ComputerSystem.Reset": power.reset_action(device.faults)},
    )


def _port(call: Call) -> Document:
    mac = inventory.mac_address(call.device.chassis.uuid, "host").hex(":")
    return resource(call.path, "EthernetInterface", "Port 1", MACAddress=mac, PermanentMACAddress=mac, Status=status())


ROUTES: Routes = {
    SYSTEMS: {"GET": lambda call: in_pages(call, collection(SYSTEMS, "ComputerSystem", [SYSTEM]))},
    SYSTEM: {"GET": _system, "PATCH": change},
    _PORTS: {"GET": lambda call: collection(_PORTS, "EthernetInterface", [f"{_PORTS}/1"])},
    f"{_PORTS}/1": {"GET": _port},
}
