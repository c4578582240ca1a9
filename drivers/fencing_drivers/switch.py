"""Runs a driver under a time-out. Callers use a `Switch`, never a driver.

Each call runs its driver in a thread of its own, so a library that hangs blocks only that thread. After the time-out
the thread can send nothing (`_attempt.py`). The loop that reads, commands and confirms is in `_call.py`.
"""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from fencing_drivers._attempt import Stop, TimedAttempt
from fencing_drivers._call import Call, Permit, as_driver_error
from fencing_drivers._config import READ_LASTS
from fencing_drivers._event_log import LogReading, keeps_log
from fencing_drivers._login_pause import LoginPause
from fencing_drivers._redact import redact
from fencing_drivers._registry import build
from fencing_drivers.contract import ConfigError, Driver, EventLog, LogEntry, LoginRefused, Outcome, Power

__all__ = ["ConfigError", "Outcome", "Switch"]

_MAX_SESSIONS = 4  # a BMC has few, and a library that never returns must not collect threads
_SHARE_WAIT = 0.1  # the least that a call waits for a busy session before it opens another
_CLOSE_WAIT = 1.0
_LOGOUT_TIME = 5.0
_LONGEST = 86400.0


@dataclass(frozen=True)
class _Reading:
    """A successful read, kept until its driver is next used."""

    driver: Driver
    outcome: Outcome
    ended_at: float


