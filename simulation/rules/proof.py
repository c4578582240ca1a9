"""Safety rules 1 and 5: no release without proof, and no proof from another machine."""

from collections.abc import Sequence

from fencing.api import keys
from fencing.api.changes import Scope
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence, Proof
from fencing.api.objects import Lease, Node, Pod
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.steps import Job
from simulation.model import kubernetes
from simulation.model.admin import OUT_OF_SERVICE_BY_HAND
from simulation.model.api import Actor
from simulation.model.clock import Violation
from simulation.model.cluster import Cluster
from simulation.model.controller import Controller
from simulation.rules.ledger import Deeds, Ledger
from simulation.rules.one_writer import MOVES

PROOF, RIGHT_MACHINE, RESUMING, INCARNATION = "1 proof", "5 right machine", "3 write ahead", "4 one incarnation"
_HEARTBEATS_THAT_REFUTE = 3


class ReleaseOnProof:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster, self._ledger = cluster, ledger
        self._proven_at: dict[str, float] = {}
        self._beats: dict[str, list[tuple[int, float]]] = {name: [] for name in cluster.machines}
        cluster.decided.append(self._decided)
        cluster.api.listeners[Pod].append(self._pod_stored)
        cluster.api.listeners[Lease].append(self._lease_stored)

    def _decided(self, controller: Controller, job: Job) -> None:
        if job.task[0] == "storage" and isinstance(job.step, MOVES):
            return  # `one_writer` judges these.
        match step := job.step:
            case steps.UpdateStatus(NodeFence() as fence):
                stored = self._ledger.deeds[fence.uid]
                if (
                    fence.status.proof
                    and fence.status.proof != stored.fence.status.proof
                    and self._ledger.is_current(fence)
                ):
                    self._judge_proof(job, stored, fence.status.proof)
            case steps.DeletePods():
                self._judge_release(controller, job, step.pods[0].spec.node_name, step.pods, "force-deletes pods")
                self._judge_choice(step.pods[0].spec.node_name, "force-deletes pods")
            case steps.FailPods():
                name = step.pods[0].spec.node_name
                self._judge_release(controller, job, name, step.pods, "sets pods Failed")
                self._judge_choice(name, "sets pods Failed")
                proof = self._ledger.acted[name][-1].fence.status.proof
                nodes = self._ledger.believable(controller, name, fresh=True)
                if proof and all(node and node.boot_id != proof.boot_id for node in nodes):
                    raise Violation(PROOF, f"it sets pods of {name} Failed after a new boot")
            case steps.SetPodFinalizer(present=False):
                running = [pod for pod in step.pods if pod.deleting and self._runs(pod)]
                if running and not self._node_was_deleted(running[0]):
                    self._judge_release(controller, job, running[0].spec.node_name, running, "lets evicted pods go")
            case steps.PatchNode(node, taints) if taints and not node.tainted(keys.OUT_OF_SERVICE):
                if any(taint.key == keys.OUT_OF_SERVICE for taint in taints):
                    self._judge_mark(controller, job, node, "adds the out-of-service taint")
            case steps.SetConditions(node, conditions) if not node.holds(keys.COMPLETE):
                if any(each.type == keys.COMPLETE and each.holds for each in conditions):
                    self._judge_mark(controller, job, node, "sets FencingComplete")
            case steps.Update(Lease() as lease) if lease.key in keys.CONTROL_PLANE_LEASES:
                self._judge_leader_lease(lease)
            case steps.Delete(Node() as node) if job.task[0] == "fence":
                self._judge_release(controller, job, node.name, (), "deletes the Node")

    def _judge_proof(self, job: Job, deeds: Deeds, proof: Proof) -> None:
        cluster, spec = self._cluster, deeds.fence.spec
        self._proven_at[deeds.fence.uid] = cluster.clock.now
        if proof.kind == "StorageFence":
            raise Violation(PROOF, "a block on its storage is taken as proof that the node has stopped")
        if proof.kind == "PowerOff":
            self._judge_readings(job, deeds, proof)
        boot = cluster.machines[spec.node_name].boot
        if boot is None or boot.id not in (spec.boot_id, proof.boot_id):
            return
        if proof.kind == "Confirmation" and spec.confirmed_off:
            lie = "an admin's false word"
        elif not (lie := self._lie_behind(job, spec.node_name, proof)):
            raise Violation(PROOF, f"{proof.kind} is taken as proof while {boot.id} runs")
        deeds.deceived = True
        cluster.reached[f"deceived by {lie}"] += 1

    def _judge_readings(self, job: Job, deeds: Deeds, proof: Proof) -> None:
        cluster, name = self._cluster, deeds.fence.spec.node_name
        specs = {each.name: each.spec for each in cluster.api.all(FenceDevice).values() if each.spec.node_name == name}
        level = specs[proof.devices[0]].level
        for device in (cluster.devices[each] for each, spec in specs.items() if spec.level == level):
            if (job.term, device.name) not in self._ledger.read_off:
                raise Violation(PROOF, f"{device.name} has not read Off, and its level is taken as proof")
            source = self._ledger.read_off_at[job.term, device.name]
            if source.unwired and source.name not in self._ledger.read_live:
                raise Violation(RIGHT_MACHINE, f"{device.name} has never read On, and gives proof")

    def _lie_behind(self, job: Job, name: str, proof: Proof) -> str:
        """The lie, if it is one of the two that nothing can show up."""
        for device in (self._cluster.devices[each] for each in proof.devices):
            reading = self._ledger.read_off[job.term, device.name]
            if reading.true:
                continue
            if device.tells_uuid and not reading.miswired:
                return "a false Off under the right UUID"
            if device.tells_uuid:
                raise Violation(RIGHT_MACHINE, f"{device.name} names another machine's UUID, and gives proof")
            if not self._ledger.was_silent(name, self._ledger.heartbeat_late):
                raise Violation(RIGHT_MACHINE, f"{device.name} names no UUID, and gives proof while the kubelet renews")
            return "a false Off with no UUID, while the kubelet is silent"
        return ""

    def _judge_leader_lease(self, lease: Lease) -> None:
        cluster, stored = self._cluster, self._cluster.api.all(Lease)[lease.key]
        if stored.metadata.resource_version != lease.metadata.resource_version:
            return
        host, nodes = (stored.spec.holder_identity or "").partition("_")[0].lower(), cluster.api.all(Node).values()
        name = next((node.name for node in nodes if node.metadata.labels.get(keys.HOSTNAME) == host), host)
        deeds = self._ledger.last_acted(name)
        if deeds is None or not deeds.proven:
            raise Violation(PROOF, f"it frees {lease.name}, which {name} holds, with no proof stored")
        boot = cluster.machines[name].boot
        if boot and boot is cluster.kubernetes.leading and boot.id == deeds.fence.spec.boot_id and not deeds.deceived:
            raise Violation(PROOF, f"it frees {lease.name} while its holder {boot.id} runs")
        cluster.reached["a leader's Lease was freed"] += 1

    def _judge_choice(self, name: str, deed: str) -> None:
        if self._ledger.acted[name][-1].fence.status.release == "None":
            raise Violation(PROOF, f"it {deed} of {name} under release: None")

    def _judge_mark(self, controller: Controller, job: Job, node: Node, deed: str) -> None:
        """A mark that releases is a compare-and-swap, so one that names an old version does nothing."""
        stored = self._cluster.api.get(Node, node.name)
        if stored and stored.metadata.resource_version == node.metadata.resource_version:
            pods = [pod for pod in self._cluster.api.all(Pod).values() if pod.spec.node_name == node.name]
            self._judge_release(controller, job, node.name, [pod for pod in pods if not pod.spec.tolerations], deed)
            deeds = self._ledger.last_acted(node.name)
            if deeds and deeds.fence.spec.node_uid != node.uid:
                raise Violation(INCARNATION, f"it {deed} on a later Node named {node.name}")

    def _judge_release(self, controller: Controller, job: Job, name: str, pods: Sequence[Pod], deed: str) -> None:
        cluster, ledger = self._cluster, self._ledger
        deeds, boot = ledger.last_acted(name), cluster.machines[name].boot
        if deeds is None or not deeds.proven:
            raise Violation(PROOF, f"it {deed} of {name} with no proof stored")
        fence = deeds.fence
        for pod in pods:
            if pod.spec.tolerations:
                raise Violation(PROOF, f"it {deed}, and {pod.name} is one that stays")
            if cluster.kubernetes.bound_to[pod.uid] != fence.spec.node_uid and self._is_later(pod, fence):
                raise Violation(INCARNATION, f"it {deed}, and {pod.name} belongs to a later Node")
        proof = fence.status.proof
        if proof and fence.status.phase == "Fenced" and (boot is None or boot.id == proof.boot_id):
            for device in proof.devices:
                if (job.term, device) not in ledger.read_off:
                    raise Violation(RESUMING, f"it {deed} on an earlier leader's reading of {device}")
        if boot is None:
            return
        if boot.id == fence.spec.boot_id or (proof and boot.id == proof.boot_id):
            if not deeds.deceived:
                raise Violation(PROOF, f"it {deed} while the fenced boot {boot.id} runs")
            since, told = max(controller.elected, self._proven_at[fence.uid]), controller.told(Scope(Lease))
            if (
                sum(stored > since and number <= told for number, stored in self._beats[name])
                >= _HEARTBEATS_THAT_REFUTE
            ):
                raise Violation(PROOF, f"it {deed} after it has seen the fenced boot {boot.id} alive")
        elif running := [pod for pod in pods if pod.uid in boot.pods]:
            if all(node and node.boot_id == boot.id for node in ledger.believable(controller, name, fresh=True)):
                raise Violation(PROOF, f"it {deed} while {running[0].name} runs on the new boot {boot.id}")
            cluster.reached["a later boot ran a pod before its ID was known"] += 1

    def _is_later(self, pod: Pod, fence: NodeFence) -> bool:
        """A Node also inherits the pods that an earlier one of its name left behind."""
        uids = [each.node.uid for each in self._ledger.versions[fence.spec.node_name] if each.node]
        return uids.index(self._cluster.kubernetes.bound_to[pod.uid]) > uids.index(fence.spec.node_uid)

    def _node_was_deleted(self, pod: Pod) -> bool:
        """By someone else, after which Kubernetes deletes its pods whatever we do."""
        node = self._cluster.api.get(Node, pod.spec.node_name)
        return node is None or node.uid != self._cluster.kubernetes.bound_to[pod.uid]

    def _runs(self, pod: Pod) -> bool:
        boot = self._cluster.machines[pod.spec.node_name].boot
        return boot is not None and pod.uid in boot.pods

    def _pod_stored(self, old: Pod | None, new: Pod | None, by: Actor) -> None:
        """Our taints make Kubernetes delete pods too."""
        if new or old is None or by not in (kubernetes.EVICTION, kubernetes.OUT_OF_SERVICE) or not self._runs(old):
            return
        name = old.spec.node_name
        deeds, node = self._ledger.last_acted(name), self._cluster.api.all(Node)[name]
        if not (deeds and deeds.proven) and OUT_OF_SERVICE_BY_HAND not in node.spec.taints:
            raise Violation(PROOF, f"our taint has {old.name} deleted while it runs, with no proof")

    def _lease_stored(self, old: Lease | None, new: Lease | None, by: Actor) -> None:
        if new and by == "kubelet":
            self._beats[new.metadata.name].append((self._cluster.api.version, self._cluster.clock.now))
