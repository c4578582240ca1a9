"""One machine's agent: the real protocol and feeder, with a model of their process, disk, clock and watchdog."""

import math
from collections.abc import Callable
from typing import Any, assert_never

from msgspec.structs import replace

from fencing.agent.effects import Discard, Effect, Exit, Outcome, Read, Save, Trouble, Write
from fencing.agent.feeder import Feeder, Order, WatchdogState
from fencing.agent.memory import Memory
from fencing.agent.protocol import Agent, Identity
from fencing.api import agent_lease, witness
from fencing.api.agent_lease import AgentLease, WatchdogKind
from fencing.api.objects import Lease, Meta, RoleBinding
from fencing.api.witness import CONTROLLER, Ask, Message, Send, Status
from simulation.model.api import Overtaken
from simulation.model.base import NAMESPACE, Base
from simulation.model.clock import TICK, Violation
from simulation.model.machine import Machine

ACCOUNT = "agent"
DRIFT = 0.02
_GRACE_PERIOD = 30.0


class Watchdog:
    """Some hardware fires only on its second expiry."""

    def __init__(self, base: Base, machine: Machine) -> None:
        self._clock, self._machine = base.clock, machine
        self._stretch = base.random.choice((1, 1, 2)) * base.between(1 - DRIFT, 1 + DRIFT)
        self._timeout = 0
        self.stuck: Callable[[], bool] = lambda: False
        self._fed = self._looks_at = math.inf

    def inspect(self) -> WatchdogKind:
        return "hardware"

    def arm(self, timeout: int) -> int:
        self._timeout = timeout
        self.feed()
        return timeout

    def feed(self) -> None:
        self._fed = self._clock.now
        self._look_later()

    def disarm(self) -> None:
        self._fed = math.inf

    def close_uncleanly(self) -> None:
        """Closing without the magic character feeds once more. See docs/simulation.md for the bound on when."""
        if self._fed <= self._clock.now < self._fed + self._timeout:
            self.feed()

    def _look_later(self) -> None:
        if (due := self._fed + self._timeout * self._stretch) < self._looks_at:
            self._looks_at = due
            self._clock.after(due - self._clock.now + TICK, self._look, due)

    def _look(self, due: float) -> None:
        if due == self._looks_at and self.stuck():
            self._clock.after(1.0, self._look, due)
        elif due == self._looks_at:
            self._looks_at = math.inf
            if self._clock.now >= self._fed + self._timeout * self._stretch:
                self._machine.reset("its watchdog")
            self._look_later()


