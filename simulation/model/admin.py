"""What people and other tools do through the API. Each write names "admin" as its writer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from fencing.api import keys, locks, placeholders
from fencing.api.device import FenceDevice
from fencing.api.drain import BudgetSpec, PodDisruptionBudget
from fencing.api.fence import FenceSpec, NodeFence, active_fence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import MaintenanceSpec, NodeMaintenance, Stage
from fencing.api.objects import Condition, Lease, Meta, Node, Object, Pod, Taint
from fencing.api.policy import FencingPolicy
from fencing.api.selectors import Selector
from simulation.model.api import Webhook, with_meta
from simulation.model.clock import EPOCH
from simulation.model.cluster import Cluster
from simulation.model.requests import with_conditions

ADMIN = "admin"
REQUEST_TAINT = Taint(keys.REQUIRED_TAINT, "NoSchedule")
FOREIGN_TAINT = Taint("example.com/dedicated", "PreferNoSchedule")
FOREIGN_FINALIZER = "example.com/backup"
OUT_OF_SERVICE_BY_HAND = Taint(keys.OUT_OF_SERVICE, "NoExecute", "by-hand")


class Admin:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._api = cluster, cluster.api

    def fence(self, name: str, **spec: Any) -> None:
        self._api.create(NodeFence(Meta(f"{name}-asked-{self._api.version}"), FenceSpec(name, **spec)), ADMIN)

    def active_fence(self, name: str) -> NodeFence | None:
        return active_fence(fence for fence in self._cluster.unfinished if fence.spec.node_name == name)

    def amend(self, name: str, **spec: Any) -> None:
        """Sets `cancel`, `force`, `confirmed_off` or `rejoin` on the node's fence, if it has one."""
        if fence := self.active_fence(name):
            self._api.update(replace(fence, spec=replace(fence.spec, **spec)), ADMIN)

    def confirm(self, name: str) -> None:
        (self.amend if self.active_fence(name) else self.fence)(name, confirmed_off=True)

    def delete_fence(self, name: str) -> None:
        if fence := self.active_fence(name):
            self._api.delete(fence, ADMIN)

    def set_condition(self, name: str, condition: str, status: str = "True") -> None:
        self._edit(name, lambda node: with_conditions(node, [Condition(condition, status, "ByHand")]))

    def taint(self, name: str, taint: Taint) -> None:
        def add(node: Node) -> Node:
            present = node.tainted(taint.key, taint.effect)
            return node if present else replace(node, spec=replace(node.spec, taints=(*node.spec.taints, taint)))

        self._edit(name, add)

    def untaint(self, name: str, taint: Taint) -> None:
        def remove(node: Node) -> Node:
            return replace(node, spec=replace(node.spec, taints=tuple(t for t in node.spec.taints if t != taint)))

        self._edit(name, remove)

    def cordon(self, name: str, cordoned: bool = True) -> None:
        self._edit(name, lambda node: replace(node, spec=replace(node.spec, unschedulable=cordoned)))

    def exclude(self, name: str, excluded: bool = True) -> None:
        label = {keys.EXCLUDE: str(excluded).lower()}
        self._edit(name, lambda node: with_meta(node, labels={**node.metadata.labels, **label}))

    def delete_node(self, name: str) -> None:
        if node := self._api.get(Node, name):
            self._api.delete(node, ADMIN)

    def edit_device(self, name: str) -> None:
        device = self._api.all(FenceDevice)[name]
        self._cluster.trace.note(ADMIN, f"edits FenceDevice {name}")
        self._api.update(replace(device, spec=replace(device.spec, secret_name=f"login-{self._api.version}")), ADMIN)

    def address_through_node(self, device: str, name: str, host: str, source: str = "label") -> None:
        """Puts the host in a label or an annotation of the Node, and has the device take it from there."""
        key = f"{keys.NODE_RESTRICTION if source == 'label' else 'example.com/'}{device}"
        self._cluster.trace.note(ADMIN, f"gives {device} the host {host}, in a {source} of {name}")
        labels = {key: host} if source == "label" else {placeholders.digest_label(key): placeholders.digest(host)}
        notes = {} if source == "label" else {key: host}
        self._edit(
            name,
            lambda node: with_meta(
                node, labels=node.metadata.labels | labels, annotations=node.metadata.annotations | notes
            ),
        )
        stored, address = self._api.all(FenceDevice)[device], f"model://{{{source}:{key}}}"
        if stored.spec.address != address:
            self._api.update(replace(stored, spec=replace(stored.spec, address=address)), ADMIN)

    def edit_self_fence(self, **changes: Any) -> None:
        for policy in list(self._api.all(FencingPolicy).values()):
            self._cluster.trace.note(ADMIN, f"sets selfFence {changes}")
            spec = replace(policy.spec, self_fence=replace(policy.spec.self_fence, **changes))
            self._api.update(replace(policy, spec=spec), ADMIN)

    def delete_all(self, kind: type[Object], key: str = "") -> None:
        """Those of the kind whose key ends so."""
        for obj in [each for each in self._api.all(kind).values() if each.key.endswith(key)]:
            self._cluster.trace.note(ADMIN, f"deletes {kind.KIND.name} {obj.name}")
            self._api.delete(obj, ADMIN)

    def maintain(self, name: str | None, stage: Stage = "Drain") -> str:
        """Declares a maintenance of the node, or of every node, and returns its name."""
        spec = MaintenanceSpec(name, None if name else Selector(), stage)
        return self._api.create(NodeMaintenance(Meta(f"work-{self._api.version}"), spec), ADMIN).name

    def advance(self, maintenance: str, stage: Stage) -> None:
        found = self._api.get(NodeMaintenance, maintenance)
        if found and found.spec.stage != "Complete":
            self._cluster.trace.note(ADMIN, f"moves {maintenance} to {stage}")
            self._api.update(replace(found, spec=replace(found.spec, stage=stage)), ADMIN)

    def edit_lifecycle(self, name: str, **spec: Any) -> None:
        """Sets `retire` or `lifecycle_hooks`."""
        if life := self._api.get(NodeLifecycle, name):
            self._cluster.trace.note(ADMIN, f"sets on NodeLifecycle {name} {msgspec.to_builtins(spec)}")
            self._api.update(replace(life, spec=replace(life.spec, **spec)), ADMIN)

    def hold_pods(self, name: str) -> None:
        """Puts someone else's finalizer on the node's pods."""
        for pod in list(self._api.all(Pod).values()):
            if pod.spec.node_name == name and not pod.deleting and FOREIGN_FINALIZER not in pod.metadata.finalizers:
                self._api.put(pod, with_meta(pod, finalizers=pod.toggled(FOREIGN_FINALIZER)), ADMIN)

    def let_pods_go(self) -> None:
        for pod in list(self._api.all(Pod).values()):
            if FOREIGN_FINALIZER in pod.metadata.finalizers:
                self._api.put(pod, with_meta(pod, finalizers=pod.toggled(FOREIGN_FINALIZER)), ADMIN)

    def add_webhook(self, review: Callable[[Node, Node], Node], delay: float = 0.0) -> Callable[[], None]:
        """Returns what removes it."""
        self._cluster.trace.note(ADMIN, f"adds a webhook on Nodes: {review.__name__}, after {delay:.1f} s")
        self._api.webhooks.append(webhook := Webhook(review, delay))
        return partial(self._api.webhooks.remove, webhook)

    def forbid_evictions(self) -> None:
        if not self._api.all(PodDisruptionBudget):
            self._api.create(PodDisruptionBudget(Meta("budget", "apps"), BudgetSpec(Selector())), ADMIN)

    def take_lease(self, name: str, holder: str, seconds: int = 3600) -> None:
        """Takes the node's maintenance lease, if it is free."""
        lease, wall = self._api.get(Lease, locks.key_of(name)), EPOCH + self._cluster.clock.now
        if lease and not locks.holder(lease, wall):
            self._api.update(locks.taken(lease, holder, seconds, wall), ADMIN)

    def release_lease(self, name: str) -> None:
        lease = self._api.get(Lease, locks.key_of(name))
        if lease and lease.spec.holder_identity != locks.OUR_HOLDER:
            self._api.update(locks.released(lease), ADMIN)

    def _edit(self, name: str, change: Callable[[Node], Node]) -> None:
        self._api.edit_node(name, ADMIN, change)
