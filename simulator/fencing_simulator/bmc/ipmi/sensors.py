"""Sensor records and readings (IPMI v2.0, chapters 33, 35 and 43), and DCMI's power reading (DCMI v1.5, 6.6.1)."""

import struct
import time

from fencing_simulator.bmc.event_log import EVENTS, SENSOR_SPECIFIC, THRESHOLD, UNIT_SENSOR_TYPES, Event
from fencing_simulator.bmc.ipmi.handlers import (
    GROUP,
    NOT_PRESENT,
    OK,
    SENSOR,
    STORAGE,
    UNKNOWN,
    Call,
    Handler,
    Handlers,
    word,
)
from fencing_simulator.bmc.sensors import SENSORS, Sensor

_BMC, _SYSTEM_BOARD = 0x20, 0x07
_VERSION, _FULL_SENSOR, _EVENT_ONLY, _TEXT = 0x51, 0x01, 0x03, 0xC0
_UNITS = {"degrees C": 1, "V": 4, "W": 6, "RPM": 18}
_LOWER_CRITICAL, _UPPER_CRITICAL = 0x02, 0x10
_SCANNING, _UNAVAILABLE = 0xC0, 0x20
_DCMI, _MEASURING = 0xDC, 0x40
_NAMES = {sensor.number: name for name, sensor in SENSORS.items()}


def _threshold_mask(sensor: Sensor) -> int:
    return _LOWER_CRITICAL * (sensor.lower_critical is not None) | _UPPER_CRITICAL * (sensor.upper_critical is not None)


def _full_record(sensor: Sensor) -> tuple[int, bytes]:
    """Table 43-1, from its sixth byte."""
    lower, upper = sensor.steps(sensor.lower_critical or 0), sensor.steps(sensor.upper_critical or 0)
    has_lower, has_upper = sensor.lower_critical is not None, sensor.upper_critical is not None
    identity = bytes([_BMC, 0, sensor.number, _SYSTEM_BOARD, 1])
    # It scans from the start, rearms itself, has thresholds that can be read, and its events cannot be turned off.
    kind = bytes([0x03, 0x47, UNIT_SENSOR_TYPES[sensor.unit], THRESHOLD])
    events = 0x0004 * has_lower | 0x0200 * has_upper
    masks = struct.pack("<HHH", events | 0x2000 * has_lower, 0x2000 * has_upper, _threshold_mask(sensor))
    units = bytes([0, _UNITS[sensor.unit], 0])
    conversion = bytes([0, 1, 0, 0, 0, 0, (sensor.exponent & 0x0F) << 4])  # linear, with M = 1 and B = 0
    limits = bytes([0, 0, 0, 0, 0xFF, 0, 0, upper, 0, 0, lower, 0])
    return _FULL_SENSOR, identity + kind + masks + units + conversion + limits + bytes(5) + _text(sensor.label)


def _event_only_record(event: Event) -> tuple[int, bytes]:
    """Table 43-3, from its sixth byte. It gives a name to the sensor in an entry of the log."""
    head = bytes([event.generator, 0, event.sensor, _SYSTEM_BOARD, 1, event.sensor_type, SENSOR_SPECIFIC])
    return _EVENT_ONLY, head + bytes(4) + _text(event.message.partition(":")[0][:16])


def _text(text: str) -> bytes:
    return bytes([_TEXT | len(text)]) + text.encode()


_BODIES = [
    *map(_full_record, SENSORS.values()),
    *(_event_only_record(event) for event in EVENTS.values() if event.event_type == SENSOR_SPECIFIC),
]
_RECORDS = [word(id) + bytes([_VERSION, kind, len(body)]) + body for id, (kind, body) in enumerate(_BODIES, 1)]


def _repository_info(call: Call) -> bytes:
    return OK + struct.pack("<BHHIIB", _VERSION, len(_RECORDS), 0, 1, 1, 0x02)


def _reserve(call: Call) -> bytes:
    return OK + word(1)  # the records never change, so no reservation is ever lost


def _record(call: Call) -> bytes:
    wanted, offset, size = struct.unpack("<HBB", call.data[2:])
    wanted = {0: 1, 0xFFFF: len(_RECORDS)}.get(wanted, wanted)
    if wanted > len(_RECORDS):
        return NOT_PRESENT
    return OK + word(wanted + 1 if wanted < len(_RECORDS) else 0xFFFF) + _RECORDS[wanted - 1][offset : offset + size]


def _reading(call: Call) -> bytes:
    if (name := _NAMES.get(call.data[0])) is None:
        return NOT_PRESENT
    sensor, value = SENSORS[name], call.device.chassis.reading(name)
    if value is None:
        return OK + bytes([0, _SCANNING | _UNAVAILABLE, 0])
    passed = _LOWER_CRITICAL * sensor.too_low(value) | _UPPER_CRITICAL * sensor.too_high(value)
    return OK + bytes([sensor.steps(value), _SCANNING, passed])


def _thresholds(call: Call) -> bytes:
    if (name := _NAMES.get(call.data[0])) is None:
        return NOT_PRESENT
    sensor = SENSORS[name]
    lower, upper = sensor.steps(sensor.lower_critical or 0), sensor.steps(sensor.upper_critical or 0)
    return OK + bytes([_threshold_mask(sensor), 0, lower, 0, 0, upper, 0])


def _power_reading(call: Call) -> bytes:
    if call.data[0] != _DCMI:
        return UNKNOWN
    watts = round(call.device.chassis.reading("power") or 0)
    # The present, least, greatest and mean power over the last second.
    return OK + struct.pack("<B4HIIB", _DCMI, *[watts] * 4, int(time.time()), 1000, _MEASURING)


HANDLERS: Handlers = {
    (STORAGE, 0x20): Handler(_repository_info),
    (STORAGE, 0x22): Handler(_reserve),
    (STORAGE, 0x23): Handler(_record, [6]),
    (SENSOR, 0x27): Handler(_thresholds, [1]),
    (SENSOR, 0x2D): Handler(_reading, [1]),
    (GROUP, 0x02): Handler(_power_reading, [4]),
}
