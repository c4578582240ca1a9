"""The model of fencing/controller/witnesses.py: the real monitor's datagrams and probes."""

import math
from collections.abc import Iterable, Mapping

from fencing.api.witness import CONTROLLER, Send, Status
from fencing.controller.core.agents.monitor import Output, Probe, WitnessMonitor, monitor_of
from fencing.controller.core.runtime.steps import Collect, Job
from simulation.model.agent import AgentHost
from simulation.model.base import Base
from simulation.model.clock import TICK
from simulation.model.controller import Controller


class Witnesses:
    def __init__(self, base: Base, controller: Controller, hosts: Mapping[str, AgentHost]) -> None:
        self._clock, self._network = base.clock, base.network
        self._controller, self._hosts = controller, hosts
        self._wake_at = math.inf
        controller.ran.append(self._look_again)
        controller.collects.append(self._collect)

    @property
    def _monitor(self) -> WitnessMonitor | None:
        return monitor_of(self._controller.engine.context)

    def _collect(self, job: Job) -> None:
        self._clock.after(0.0, self._controller.do, self._ask, job.step)

    def _ask(self, step: Collect) -> None:
        self._apply(self._monitor.collect(self._clock.now, step) if self._monitor else ())

    def _look_again(self) -> None:
        now = self._clock.now
        if self._monitor and (due := max(self._monitor.wake_at, now)) < self._wake_at:
            self._wake_at = due
            self._clock.after(due - now + TICK, self._controller.do, self._tick, due)

    def _tick(self, due: float) -> None:
        if due == self._wake_at:
            self._wake_at = math.inf
            self._apply(self._monitor.tick(self._clock.now) if self._monitor else ())

    def _apply(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            if isinstance(output, Send):
                self._send(output)
            elif isinstance(output, Probe):
                self._probe(output)
            else:
                self._controller.handle(output)
        self._look_again()

    def _send(self, send: Send) -> None:
        roster = self._monitor.roster if self._monitor else None
        if roster and roster.ring and (entry := roster.entries.get(send.to)):
            sealed = roster.ring.current.public, entry.lease.report.keys, send.message
            target = self._hosts[send.to].receive
            self._network.datagram(self._controller.place, send.to, target, CONTROLLER, *sealed, self._route)

    def _route(self, sender: str, key: str, sealed_for: tuple[str, ...], status: Status) -> None:
        controller = self._controller
        self._network.datagram(sender, controller.place, controller.do, self._receive, sender, key, sealed_for, status)

    def _receive(self, sender: str, key: str, sealed_for: tuple[str, ...], status: Status) -> None:
        roster = self._monitor.roster if self._monitor else None
        entry = roster and roster.entries.get(sender)
        ours = roster and roster.ring and any(each.public in sealed_for for each in roster.ring.held)
        if self._monitor and ours and entry and key in entry.lease.report.keys:
            self._apply(self._monitor.received(self._clock.now, sender, status) or ())

    def _probe(self, probe: Probe) -> None:
        place, network = self._controller.place, self._network
        boot = self._hosts[probe.node].machine.boot
        answered = boot is not None and (boot.up or boot.networked) and network.carries(place, probe.node)
        answered = answered and network.carries(probe.node, place)
        self._clock.after(
            network.latency if answered else probe.timeout, self._controller.do, self._probed, probe, answered
        )

    def _probed(self, probe: Probe, answered: bool) -> None:
        self._apply(self._monitor.probed(self._clock.now, probe, answered) if self._monitor else ())
