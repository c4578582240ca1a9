"""The controller's half of the witness protocol, as a state machine: polling agents, asking the witnesses of one
that is missed, and collecting acknowledgements. `silence` weighs the answers.

In steady state each agent is polled once in `HELLO_PERIOD`. That tells it where to report a member that goes silent.
A standby does the same, so that it has its own evidence when it takes over.
"""

import hashlib
import heapq
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from fencing.api.witness import HELLO_PERIOD, Freshness, Poll, Revocation, Send, Sighting, Status
from fencing.controller.core.agents.roster import Roster
from fencing.controller.core.agents.silence import Suspicion
from fencing.controller.core.health.symptoms import kubelet_address
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.events import Acknowledged, AgentReached, Answering, Silent
from fencing.controller.core.runtime.memory import NEVER
from fencing.controller.core.runtime.steps import Collect

HELLOS_PER_SECOND = 1000
ROUNDS_PER_SECOND = 100
_TRIES, _RETRY_AFTER = 3, 0.2
_EAGER_FOR = 30.0  # an agent understands us only once it has read its assignment
_FULL_POLLS_APART = 2.0
_SLOW_ROUNDS = 2.0
_HURRY_AT_LEAST = 15.0  # longer than a takeover
_CALIBRATE_AGAIN = 30.0
_DRIFT = 0.03


class Probe(NamedTuple):
    """Whether a connection to the node's kubelet is accepted or refused. It may be about another node's silence."""

    node: str
    address: tuple[str, int]
    sent: float
    timeout: float
    about: str = ""


Output = Send | Probe | Silent | Answering | AgentReached | Acknowledged


class _Timetable:
    """One instant for each name, handed out no faster than `rate` a second after a first burst."""

    def __init__(self, rate: float) -> None:
        self._due: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []
        self._cost = 1 / rate
        self._free_at = NEVER

    def set(self, name: str, instant: float) -> None:
        self._due[name] = instant
        heapq.heappush(self._heap, (instant, name))

    def hasten(self, name: str, instant: float) -> None:
        if instant < self._due.get(name, math.inf):
            self.set(name, instant)

    @property
    def next(self) -> float:
        while self._heap and self._due.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return max(self._heap[0][0], self._free_at) if self._heap else math.inf

    def take(self, now: float) -> str | None:
        if self.next > now:
            return None
        name = heapq.heappop(self._heap)[1]
        del self._due[name]
        self._free_at = max(self._free_at, now - 0.1) + self._cost
        return name


@dataclass(slots=True)
class _Contact:
    eager_until: float = NEVER
    boot_id: str = ""  # in which it has answered us
    alive: float = NEVER
    unanswered: int = 0
    missed: bool = False  # everyone has been polled since it last answered
    questioned: float = NEVER
    kernel_answers: bool | None = None  # whether a probe reached it while its agent answered
    calibrated: float = NEVER
    freshness: Freshness = field(default_factory=Freshness)


def monitor_of(ctx: ReconcileContext) -> "WitnessMonitor | None":
    """None until we have our keys."""
    observed = ctx.memory.observed
    roster = observed.part(Roster)
    return observed.part(WitnessMonitor, ctx, roster) if roster.ring else None


