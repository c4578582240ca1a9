"""The IPMI commands that a simulated BMC knows. Each result starts with its completion code."""

import asyncio

from fencing_simulator.bmc import rmcp
from fencing_simulator.bmc.device import Device, PowerAction
from fencing_simulator.bmc.ipmi_login import OPERATOR, USER, Logins, Session

_CHASSIS, _APP = 0x00, 0x06
_CHASSIS_STATUS, _CHASSIS_CONTROL = (_CHASSIS, 0x01), (_CHASSIS, 0x02)
_DEVICE_ID, _COLD_RESET, _DEVICE_GUID, _SYSTEM_GUID = (_APP, 0x01), (_APP, 0x02), (_APP, 0x08), (_APP, 0x37)
_CAPABILITIES, _SET_PRIVILEGE, _CLOSE_SESSION, _CIPHER_SUITES = (_APP, 0x38), (_APP, 0x3B), (_APP, 0x3C), (_APP, 0x54)
SESSION_COMMANDS = (_CAPABILITIES, _SET_PRIVILEGE, _CLOSE_SESSION, _CIPHER_SUITES)

_OK, _UNKNOWN, _BAD_LENGTH, _BAD_FIELD, _FORBIDDEN, _FAILED = b"\x00", b"\xc1", b"\xc7", b"\xcc", b"\xd4", b"\xff"
_ABOVE_LIMIT, _NO_SUCH_SESSION = b"\x81", b"\x87"
_CHANNEL = b"\x01"
_CONTROLS: tuple[PowerAction, ...] = ("off", "on", "cycle", "reset", "interrupt", "shutdown")


def before_login(device: Device, message: rmcp.Message) -> bytes | None:
    """The result of a command that needs no session, or None for any other."""
    if message.name == _CAPABILITIES:
        # Named users only, and IPMI v2.0 only.
        return _OK + _CHANNEL + b"\x80\x04\x02" + bytes(4) if len(message.data) == 2 else _BAD_LENGTH
    if message.name == _CIPHER_SUITES:
        return _cipher_suites(device, message.data[2] & 0x3F) if len(message.data) == 3 else _BAD_LENGTH
    return None


async def in_session(device: Device, logins: Logins, session: Session, message: rmcp.Message) -> bytes:
    name, data = message.name, message.data
    if name == _SET_PRIVILEGE:
        return _set_privilege(session, data)
    if name == _CLOSE_SESSION:
        return _close(device, logins, session, data)
    if session.privilege < USER:
        return _FORBIDDEN
    if name == _CHASSIS_STATUS:
        reading = device.read("ipmi")
        return _FAILED if reading is None else _OK + bytes([reading != "Off", 0, 0])
    if name == _CHASSIS_CONTROL:
        return await _control(device, session, data)
    if name in (_SYSTEM_GUID, _DEVICE_GUID):
        # In SMBIOS's byte order, as most boards send it.
        return _OK + device.identify("ipmi").bytes_le
    if name == _DEVICE_ID:
        # Firmware 1.00, IPMI v2.0, a chassis device, no vendor.
        return _OK + b"\x20\x01\x01\x00\x02\x80" + bytes(5)
    if name == _COLD_RESET:
        if session.privilege <= OPERATOR:
            return _FORBIDDEN
        asyncio.get_running_loop().call_soon(device.restart, 0.0)
        return _OK
    return before_login(device, message) or _UNKNOWN


def _cipher_suites(device: Device, page: int) -> bytes:
    records = b""
    for number in device.faults.cipher_suites:
        authentication, integrity, confidentiality = rmcp.SUITES[number].algorithms
        records += bytes([0xC0, number, authentication, 0x40 | integrity, 0x80 | confidentiality])
    return _OK + _CHANNEL + records[page * 16 : page * 16 + 16]


def _set_privilege(session: Session, data: bytes) -> bytes:
    if len(data) != 1:
        return _BAD_LENGTH
    if data[0] & 0x0F > session.highest_privilege:
        return _ABOVE_LIMIT
    session.privilege = data[0] & 0x0F or session.privilege
    return _OK + bytes([session.privilege])


def _close(device: Device, logins: Logins, session: Session, data: bytes) -> bytes:
    if len(data) < 4:
        return _BAD_LENGTH
    if int.from_bytes(data[:4], "little") != session.id:
        return _NO_SUCH_SESSION
    logins.sessions.remove(session.id)
    device.record("ipmi", "logout")
    return _OK


async def _control(device: Device, session: Session, data: bytes) -> bytes:
    if len(data) != 1:
        return _BAD_LENGTH
    if data[0] >= len(_CONTROLS):
        return _BAD_FIELD
    if session.privilege < OPERATOR:
        device.record("ipmi", _CONTROLS[data[0]], "refused")
        return _FORBIDDEN
    return _OK if await device.power("ipmi", _CONTROLS[data[0]]) else _FAILED
