"""One read, or one confirmed change of power: the loop that every driver shares.

A state counts only when it was read back, from a device that was identified since its last fault.
"""

import itertools
import time
import uuid
from collections.abc import Callable

from fencing_drivers._attempt import Expired, Refused, TimedAttempt
from fencing_drivers.contract import (
    CommandFailed,
    ConfigError,
    Driver,
    DriverError,
    LoginRefused,
    Outcome,
    Power,
    Unreachable,
)

Permit = Callable[[str | None], str | None]

# The first fault is usually a stale session, so the second try follows at once.
_BACK_OFF = (0.0, 0.1, 0.4, 1.0)
_FINAL = (ConfigError, LoginRefused)


class Call:
    """`outcome` is always what to report if the time runs out now."""

    def __init__(self, attempt: TimedAttempt, timeout: float, identify: bool) -> None:
        self.attempt = attempt
        self.outcome = Outcome(error=f"no answer within {timeout:g}s", cause=Unreachable.cause)
        self._timeout = timeout
        self._identify = identify
        self._uuid: str | None = None
        self._accepted_at: float | None = None

    def read(self, driver: Driver) -> None:
        def once() -> None:
            self._read_uuid(driver)
            power = self._read_power(driver)
            if power is Power.UNKNOWN:
                self._report(power, f"the device reads {self._word(power)}, which is neither On nor Off")
            else:
                self._report(power)

        self._retry(once, tries=len(_BACK_OFF) + 1)

    def set(self, driver: Driver, want: Power, permit: Permit) -> None:
        def ask_leave() -> None:
            try:
                refusal = permit(self._uuid)
            except Exception as error:
                refusal = f"the check before the command failed: {error!r}"
            if refusal is not None:
                raise Refused(refusal or "the command was not permitted")

        self._retry(lambda: self._drive(driver, want, ask_leave), tries=None)

    def _drive(self, driver: Driver, want: Power, ask_leave: Callable[[], None]) -> None:
        self._read_uuid(driver)
        try:
            power = self._read_power(driver)
        except DriverError as error:
            # A device that cannot tell its state may still obey.
            if type(error) is not DriverError or error.retry_after or self._accepted_at is not None:
                raise
            power = Power.UNKNOWN
        if power is want or self._accepted_at is not None:
            self.attempt.remaining()
            ask_leave()
        else:
            with self.attempt.commanding(ask_leave):
                with self.attempt.sending():
                    self._sending(want)
                (driver.cut if want is Power.OFF else driver.restore)(self.attempt)
            self._accepted_at = time.monotonic()
            self._report(Power.UNKNOWN, f"the device accepted {want.value}, and then gave no reading in time")
            power = self._read_power(driver)
        while power is not want:
            # An accepted command is not repeated: on some devices that starts the change afresh.
            late = f"the device accepted {want.value}, but still reads {self._word(power)} after {self._timeout:g}s"
            self._report(power, late)
            waited = time.monotonic() - (self._accepted_at or 0.0)
            self.attempt.sleep(min(max(driver.POLL, waited / 10), driver.POLL * 10))
            power = self._read_power(driver)
        self._report(power)

    def _sending(self, want: Power) -> None:
        if self.outcome.sent:
            return  # why the last command failed says more than that this one has no answer yet
        unanswered = f"no answer to the command {want.value} within {self._timeout:g}s"
        self.outcome = Outcome(Power.UNKNOWN, self._uuid, unanswered, Unreachable.cause, sent=True)

    def _retry(self, step: Callable[[], None], tries: int | None) -> None:
        try:
            for count in itertools.count():
                try:
                    return step()
                except Exception as raised:
                    # A library that was cut short by our own deadline says less than the fault before it did.
                    self.attempt.remaining()
                    error = as_driver_error(raised)
                self.fail(str(error), error.cause)
                if isinstance(error, CommandFailed):
                    self._accepted_at = None
                if isinstance(error, _FINAL) or (tries and count + 1 >= tries and not error.retry_after):
                    return None
                self.attempt.sleep(max(error.retry_after, _BACK_OFF[min(count, len(_BACK_OFF) - 1)]))
        except Refused as refusal:
            self.fail(str(refusal), "Refused")
        except Expired:
            pass

    def _read_uuid(self, driver: Driver) -> None:
        self._uuid = None
        self.attempt.remaining()
        if self._identify and (text := driver.uuid(self.attempt)) is not None:
            try:
                self._uuid = str(uuid.UUID(text.strip()))
            except ValueError:
                raise DriverError(f"the device gave a system UUID that is malformed: {text}") from None

    def _read_power(self, driver: Driver) -> Power:
        self.attempt.remaining()
        power = driver.power(self.attempt)
        if not isinstance(power, Power):
            raise DriverError(f"the driver returned {power!r}, which is no Power")
        return power

    def _word(self, power: Power) -> str:
        return self.attempt.state if power is Power.UNKNOWN and self.attempt.state else power.value

    def _report(self, power: Power, doubt: str = "") -> None:
        self.outcome = Outcome(power, self._uuid, doubt, "NotConfirmed" if doubt else "", self.outcome.sent)

    def fail(self, error: str, cause: str) -> None:
        self.outcome = Outcome(Power.UNKNOWN, self._uuid, error or cause, cause, self.outcome.sent)


def as_driver_error(error: BaseException) -> DriverError:
    if isinstance(error, DriverError):
        return error
    if isinstance(error, OSError):
        return Unreachable(f"cannot reach the device: {error.strerror or error}")
    return DriverError(f"the driver failed with {type(error).__name__}: {error}")