class WitnessMonitor:
    """Each input returns what to send, and the events for the engine. Call `tick` at `wake_at`."""

    def __init__(self, ctx: ReconcileContext, roster: Roster) -> None:
        self.ctx, self.roster = ctx, roster
        self._session = hashlib.sha256(ctx.settings.new_key().public.encode()).hexdigest()[:16]
        self._serial = 0
        self._contacts: dict[str, _Contact] = {}
        self._suspicions: dict[str, Suspicion] = {}
        self._hellos, self._rounds = _Timetable(HELLOS_PER_SECOND), _Timetable(ROUNDS_PER_SECOND)
        self._last_heard = "", NEVER  # who answered us last, and when we had asked
        self._everyone_polled = self._caught_up = NEVER

    @property
    def wake_at(self) -> float:
        return NEVER if self.roster.changed else min(self._hellos.next, self._rounds.next)

    def poll(self, now: float, name: str, about: str = "", revocation: Revocation | None = None) -> Send:
        self._serial += 1
        return Send(name, Poll(self._session, self._serial, now, about, revocation))

    def collect(self, now: float, step: Collect) -> list[Output]:
        """The revocation in each poll is still to be signed."""
        revocation = Revocation(step.node, step.lease_uid, step.boot_id)
        return [self.poll(now, witness, revocation=revocation) for witness in step.witnesses]

    def tick(self, now: float) -> list[Output]:
        outputs: list[Output] = []
        for changed in self.roster.changed:
            if changed in self.roster.entries:
                self._contacts.setdefault(changed, _Contact()).eager_until = now + _EAGER_FOR
                self._hellos.hasten(changed, now)
            else:
                self._contacts.pop(changed, None)
                outputs += self._reached(changed, False)
        self.roster.changed.clear()
        while name := self._rounds.take(now):
            outputs += self._poll_about_suspect(now, name)
        while name := self._hellos.take(now):
            outputs += self._poll_routinely(now, name)
        return outputs

    def _poll_routinely(self, now: float, name: str) -> list[Output]:
        contact = self._contacts.get(name)
        if contact is None:
            return []
        if gone := contact.unanswered >= _TRIES:
            self._suspect(now, name, contact.boot_id)
        contact.unanswered += 1
        later = 1.0 if now < contact.eager_until else HELLO_PERIOD
        self._hellos.set(name, now + (_RETRY_AFTER if contact.unanswered <= _TRIES else later))
        return [self.poll(now, name), *(self._reached(name, False) if gone else ())]

    def _reached(self, name: str, answers: bool) -> list[Output]:
        return [] if answers == (name in self.ctx.memory.observed.answering) else [AgentReached(name, answers)]

    def _expected(self, name: str, boot_id: str) -> bool:
        """Whether the agent of this boot ought to answer. One that has stopped cleanly may be in a planned reboot."""
        entry, node = self.roster.entries.get(name), self.ctx.cache.nodes.get(name)
        if not (entry and node and boot_id and node.boot_id == boot_id and name in self._contacts):
            return False
        return not (entry.lease.report.stopped and entry.lease.boot_id == boot_id)

    def _suspect(self, now: float, name: str, boot_id: str) -> Suspicion | None:
        if name not in self._suspicions and self._expected(name, boot_id):
            contact, wait = self._contacts[name], self.roster.entries[name].machine_silent
            self._suspicions[name] = Suspicion(name, boot_id, wait, contact.alive, now)
            # The kernel under a crashed agent answers every time, and is not to be asked without pause.
            self._rounds.set(name, max(now, contact.questioned + min(wait / 5, _SLOW_ROUNDS)))
        return self._suspicions.get(name)

    def _poll_about_suspect(self, now: float, name: str) -> list[Output]:
        suspicion = self._suspicions.get(name)
        if suspicion is None:
            return []
        if not self._expected(name, suspicion.boot_id):
            return self._drop_suspicion(suspicion)
        entry, contact = self.roster.entries[name], self._contacts[name]
        wait = suspicion.machine_silent = entry.machine_silent
        pace = min(wait / 12, 0.5) if now < suspicion.hurried + max(2 * wait, _HURRY_AT_LEAST) else _SLOW_ROUNDS
        suspicion.period = max(pace, len(self._suspicions) / ROUNDS_PER_SECOND)
        self._rounds.set(name, suspicion.next_round(now))
        contact.questioned = now
        suspicion.rounds += 1
        if suspicion.rounds > 1 and not contact.missed:
            contact.missed = True
            self._poll_everyone(now)

        bystander, heard = self._last_heard
        if len(self.roster.entries) == 1:
            heard = now
        suspicion.cover(suspicion.in_touch, heard, heard)
        witnesses = sorted(self.roster.asked_by.get(name, ()))
        outputs: list[Output] = [self.poll(now, name), *(self.poll(now, witness, name) for witness in witnesses)]
        if bystander not in ("", name, *witnesses):
            outputs.append(self.poll(now, bystander))
        if probe := self._probe(now, name, name):
            control = suspicion.control or bystander
            outputs += probe + (self._probe(now, control, name) if control != name else [])
        return outputs + self._judge(now, suspicion)

    def _poll_everyone(self, now: float) -> None:
        """A group that dies whole has nobody left to report it, yet it must be counted before anyone is fenced."""
        if now >= self._everyone_polled + _FULL_POLLS_APART:
            self._everyone_polled = now
            for name in self._contacts:
                self._hellos.hasten(name, now)

    def _back_in_touch(self, now: float) -> None:
        """While we were cut off we could gather no evidence, and a node with none counts towards no storm."""
        if now >= self._caught_up + _FULL_POLLS_APART:
            self._caught_up = now
            for suspicion in self._suspicions.values():
                if not (suspicion.said and suspicion.said.kernel_silent):
                    self._hurry(now, suspicion)

    def _hurry(self, now: float, suspicion: Suspicion) -> None:
        suspicion.hurried = now
        self._rounds.hasten(suspicion.node, now)

    def _kubelet_of(self, name: str) -> tuple[str, int] | None:
        node = self.ctx.cache.nodes.get(name)
        return kubelet_address(node) if node else None

    def _probe(self, now: float, name: str, about: str) -> list[Output]:
        address, entry = self._kubelet_of(name), self.roster.entries.get(about or name)
        return [Probe(name, address, now, min(entry.machine_silent / 4, 1.0), about)] if address and entry else []

    def probed(self, now: float, probe: Probe, answered: bool) -> list[Output]:
        contact, suspicion = self._contacts.get(probe.node), self._suspicions.get(probe.about)
        if contact and (answered or not probe.about):
            contact.kernel_answers = answered
        if contact and answered:
            contact.alive = max(contact.alive, probe.sent)
        if suspicion is None:
            return []
        if probe.node != probe.about:
            if answered:
                suspicion.cover(suspicion.probes_worked, probe.sent, probe.sent)
        elif answered:
            suspicion.kernel_answered(probe.sent)
        else:
            suspicion.cover(suspicion.probes_failed, probe.sent, probe.sent + probe.timeout)
        return self._judge(now, suspicion)

    def received(self, now: float, sender: str, status: Status) -> list[Output] | None:
        """A message that is known to come from `sender`. None if it is replayed, or is meant for another controller."""
        contact, entry, echo = self._contacts.get(sender), self.roster.entries.get(sender), status.echo
        if not (contact and entry) or status.session != self._session or (echo is not None and echo > now):
            return None
        if not contact.freshness.admit(status.boot_id, status.serial):
            return None
        # The time on its way is not counted, so a late datagram only makes the last vouch seem later.
        vouched = math.inf if status.vouched_ago is None else now - status.vouched_ago
        outputs: list[Output] = [Acknowledged(*status.acknowledged, sender, vouched)] if status.acknowledged else []
        if contact.missed:
            self._back_in_touch(now)
        if echo is not None:
            contact.boot_id, contact.unanswered, contact.missed = status.boot_id, 0, False
            self._last_heard = sender, max(echo, self._last_heard[1])
            period = HELLO_PERIOD if self.roster.asked_by.get(sender) else min(HELLO_PERIOD, entry.machine_silent / 3)
            self._hellos.set(sender, round(now + period, 1))  # on a grid, so that they go out in batches
            outputs += self._answered(now, sender, status.boot_id, echo, status.api_lost_for)
            outputs += self._reached(sender, True)
            if not contact.kernel_answers and now >= contact.calibrated + _CALIBRATE_AGAIN:
                contact.calibrated = now
                outputs += self._probe(now, sender, "")
        if status.sighting and status.sighting.node in entry.asks:
            outputs += self._sighted(now, sender, status.sighting, echo)
        return outputs

    def _answered(self, now: float, name: str, boot_id: str, instant: float, api_lost_for: float) -> list[Output]:
        contact, entry = self._contacts.get(name), self.roster.entries.get(name)
        if contact and entry:
            contact.alive, entry.alive = max(contact.alive, instant), max(entry.alive, instant)
        suspicion = self._suspect(now, name, boot_id) if api_lost_for else self._suspicions.get(name)
        if suspicion is None:
            return []
        suspicion.agent_answered(instant, api_lost_for)
        return self._judge(now, suspicion)

    def _sighted(self, now: float, witness: str, sighting: Sighting, echo: float | None) -> list[Output]:
        """An unsolicited report may be stale, so it only triggers a fresh poll."""
        name = sighting.node
        suspicion = self._suspicions.get(name)
        # A witness whose clock is slow dates the same last answer later each time. That must not seem a new answer.
        drift = _DRIFT * (sighting.heard_ago or 0.0)
        if echo is None:
            # If it was heard after we began to suspect it, this is a new silence, which is timed afresh.
            heard = NEVER if sighting.heard_ago is None else now - sighting.heard_ago
            outputs: list[Output] = []
            if suspicion and sighting.missing and heard - drift > suspicion.began:
                suspicion.start_over(now, heard)
                self._hurry(now, suspicion)
                outputs = self._judge(now, suspicion)
            if opened := self._suspect(now, name, sighting.boot_id):
                opened.control = opened.control or witness
            return outputs
        if suspicion:
            suspicion.cover(suspicion.in_touch, echo, echo)
            if sighting.missing:
                suspicion.cover(suspicion.witnessed, echo, echo)
            if self._contacts[witness].kernel_answers:
                suspicion.control = witness
        if sighting.heard_ago is None:
            return self._judge(now, suspicion) if suspicion else []
        lost_for = 0.0 if sighting.missing else sighting.api_lost_for
        heard = echo - sighting.heard_ago
        if suspicion and sighting.missing and heard - drift < suspicion.alive:
            heard = min(heard, suspicion.alive)
        return self._answered(now, name, sighting.boot_id, heard, lost_for)

    def _judge(self, now: float, suspicion: Suspicion) -> list[Output]:
        contact = self._contacts.get(suspicion.node)
        can_probe = bool(contact and contact.kernel_answers is not False and self._kubelet_of(suspicion.node))
        verdict = suspicion.verdict(now, can_probe)
        if suspicion.over:
            return self._drop_suspicion(suspicion)
        if verdict == suspicion.said:
            return []
        suspicion.said = verdict
        return [verdict or Answering(suspicion.node)]

    def _drop_suspicion(self, suspicion: Suspicion) -> list[Output]:
        del self._suspicions[suspicion.node]
        return [Answering(suspicion.node)] if suspicion.said else []
