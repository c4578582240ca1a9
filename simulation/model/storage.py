"""A storage system with a blocklist, and CSI-Addons in front of it. The blocklist is the truth that the rules judge by.

As the real controller does, it acts when a NetworkFence is made or its spec changes, and again when it restarts. The
old result stays until the new one is written, and deleting the object lifts nothing.
"""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec.structs import replace

from fencing.api import csi_addons as addons
from fencing.api.csi_addons import CSIAddonsNode, NetworkFence, NetworkFenceClass, NetworkFenceStatus
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import CsiSource, Meta, Node, PersistentVolume, PersistentVolumeClaim, Pod, VolumeSpec
from fencing.api.selectors import Requirement, Selector
from fencing.api.storage_records import StorageFence
from simulation.model.api import Actor
from simulation.model.base import Base, Hook
from simulation.model.machine import Boot, Machine
from simulation.model.network import OUTSIDE

CLASS, DRIVER, CLUSTER = "blocks", "blocks.example.com", "east"
UNWILLING = "unwilling"
SETTINGS = StorageFence((CLASS,), Selector(match_expressions=(Requirement(UNWILLING, "DoesNotExist"),)))
_BACKENDS = {"nfs": ("nfs.example.com", ""), "west": (DRIVER, "west")}
_WHO = "csi-addons"


def in_use(pod_name: str) -> str:
    return f"kubernetes.io/csi/{_backend(pod_name)[0]}^{pod_name}"


def _backend(pod_name: str) -> tuple[str, str]:
    return _BACKENDS.get(pod_name.partition("-")[0], (DRIVER, CLUSTER))


class Storage:
    def __init__(self, base: Base, machines: Mapping[str, Machine]) -> None:
        self._base, self._api, self._machines = base, base.api, machines
        self.blocklist: set[str] = set()
        self.unblocked = Hook()
        self.trouble: Literal["", "silent", "failing"] = ""
        self.slowness = 0.3
        self.reported = {name: f"10.9.0.{number}/32" for number, name in enumerate(machines, 1)}
        self.clients: dict[Boot, set[str]] = {}  # the addresses from which each boot may be writing
        self._api.create(NetworkFenceClass(Meta(CLASS), addons.ClassSpec(DRIVER, {addons.CLUSTER_ID: CLUSTER})), "")
        for machine in machines.values():
            self._booted(machine)
        for claim in list(self._api.all(PersistentVolumeClaim).values()):
            self._claim_stored(None, claim, "")
        for pod in list(self._api.all(Pod).values()):
            self._mount(pod)
        base.booted.append(self._booted)
        base.stopped.append(lambda machine: base.clock.after(base.between(0, 8), self._forget, machine))
        self._api.listeners[PersistentVolumeClaim].append(self._claim_stored)
        self._api.listeners[Pod].append(self._pod_stored)
        self._api.listeners[NodeLifecycle].append(self._recorded)
        self._api.listeners[NetworkFence].append(self._fence_stored)

    def report(self, name: str, cidr: str) -> None:
        """The node's plug-in names this address from now on, or none. Connections from the old one stay open."""
        self.reported[name] = cidr
        if not self._machines[name].up:
            return
        clients = (addons.ClientStatus(CLASS, (addons.ClientDetail((cidr,)),)),) if cidr else ()
        spec, status = addons.AddonsNodeSpec(addons.Driver(DRIVER, name)), addons.AddonsNodeStatus(clients)
        if old := self._api.get(CSIAddonsNode, f"csi/{name}"):
            self._api.put(old, replace(old, status=status), _WHO)
        else:
            self._api.create(CSIAddonsNode(Meta(name, "csi"), spec, status), _WHO)

    def restart(self) -> None:
        for found in list(self._api.all(NetworkFence).values()):
            self._later(found.name)

    def _booted(self, machine: Machine) -> None:
        assert machine.boot is not None
        self.clients[machine.boot] = set()
        self.report(machine.name, self.reported[machine.name])

    def _forget(self, machine: Machine) -> None:
        if not machine.up and (found := self._api.get(CSIAddonsNode, f"csi/{machine.name}")):
            self._api.delete(found, _WHO)

    def _recorded(self, old: Any, new: NodeLifecycle | None, by: Actor) -> None:
        """A client that connects from an address which no controller could know of is outside the promise."""
        record, boot = new and new.status.storage_clients, self._machines[(new or old).name].boot
        if new and record and boot and record.boot_id == boot.id and not self.clients.get(boot, set()) & self.blocklist:
            self.clients.setdefault(boot, set()).update(record.cidrs.get(CLASS, ()))

    def _claim_stored(self, old: Any, new: PersistentVolumeClaim | None, by: Actor) -> None:
        if new and old is None:
            driver, cluster = _backend(new.name)
            source = CsiSource(driver, new.name, {addons.CLUSTER_ID: cluster} if cluster else {})
            self._api.create(PersistentVolume(Meta(new.name), VolumeSpec(source)), "")

    def _pod_stored(self, old: Pod | None, new: Pod | None, by: Actor) -> None:
        if old is None:
            self._base.clock.after(0.0, self._mount, new)

    def _mount(self, pod: Pod) -> None:
        def listed(node: Node) -> Node:
            volumes = tuple(dict.fromkeys((*node.status.volumes_in_use, in_use(pod.name))))
            return replace(node, status=replace(node.status, volumes_in_use=volumes))

        if pod.claims:
            self._api.edit_node(pod.spec.node_name, "kubelet", listed)

    def _fence_stored(self, old: NetworkFence | None, new: NetworkFence | None, by: Actor) -> None:
        if new and (old is None or old.spec != new.spec):
            self._base.trace.note(by if isinstance(by, str) else by.term, f"asks for {_words(new)}")
            self._later(new.name)

    def _later(self, name: str, at_least: float = 0.0) -> None:
        base = self._base
        delay = at_least + base.random.random() * self.slowness
        base.clock.after(delay, base.network.when_api_answers, OUTSIDE, self._carry_out, name)

    def _carry_out(self, name: str) -> None:
        found = self._api.get(NetworkFence, name)
        if found is None:
            return
        if self.trouble:
            self._later(name, 2.0)
            if self.trouble == "failing":
                self._api.put(found, replace(found, status=NetworkFenceStatus("Failed", "no monitor answers")), _WHO)
            return
        self._base.trace.note(_WHO, f"has {_words(found)}")
        if found.spec.fence_state == "Fenced":
            self.blocklist.update(found.spec.cidrs)
        else:
            self.blocklist.difference_update(found.spec.cidrs)
            self.unblocked()
        success = NetworkFenceStatus("Succeeded", addons.SUCCESS[found.spec.fence_state])
        self._api.put(found, replace(found, status=success), _WHO)


def _words(found: NetworkFence) -> str:
    return f"{' '.join(found.spec.cidrs)} {found.spec.fence_state}"