class Switch:
    """One power device. Safe to share between threads; it holds no thread while idle.

    The constructor touches no network, and raises `ConfigError`. With `identify` false, the UUID is never read.
    `read`, `check` and `set` never raise, and return by their time-out. After a refused login they repeat that
    refusal for a while without asking the device, so keep a Switch for as long as its settings stay the same.
    """

    def __init__(
        self, address: str, options: Mapping[str, str], secret: Mapping[str, str], *, identify: bool = True
    ) -> None:
        self._address, self._options, self._secret = address, dict(options), dict(secret)
        self._identify = identify
        self._changed = threading.Condition()
        self._busy = 0
        self._closes = 0
        self._last_read: _Reading | None = None
        self._read_took = 0.0
        self._pause = LoginPause()
        self._calls = 0
        first = self._build()
        self._idle: Driver | None = first
        self._keeps_log = keeps_log(type(first))

    def read(self, timeout: float) -> Outcome:
        """The power and the system UUID. Nothing is changed."""
        return self._run(timeout, self._read)

    def check(self, timeout: float) -> Outcome:
        """A read that also fails if the device could not fence its machine, and may carry a `warning`."""
        return self._run(timeout, lambda call, driver: self._read(call, driver, check=True))

    def set(
        self, want: Power, timeout: float, permit: Permit = lambda uuid: None, *, after_read: bool = False
    ) -> Outcome:
        """Switch the power, and succeed only once the device reads `want`.

        `permit(uuid)` is asked just before each send, and refuses by returning a sentence. A device that already
        reads `want` gets no command, but `permit` is asked all the same.

        With `after_read`, the caller is acting on this Switch's last `read`. If that succeeded within the last 30
        seconds and its session is still open, the command is sent at once, and `permit` gets the UUID of that read.
        """
        if want not in (Power.ON, Power.OFF):
            return Outcome(error="the power can be set to On or Off only", cause=ConfigError.cause)

        def job(call: Call, driver: Driver) -> None:
            last, self._last_read = self._last_read, None
            usable = after_read and last and last.driver is driver and time.monotonic() - last.ended_at < READ_LASTS
            call.set(driver, want, permit, last.outcome if last and usable else None)

        return self._run(timeout, job)

    def shut_down(self, timeout: float, permit: Permit = lambda uuid: None) -> Outcome:
        """Ask the machine's operating system to shut down, and do not wait for it to obey.

        The request is sent at most once, and only if the device reads On. `power` is that reading. The cause is
        `Unsupported` if the driver or the device has no graceful shutdown.
        """

        def job(call: Call, driver: Driver) -> None:
            self._last_read = None
            call.signal(driver, "the graceful shutdown", driver.shut_down, permit)

        return self._run(timeout, job)

    def read_event_log(self, timeout: float, seconds: float) -> EventLog:
        """The events of the last `seconds`. It never raises, and ends early if another call comes."""
        if not self._keeps_log:
            return EventLog(supported=False)
        ours = self._calls + 1
        reading = LogReading(seconds, must_give_way=lambda: self._calls != ours)

        def job(call: Call, driver: Driver) -> None:
            self._last_read = None
            reading.run(call, driver)

        failure, log = self._run(timeout, job).error, reading.log
        return replace(
            log,
            entries=tuple(LogEntry(redact(each.message, self._secret), reading.age_now(each)) for each in log.entries),
            error=redact(log.error if reading.began else failure or log.error, self._secret),
            remark=redact(log.remark, self._secret),
        )

    def interrupt(self, timeout: float, permit: Permit = lambda uuid: None) -> Outcome:
        """Send the machine an NMI. In all else it is like `shut_down`."""

        def job(call: Call, driver: Driver) -> None:
            self._last_read = None
            call.signal(driver, "the NMI", driver.interrupt, permit)

        return self._run(timeout, job)

    def close(self) -> None:
        """End the session. A call that is under way ends its own when it is done; a later call opens a new one."""
        with self._changed:
            driver, self._idle = self._idle, None
            self._closes += 1
        if driver:
            with suppress(RuntimeError):
                _start(lambda: _log_out(driver)).join(_CLOSE_WAIT)

    def _read(self, call: Call, driver: Driver, check: bool = False) -> None:
        self._last_read, started = None, time.monotonic()
        call.read(driver, check)
        # A read that ended after its time-out never reached the caller.
        if not call.outcome.error and call.attempt.left():
            self._last_read = _Reading(driver, call.outcome, time.monotonic())
            self._read_took = self._last_read.ended_at - started

    def _build(self) -> Driver:
        try:
            return build(self._address, self._options, self._secret)
        except Exception as error:
            raise ConfigError(redact(str(as_driver_error(error)), self._secret)) from None

    def _run(self, timeout: float, job: Callable[[Call, Driver], None]) -> Outcome:
        self._calls += 1
        if refusal := self._pause.refusal():
            return refusal
        seconds = min(timeout, _LONGEST) if timeout > 0 else 0.0
        # The margin is for waking up and closing the gate.
        call = Call(TimedAttempt(seconds - min(0.02, seconds / 10)), timeout, self._identify)
        done = threading.Event()
        closes = self._closes
        try:
            _start(lambda: self._work(call, job, done, closes))
            done.wait(call.attempt.left())
        except RuntimeError as error:
            call.fail(f"cannot start a thread for the device: {error}", "DeviceError")
        finally:
            call.attempt.end()
        outcome = call.outcome
        outcome = replace(
            outcome, error=redact(outcome.error, self._secret), warning=redact(outcome.warning, self._secret)
        )
        if call.login_failure:
            self._pause.start(outcome, certain=isinstance(call.login_failure, LoginRefused))
        elif call.logged_in:
            self._pause.reset()
        return outcome

    def _work(self, call: Call, job: Callable[[Call, Driver], None], done: threading.Event, closes: int) -> None:
        with self._changed:
            # On a slow device, waiting for a read to end is quicker than logging in again.
            patience = min(_SHARE_WAIT + 1.5 * self._read_took, call.attempt.left() / 2)
            self._changed.wait_for(lambda: self._idle or not self._busy, patience)
            if not self._changed.wait_for(lambda: self._idle or self._busy < _MAX_SESSIONS, call.attempt.left()):
                return
            driver, self._idle = self._idle, None
            self._busy += 1
        try:
            driver = driver or self._build()
            job(call, driver)
        except BaseException as raised:
            error = as_driver_error(raised)
            call.fail(str(error), error.cause)
        with self._changed:
            self._busy -= 1
            if self._idle is None and closes == self._closes:
                self._idle, driver = driver, None
            self._changed.notify_all()
        done.set()
        if driver:
            _log_out(driver)


def _start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="power-device", daemon=True)
    thread.start()
    return thread


def _log_out(driver: Driver) -> None:
    attempt = TimedAttempt(_LOGOUT_TIME)
    with suppress(Exception, Stop):
        driver.close(attempt)
