"""A pause: no fence acts that no admin asked for, every wait starts again afterwards, and `Disarmed` is true."""

from fencing.api import agent_lease
from fencing.api.agent_lease import AgentLease
from fencing.api.changes import Scope
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease
from fencing.api.pause import FencingPause
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.steps import Job
from simulation.model import pauses
from simulation.model.api import Actor
from simulation.model.base import NAMESPACE
from simulation.model.clock import EPOCH, Violation
from simulation.model.cluster import Cluster
from simulation.model.controller import Controller
from simulation.rules.ledger import Ledger

PAUSE = "a pause"
_CLOCK_SKEW = 1.0


class Pauses:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster, self._ledger, self._api = cluster, ledger, cluster.api
        self._made: dict[str, int] = {}  # the version at which each pause was created
        self._ends: dict[str, float] = {}
        self._elected: dict[Controller, int] = {}  # the version at which its term began
        self._reported: dict[tuple[Controller, str], FencingPause] = {}  # the pauses that each has called active
        cluster.api.listeners[FencingPause].append(self._stored)
        cluster.elected.append(lambda controller: self._elected.update({controller: cluster.api.version}))
        cluster.decided.append(self._decided)

    def _stored(self, old: FencingPause | None, new: FencingPause | None, by: Actor) -> None:
        if new and not old:
            self._made[new.name], self._ends[new.name] = self._api.version, new.ends - EPOCH
        elif old and not new:
            self._ends[old.name] = min(self._ends[old.name], self._cluster.clock.now)

    def _decided(self, controller: Controller, job: Job) -> None:
        match job.step:
            case steps.UpdateStatus(FencingPause() as pause) if pause.status.nodes:
                self._reported[controller, pause.name] = pause
                if pauses.disarmed(pause):
                    self._judge_disarmed(controller, pause)
            case steps.UpdateStatus(NodeFence() as fence) if self._made and self._ledger.is_current(fence):
                deeds, spec = self._ledger.deeds[fence.uid], fence.spec
                acts = self._ledger.is_first_cut(fence) or fence.status.proof
                unasked = spec.source in ("Policy", "NodeHealthCheck") and not (spec.force or spec.confirmed_off)
                if acts and unasked and not deeds.fence.acted:
                    self._judge_start(controller, fence)

    def _selects(self, pause: FencingPause, name: str) -> bool:
        return pause.spec.node_selector.match_labels.items() <= self._cluster.machines[name].labels.items()

    def _judge_start(self, controller: Controller, fence: NodeFence) -> None:
        name, now, triggers = fence.spec.node_name, self._cluster.clock.now, self._ledger.policy.triggers
        known = max(controller.told(Scope(FencingPause)), self._elected[controller])
        for pause in pauses.active(self._cluster):
            lasts = self._ends[pause.name] > now + _CLOCK_SKEW
            if lasts and self._made[pause.name] <= known and self._selects(pause, name):
                raise Violation(PAUSE, f"{fence.name} starts during {pause.name}, and no admin asked for it")
        waits = [triggers.heartbeat_late, *(each.wait for each in triggers.conditions)]
        wait = min(map(seconds, [*waits, *([triggers.machine_silent] if self._cluster.agents else [])]))
        for (reporter, _), pause in self._reported.items() if fence.spec.source == "Policy" else ():
            hasty = now < self._ends[pause.name] + wait - _CLOCK_SKEW
            if hasty and reporter is controller and self._selects(pause, name):
                raise Violation(PAUSE, f"{name} is fenced before a whole wait has passed since {pause.name}")

    def _judge_disarmed(self, controller: Controller, pause: FencingPause) -> None:
        self._cluster.reached["pause: Disarmed"] += 1
        for name, machine in self._cluster.machines.items():
            lease, deeds = self._api.get(Lease, f"{NAMESPACE}/{agent_lease.lease_name(name)}"), self._ledger.acted[name]
            told = lease and int(lease.metadata.resource_version) <= controller.told(Scope(Lease))
            exists = all(self._ledger.believable(controller, name, fresh=False))
            if lease and told and exists and self._selects(pause, name) and not (deeds and deeds[-1].deceived):
                agent = AgentLease.parse(lease)
                if agent.armed and machine.boot and machine.boot.id == agent.boot_id:
                    raise Violation(PAUSE, f"{pause.name} is called Disarmed while the agent of {name} is armed")
