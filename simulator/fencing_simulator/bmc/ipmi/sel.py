"""The event log as IPMI's System Event Log (IPMI v2.0, chapters 29 and 31)."""

import struct
import time

from fencing_simulator.bmc.accounts import Role
from fencing_simulator.bmc.event_log import MAX_ENTRIES
from fencing_simulator.bmc.ipmi.handlers import (
    BAD_FIELD,
    CHANNEL,
    NOT_PRESENT,
    OK,
    RESERVATION_LOST,
    SENSOR,
    STORAGE,
    Call,
    Handler,
    Handlers,
    number,
    word,
)

_FIRST, _LAST, _NEVER = 0x0000, 0xFFFF, 0xFFFFFFFF
_VERSION, _CAN_RESERVE = 0x51, 0x02
_ERASE, _ASK_PROGRESS, _ERASED = b"CLR\xaa", b"CLR\x00", b"\x01"


def _info(call: Call) -> bytes:
    log = call.device.chassis.log
    added = int(log.entries[-1].time) if log.entries else _NEVER
    erased = _NEVER if log.cleared_at is None else int(log.cleared_at)
    free = 16 * (MAX_ENTRIES - len(log.entries))
    return OK + struct.pack("<BHHIIB", _VERSION, len(log.entries), free, added, erased, _CAN_RESERVE)


def _reserve(call: Call) -> bytes:
    return OK + word(call.device.chassis.log.reserve())


def _entry(call: Call) -> bytes:
    entries = call.device.chassis.log.entries
    wanted, offset, size = struct.unpack("<HBB", call.data[2:])
    ids = [entry.id for entry in entries]
    if not ids or wanted not in (_FIRST, _LAST, *ids):
        return NOT_PRESENT
    place = 0 if wanted == _FIRST else len(ids) - 1 if wanted == _LAST else ids.index(wanted)
    return OK + word([*ids, _LAST][place + 1]) + entries[place].record[offset : offset + size]


def _clear(call: Call) -> bytes:
    log = call.device.chassis.log
    if call.data[2:] == _ASK_PROGRESS:
        return OK + _ERASED
    if call.data[2:] != _ERASE:
        return BAD_FIELD
    if number(call.data[:2]) != log.reservation:
        return RESERVATION_LOST
    log.clear()
    return OK + _ERASED


def _time(call: Call) -> bytes:
    return OK + struct.pack("<I", int(time.time()))


def _platform_event(call: Call) -> bytes:
    call.device.chassis.log.add_raw(bytes([call.requester, CHANNEL << 4]) + call.data[-7:])
    return OK


HANDLERS: Handlers = {
    (STORAGE, 0x40): Handler(_info),
    (STORAGE, 0x42): Handler(_reserve),
    (STORAGE, 0x43): Handler(_entry, [6]),
    (STORAGE, 0x47): Handler(_clear, [6], Role.Operator),
    (STORAGE, 0x48): Handler(_time),
    (SENSOR, 0x02): Handler(_platform_event, [7, 8], Role.Operator),
}
