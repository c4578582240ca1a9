"""A machine's event log. IPMI serves it as the SEL, and Redfish as a LogService.

Each entry is kept as IPMI's record (IPMI v2.0, 32.1), so that both protocols tell of the same event.
"""

import struct
import time
from collections import deque
from typing import Literal, NamedTuple

import msgspec

from fencing_simulator.bmc.errors import SimulatorError
from fencing_simulator.bmc.sensors import Sensor

Severity = Literal["OK", "Warning", "Critical"]

MAX_ENTRIES = 1024
MAX_MESSAGE = 512
SYSTEM_EVENT = 0x02  # the type of a standard record
THRESHOLD, SENSOR_SPECIFIC, DEASSERTED = 0x01, 0x6F, 0x80
_FROM_BMC, _FROM_KERNEL = 0x20, 0x41
_LAST_ID = 0xFFFE
_LOWER_CRITICAL_GOING_LOW, _UPPER_CRITICAL_GOING_HIGH = 2, 9
_WITH_READING_AND_THRESHOLD = 0x50

UNIT_SENSOR_TYPES = {"degrees C": 0x01, "V": 0x02, "RPM": 0x04, "W": 0x0B}
# As Redfish spells them.
SENSOR_TYPES = {
    0x01: "Temperature",
    0x02: "Voltage",
    0x04: "Fan",
    0x07: "Processor",
    0x08: "Power Supply / Converter",
    0x0B: "Other Units-based Sensor",
    0x0C: "Memory",
    0x12: "System Event",
    0x13: "Critical Interrupt",
    0x20: "OS Stop/Shutdown",
    0x23: "Watchdog",
}


class Event(NamedTuple):
    """The codes are those of IPMI v2.0, tables 42-2 and 42-3."""

    sensor_type: int
    sensor: int
    event_type: int
    offset: int
    severity: Severity
    message: str
    generator: int = _FROM_BMC


EVENTS = {
    "panic": Event(
        0x20, 0x46, SENSOR_SPECIFIC, 1, "Critical", "OS Critical Stop: run-time critical stop", _FROM_KERNEL
    ),
    "power_loss": Event(0x08, 0x41, SENSOR_SPECIFIC, 3, "Critical", "Power Supply: AC lost"),
    "watchdog_reset": Event(0x23, 0x42, SENSOR_SPECIFIC, 1, "Critical", "Watchdog: hard reset"),
    "nmi": Event(0x13, 0x43, SENSOR_SPECIFIC, 0, "Critical", "NMI: diagnostic interrupt"),
    "memory_error": Event(0x0C, 0x44, SENSOR_SPECIFIC, 1, "Critical", "Memory: uncorrectable ECC error"),
    "processor_error": Event(0x07, 0x45, SENSOR_SPECIFIC, 0, "Critical", "Processor: internal error (IERR)"),
    "overheat": Event(0x01, 0x30, THRESHOLD, 9, "Critical", "Temperature: upper critical, going high"),
    "other": Event(0x12, 0x47, SENSOR_SPECIFIC, 0, "OK", "System Event: system reconfigured"),
}


class LogEntry(msgspec.Struct, frozen=True):
    """One entry of the event log. `time` is a reading of `time.time()`, and `record` is what IPMI serves."""

    id: int
    time: float
    event: str
    severity: Severity
    message: str
    record: bytes


def check(name: str, message: str) -> None:
    if name not in EVENTS:
        raise SimulatorError(f"there is no event {name[:40]!r}. Choose from: {', '.join(EVENTS)}")
    if len(message) > MAX_MESSAGE or not message.isprintable():
        raise SimulatorError(f"a log message is one line of printable text, of {MAX_MESSAGE} characters at most")


class EventLog:
    """When it is full, a new entry pushes out the oldest."""

    def __init__(self) -> None:
        self.entries: deque[LogEntry] = deque(maxlen=MAX_ENTRIES)
        self.cleared_at: float | None = None
        self.reservation: int | None = None
        self._reservations = self._last_id = 0

    def add(self, name: str, message: str = "") -> LogEntry:
        check(name, message)
        event = EVENTS[name]
        body = bytes([4, event.sensor_type, event.sensor, event.event_type, event.offset, 0xFF, 0xFF])
        return self._append(name, event.severity, message or event.message, bytes([event.generator, 0]) + body)

    def add_crossing(self, sensor: Sensor, value: float) -> LogEntry:
        """Note that a reading has passed one of its sensor's thresholds."""
        high, sensor_type = sensor.too_high(value), UNIT_SENSOR_TYPES[sensor.unit]
        threshold = sensor.steps((sensor.upper_critical if high else sensor.lower_critical) or 0)
        offset = _WITH_READING_AND_THRESHOLD | (_UPPER_CRITICAL_GOING_HIGH if high else _LOWER_CRITICAL_GOING_LOW)
        body = bytes([_FROM_BMC, 0, 4, sensor_type, sensor.number, THRESHOLD, offset, sensor.steps(value), threshold])
        message = f"{sensor.label}: {'upper' if high else 'lower'} critical, at {value:g} {sensor.unit}"
        return self._append("overheat" if sensor.unit == "degrees C" else "other", "Critical", message, body)

    def add_raw(self, body: bytes) -> LogEntry:
        """Add an event that an IPMI client sent. `body` is the nine bytes of a record that follow its time."""
        sensor_type, event_type, offset = body[3], body[5], body[6] & 0x0F
        for name, event in EVENTS.items():
            if (event.sensor_type, event.event_type, event.offset) == (sensor_type, event_type, offset):
                return self._append(name, event.severity, event.message, body)
        message = f"Sensor type {sensor_type:#04x}, event type {event_type & ~DEASSERTED:#04x}, offset {offset}"
        return self._append("other", "OK" if event_type & DEASSERTED else "Warning", message, body)

    def reserve(self) -> int:
        """IPMI clears the log only with the newest reservation. A new entry cancels it, so that none is lost unread."""
        self.reservation = self._reservations = self._reservations % _LAST_ID + 1
        return self.reservation

    def clear(self) -> None:
        self.entries.clear()
        self.cleared_at = time.time()
        self._last_id = 0

    def _append(self, name: str, severity: Severity, message: str, body: bytes) -> LogEntry:
        self._last_id, now = self._last_id % _LAST_ID + 1, time.time()
        self.reservation = None
        record = struct.pack("<HBI", self._last_id, SYSTEM_EVENT, int(now)) + body
        self.entries.append(LogEntry(self._last_id, now, name, severity, message, record))
        return self.entries[-1]
