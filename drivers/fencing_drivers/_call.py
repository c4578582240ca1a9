"""One read, or one confirmed change of power: the retry loop that every driver shares.

Three rules hold here:
- A state counts only if it was read back, from a device that has been identified since its last fault.
- A command that the device accepted is not repeated. On some devices that would start the change again.
- A command that got no answer may only be on its way, so the device is watched for a while before it is repeated.
"""

import itertools
import math
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fencing_drivers._attempt import Expired, Refused, TimedAttempt
from fencing_drivers._errors import LoginInDoubt, MayResume, SessionExpired
from fencing_drivers.contract import (
    CommandFailed,
    ConfigError,
    Driver,
    DriverError,
    LoginRefused,
    Outcome,
    Power,
    Unreachable,
    Unsupported,
)

Permit = Callable[[str | None], str | None]

# The first fault is usually a stale session, so the second try follows at once.
_BACK_OFF = (0.0, 0.1, 0.4, 1.0)
_FINAL = (ConfigError, LoginRefused, LoginInDoubt, MayResume, Unsupported)
# Seconds from a command to its first repeat. Each later repeat waits twice as long as the one before.
REPEAT_UNANSWERED = 6.0
_REPEAT_REJECTED = 0.25


class RepeatsUnseen:
    """Marks a driver whose command may be repeated, by another program, once it has run for `repeats_after` seconds."""

    repeats_after = math.inf


