"""The BMC itself: what it is, how it is restarted, and its LAN settings (IPMI v2.0, chapters 20, 22 and 23)."""

import asyncio
import ipaddress

from fencing_simulator.bmc import inventory
from fencing_simulator.bmc.accounts import Role
from fencing_simulator.bmc.device import Device
from fencing_simulator.bmc.ipmi.handlers import (
    APP,
    BAD_FIELD,
    CHANNEL,
    NO_SUCH_PARAMETER,
    OK,
    THIS_CHANNEL,
    TRANSPORT,
    Call,
    Handler,
    Handlers,
)

_IPMI_2_0 = 0x02
_HAS_CHASSIS_FRU_SEL_SDR_AND_SENSORS = 0x8F
_LAN, _IPMB_PROTOCOL, _MULTI_SESSION = 0x04, 0x01, 0x80
_IPMI_FORUM = b"\xf2\x1b\x00"


def _device_id(call: Call) -> bytes:
    # No vendor is named, so that no client tries a vendor's own commands.
    return OK + bytes([0x20, 1, *inventory.FIRMWARE, _IPMI_2_0, _HAS_CHASSIS_FRU_SEL_SDR_AND_SENSORS]) + bytes(5)


def _guid(call: Call) -> bytes:
    # In SMBIOS's byte order, as most boards send it.
    return OK + call.device.identify("ipmi").bytes_le


def _cold_reset(call: Call) -> bytes:
    asyncio.get_running_loop().call_soon(call.device.restart, 0.0)
    return OK


def _warm_reset(call: Call) -> bytes:
    return OK  # it keeps the settings and the sessions


def _self_test(call: Call) -> bytes:
    return OK + b"\x55\x00"  # no error


def _channel_info(call: Call) -> bytes:
    if call.data[0] & 0x0F not in (CHANNEL, THIS_CHANNEL):
        return BAD_FIELD
    sessions = _MULTI_SESSION | min(call.device.sessions, 0x3F)
    return OK + bytes([CHANNEL, _LAN, _IPMB_PROTOCOL, sessions]) + _IPMI_FORUM + bytes(2)


def _lan_parameter(call: Call) -> bytes:
    if call.data[0] & 0x0F not in (CHANNEL, THIS_CHANNEL):
        return BAD_FIELD
    value = _lan_parameters(call.device).get(call.data[1])
    return NO_SUCH_PARAMETER if value is None else OK + b"\x11" + value


def _lan_parameters(device: Device) -> dict[int, bytes]:
    """By their numbers in table 23-4."""
    address, suites = ipaddress.ip_address(device.host), device.faults.cipher_suites[:16]
    return {
        0: bytes(1),  # no change in progress
        1: bytes(1),  # no IPMI v1.5 logins
        2: bytes(5),
        3: address.packed if address.version == 4 else bytes(4),
        4: b"\x01",  # a static address
        5: device.mac_address,
        6: ipaddress.IPv4Address(inventory.SUBNET_MASK).packed,
        12: bytes(4),  # no gateway
        13: bytes(6),
        14: bytes(4),
        15: bytes(6),
        20: bytes(2),  # no VLAN
        21: bytes(1),
        22: bytes([len(suites)]),
        23: bytes([0, *suites]),
        24: b"\x00" + sum(Role.Administrator << 4 * place for place in range(len(suites))).to_bytes(8, "little"),
    }


HANDLERS: Handlers = {
    (APP, 0x01): Handler(_device_id),
    (APP, 0x02): Handler(_cold_reset, privilege=Role.Administrator),
    (APP, 0x03): Handler(_warm_reset, privilege=Role.Administrator),
    (APP, 0x04): Handler(_self_test),
    (APP, 0x08): Handler(_guid),
    (APP, 0x37): Handler(_guid),
    (APP, 0x42): Handler(_channel_info, [1]),
    (TRANSPORT, 0x02): Handler(_lan_parameter, [4], Role.Operator),
}
