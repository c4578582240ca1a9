"""The evidence that one machine is silent. Safety rule 6, blind means idle, applies to it.

Our own unanswered questions show nothing if it is we who are cut off or starved. So silence counts only for an unbroken
stretch in which a witness told us that it hears nothing either, and another machine's kernel answered our probes.
With less evidence, the kubelet's Lease must be late as well. If no agent answers us, no machine counts as silent.
"""

import math

from fencing.controller.core.runtime.events import Silent
from fencing.controller.core.runtime.memory import NEVER

_ROUNDS_MISSED = 4
_SHORTEST_GAP = 1.0
_JUST_AFTER = 0.005


class Stretch:
    """The latest time for which some evidence came in without a gap."""

    __slots__ = ("end", "start")

    def __init__(self) -> None:
        self.start, self.end = math.inf, NEVER


class Suspicion:
    def __init__(self, node: str, boot_id: str, machine_silent: float, alive: float, now: float) -> None:
        self.node, self.boot_id, self.began = node, boot_id, now
        self.machine_silent, self.hurried = machine_silent, now  # it is asked about often for a while after `hurried`
        self.alive = alive  # the latest sign of life
        self.period = 0.0  # between two rounds of questions
        self.rounds = 0
        self.control = ""  # a witness that answers, whose kernel is probed for comparison
        self.said: Silent | None = None
        self.in_touch = Stretch()  # some agent answered us
        self.witnessed = Stretch()  # a witness said that this one does not answer
        self.probes_failed = Stretch()
        self.probes_worked = Stretch()  # on the control, another machine that is probed for comparison
        self._api_lost: tuple[float, float] | None = None

    @property
    def over(self) -> bool:
        return self.alive >= self.began and self._api_lost is None

    @property
    def _gap(self) -> float:
        return max(_SHORTEST_GAP, _ROUNDS_MISSED * self.period)

    def next_round(self, now: float) -> float:
        """About one period from now, and timed so that a round falls just after the end of the wait."""
        left = self.said.since + self.machine_silent + _JUST_AFTER - now if self.said else 0.0
        half = self.period / 2
        return now + (half + (left - half) % self.period if left > half else self.period)

    def cover(self, stretch: Stretch, start: float, end: float) -> None:
        if start >= self.began:
            if start - stretch.end > self._gap:
                stretch.start = start
            stretch.end = max(stretch.end, end)

    def start_over(self, now: float, heard: float) -> None:
        """The evidence is kept, so that the node goes on counting towards a storm."""
        self.began, self.alive, self.rounds, self._api_lost = now, max(self.alive, min(heard, now - 1e-6)), 0, None

    def kernel_answered(self, instant: float) -> None:
        self.alive = max(self.alive, instant)

    def agent_answered(self, instant: float, api_lost_for: float) -> None:
        if instant < (self._api_lost[1] if self._api_lost else self.alive):
            return
        self.alive = max(self.alive, instant)
        since = instant - api_lost_for
        # Each report dates the loss a little differently, and the time is shown to people.
        if self._api_lost and abs(since - self._api_lost[0]) < _SHORTEST_GAP:
            since = self._api_lost[0]
        self._api_lost = (since, instant) if api_lost_for else None

    def verdict(self, now: float, can_probe: bool) -> Silent | None:
        if self._api_lost and now - self._api_lost[1] > _SHORTEST_GAP + self._gap:
            self._api_lost = None
        if self._api_lost:
            # The agent cannot speak for its kubelet, but the kubelet's Lease does.
            return Silent(self.node, self.boot_id, *self._api_lost, needs_late_heartbeat=True)
        kernel = (self.probes_failed, self.probes_worked)
        if can_probe and (span := self._span(now, self.witnessed, *kernel)):
            probed_since = max(stretch.start for stretch in (self.witnessed, *kernel))
            return Silent(self.node, self.boot_id, *span, kernel_silent=True, probed_since=probed_since)
        if can_probe and (span := self._span(now, self.in_touch, *kernel)):
            return Silent(self.node, self.boot_id, *span, needs_late_heartbeat=True, kernel_silent=True)
        span = self._span(now, self.in_touch, *(kernel[:1] if can_probe else ()))
        return span and Silent(self.node, self.boot_id, *span, needs_late_heartbeat=True)

    def _span(self, now: float, *stretches: Stretch) -> tuple[float, float] | None:
        """The start and end of the silence that all this evidence covers, or None if there is none or it is stale.

        We gather evidence only once the agent is missed. So the silence may start up to half of `machineSilent` before
        the evidence does, but never before the last sign of life.
        """
        since = max(self.alive, max(stretch.start for stretch in stretches) - self.machine_silent / 2)
        through = min(stretch.end for stretch in stretches)
        # Each report dates the last answer a little differently. If the wait is over by both dates, the first stays,
        # or a fence that has started would go back to waiting for our watch.
        wait = self.machine_silent
        if self.said and 0 < since - self.said.since < wait / 10 and through - since >= wait:
            since = self.said.since
        return (since, through) if since < through and now - through <= self._gap else None
