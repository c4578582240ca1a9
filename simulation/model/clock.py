"""Virtual time. It jumps from one event to the next, so idle time costs nothing."""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

from fencing.api import times

EPOCH = 1_800_000_000.0
TICK = 1e-6
BUSY_LOOP = "busy loop"
_EVENTS_IN_A_RUN = 400_000


class Violation(AssertionError):
    """Something that must never happen has happened. `rule` names the check."""

    def __init__(self, rule: str, message: str) -> None:
        super().__init__(f"{rule}: {message}")
        self.rule = rule


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self.halted = False
        self._events: list[tuple[float, int, Callable[..., object], tuple[Any, ...]]] = []
        self._count = 0

    def after(self, delay: float, action: Callable[..., object], *arguments: Any) -> None:
        self._count += 1
        heappush(self._events, (self.now + delay, self._count, action, arguments))

    def run(self, seconds: float) -> None:
        """Lets that much time pass, or less if an event sets `halted`. No two events share an instant."""
        events, end = self._events, self.now + seconds
        self.halted = False
        for _ in range(_EVENTS_IN_A_RUN):
            if self.halted:
                return
            if not events or events[0][0] > end:
                self.now = max(self.now, end)
                return
            instant, _, action, arguments = heappop(events)
            self.now = instant if instant > self.now else self.now + TICK
            action(*arguments)
        raise Violation(BUSY_LOOP, f"{_EVENTS_IN_A_RUN} events in less than {seconds:g} s")

    def stamp(self) -> str:
        return times.stamp(EPOCH + self.now)
