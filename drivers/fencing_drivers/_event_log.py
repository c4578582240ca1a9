"""One reading of a device's event log. It is for the record only, so it stops as soon as anyone else needs the device.

A log may be huge, and its device slow. So entries come newest first, and what has come so far is always kept.
"""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from fencing_drivers._call import Call, as_driver_error
from fencing_drivers.contract import Driver, EventLog, LogEntry

MOST_ENTRIES = 100
MOST_UNDATED = 5
_FUTURE = 5.0  # an entry that is newer than the device's own clock was written before that clock was set back


def keeps_log(driver: type[Driver]) -> bool:
    return driver.read_event_log is not Driver.read_event_log


class LogReading:
    """`log` is always what to report if the time runs out now."""

    def __init__(self, seconds: float, must_give_way: Callable[[], bool]) -> None:
        self._from, self._must_give_way = time.monotonic() - seconds, must_give_way
        self._clock_read: float | None = None  # no earlier than when the driver read the device's clock
        self.log = EventLog(error="the device's time-out ran out")
        self.began = False  # the device has answered, so an error is about its log

    def run(self, call: Call, driver: Driver) -> None:
        # This logs in as every other call does, and names the machine whose log it is.
        call.read(driver)
        if call.outcome.error and call.outcome.cause != "NotConfirmed":
            return
        self.log, self.began = replace(self.log, uuid=call.outcome.uuid), True
        try:
            error = self._collect(call, driver)
        except Exception as raised:
            error = str(as_driver_error(raised))
        self.log = replace(self.log, error=error)

    def age_now(self, entry: LogEntry) -> float | None:
        return None if entry.age is None else entry.age + time.monotonic() - (self._clock_read or 0.0)

    def _collect(self, call: Call, driver: Driver) -> str:
        entries, undated = iter(driver.read_event_log(call.attempt)), 0
        for _ in range(MOST_ENTRIES):
            call.attempt.remaining()
            if self._must_give_way():
                return "the device was needed for something else"
            if (entry := next(entries, None)) is None:
                return ""
            self._clock_read = self._clock_read or time.monotonic()
            if isinstance(entry, str):
                self.log = replace(self.log, remark=entry)
                continue
            age = entry.age if entry.age is not None and -_FUTURE <= entry.age < math.inf else None
            undated += age is None
            if self._clock_read - (age or 0.0) < self._from or undated > MOST_UNDATED:
                return ""
            kept = LogEntry(str(entry.message), None if age is None else max(age, 0.0))
            self.log = replace(self.log, entries=(kept, *self.log.entries))
        return f"only the newest {MOST_ENTRIES} entries are read"
