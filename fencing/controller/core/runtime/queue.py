"""The work queue: which task is reconciled next. Woken tasks go in their reconcilers' order, and timers wake tasks."""

import heapq
import math
from collections.abc import Hashable, Iterable

from fencing.controller.core.runtime.steps import Task

BACKGROUND_STEPS = 4
LONGEST_BACKOFF = 5.0


class WorkQueue:
    def __init__(self, reconcilers: Iterable[str]) -> None:
        self._woken: dict[str, dict[str, None]] = {name: {} for name in reconcilers}
        self._queues = list(self._woken.items())
        self._timers: dict[Task, float] = {}
        self._heap: list[tuple[float, Task]] = []
        self._topics: dict[Hashable, dict[Task, None]] = {}
        self._busy: set[Task] = set()
        self._failures: dict[Task, int] = {}
        self._not_before: dict[Task, float] = {}
        self._background: set[Task] = set()
        self._in_line: dict[Task, None] = {}

    def wake(self, reconciler: str, key: str) -> None:
        self._woken[reconciler][key] = None

    def wake_at(self, task: Task, instant: float) -> None:
        if instant < self._timers.get(task, math.inf):
            self._timers[task] = instant
            heapq.heappush(self._heap, (instant, task))

    def wait_for(self, task: Task, topic: Hashable) -> None:
        self._topics.setdefault(topic, {})[task] = None

    def notify(self, topic: Hashable) -> None:
        for task in self._topics.pop(topic, ()):
            self.wake(*task)

    @property
    def next_timer(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def take(self, now: float) -> Task | None:
        while self._heap and self._heap[0][0] <= now:
            instant, task = heapq.heappop(self._heap)
            if self._timers.get(task) == instant:
                del self._timers[task]
                self.wake(*task)
        while woken := self._next():
            if woken in self._busy:
                continue
            not_before = self._not_before.get(woken, now)
            if not_before <= now:
                return woken
            self.wake_at(woken, not_before)
        return None

    def _next(self) -> Task | None:
        for name, keys in self._queues:
            if keys:
                return name, keys.popitem()[0]
        if self._in_line and len(self._background) < BACKGROUND_STEPS:
            task = next(iter(self._in_line))
            del self._in_line[task]
            return task
        return None

    def idle(self, task: Task, now: float) -> bool:
        return task not in self._busy and self._not_before.get(task, now) <= now

    def start(self, task: Task, urgent: bool) -> bool:
        """Whether the task's step may go out. If not, the task is decided afresh when its turn comes."""
        if not urgent:
            if len(self._background) >= BACKGROUND_STEPS:
                self._in_line[task] = None
                return False
            self._background.add(task)
        self._busy.add(task)
        return True

    def finish(self, task: Task) -> None:
        self._busy.discard(task)
        self._background.discard(task)
        self.wake(*task)

    def reset_backoff(self, task: Task) -> None:
        self._failures.pop(task, None)
        self._not_before.pop(task, None)

    def back_off(self, task: Task, now: float, at_least: float = 0.0, free_tries: int = 0) -> None:
        failures = self._failures[task] = self._failures.get(task, 0) + 1
        backoff = 0.0 if failures <= free_tries else 0.05 * 2 ** min(failures - free_tries, 10)
        self._not_before[task] = now + max(at_least, min(backoff, LONGEST_BACKOFF))
        self.wake(*task)
