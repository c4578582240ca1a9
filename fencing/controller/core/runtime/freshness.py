"""Safety rule 6, blind means idle: silence counts only while our watch is known to be live.

The leader's Lease travels on the same watch as the kubelets' Leases, in the order in which they were stored. So when
a renewal that we sent at some instant comes back, we have seen every heartbeat that was stored before that instant.

A standby writes nothing. It takes its watch for live while it overhears others renew their Leases, and what it timed
counts once it leads and its own first renewal has come back.
"""

import math
from collections import deque
from typing import NamedTuple

from fencing.api.safety import upholds
from fencing.controller.core.runtime.events import Renewed

LONGEST_GAP = 5.0
"""Renewals further apart than this, or an echo later than this, mean that the kubelets may have been shut out too."""
_PROMPT = 2.0


class WatchFreshness:
    """Every heartbeat stored before `through` has been seen. Clocks run from `since`, which is inf while blind."""

    def __init__(self) -> None:
        self.since = math.inf
        self.through = -math.inf
        self.heartbeats: dict[str, Heartbeats] = {}  # by node
        self._lost_at = -math.inf
        self._confirmed = False
        self._awaited: deque[Renewed] = deque(maxlen=64)

    def live(self, now: float) -> bool:
        return self._confirmed and self.since <= now <= self.through + 2 * LONGEST_GAP

    def change_term(self) -> None:
        self._confirmed = False
        self._awaited.clear()

    @upholds("6: a standby's watch")
    def overhear(self, renewed: float, now: float) -> bool:
        """Takes in the time in someone's Lease. One that is far from ours, through lag or skew, shows nothing."""
        return abs(now - renewed) <= _PROMPT and renewed > self.through and self._advance(min(renewed, now), now)

    def lose(self, now: float) -> None:
        self.since = math.inf
        self._lost_at = now

    def heard_from(self, node_name: str, now: float) -> None:
        last = self.heartbeats.get(node_name, NO_HEARTBEATS)
        self.heartbeats[node_name] = Heartbeats(now, self.through, last.stored_after)

    def expect(self, renewal: Renewed) -> None:
        self._awaited.append(renewal)

    def catch_up(self, position: int, now: float) -> bool:
        """Takes in how far the watch has come. True if a renewal came back."""
        echoed = False
        while self._awaited and self._awaited[0].version <= position:
            echoed |= self._advance(self._awaited.popleft().sent, now)
        return echoed

    def _advance(self, sent: float, now: float) -> bool:
        if sent < self._lost_at:
            return False
        if self.since == math.inf or sent - self.through > LONGEST_GAP or now - sent > LONGEST_GAP:
            self.since = now
        self.through, self._confirmed = sent, True
        return True


class Heartbeats(NamedTuple):
    """A kubelet's heartbeats. Each was stored after the `through` that held when we saw it, and before we saw it."""

    seen: float = -math.inf
    stored_after: float = -math.inf
    previous_stored_after: float = -math.inf

    def renewed_after(self, instant: float) -> bool:
        """One heartbeat was stored after the instant. It may have been on its way when the machine stopped."""
        return self.stored_after >= instant

    def running_after(self, instant: float) -> bool:
        """Two heartbeats were stored after the instant. A kubelet sends one at a time, so it was running then."""
        return self.previous_stored_after >= instant


NO_HEARTBEATS = Heartbeats()