class AgentHost:
    """What outlasts one agent process. Its clock drifts, and starts anew at each boot."""

    def __init__(self, base: Base, machine: Machine, hosts: dict[str, "AgentHost"]) -> None:
        self._base, self._clock, self._network = base, base.clock, base.network
        self.machine, self.name, self._hosts = machine, machine.name, hosts
        self.watchdog = Watchdog(base, machine)
        self.disk: Memory | None = None
        self.agent: Agent | None = None
        self.installed = True
        self.of_release_1 = False  # the same code, which is shown no suspension, and whose new fields are dropped
        self.writes_are_lost = False
        self.last_spoke = -math.inf  # when it last sent a datagram
        self.leave_ends: dict[str, float] = {}  # by boot: until when it may feed its watchdog, in the model's time
        self._must_lift: Agent | None = None
        self._rate, self._zero = base.between(1 - DRIFT, 1 + DRIFT), -100.0
        self._lease_key = f"{NAMESPACE}/{agent_lease.lease_name(self.name)}"
        self._parsed: AgentLease | None = None
        self._order: Order | None = None
        self._state = WatchdogState()
        self._wake_at = self._feed_at = math.inf
        self._feeder = Feeder(self.watchdog, self.now)
        self._then: Callable[[], object] | None = None

    def now(self) -> float:
        return (self._clock.now - self._zero) * self._rate

    def start(self) -> None:
        boot = self.machine.boot
        if boot and boot.up and self.installed and not self.agent:
            me = Identity(self.name, boot.id, f"{self.machine.address}:{witness.PORT}", service_account=ACCOUNT)
            agent = self.agent = Agent(me, self.disk, self.now(), self._base.new_key)
            self._feeder, self._order, self._state = Feeder(self.watchdog, self.now), None, WatchdogState()
            self._wake_at = self._feed_at = math.inf
            self._input(agent, agent.tick)

    def booted(self) -> None:
        self._zero = self._clock.now - 5.0
        self._clock.after(self._base.between(0.0, 2.0), self.start)

    def machine_stopped(self) -> None:
        self.agent = self._then = None
        if self.machine.boot is None:
            self.watchdog.disarm()

    def crash(self) -> None:
        if self.agent:
            self._base.trace.note(self.name, "its agent is killed")
            self._exit()

    def terminate(self, then: Callable[[], object] | None = None) -> None:
        """SIGTERM, and SIGKILL after the grace period."""
        if agent := self.agent:
            self._base.trace.note(self.name, "its agent is told to stop")
            self._then = then
            self._clock.after(_GRACE_PERIOD, lambda: self.crash() if self.agent is agent else None)
            self._input(agent, agent.stop)

    def _exit(self) -> None:
        if self._state.open:
            self.watchdog.close_uncleanly()
        then, self.agent, self._then = self._then, None, None
        if then:
            then()

    def _input(self, agent: Agent, step: Callable[..., list[Effect]], *arguments: Any) -> None:
        if agent is not self.agent:
            return
        now = self.now()
        effects = step(now, *arguments)
        before, self._order = self._order, agent.order
        if before is not agent.order and agent.order.until > -math.inf:
            self.leave_ends[agent.identity.boot_id] = agent.order.until / self._rate + self._zero
        if before is None or (before is not agent.order and (before.epoch != agent.order.epoch or before.until <= now)):
            self._feed_in(agent, 0.0)
        for effect in effects:
            if isinstance(effect, Send):
                self._send(agent, effect)
            elif isinstance(effect, Read | Write):
                self._request(agent, effect)
            elif isinstance(effect, Save):
                self._clock.after(self._base.random.random() ** 4 * 0.3, self._save, agent, effect)
            elif isinstance(effect, Exit):
                self._base.trace.note(self.name, "its agent exits")
                self._exit()
                return
            elif not isinstance(effect, Discard):
                assert_never(effect)
        if (due := agent.wake_at) < self._wake_at:
            self._wake_at = due
            self._clock.after(max(due - now, 0.0) / self._rate + TICK, self._wake, agent, due)

    def _wake(self, agent: Agent, due: float) -> None:
        if agent is self.agent and due == self._wake_at:
            self._wake_at = math.inf
            self._input(agent, agent.tick if self.now() >= agent.wake_at else lambda now: [])

    def _feed_in(self, agent: Agent, delay: float) -> None:
        due = self._feed_at = self._clock.now + delay
        self._clock.after(delay, self._feed, agent, due)

    def _feed(self, agent: Agent, due: float) -> None:
        if agent is self.agent and due == self._feed_at:
            state = self._feeder.step(agent.order)
            self._feed_in(agent, self._feeder.period / self._rate)
            if state != self._state:
                self._state = state
                self._input(agent, agent.watchdog_changed, state)

    def _save(self, agent: Agent, save: Save) -> None:
        if agent is self.agent:
            self.disk = save.memory
            self._input(agent, agent.saved, save.edition)

    # The API server

    def _request(self, agent: Agent, request: Read | Write) -> None:
        network, random = self._network, self._base.random
        if self._must_lift is agent and isinstance(request, Read):
            raise Violation("6 blind means idle", f"the agent of {self.name} has read its suspension, and leaves it")
        self._must_lift = None
        there, back = network.delay(), network.delay()
        if network.mishaps and random.random() < network.mishaps:
            there, back = random.choice((there, self._base.between(0.0, 20.0))), math.inf
        self._clock.after(there, self._arrive, agent, request, there, back)
        if there > request.timeout:
            self._clock.after(request.timeout, self._input, agent, agent.api_answered, Trouble.UNREACHABLE)

    def _arrive(self, agent: Agent, request: Read | Write, there: float, back: float) -> None:
        lost = not self._network.reaches_api(self.name) or (self.writes_are_lost and isinstance(request, Write))
        outcome = None if lost else (self._serve_release_1 if self.of_release_1 else self._serve)(request)
        if outcome and there + back <= request.timeout:
            self._clock.after(back, self._answer, agent, outcome)
        elif there <= request.timeout:
            self._clock.after(request.timeout - there, self._input, agent, agent.api_answered, Trouble.UNREACHABLE)

    def _answer(self, agent: Agent, outcome: Outcome) -> None:
        if agent is self.agent and isinstance(outcome, AgentLease) and outcome.boot_id == agent.identity.boot_id:
            self._must_lift = agent if outcome.suspended and not outcome.revoked_boot else None
        self._input(agent, agent.api_answered, outcome)

    def _serve_release_1(self, request: Read | Write) -> Outcome:
        if isinstance(request, Write):
            request = replace(request, report=replace(request.report, suspendable=False))
        outcome = self._serve(request)
        if isinstance(outcome, AgentLease):
            return replace(outcome, report=replace(outcome.report, suspendable=True), suspended=False)
        return outcome

    def _serve(self, request: Read | Write) -> Outcome:
        api = self._base.api
        if not api.all(RoleBinding):
            return Trouble.REFUSED
        lease = api.get(Lease, self._lease_key)
        if isinstance(request, Write):
            if not request.uid:
                try:
                    blank = Lease(Meta(agent_lease.lease_name(self.name), NAMESPACE))
                    lease = api.create(agent_lease.with_report(blank, request.report), self.name)
                except Overtaken:
                    return Trouble.CONFLICT
            elif lease and (lease.uid, lease.metadata.resource_version) != (request.uid, request.resource_version):
                return Trouble.CONFLICT
            elif lease:
                lease = api.put(lease, agent_lease.with_report(lease, request.report), self.name)
        if lease and not (self._parsed and self._parsed.resource_version == lease.metadata.resource_version):
            self._parsed = AgentLease.parse(lease)
        return (lease and self._parsed) or Trouble.GONE

    # Datagrams. A message is understood only if each side holds the other's key, as the real seal demands.

    def _send(self, agent: Agent, send: Send) -> None:
        theirs, mine = _keys_of(agent, send.to), agent.memory.keys.current.public
        if self.of_release_1 and isinstance(send.message, Ask):
            send = replace(send, message=replace(send.message, suspendable=False))
        elif self.of_release_1 and isinstance(send.message, Status):
            send = replace(send, message=replace(send.message, vouched_ago=None))
        self.last_spoke = self._clock.now
        if callable(send.route):
            send.route(self.name, mine, theirs, send.message)
        elif send.to != CONTROLLER:
            target = self._hosts[send.to]
            self._network.datagram(self.name, send.to, target.receive, self.name, mine, theirs, send.message, None)

    def receive_notice(self, notice: str) -> None:
        if self.agent:
            self._input(self.agent, self.agent.noticed, notice)

    def receive(self, sender: str, key: str, sealed_for: tuple[str, ...], message: Message, route: object) -> None:
        agent = self.agent
        if agent and key in _keys_of(agent, sender) and sealed_for:
            ring = agent.memory.keys
            if ring.current.public in sealed_for or any(each.public in sealed_for for each in ring.held):
                self._input(agent, agent.received, sender, message, route)


def _keys_of(agent: Agent, name: str) -> tuple[str, ...]:
    if assignment := agent.memory.assignment:
        if name == CONTROLLER:
            return assignment.controller_keys
        for peer in assignment.peers:
            if peer.name == name:
                return peer.keys
    return ()
