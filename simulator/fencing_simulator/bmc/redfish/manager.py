"""The BMC itself: what it is, its own network port, and how it is restarted."""

from typing import Literal, get_args

import msgspec

from fencing_simulator.bmc import inventory
from fencing_simulator.bmc.accounts import Role
from fencing_simulator.bmc.redfish import root
from fencing_simulator.bmc.redfish.documents import (
    CHASSIS,
    MANAGER,
    MANAGERS,
    SYSTEM,
    Document,
    collection,
    link,
    resource,
    status,
)
from fencing_simulator.bmc.redfish.handlers import DONE, Call, Reply, Routes

_PORTS, _RESET = f"{MANAGER}/EthernetInterfaces", f"{MANAGER}/Actions/Manager.Reset"
_ResetType = Literal["GracefulRestart", "ForceRestart"]


class _Reset(msgspec.Struct):
    ResetType: _ResetType = "GracefulRestart"


def _manager(call: Call) -> Document:
    return resource(
        MANAGER,
        "Manager",
        "Simulated BMC",
        ManagerType="BMC",
        UUID=root.service_uuid(call),
        ServiceEntryPointUUID=root.service_uuid(call),
        Model=inventory.MODEL,
        FirmwareVersion="{}.{:02}".format(*inventory.FIRMWARE),
        Status=status(),
        EthernetInterfaces=link(_PORTS),
        LogServices=link(f"{MANAGER}/LogServices"),
        VirtualMedia=link(f"{MANAGER}/VirtualMedia"),
        Links={"ManagerForServers": [link(SYSTEM)], "ManagerForChassis": [link(CHASSIS)]},
        Actions={"#Manager.Reset": {"target": _RESET, "ResetType@Redfish.AllowableValues": get_args(_ResetType)}},
    )


def _port(call: Call) -> Document:
    host, mac = call.device.host, call.device.mac_address.hex(":")
    address = {"Address": host, "AddressOrigin": "Static"}
    return resource(
        call.path,
        "EthernetInterface",
        "BMC port",
        MACAddress=mac,
        PermanentMACAddress=mac,
        IPv4Addresses=[] if ":" in host else [address | {"SubnetMask": inventory.SUBNET_MASK}],
        IPv6Addresses=[address] if ":" in host else [],
        Status=status(),
    )


def _reset(call: Call) -> Reply:
    call.require(Role.Administrator)
    if call.request.body:
        call.body(_Reset)
    return DONE._replace(restart_bmc=True)


ROUTES: Routes = {
    MANAGERS: {"GET": lambda call: collection(MANAGERS, "Manager", [MANAGER])},
    MANAGER: {"GET": _manager},
    _RESET: {"POST": _reset},
    _PORTS: {"GET": lambda call: collection(_PORTS, "EthernetInterface", [f"{_PORTS}/1"])},
    f"{_PORTS}/1": {"GET": _port},
}
