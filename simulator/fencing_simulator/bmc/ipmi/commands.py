"""Takes each IPMI command to its handler, and answers those that concern the session itself."""

from fencing_simulator.bmc import rmcp
from fencing_simulator.bmc.accounts import Role
from fencing_simulator.bmc.device import Device
from fencing_simulator.bmc.ipmi import chassis, controller, fru, sel, sensors
from fencing_simulator.bmc.ipmi.handlers import APP, BAD_LENGTH, CHANNEL, FORBIDDEN, OK, UNKNOWN, Call, number
from fencing_simulator.bmc.ipmi.login import Logins, Session

_CAPABILITIES, _SET_PRIVILEGE, _CLOSE_SESSION, _CIPHER_SUITES = (APP, 0x38), (APP, 0x3B), (APP, 0x3C), (APP, 0x54)
SESSION_COMMANDS = (_CAPABILITIES, _SET_PRIVILEGE, _CLOSE_SESSION, _CIPHER_SUITES)
HANDLERS = chassis.HANDLERS | controller.HANDLERS | fru.HANDLERS | sel.HANDLERS | sensors.HANDLERS
_ABOVE_LIMIT, _NO_SUCH_SESSION = b"\x81", b"\x87"


def before_login(device: Device, message: rmcp.Message) -> bytes | None:
    """The result of a command that needs no session, or None for any other."""
    if message.name == _CAPABILITIES:
        # Named users only, and IPMI v2.0 only.
        return OK + bytes([CHANNEL, 0x80, 0x04, 0x02]) + bytes(4) if len(message.data) == 2 else BAD_LENGTH
    if message.name == _CIPHER_SUITES:
        return _cipher_suites(device, message.data[2] & 0x3F) if len(message.data) == 3 else BAD_LENGTH
    return None


async def in_session(device: Device, logins: Logins, session: Session, message: rmcp.Message) -> bytes:
    name, data = message.name, message.data
    if name == _SET_PRIVILEGE:
        return _set_privilege(session, data)
    if name == _CLOSE_SESSION:
        return _close(device, logins, session, data)
    handler = HANDLERS.get(name)
    if session.privilege < (handler.privilege if handler else Role.ReadOnly):
        return FORBIDDEN
    if handler is None:
        return before_login(device, message) or UNKNOWN
    if len(data) not in handler.lengths:
        return BAD_LENGTH
    result = handler.run(Call(device, session.privilege, message.requester, data))
    return result if isinstance(result, bytes) else await result


def _cipher_suites(device: Device, page: int) -> bytes:
    records = b""
    for suite in device.faults.cipher_suites:
        authentication, integrity, confidentiality = rmcp.SUITES[suite].algorithms
        records += bytes([0xC0, suite, authentication, 0x40 | integrity, 0x80 | confidentiality])
    return OK + bytes([CHANNEL]) + records[page * 16 : page * 16 + 16]


def _set_privilege(session: Session, data: bytes) -> bytes:
    if len(data) != 1:
        return BAD_LENGTH
    if data[0] & 0x0F > session.highest_privilege:
        return _ABOVE_LIMIT
    session.privilege = data[0] & 0x0F or session.privilege
    return OK + bytes([session.privilege])


def _close(device: Device, logins: Logins, session: Session, data: bytes) -> bytes:
    if len(data) < 4:
        return BAD_LENGTH
    if number(data[:4]) != session.id:
        return _NO_SUCH_SESSION
    logins.sessions.remove(session.id)
    device.record("ipmi", "logout")
    return OK
