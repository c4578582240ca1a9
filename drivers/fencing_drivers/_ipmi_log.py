"""Reading IPMI's System Event Log from its newest entry backwards (IPMI v2.0, chapter 31).

An entry names only the one after it, and a walk from the first of thousands takes minutes. But BMCs number their
entries in even steps. So the ID of the entry before is guessed, and the guess holds if that entry names this one.
"""

import struct
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fencing_drivers import _ipmi_events
from fencing_drivers._event_log import MOST_ENTRIES
from fencing_drivers._pyghmi import Reply, Request
from fencing_drivers.contract import DriverError, LogEntry

Ask = Callable[..., list[Reply]]

_STORAGE = 0x0A
_INFO, _CLOCK, _GET_ENTRY = Request(_STORAGE, 0x40), Request(_STORAGE, 0x48), 0x43
_FIRST, _LAST, _RECORD_SIZE = 0x0000, 0xFFFF, 16
_NO_SUCH_COMMAND, _OVERFLOWED = 0xC1, 0x80
_NO_TIME, _UNTIMED_TYPES = 0xFFFFFFFF, 0xE0
_SINCE_START = 0x20000000  # a time up to this counts from the BMC's own start, since its clock was not set yet


class _Record(NamedTuple):
    id: int
    next: int
    data: bytes


def read(ask: Ask) -> Iterator[LogEntry | str]:
    info, clock = ask(_INFO, _CLOCK)
    if info.code == _NO_SUCH_COMMAND:
        raise DriverError("the BMC has no event log")
    if info.code or len(info.data) < 14:
        raise DriverError(f"the BMC answered Get SEL Info with completion code {info.code:#04x} and no log")
    count, free = struct.unpack_from("<HH", info.data, 1)
    if count and (free < _RECORD_SIZE or info.data[13] & _OVERFLOWED):
        yield "the log is full, so newer events may be missing"
    now = int.from_bytes(clock.data[:4], "little") if not clock.code and len(clock.data) >= 4 else _NO_TIME
    for record in _newest_first(ask, count) if count else ():
        yield LogEntry(_ipmi_events.describe(record.data), _age(record.data, now))


def _age(record: bytes, now: int) -> float | None:
    written = int.from_bytes(record[3:7], "little")
    if record[2] >= _UNTIMED_TYPES or _NO_TIME in (written, now) or (written <= _SINCE_START) != (now <= _SINCE_START):
        return None
    return now - written


def _newest_first(ask: Ask, count: int) -> Iterator[_Record]:
    first, last = map(_record, ask(_request(_FIRST), _request(_LAST)))
    if first is None:
        raise DriverError("the BMC counts entries in its event log, but gives none")
    step, current = first.next - first.id, last
    while current:
        yield current
        if current.id == first.id:
            return
        if (before := _guess_before(ask, current, step)) is None:
            break
        current = before
    yield from reversed(_walk(ask, first, current.id if current else _LAST, count))


def _guess_before(ask: Ask, record: _Record, step: int) -> _Record | None:
    for guess in dict.fromkeys((record.id - step, record.id - 1)):
        if _FIRST <= guess < _LAST and (found := _record(*ask(_request(guess)))) and found.next == record.id:
            return found
    return None


def _walk(ask: Ask, first: _Record, until: int, count: int) -> deque[_Record]:
    """The last entries before the ID `until`."""
    records = deque([first], maxlen=MOST_ENTRIES)
    for _ in range(count + MOST_ENTRIES):
        if records[-1].next in (until, _LAST):
            return records
        if (found := _record(*ask(_request(records[-1].next)))) is None:
            break
        records.append(found)
    raise DriverError("the entries of the BMC's event log do not lead to its end")


def _request(record_id: int) -> Request:
    return Request(_STORAGE, _GET_ENTRY, struct.pack("<HHBB", 0, record_id, 0, 0xFF))


def _record(reply: Reply) -> _Record | None:
    if reply.code or len(reply.data) < 2 + _RECORD_SIZE:
        return None
    following, own = struct.unpack_from("<HH", reply.data)
    return _Record(own, following, reply.data[2 : 2 + _RECORD_SIZE])
