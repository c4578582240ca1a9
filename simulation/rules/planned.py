"""Planned work: one holder for each node, hooks before their step, and no fence of a node that is down on purpose."""

from fencing.api import keys, locks
from fencing.api.changes import Scope
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node, Pod
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.steps import Job
from simulation.model.clock import Violation
from simulation.model.cluster import Cluster
from simulation.model.controller import Controller
from simulation.rules.ledger import Ledger

PLANNED = "planned work"


class PlannedWork:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster, self._ledger, self._api = cluster, ledger, cluster.api
        cluster.decided.append(self._decided)

    def _decided(self, controller: Controller, job: Job) -> None:
        match step := job.step:
            case steps.UpdateStatus(NodeFence() as fence):
                if self._ledger.is_first_cut(fence) and not fence.spec.force:
                    self._judge_cut(controller, fence)
            case steps.EvictPods():
                self._judge_eviction(controller, step.pods[0].spec.node_name)
            case steps.PatchNode(node, unschedulable=True):
                self._judge_lease(controller, node.name, "cordons")
            case steps.SetConditions(node, conditions) if not node.holds(keys.DRAINED):
                if any(each.type == keys.DRAINED and each.holds for each in conditions):
                    self._judge_drained(controller, node, "is called Drained")
            case steps.Delete(Node() as node):
                self._judge_deletion(controller, node, retires=job.task[0] == "planned")
            case steps.PatchNode(node, finalizers=()) if node.deleting:
                self._judge_deletion(controller, node, retires=self._known_life(controller, node.name) is not None)

    def _known_life(self, controller: Controller, name: str) -> NodeLifecycle | None:
        """The NodeLifecycle of a node that retires or has hooks, if the controller has been told of it as it is."""
        life, node = self._api.get(NodeLifecycle, name), self._api.get(Node, name)
        if life and node and life.belongs_to(node) and (life.spec.retire or life.spec.lifecycle_hooks.all):
            return life if int(life.metadata.resource_version) <= controller.told(Scope(NodeLifecycle)) else None
        return None

    def _judge_lease(self, controller: Controller, name: str, deed: str) -> None:
        lease = self._api.get(Lease, locks.key_of(name))
        told = lease and int(lease.metadata.resource_version) <= controller.told(Scope(Lease))
        if lease and told and lease.spec.holder_identity != locks.OUR_HOLDER:
            raise Violation(PLANNED, f"it {deed} {name} while its lease is held by {lease.spec.holder_identity}")

    def _judge_eviction(self, controller: Controller, name: str) -> None:
        self._cluster.reached["planned: eviction"] += 1
        self._judge_lease(controller, name, "drains")
        life = self._known_life(controller, name)
        if life and life.spec.lifecycle_hooks.pre_drain and not self._api.all(NodeMaintenance):
            raise Violation(PLANNED, f"it drains {name} while a preDrain hook is left")

    def _judge_drained(self, controller: Controller, node: Node, deed: str) -> None:
        boot, stored = self._cluster.machines[node.name].boot, self._api.get(Node, node.name)
        deeds = self._ledger.last_acted(node.name)
        if not (boot and stored and stored.metadata == node.metadata) or (deeds and deeds.deceived):
            return
        for pod in self._api.all(Pod).values():
            put_back = pod.metadata.owner_references  # its owner may have done that
            if pod.uid in boot.pods and not (put_back or self._ledger.drained.may_stay(controller, pod)):
                raise Violation(PLANNED, f"{node.name} {deed} while {pod.name} runs on it")

    def _judge_deletion(self, controller: Controller, node: Node, *, retires: bool) -> None:
        cluster, name = self._cluster, node.name
        life, stored = self._known_life(controller, name), self._api.get(Node, name)
        if stored is None or stored.uid != node.uid:
            return
        if life and life.spec.lifecycle_hooks.all:
            raise Violation(PLANNED, f"it deletes Node {name} while a hook is left")
        if retires:
            cluster.reached["planned: retired"] += 1
            deeds = self._ledger.last_acted(name)
            if cluster.devices_of(name) and not (deeds and deeds.proven and deeds.fence.spec.node_uid == node.uid):
                raise Violation(PLANNED, f"it deletes the retiring Node {name} with no proof that its machine is off")

    def _judge_cut(self, controller: Controller, fence: NodeFence) -> None:
        name = fence.spec.node_name
        life = self._known_life(controller, name)
        if fence.spec.source == "Retirement":
            if life and life.spec.lifecycle_hooks.all:
                raise Violation(PLANNED, f"it switches the retiring {name} off while a hook is left")
            if node := self._api.get(Node, name):
                self._judge_drained(controller, node, "is switched off to retire")
            return
        if fence.spec.source == "Drill":
            return
        nodes = self._ledger.believable(controller, name, fresh=False)
        stored = self._api.get(NodeLifecycle, name)
        drains = any(
            each.stage == "Drain" and each.holds(name) and (each.spec.node_name == name or each.place_of(name))
            for each in self._api.all(NodeMaintenance).values()
        )
        drained = drains and stored and not stored.spec.retire and stored.holds(keys.DRAINED)
        if drained and all(node and node.holds(keys.DRAINED) for node in nodes) and not fence.spec.confirmed_off:
            raise Violation(PLANNED, f"it fences {name}, which is drained for maintenance")
