"""Crash dumps: the taint before the proof, one stored NMI for one boot, and an Off that waits."""

from fencing.api import keys
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.steps import Job, Operate
from simulation.model.clock import Violation
from simulation.model.cluster import Cluster
from simulation.model.controller import CLOCKS_DIFFER, Controller
from simulation.model.power import Device
from simulation.rules.ledger import Ledger
from simulation.rules.power import ORDER, OWN_NODE, RIGHT_MACHINE, WRITE_AHEAD
from simulation.rules.proof import INCARNATION, PROOF

DUMP = "the Off waits for a crash dump"


class CrashDumps:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster, self._ledger, self._wanted = cluster, ledger, ledger.policy.crash_dump
        self._interrupted: set[str] = set()  # the fences, by UID
        self._first: dict[tuple[str, str], float] = {}  # when a leader first decided on a fence's step
        cluster.decided.append(self._decided)
        cluster.interrupted.append(self._sent)

    def _decided(self, controller: Controller, job: Job) -> None:
        match step := job.step:
            case Operate(operation="interrupt"):
                self._judge_interrupt(controller, step)
            case steps.UpdateStatus(NodeFence() as fence) if self._wanted and self._ledger.is_current(fence):
                self._first.setdefault((fence.uid, fence.status.reason), self._cluster.clock.now)
                stored = self._ledger.deeds[fence.uid].fence
                if fence.status.proof and fence.status.proof.kind == "CrashKernel" and not stored.status.proof:
                    self._judge_proof(controller, fence.spec.node_name)
                if fence.step("PoweringOff") and not stored.switched_off:
                    self._judge_off(fence)

    def _judge_proof(self, controller: Controller, name: str) -> None:
        nodes = self._ledger.believable(controller, name, fresh=False)
        if not any(node and node.tainted(keys.REQUIRED_TAINT, "NoExecute") for node in nodes):
            raise Violation(PROOF, f"the notice of {name} is taken as proof before its NoExecute taint is stored")

    def _judge_off(self, fence: NodeFence) -> None:
        assert self._wanted is not None
        proof, record, boot = fence.status.proof, fence.status.crash, self._cluster.machines[fence.spec.node_name].boot
        if proof and proof.kind == "CrashKernel":
            since, wait = "Fenced", self._wanted.dump_within
        elif fence.automatic and "answers nobody" in fence.spec.reason and boot and boot.hung and not record:
            since, wait = "Fencing", self._wanted.notice_within
        else:
            return
        if self._cluster.clock.now < self._first[fence.uid, since] + seconds(wait) - CLOCKS_DIFFER:
            raise Violation(DUMP, f"{fence.spec.node_name} is switched off less than {wait} after {since}")

    def _judge_interrupt(self, controller: Controller, step: Operate) -> None:
        deeds = self._ledger.last_acted(step.node)
        if not (self._wanted and self._wanted.interrupt):
            raise Violation(ORDER, f"{step.node} is sent an NMI that its policy does not ask for")
        if deeds is None or deeds.fence.finished or not deeds.fence.step("Interrupting"):
            raise Violation(WRITE_AHEAD, f"{step.node} is sent an NMI before that is stored")
        if step.node == controller.place:
            raise Violation(OWN_NODE, f"the leader sends an NMI to {step.node}, where it runs")
        nodes = self._ledger.believable(controller, step.node, fresh=True)
        if not any(node and node.boot_id == deeds.fence.spec.boot_id for node in nodes):
            raise Violation(INCARNATION, f"{step.node} is sent an NMI, and is on another boot")

    def _sent(self, step: Operate, device: Device) -> None:
        self._cluster.reached["sent an NMI"] += 1
        if device.machine.name != step.node and device.tells_uuid:
            raise Violation(RIGHT_MACHINE, f"{device.name} gets an NMI, and names the UUID of {device.machine.name}")
        fence = self._ledger.acted[step.node][-1].fence
        if fence.uid in self._interrupted:
            raise Violation(ORDER, f"{fence.name} sends a second NMI, which would end the dump")
        self._interrupted.add(fence.uid)
