"""The gate between a driver's thread and the wire. Once `end` has returned, nothing more passes it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

# Leave to send goes stale: after a slow connection, or before a repeated packet, it is asked for again.
_LEAVE_LASTS = 0.02
# Our drivers hold the gate for one write. This bounds the wait for a plug-in that holds it for longer.
_GATE_WAIT = 0.25


class Stop(BaseException):
    """Unwinds a driver. It is no `Exception`, so that no library's retry loop can swallow it."""


class Expired(Stop):
    """The call's time is over."""


class Refused(Stop):
    """The caller withheld its leave to send."""


class TimedAttempt:
    """The `Attempt` that drivers are given."""

    def __init__(self, seconds: float) -> None:
        self.state = ""
        self._deadline = time.monotonic() + seconds
        self._ended = threading.Event()
        self._gate = threading.RLock()
        self._interrupts: list[Callable[[], object]] = []
        self._ask_leave: Callable[[], None] | None = None
        self._leave_at = 0.0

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
    def commanding(self, ask_leave: Callable[[], None]) -> Iterator[None]:
        """Every write inside this block needs fresh leave."""
        self.remaining()
        ask_leave()
        self._ask_leave, self._leave_at = ask_leave, time.monotonic()
        try:
            yield
        finally:
            self._ask_leave = None

    @contextmanager
    def sending(self) -> Iterator[None]:
        self.remaining()
        if self._ask_leave and time.monotonic() - self._leave_at > _LEAVE_LASTS:
            self._ask_leave()
            self._leave_at = time.monotonic()
        with self._gate:
            self.remaining()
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
