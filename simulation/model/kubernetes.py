"""Kubernetes' own controllers, as far as they touch a failed node and its pods."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.objects import (
    AttachmentSource,
    AttachmentSpec,
    ClaimSource,
    ClaimSpec,
    Condition,
    Lease,
    LeaseSpec,
    Meta,
    Node,
    Object,
    OwnerReference,
    PersistentVolumeClaim,
    Pod,
    PodSpec,
    PodStatus,
    Toleration,
    Volume,
    VolumeAttachment,
)
from simulation.model.api import Actor
from simulation.model.base import Base
from simulation.model.machine import Boot, Machine
from simulation.model.network import API, OUTSIDE
from simulation.model.requests import with_conditions
from simulation.model.storage import UNWILLING

EVICTION, ORPHANS, OUT_OF_SERVICE = "taints", "pod-gc", "pod-gc/oos"
_RUNNING = PodStatus("Running", (Condition(keys.READY, "True"),))
_ORPHAN_QUARANTINE = 40.0
_LEADER_LEASE = 15.0


def pod_of(sort: str, node: str) -> Pod:
    """`db` has a volume, `abrupt` has no grace period, `daemon` tolerates every taint, and `static` is a mirror.

    `sudden` is a `db` with no grace period. A storage fence covers none of these: `nfs` and `west` have their volumes
    on other storage, `local` also has a directory of its host, and `unwilling` does not match the selector.
    """
    name, labels = f"{sort}-{node}", {UNWILLING: "true"} if sort == UNWILLING else {}
    meta = Meta(name, "apps", labels=labels, annotations={keys.MIRROR_POD: "1"} if sort == "static" else {})
    volumes = () if sort in ("abrupt", "static") else (Volume("data", ClaimSource(name)),)
    if sort == "daemon":
        meta = replace(meta, owner_references=(OwnerReference("apps/v1", "DaemonSet", sort, sort, True),))
    spec = PodSpec(
        node,
        tolerations=(Toleration(operator="Exists"),) if sort in ("daemon", "static") else (),
        termination_grace_period_seconds=0 if sort in ("abrupt", "sudden") else 30,
        volumes=(*volumes, Volume("host")) if sort == "local" else volumes,
    )
    return Pod(meta, spec, _RUNNING)


class Kubernetes:
    def __init__(self, base: Base, machines: Mapping[str, Machine], pods: Sequence[str], grace: float) -> None:
        self._base, self._api, self._machines = base, base.api, machines
        self._sorts, self._grace = pods, grace
        self.bound_to: dict[str, str] = {}  # the UID of the Node that each pod was made for
        self.leading: Boot | None = None  # where kube-controller-manager's leader runs
        self._due: set[str] = set()
        self.stalled_until = 0.0  # as while its standby takes over
        for machine in machines.values():
            self._schedule(machine.name)
            assert machine.boot is not None
            machine.boot.pods = {pod.uid for pod in self._pods_on(machine.name)}
            base.clock.after(grace, self._monitor, machine)
        self._api.listeners[Node].append(self._node_changed)
        self._api.listeners[Pod].append(self._pod_changed)

    def leads(self, name: str) -> None:
        """Starts a kube-controller-manager that leads from this machine. Its standbys are on the others."""
        holder = f"{name}_{self._api.version}"
        self._api.create(Lease(Meta("kube-controller-manager", "kube-system"), LeaseSpec(holder)), "")
        self._elect(holder, self._machines[name].boot, self._base.clock.now)

    def _elect(self, holder: str, boot: Boot | None, renewed: float) -> None:
        base, lease = self._base, self._api.all(Lease)[keys.CONTROL_PLANE_LEASES[0]]
        able = [each for each in self._machines.values() if each.up and base.network.reaches_api(each.name)]
        renews = lease.spec.holder_identity and any(each.boot is boot for each in able)
        if able and not renews and (not lease.spec.holder_identity or base.clock.now > renewed + _LEADER_LEASE):
            holder, boot, renews = f"{able[0].name}_{self._api.version}", able[0].boot, True
        if renews:
            renewed, self.leading = base.clock.now, boot
            self._api.put(lease, replace(lease, spec=LeaseSpec(holder, renew_time=base.clock.stamp())), "kubernetes")
        base.clock.after(2.0, self._elect, holder, boot, renewed)

    def _soon(self, longest: float, action: Callable[..., object], *arguments: Any) -> None:
        base = self._base
        delay = base.random.random() ** 2 * longest + max(0.0, self.stalled_until - base.clock.now)
        base.clock.after(delay, base.network.when_api_answers, OUTSIDE, action, *arguments)

    def _monitor(self, machine: Machine) -> None:
        """After an outage of the API server it may well turn every node Unknown, as the real one does."""
        left = machine.heartbeats[-1] + self._grace - self._base.clock.now
        node = self._api.get(Node, machine.name)
        if left <= 0 and node and self._base.network.carries("*", API):
            ready = node.condition(keys.READY)
            if ready and ready.status != "Unknown":
                unknown = Condition(keys.READY, "Unknown", "NodeStatusUnknown", "", self._base.clock.stamp())
                self._api.put(node, with_conditions(node, [unknown]), "kubernetes")
        self._base.clock.after(left if left > 0 else 5.0, self._monitor, machine)

    def _node_changed(self, old: Node | None, new: Node | None, by: Actor) -> None:
        if new is None:
            assert old is not None
            self._soon(2.0, self._collect_owned, old)
            self._base.clock.after(_ORPHAN_QUARANTINE, self._soon, 1.0, self._collect_orphans, old.name)
        elif old is None or old.spec != new.spec or old.holds(keys.READY) != new.holds(keys.READY):
            self._tend_soon(new.name)

    def _pod_changed(self, old: Pod | None, new: Pod | None, by: Actor) -> None:
        name = (new or old).spec.node_name  # type: ignore[union-attr]
        if old and old.spec.volumes and (new is None or (new.stopped and new.deleting)):
            self._soon(3.0, self._detach, old)
        if by != "kubelet":
            self._machines[name].pods_changed()
        if new is None or new.stopped or new.deleting:
            self._tend_soon(name)

    def _tend_soon(self, name: str) -> None:
        if name not in self._due:
            self._due.add(name)
            self._soon(1.0, self.tend, name)

    def tend(self, name: str) -> None:
        self._due.discard(name)
        api, node = self._api, self._api.get(Node, name)
        if node is None:
            return
        evicting = [taint for taint in node.spec.taints if taint.effect == "NoExecute"]
        out_of_service = node.tainted(keys.OUT_OF_SERVICE) and not node.holds(keys.READY)
        for pod in self._pods_on(name):
            if pod.deleting:
                if out_of_service:
                    api.delete(pod, OUT_OF_SERVICE, force=True)
            elif pod.stopped:
                api.delete(pod, "its owner")
            elif not all(pod.tolerates(taint) for taint in evicting):
                api.delete(pod, EVICTION)
        repelled = node.spec.unschedulable or any(taint.effect != "PreferNoSchedule" for taint in node.spec.taints)
        if node.holds(keys.READY) and not repelled:
            self._schedule(name)

    def _schedule(self, name: str) -> None:
        api = self._api
        for sort in self._sorts:
            if f"apps/{sort}-{name}" not in api.all(Pod):
                pod = api.create(pod_of(sort, name), "scheduler")
                self.bound_to[pod.uid] = api.all(Node)[name].uid
                if pod.spec.volumes:
                    self._ensure(PersistentVolumeClaim(Meta(pod.name, "apps"), ClaimSpec(pod.name)))
                    self._ensure(VolumeAttachment(Meta(pod.name), AttachmentSpec(name, AttachmentSource(pod.name))))

    def _ensure(self, obj: Object) -> None:
        if obj.key not in self._api.all(type(obj)):
            self._api.create(obj, "kubernetes")

    def _detach(self, pod: Pod) -> None:
        attachment, user = self._api.get(VolumeAttachment, pod.name), self._api.get(Pod, pod.key)
        if attachment and (user is None or user.stopped):
            self._api.delete(attachment, "kubernetes")

    def _pods_on(self, name: str) -> list[Pod]:
        return [pod for pod in self._api.all(Pod).values() if pod.spec.node_name == name]

    def _collect_owned(self, node: Node) -> None:
        for table in list(self._api.tables.values()):
            for obj in list(table.values()):
                if any(owner.uid == node.uid for owner in obj.metadata.owner_references):
                    self._api.delete(obj, "kubernetes")

    def _collect_orphans(self, name: str) -> None:
        if name not in self._api.all(Node):
            for pod in self._pods_on(name):
                self._api.delete(pod, ORPHANS, force=True)
