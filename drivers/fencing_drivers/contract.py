"""The interface that a power driver implements, and the results and errors that it gives.

A driver makes one request and reports the answer. Waiting, confirming and retrying are done for it, in `switch.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import Enum
from typing import ClassVar, Protocol


class Power(Enum):
    """Off means that nothing runs on the machine. A change that is under way, or any doubt, is Unknown."""

    ON = "On"
    OFF = "Off"
    UNKNOWN = "Unknown"


@dataclass(frozen=True)
class Outcome:
    """How a call to a device ended. `error` and `cause` are empty on success, and only then."""

    power: Power = Power.UNKNOWN
    uuid: str | None = None
    error: str = ""
    cause: str = ""
    sent: bool = False
    # Left out of comparisons, so that an Outcome made from the five fields above still equals a real one.
    sends: int = field(default=0, compare=False)
    """How many times this call sent its command, repeats included. Each of them may take effect."""
    warning: str = field(default="", compare=False)
    """From `Switch.check`: the device works, but its owner should know this."""


@dataclass(frozen=True)
class LogEntry:
    """One event of a device's log, in words."""

    message: str
    age: float | None = None
    """Seconds since it was written, by the device's own clock, which may be set wrongly. None if that is unknown."""


@dataclass(frozen=True)
class EventLog:
    """What was read of a device's log, oldest first. With an `error`, older entries may be missing."""

    entries: tuple[LogEntry, ...] = ()
    uuid: str | None = None
    error: str = ""
    remark: str = ""
    supported: bool = True


class DriverError(Exception):
    """The device answered with an error. It is asked again, no sooner than `retry_after` seconds from now."""

    cause: ClassVar[str] = "DeviceError"

    def __init__(self, message: str, *, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unreachable(DriverError):
    """No answer came, or the session is gone. The device is asked again."""

    cause = "Unreachable"


class CommandFailed(DriverError):
    """A reading found that the command which the device had accepted has failed. The command is sent again."""


class LoginRefused(DriverError):
    """The login is wrong, or lacks a right. It is not tried again, since devices lock accounts."""

    cause = "LoginRefused"


class ConfigError(DriverError):
    """The address, an option or the secret must change before this device can work."""

    cause = "BadConfig"


class Unsupported(DriverError):
    """The driver or the device lacks an optional ability. Nothing is wrong with it."""

    cause = "Unsupported"


class Attempt(Protocol):
    """The deadline of one call to a device. A driver must not catch the exceptions that these methods raise."""

    def remaining(self) -> float:
        """Seconds left, for a library's time-out. Raises if there are none."""

    def sending(self) -> AbstractContextManager[None]:
        """Wraps the write of a command, and nothing slow. Raises if the call is over or no longer permitted."""

    def interrupting(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        """Calls `interrupt`, from another thread, if the time runs out inside this block. It must not block."""

    def saw(self, state: str) -> None:
        """Notes the device's own word for its state, such as `PoweringOff`, for error messages."""


class Driver(ABC):
    """One device. An instance is used by one thread at a time.

    The constructor checks its input, raises `ConfigError`, and touches no network. A session opens on first need and
    is kept. When it breaks, drop it and raise `Unreachable`: the next call opens another.
    """

    OPTIONS: ClassVar[Collection[str] | None] = ()
    """The names of the options. Any other is refused before the constructor runs; None leaves that to it."""

    POLL: ClassVar[float] = 0.02
    """Seconds between the first readings after a command. The gap grows to ten times as much."""

    @abstractmethod
    def __init__(self, address: str, options: Mapping[str, str], secret: Mapping[str, str]) -> None: ...

    @abstractmethod
    def power(self, attempt: Attempt) -> Power:
        """Ask the device for its power state. Never infer it from a command that was sent."""

    @abstractmethod
    def cut(self, attempt: Attempt) -> None:
        """Send the hardest Off that the device has: never a reset, a cycle or a graceful shutdown."""

    @abstractmethod
    def restore(self, attempt: Attempt) -> None:
        """Send On."""

    def shut_down(self, attempt: Attempt) -> None:
        """Ask the operating system to shut down and switch off, and do not wait for that. A fence never does this.

        It is called just after `power` has read On. Raise `Unsupported`, with nothing sent, if the device cannot.
        """
        raise Unsupported("the driver has no graceful shutdown")

    def interrupt(self, attempt: Attempt) -> None:
        """Send one NMI, so that a hung kernel panics and writes its crash dump. Only `crashDump.interrupt` asks for it.

        It is called just after `power` has read On. Raise `Unsupported`, with nothing sent, if the device cannot.
        """
        raise Unsupported("the driver has no NMI")

    def uuid(self, attempt: Attempt) -> str | None:
        """The machine's system UUID. None says that the device has none; a reading that fails must raise."""
        return None

    def check_capability(self, attempt: Attempt) -> str:
        """Raise `ConfigError` if this device could not fence its machine. Otherwise return a warning, or "".

        Routine checks call this just after `power`. A fence never does. It must switch nothing.
        """
        return ""

    def read_event_log(self, attempt: Attempt) -> Iterable[LogEntry | str]:
        """Optional. Yield the machine's logged events, newest first, asking the device for no more than the next.

        A string is a remark about the log itself, such as that it is full. This is called just after `power`.
        """
        return ()

    def close(self, attempt: Attempt) -> None:  # noqa: B027
        """End the session, if there is one. The instance is not used again."""
