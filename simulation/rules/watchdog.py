"""The watchdog's deadline and the suspension of an agent's Lease, checked against what the agent really holds.

A machine is mostly reset long before its deadline, which allows for stalls and crashes that a seed seldom lines up. So
rule 1 is checked here with that allowance taken out: by the agent's last leave to feed, not by the reset.
"""

from fencing.api import agent_lease, keys
from fencing.api.agent_lease import AgentLease
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.steps import Job
from simulation.model.api import Actor
from simulation.model.base import NAMESPACE
from simulation.model.clock import Violation
from simulation.model.cluster import Cluster
from simulation.model.controller import Controller
from simulation.rules.ledger import Ledger

PROOF, BLIND = "1 proof", "6 blind means idle"


class WatchdogDeadlines:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster, self._ledger = cluster, ledger
        if cluster.agents:
            cluster.decided.append(self._decided)
            cluster.api.listeners[Lease].append(self._lease_stored)

    def _decided(self, controller: Controller, job: Job) -> None:
        if isinstance(job.step, steps.UpdateStatus) and isinstance(fence := job.step.obj, NodeFence):
            proof = fence.status.proof
            if proof and proof.kind == "WatchdogDeadline" and proof != self._ledger.deeds[fence.uid].fence.status.proof:
                self._judge_deadline(fence.spec.node_name, proof.boot_id, "leave to feed" in proof.message)

    def _judge_deadline(self, name: str, boot_id: str, overlapped: bool) -> None:
        cluster = self._cluster
        lease = cluster.api.get(Lease, f"{NAMESPACE}/{agent_lease.lease_name(name)}")
        agent, leave = lease and AgentLease.parse(lease), cluster.agents[name].leave_ends.get(boot_id)
        if agent and leave and agent.revoked_boot == boot_id:
            cluster.reached["the watchdog's wait overlapped detection"] += overlapped
            if (early := leave + 3 * agent.watchdog_timeout - cluster.clock.now) > 0:
                raise Violation(PROOF, f"the deadline is taken as proof {early:.1f} s before {boot_id} must have reset")

    def _lease_stored(self, old: Lease | None, new: Lease | None, by: Actor) -> None:
        """A suspension must not take from an agent the only proof that it has, nor be one that it cannot lift."""
        if not (old and new and new.metadata.annotations.get(keys.SUSPENSION)) or not isinstance(by, Job):
            return
        before, after = AgentLease.parse(old), AgentLease.parse(new)
        if after.suspended and not before.suspended:
            self._cluster.reached["an agent's Lease was suspended"] += 1
            if not (after.armed and after.witnesses and after.report.suspendable):
                raise Violation(BLIND, f"{new.name} is suspended, with no witnesses, no watchdog or an old agent")
