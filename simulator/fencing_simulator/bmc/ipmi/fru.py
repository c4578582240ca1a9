"""The machine's inventory, laid out as the Platform Management FRU Information Storage Definition v1.0 has it."""

from fencing_simulator.bmc import inventory
from fencing_simulator.bmc.chassis import Chassis
from fencing_simulator.bmc.ipmi.handlers import (
    NOT_PRESENT,
    OK,
    OUT_OF_RANGE,
    STORAGE,
    Call,
    Handler,
    Handlers,
    number,
    word,
)

_RACK_MOUNT, _ENGLISH = b"\x17", b"\x00"
_TEXT, _END_OF_FIELDS = 0xC0, b"\xc1"


def _image(chassis: Chassis) -> bytes:
    maker, model, serial = inventory.MANUFACTURER, inventory.MODEL, inventory.serial_number(chassis.uuid)
    enclosure = _area(_RACK_MOUNT, "", serial)
    board = _area(_ENGLISH + bytes(3), maker, model, serial, "", "")
    product = _area(_ENGLISH, maker, model, "", "", serial, chassis.asset_tag, "")
    starts = [1, 1 + len(enclosure) // 8, 1 + len(enclosure + board) // 8]
    return _with_checksum(bytes([1, 0, *starts, 0, 0])) + enclosure + board + product


def _area(head: bytes, *fields: str) -> bytes:
    # A text of one byte would begin with the mark that ends the fields, so it gets a space.
    texts = [field.encode("ascii", "replace").ljust(2) if field else b"" for field in fields]
    body = head + b"".join(bytes([_TEXT | len(text)]) + text for text in texts) + _END_OF_FIELDS
    body += bytes(-(len(body) + 3) % 8)
    return _with_checksum(bytes([1, (len(body) + 3) // 8]) + body)


def _with_checksum(raw: bytes) -> bytes:
    return raw + bytes([-sum(raw) & 0xFF])


def _size(call: Call) -> bytes:
    return NOT_PRESENT if call.data[0] else OK + word(len(_image(call.device.chassis))) + b"\x00"


def _read(call: Call) -> bytes:
    if call.data[0]:
        return NOT_PRESENT
    part = _image(call.device.chassis)[number(call.data[1:3]) :][: call.data[3]]
    return OK + bytes([len(part)]) + part if part else OUT_OF_RANGE


HANDLERS: Handlers = {(STORAGE, 0x10): Handler(_size, [1]), (STORAGE, 0x11): Handler(_read, [4])}
