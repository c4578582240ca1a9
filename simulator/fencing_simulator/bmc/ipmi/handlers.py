"""What every handler of an IPMI command is made of. A handler's result starts with its completion code."""

from collections.abc import Awaitable, Callable, Container
from typing import NamedTuple

from fencing_simulator.bmc.accounts import Role
from fencing_simulator.bmc.device import Device

CHASSIS, SENSOR, APP, STORAGE, TRANSPORT, GROUP = 0x00, 0x04, 0x06, 0x0A, 0x0C, 0x2C  # network functions

OK = b"\x00"
NO_SUCH_PARAMETER = b"\x80"
UNKNOWN = b"\xc1"
RESERVATION_LOST = b"\xc5"
BAD_LENGTH = b"\xc7"
OUT_OF_RANGE = b"\xc9"
NOT_PRESENT = b"\xcb"
BAD_FIELD = b"\xcc"
FORBIDDEN = b"\xd4"
FAILED = b"\xff"

CHANNEL, THIS_CHANNEL = 0x01, 0x0E


class Call(NamedTuple):
    device: Device
    privilege: int
    requester: int
    data: bytes


class Handler(NamedTuple):
    run: Callable[[Call], bytes | Awaitable[bytes]]
    lengths: Container[int] = range(256)
    privilege: Role = Role.ReadOnly


Handlers = dict[tuple[int, int], Handler]  # by network function and command


def word(number: int) -> bytes:
    return number.to_bytes(2, "little")


def number(raw: bytes) -> int:
    return int.from_bytes(raw, "little")
