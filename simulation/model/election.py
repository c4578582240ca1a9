"""The model of fencing/kube/election.py: the real `Candidate`, whose writes may be slow, lost or late."""

import math
from typing import TYPE_CHECKING, assert_never

from fencing.api.changes import Change
from fencing.api.objects import Lease
from fencing.controller.core.runtime import events
from fencing.kube.candidate import VALID, Candidate, Output, Renewal, TermBegan, TermEnded, Write
from simulation.model.api import Overtaken
from simulation.model.base import NAMESPACE, Base
from simulation.model.clock import EPOCH, TICK
from simulation.model.network import OUTSIDE
from simulation.model.watch import Watch

if TYPE_CHECKING:
    from simulation.model.controller import Controller

_TIMEOUT = VALID / 2


class Election:
    def __init__(self, base: Base, controller: "Controller") -> None:
        self._base, self._clock, self._network, self._controller = base, base.clock, base.network, controller
        self.candidate = Candidate(controller.name, NAMESPACE, "" if controller.place == OUTSIDE else controller.place)
        self.watch: Watch | None = None
        self._sent, self._wake_at = 0.0, math.inf

    def start(self) -> None:
        self.watch = self.watch or Watch(self._base, self.candidate.scope, self._controller.place, self._delivered)

    def close(self) -> None:
        self.candidate.stop()
        if self.watch:
            self.watch.close()

    def resign(self) -> None:
        for _ in range(3):
            if (wanted := self.candidate.resignation()) and (answer := self._store(wanted)):
                self.candidate.observe(answer[1], self._clock.now)

    def renew_now(self) -> None:
        self.candidate.renew_now()
        self._tick_at(self._clock.now)

    def hand_over(self) -> None:
        self.candidate.hand_over(self._clock.now)
        self._tick_at(self._clock.now)

    def _delivered(self, watch: Watch, changes: list[Change]) -> None:
        self._controller.in_order(self._watched, changes)

    def _watched(self, changes: list[Change]) -> None:
        for change in changes:
            self.candidate.watched(change, self._clock.now)
        self._tick()

    def _tick_at(self, due: float) -> None:
        if due < self._wake_at:
            self._wake_at = due
            self._clock.after(due - self._clock.now + TICK, self._controller.do, self._wake, due)

    def _wake(self, due: float) -> None:
        if due == self._wake_at:
            self._wake_at = math.inf
            self._tick()

    def _tick(self) -> None:
        self._carry_out(self.candidate.tick(self._clock.now, EPOCH + self._clock.now))
        self._tick_at(self.candidate.wake_at)

    def _carry_out(self, outputs: list[Output]) -> None:
        controller, trace = self._controller, self._base.trace
        for output in outputs:
            match output:
                case Write(lease):
                    self._send(lease)
                case TermBegan(term):
                    controller.elected = self._clock.now
                    trace.note(term, "leads")
                    self._base.elected(controller)
                    controller.handle(events.Elected(term))
                case TermEnded(why):
                    trace.note(controller.name, f"no longer leads: {why}")
                    controller.handle(events.Deposed())
                case Renewal(version):
                    controller.handle(events.Renewed(self._sent, version))
                case _:
                    assert_never(output)

    def _send(self, lease: Lease) -> None:
        network, self._sent = self._network, self._clock.now
        there, back = network.delay(), network.delay()
        if network.mishaps and self._base.random.random() < network.mishaps / 4:
            there, back = self._base.random.choice((there, self._base.between(0.0, 20.0))), math.inf
        in_time = there + back < _TIMEOUT
        self._clock.after(there, self._arrive, lease, back if in_time else None)
        if not in_time:
            self._clock.after(_TIMEOUT, self._controller.do, self._answered, None)

    def _arrive(self, lease: Lease, back: float | None) -> None:
        answer = self._store(lease)
        if back is not None:
            self._clock.after(back if answer else 1.0, self._controller.do, self._answered, answer)

    def _store(self, lease: Lease) -> tuple[bool, Lease] | None:
        """Whether it was stored, and what is there now. None if the API server is out of reach."""
        api = self._base.api
        if not self._network.reaches_api(self._controller.place):
            return None
        try:
            return True, api.update(lease, "") if lease.uid else api.create(lease, "")
        except Overtaken:
            return False, api.get(Lease, lease.key) or self.candidate.blank

    def _answered(self, answer: tuple[bool, Lease] | None) -> None:
        if answer and answer[0]:
            self._carry_out(self.candidate.stored(answer[1], self._clock.now))
        else:
            self.candidate.failed(self._clock.now, overtaken_by=answer[1] if answer else None)
        self._tick()
