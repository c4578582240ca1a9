"""The deadline of one call, and the gate that every write to a device passes.

A driver runs in a thread that cannot be killed. So it writes only inside `sending`, which refuses once the call has
ended. After `end` returns, that thread can send nothing more.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

# A permit that is older than this is asked for again, as happens after a slow connection.
_PERMIT_LASTS = 0.02
# Our drivers hold the gate for one write. This bounds the wait for a plug-in that holds it for longer.
_GATE_WAIT = 0.25


class Stop(BaseException):
    """Unwinds a driver. It is not an `Exception`, so that a library's retry loop cannot swallow it."""


class Expired(Stop):
    """The call has timed out."""


class Refused(Stop):
    """The caller's `permit` refused the command."""


class TimedAttempt:
    """The `Attempt` that drivers are given."""

    def __init__(self, seconds: float) -> None:
        self.state = ""
        self.writes = 0
        self._deadline = time.monotonic() + seconds
        self._ended = threading.Event()
        self._gate = threading.RLock()
        self._interrupts: list[Callable[[], object]] = []
        self._check_permit: Callable[[], None] | None = None
        self._permitted_at = 0.0

    def left(self) -> float:
        return 0.0 if self._ended.is_set() else max(0.0, self._deadline - time.monotonic())

    def remaining(self) -> float:
        if not (left := self.left()):
            raise Expired
        return left

    def sleep(self, seconds: float) -> None:
        self._ended.wait(min(seconds, self.remaining()))
        self.remaining()

    def saw(self, state: str) -> None:
        self.state = state

    @contextmanager
    def commanding(self, check_permit: Callable[[], None]) -> Iterator[None]:
        """Every write inside this block needs a fresh permit. `check_permit` raises `Refused` if there is none."""
        self.remaining()
        check_permit()
        self._check_permit, self._permitted_at = check_permit, time.monotonic()
        try:
            yield
        finally:
            self._check_permit = None

    @contextmanager
    def sending(self) -> Iterator[None]:
        self.remaining()
        if self._check_permit and time.monotonic() - self._permitted_at > _PERMIT_LASTS:
            self._check_permit()
            self._permitted_at = time.monotonic()
        with self._gate:
            self.remaining()
            self.writes += 1
            yield

    @contextmanager
    def interrupting(self, interrupt: Callable[[], object]) -> Iterator[None]:
        self._interrupts.append(interrupt)
        try:
            self.remaining()
            yield
        finally:
            self._interrupts.remove(interrupt)

    def end(self) -> None:
        self._ended.set()
        if self._gate.acquire(timeout=_GATE_WAIT):
            self._gate.release()
        for interrupt in list(self._interrupts):
            with suppress(Exception):
                interrupt()
