"""One watch: a list, and then every change in order, however late."""

from collections import deque
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from fencing.api.changes import Broken, Change, Gone, Listed, Scope, Seen
from simulation.model.api import Actor, covers
from simulation.model.base import Base

FAR_BEHIND = 9.0


class Watch:
    def __init__(self, base: Base, scope: Scope, place: str, deliver: Callable[["Watch", list[Change]], None]) -> None:
        self._base, self._place, self._deliver = base, place, deliver
        self.scope = scope
        self.lag = 0.0
        self.stalled_until = 0.0
        self.told = 0  # the version up to which the engine has been told everything
        self._far_behind: list[tuple[float, float]] = []  # from when to when
        self._whole = not (scope.namespace or scope.fields)
        self._pending: deque[tuple[float, float, Change]] = deque()  # when it is due, and when it was stored
        self._listed = self._flushing = self._restored = self.closed = False
        base.api.listeners[scope.kind].append(self._changed)
        base.clock.after(base.network.delay(), base.network.when_api_answers, place, self._list)

    def close(self) -> None:
        self.closed = True
        self._pending.clear()
        # A new list, since a write that is being announced may still be going through the old one.
        listeners = self._base.api.listeners
        listeners[self.scope.kind] = [each for each in listeners[self.scope.kind] if each != self._changed]

    def interrupt(self, *, expired: bool) -> None:
        """It breaks and resumes where it was, or its place has expired (410), and it lists again without a word."""
        if self.closed or not self._listed:
            return
        if expired:
            self._pending.clear()
            self._listed = False
            self._base.clock.after(
                self._base.between(0, 2), self._base.network.when_api_answers, self._place, self._list
            )
        else:
            self._deliver(self, [Broken(self.scope, "the connection was lost")])

    def longest_live(self, since: float) -> float:
        """The longest time for which it has not been far behind."""
        longest = 0.0
        for stored, delivered in self._far_behind:
            longest, since = max(longest, stored - since), delivered
        return max(longest, self._base.clock.now - since)

    def find_restored(self) -> None:
        self.interrupt(expired=True)
        self._restored = True

    def _list(self) -> None:
        if not self.closed:
            self._listed = True
            self._push(replace(self._base.api.listed(self.scope), restored=self._restored))

    def _changed(self, old: Any, new: Any, by: Actor) -> None:
        if self._listed and (self._whole or covers(self.scope, new or old)):
            self._push(Seen(self.scope, new) if new else Gone(self.scope, old))

    def _push(self, change: Change) -> None:
        base = self._base
        self._pending.append((base.clock.now + self.lag, base.clock.now, change))
        if not self._flushing:
            self._flushing = True
            base.clock.after(self.lag + base.network.delay(), self._flush)

    def _flush(self) -> None:
        base, pending = self._base, self._pending
        now = base.clock.now
        if not base.network.reaches_api(self._place):
            base.network.when_api_answers(self._place, self._flush)
            return
        changes = []
        while pending and pending[0][0] <= now >= self.stalled_until:
            _, stored, change = pending.popleft()
            changes.append(change)
            if now - stored > FAR_BEHIND:
                self._far_behind.append((stored, now))
            # A backlog comes in pieces, and the engine decides between them.
            if pending and base.random.random() < 0.3:
                break
        self._flushing = bool(pending)
        if pending:
            base.clock.after(max(pending[0][0], self.stalled_until, now) - now + base.network.latency / 10, self._flush)
        if changes:
            self._restored &= not self._listed or not any(isinstance(each, Listed) for each in changes)
            self._deliver(self, changes)
