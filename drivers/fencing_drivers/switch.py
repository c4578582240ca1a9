"""A device under a time-out. Callers use a `Switch`, never a driver.

Each call runs its driver in a thread of its own, so that a library which hangs costs that thread and nothing else.
When the time is over the call's gate closes, and what is left of the thread can send nothing.
"""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from fencing_drivers._attempt import Stop, TimedAttempt
from fencing_drivers._call import Call, Permit, as_driver_error
from fencing_drivers._redact import redact
from fencing_drivers._registry import build
from fencing_drivers.contract import ConfigError, Driver, Outcome, Power

__all__ = ["ConfigError", "Outcome", "Switch"]

_MAX_SESSIONS = 4  # a BMC has few, and a library that never returns must not collect threads
_SHARE_WAIT = 0.1  # how long a call waits for a busy session before it opens another
_CLOSE_WAIT = 1.0
_LOGOUT_TIME = 5.0
_LONGEST = 86400.0


class Switch:
    """One power device. Safe to share between threads; it holds no thread while idle.

    The constructor touches no network, and raises `ConfigError`. With `identify` false, the UUID is never read.
    `read` and `set` never raise, and return by their time-out.
    """

    def __init__(
        self, address: str, options: Mapping[str, str], secret: Mapping[str, str], *, identify: bool = True
    ) -> None:
        self._address, self._options, self._secret = address, dict(options), dict(secret)
        self._identify = identify
        self._changed = threading.Condition()
        self._busy = 0
        self._closes = 0
        self._idle: Driver | None = self._build()

    def read(self, timeout: float) -> Outcome:
        """The power and the system UUID. Nothing is changed."""
        return self._run(timeout, Call.read)

    def set(self, want: Power, timeout: float, permit: Permit = lambda uuid: None) -> Outcome:
        """Switch the power, and succeed only once the device reads `want`.

        `permit(uuid)` is asked just before each send, and refuses by returning a sentence. A device that already
        reads `want` gets no command, but `permit` is asked all the same.
        """
        if want not in (Power.ON, Power.OFF):
            return Outcome(error="the power can be set to On or Off only", cause=ConfigError.cause)
        return self._run(timeout, lambda call, driver: call.set(driver, want, permit))

    def close(self) -> None:
        """End the session. A call that is under way ends its own when it is done; a later call opens a new one."""
        with self._changed:
            driver, self._idle = self._idle, None
            self._closes += 1
        if driver:
            with suppress(RuntimeError):
                _start(lambda: _log_out(driver)).join(_CLOSE_WAIT)

    def _build(self) -> Driver:
        try:
            return build(self._address, self._options, self._secret)
        except Exception as error:
            raise ConfigError(redact(str(as_driver_error(error)), self._secret)) from None

    def _run(self, timeout: float, job: Callable[[Call, Driver], None]) -> Outcome:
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
        return replace(outcome, error=redact(outcome.error, self._secret))

    def _work(self, call: Call, job: Callable[[Call, Driver], None], done: threading.Event, closes: int) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._idle or not self._busy, min(_SHARE_WAIT, call.attempt.left()))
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
