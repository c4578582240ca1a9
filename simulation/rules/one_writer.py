"""A volume never has two writers: a boot whose pod a storage fence has moved cannot write for as long as it runs."""

from collections.abc import Sequence

from fencing.api.csi_addons import NetworkFence
from fencing.api.fence import NodeFence
from fencing.api.objects import Node, Pod
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.steps import Job
from simulation.model import storage
from simulation.model.clock import Violation
from simulation.model.cluster import Cluster
from simulation.model.controller import Controller
from simulation.model.machine import Boot
from simulation.rules.ledger import Ledger

ONE_WRITER, ORDER, WRITE_AHEAD = "1 one writer", "2 off, release, on", "3 write ahead"
MOVES = (steps.DeletePods, steps.FailPods, steps.SetPodFinalizer)


class OneWriter:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        if cluster.storage is None:
            return
        self._cluster, self._ledger, self._storage = cluster, ledger, cluster.storage
        self._moved: dict[Boot, Pod] = {}  # the boots that have a pod whose volume a successor may be writing to
        self._vouched_off: set[str] = set()  # the IDs of the boots that an admin has said are off
        cluster.decided.append(self._decided)
        cluster.storage.unblocked.append(self._count_writers)
        cluster.api.listeners[NodeFence].append(self._fence_stored)

    def _decided(self, controller: Controller, job: Job) -> None:
        match job.step:
            case step if isinstance(step, MOVES) and job.task[0] == "storage":
                self._judge_move(controller, step.pods)
            case steps.SetVolumesInUse(node, left):
                self._judge_detach(node, set(node.status.volumes_in_use) - set(left))
            case steps.Create(NetworkFence() as block) if block.spec.fence_state == "Fenced":
                self._judge_block(controller, job.task[1], block)
            case steps.UpdateStatus(NodeFence() as fence) if fence.status.reason == "Rejoining":
                self._judge_rejoin(fence)

    def _judge_move(self, controller: Controller, pods: Sequence[Pod]) -> None:
        name = pods[0].spec.node_name
        deeds, boot = self._ledger.last_acted(name), self._cluster.machines[name].boot
        if deeds is None or not deeds.fence.step("Isolated") or deeds.fence.status.release == "None":
            raise Violation(WRITE_AHEAD, f"it moves pods of {name} with no proof of isolation stored")
        if stays := [pod.name for pod in pods if not pod.name.startswith(("db-", "sudden-"))]:
            raise Violation(ONE_WRITER, f"it moves {stays[0]}, which the block does not cover")
        running = [pod for pod in pods if boot and pod.uid in boot.pods]
        if boot is None or not running:
            return
        if boot.id == deeds.fence.spec.boot_id:
            self._cluster.reached["a pod was moved while it ran"] += 1
            self._moved[boot] = running[0]
            self._count_writers()
        elif all(node and node.boot_id == boot.id for node in self._ledger.believable(controller, name, fresh=True)):
            raise Violation(ONE_WRITER, f"it moves {running[0].name}, which runs on the new boot {boot.id}")

    def _count_writers(self) -> None:
        for boot, pod in self._moved.items():
            alive = self._cluster.machines[pod.spec.node_name].boot is boot and boot.id not in self._vouched_off
            if alive and (open_ := self._storage.clients[boot] - self._storage.blocklist):
                raise Violation(ONE_WRITER, f"{pod.name} has been moved, and {boot.id} can write from {min(open_)}")

    def _judge_detach(self, node: Node, freed: set[str]) -> None:
        boot, stored = self._cluster.machines[node.name].boot, self._cluster.api.get(Node, node.name)
        for pod in self._cluster.api.all(Pod).values() if boot and stored == node else ():
            if boot and pod.uid in boot.pods and not pod.stopped and storage.in_use(pod.name) in freed:
                raise Violation(ONE_WRITER, f"it frees the volume of {pod.name}, which has not been moved")

    def _judge_block(self, controller: Controller, name: str, block: NetworkFence) -> None:
        deeds = self._ledger.last_acted(name)
        record = deeds.fence.status.storage if deeds else None
        if record is None or all(each.network_fence != block.name for each in record.blocks):
            raise Violation(WRITE_AHEAD, f"{name} is blocked before that is stored")
        for other, machine in self._cluster.machines.items():
            theirs = self._storage.clients.get(machine.boot, set()) if machine.boot and other != name else set()
            known = theirs.intersection(block.spec.cidrs) and self._ledger.believable(controller, other, fresh=False)
            if known and all(node and machine.boot and node.boot_id == machine.boot.id for node in known):
                raise Violation("5 right machine", f"blocking {name} cuts off {other} too")

    def _judge_rejoin(self, fence: NodeFence) -> None:
        record, node = fence.status.storage, self._cluster.api.get(Node, fence.spec.node_name)
        if not (record and self._ledger.is_current(fence) and node and node.uid == fence.spec.node_uid):
            return
        others = (each for each in self._cluster.api.all(NodeFence).values() if each.uid != fence.uid)
        ours = {cidr for block in record.blocks for cidr in block.cidrs}
        ours -= {cidr for each in others for block in each.blocks for cidr in block.cidrs}
        late = any(each.spec.fence_state == "Fenced" for each in self._cluster.api.all(NetworkFence).values())
        if ours & self._storage.blocklist and (fence.blocks or not late):
            raise Violation(ORDER, f"{node.name} rejoins while it is cut off from its storage")

    def _fence_stored(self, old: NodeFence | None, new: NodeFence | None, by: object) -> None:
        if new and new.spec.confirmed_off:
            self._vouched_off.add(new.spec.boot_id)
        if new and new.status.storage and new.status.storage.proof:
            self._cluster.reached["proof: StorageFence"] += 1