class Call:
    """`outcome` is always what to report if the time runs out now."""

    def __init__(self, attempt: TimedAttempt, timeout: float, identify: bool) -> None:
        self.attempt = attempt
        self.outcome = Outcome(error=f"no answer within {timeout:g}s", cause=Unreachable.cause)
        self.login_failure: LoginRefused | LoginInDoubt | None = None
        self.logged_in = False
        self._timeout = timeout
        self._identify = identify
        self._uuid: str | None = None
        self._earlier_read: Outcome | None = None
        self._want: Power | None = None
        self._commands = 0
        self._accepted = False
        self._sent_at = 0.0
        self._repeat_at = 0.0

    def read(self, driver: Driver, check: bool = False) -> None:
        def once() -> None:
            self._read_uuid(driver)
            power = self._read_power(driver)
            warning = driver.check_capability(self.attempt) if check else ""
            if power is Power.UNKNOWN:
                self._report(power, f"the device reads {self._state_name(power)}, which is neither On nor Off")
            else:
                self.outcome = Outcome(power, self._uuid, warning=warning or "")

        self._retry(once, tries=len(_BACK_OFF) + 1)

    def set(self, driver: Driver, want: Power, permit: Permit, earlier_read: Outcome | None) -> None:
        """`earlier_read` is what this driver has just read. It stands in for the reading before the command."""
        check_permit = partial(self._check, permit)
        self._want = want
        # Success is never reported from memory, so a reading of the wanted state is taken again.
        self._earlier_read = earlier_read if earlier_read and earlier_read.power is not want else None
        self._retry(lambda: self._switch(driver, want, check_permit), tries=None)

    def signal(self, driver: Driver, what: str, send: Callable[[TimedAttempt], None], permit: Permit) -> None:
        """Sends a command that no reading can confirm: at most once, and only to a machine that reads On."""

        def once() -> None:
            if self.outcome.sent:
                return
            self._read_uuid(driver)
            if (power := self._read_power(driver)) is Power.ON:
                with self.attempt.commanding(partial(self._check, permit)):
                    with self.attempt.sending():
                        self.fail(f"no answer to {what} within {self._timeout:g}s", Unreachable.cause)
                        self.outcome = replace(self.outcome, sent=True, sends=1)
                    try:
                        send(self.attempt)
                    except (Unsupported, SessionExpired):
                        self.outcome = replace(self.outcome, sent=False, sends=0)
                        raise
            doubt = f"the device reads {self._state_name(power)}, which is neither On nor Off"
            self._report(power, doubt if power is Power.UNKNOWN else "")

        self._retry(once, tries=len(_BACK_OFF) + 1)

    def _check(self, permit: Permit) -> None:
        try:
            refusal = permit(self._uuid)
        except Exception as error:
            refusal = f"the check before the command failed: {error!r}"
        if refusal is not None:
            raise Refused(refusal or "the command was not permitted")

    def _switch(self, driver: Driver, want: Power, check_permit: Callable[[], None]) -> None:
        power = self._read_before_command(driver)
        if power is want or not self._may_send():
            self.attempt.remaining()
            check_permit()
        read_at = time.monotonic()
        while power is not want:
            if self._may_send():
                self._send(driver, want, check_permit)
            else:
                if self._accepted:
                    still = f"still reads {self._state_name(power)} after {self._timeout:g}s"
                    self._report(power, f"the device accepted {want.value}, but {still}")
                gap = min(max(driver.POLL, (read_at - self._sent_at) / 10), driver.POLL * 10)
                self.attempt.sleep(max(0.0, read_at + gap - time.monotonic()))
            read_at = time.monotonic()
            power = self._read_power(driver)
        self._report(power)

    def _read_before_command(self, driver: Driver) -> Power:
        earlier, self._earlier_read = self._earlier_read, None
        if earlier:
            self._uuid, self.logged_in = earlier.uuid, True
            return earlier.power
        self._read_uuid(driver)
        try:
            return self._read_power(driver)
        except DriverError as error:
            # A device that cannot tell its state may still obey.
            if type(error) is not DriverError or error.retry_after or not self._may_send():
                raise
            return Power.UNKNOWN

    def _may_send(self) -> bool:
        return not self._accepted and time.monotonic() >= self._repeat_at

    def _send(self, driver: Driver, want: Power, check_permit: Callable[[], None]) -> None:
        # A program that the driver runs may repeat the command unseen. That counts, unless it ends too soon for it.
        unseen_after = driver.repeats_after if isinstance(driver, RepeatsUnseen) else math.inf
        unseen = int(unseen_after < math.inf)
        with self.attempt.commanding(check_permit):
            with self.attempt.sending():
                self._count_send(want, 1 + unseen)
            writes, self._sent_at = self.attempt.writes, time.monotonic()
            try:
                (driver.cut if want is Power.OFF else driver.restore)(self.attempt)
            except Exception as error:
                if self.attempt.writes > writes:
                    self._repeat_at = self._sent_at + self._wait_before_repeat(as_driver_error(error))
                raise
        if time.monotonic() - self._sent_at < unseen_after:
            self.outcome = replace(self.outcome, sends=self.outcome.sends - unseen)
        self._accepted = True
        self._report(Power.UNKNOWN, f"the device accepted {want.value}, and then gave no reading in time")

    def _wait_before_repeat(self, error: DriverError) -> float:
        if isinstance(error, SessionExpired) or error.retry_after:
            return 0.0
        first = REPEAT_UNANSWERED if isinstance(error, Unreachable) else _REPEAT_REJECTED
        return math.ldexp(first, min(self._commands - 1, 6))

    def _count_send(self, want: Power, sends: int) -> None:
        # On a repeat, why the last command failed says more than that this one has no answer yet.
        if not self.outcome.sent:
            self.fail(f"no answer to the command {want.value} within {self._timeout:g}s", Unreachable.cause)
        self._commands += 1
        self.outcome = replace(self.outcome, sent=True, sends=self.outcome.sends + sends)

    def _retry(self, step: Callable[[], None], tries: int | None) -> None:
        try:
            for count in itertools.count():
                try:
                    return step()
                except Exception as raised:
                    # If our own deadline cut the library short, the fault before this one is the better message.
                    self.attempt.remaining()
                    error = as_driver_error(raised)
                self.fail(str(error), error.cause)
                # After a reading, a refusal is about the right to switch, and does not count against the account.
                if isinstance(error, LoginRefused | LoginInDoubt) and not self.logged_in:
                    self.login_failure = error
                if isinstance(error, CommandFailed):
                    self._accepted = False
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
        try:
            power = driver.power(self.attempt)
        except MayResume:
            self.logged_in = True
            if self._want is not Power.ON:
                raise
            return Power.UNKNOWN
        if not isinstance(power, Power):
            raise DriverError(f"the driver returned {power!r}, which is not a Power")
        self.logged_in = True
        return power

    def _state_name(self, power: Power) -> str:
        return self.attempt.state if power is Power.UNKNOWN and self.attempt.state else power.value

    def _report(self, power: Power, doubt: str = "") -> None:
        cause = "NotConfirmed" if doubt else ""
        self.outcome = replace(self.outcome, power=power, uuid=self._uuid, error=doubt, cause=cause)

    def fail(self, error: str, cause: str) -> None:
        self.outcome = replace(self.outcome, power=Power.UNKNOWN, uuid=self._uuid, error=error or cause, cause=cause)


def as_driver_error(error: BaseException) -> DriverError:
    if isinstance(error, DriverError):
        return error
    if isinstance(error, OSError):
        return Unreachable(f"cannot reach the device: {error.strerror or error}")
    return DriverError(f"the driver failed with {type(error).__name__}: {error}")
