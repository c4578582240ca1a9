"""CSI-Addons in front of the lab's storage: it reports each machine's address, and carries out NetworkFences.

It has the real controller's awkward habits. The last result stays until the next is written, deleting a NetworkFence
lifts nothing, and the report of a machine that is down is deleted.
"""

import contextlib
import threading
from collections.abc import Callable, Mapping
from typing import Any, Literal

from fencing.api import csi_addons as addons
from fencing.api.changes import Change, Gone, Listed, Scope, Seen
from fencing.api.csi_addons import CSIAddonsNode, NetworkFence, NetworkFenceClass, NetworkFenceStatus
from fencing.api.objects import Kind, Meta
from fencing.api.storage_addresses import overlap
from fencing.kube.client import to_json
from fencing.kube.errors import ApiError
from fencing.kube.watch import Watch
from fencing_simulator.lab import storage
from fencing_simulator.lab.control_plane import ControlPlane
from fencing_simulator.lab.machine import Machine
from fencing_simulator.lab.truth import Truth

CLASS = "lab"
_LOOK_EVERY = 0.2


class CsiAddons:
    """Made by `Lab.add_csi_addons`.

    `addresses` holds the CIDR of each machine that does not reach the storage from its own IP address. `on_change` is
    called with a CIDR and whether it is now blocked, before the result is written. While there is `trouble`, nothing
    is blocked or unblocked.
    """

    def __init__(self, plane: ControlPlane, machines: Mapping[str, Machine], truth: Truth) -> None:
        self.blocklist: set[str] = set()
        self.addresses: dict[str, str] = {}
        self.trouble: Literal["", "silent", "failing"] = ""
        self.on_change: Callable[[str, bool], object] = lambda cidr, blocked: None
        self._plane, self._machines, self._truth = plane, machines, truth
        self._fences: dict[str, Any] = {}  # by UID
        self._served: dict[str, int] = {}  # by UID, the generation that has been carried out
        self._reported: dict[str, str] = {}
        self._wake, self._closed = threading.Event(), False
        plane.apply(*(_crd(each.KIND) for each in (CSIAddonsNode, NetworkFence, NetworkFenceClass)))
        plane.apply(to_json(NetworkFenceClass(Meta(CLASS), addons.ClassSpec(storage.DRIVER))))
        self._watch = Watch(plane.client, Scope(NetworkFence), self._take)
        self._thread = threading.Thread(target=self._run, name="csi-addons", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._watch.stop()
        self._closed = True
        self._wake.set()
        self._thread.join(5)

    def _address(self, machine: Machine) -> str:
        return self.addresses.get(machine.name, f"{machine.ip}/32")

    def _take(self, change: Change) -> None:
        match change:
            case Listed(objects=objects):
                self._fences = {each.uid: each for each in objects}
            case Seen(obj=obj):
                self._fences[obj.uid] = obj
            case Gone(obj=obj):
                self._fences.pop(obj.uid, None)
        self._wake.set()

    def _run(self) -> None:
        while not self._closed:
            self._wake.clear()
            for fence in list(self._fences.values()):
                with contextlib.suppress(ApiError):
                    self._serve(fence)
            for machine in list(self._machines.values()):
                with contextlib.suppress(ApiError):
                    self._report(machine)
            self._wake.wait(_LOOK_EVERY)

    def _serve(self, fence: NetworkFence) -> None:
        if self.trouble == "silent" or self._served.get(fence.uid) == fence.metadata.generation:
            return
        if self.trouble:
            self._answer(fence, NetworkFenceStatus("Failed", "the storage does not answer"))
            return
        blocked = fence.spec.fence_state == "Fenced"
        for cidr in fence.spec.cidrs:
            self.on_change(cidr, blocked)
            (self.blocklist.add if blocked else self.blocklist.discard)(cidr)
        for machine in list(self._machines.values()):
            self._truth.set_blocked(machine.name, bool(overlap([self._address(machine)], self.blocklist)))
        self._answer(fence, NetworkFenceStatus("Succeeded", addons.SUCCESS[fence.spec.fence_state]))
        self._served[fence.uid] = fence.metadata.generation

    def _answer(self, fence: NetworkFence, status: NetworkFenceStatus) -> None:
        if fence.status != status:
            patch = {"metadata": {"uid": fence.uid}, "status": status}
            self._plane.client.patch(NetworkFence, fence.name, patch, "status")

    def _report(self, machine: Machine) -> None:
        cidr, client = self._address(machine) if machine.running else "", self._plane.client
        if self._reported.get(machine.name, "") == cidr:
            return
        spec = addons.AddonsNodeSpec(addons.Driver(storage.DRIVER, machine.name))
        report = CSIAddonsNode(Meta(machine.name, "default"), spec)
        if cidr:
            self._plane.apply(to_json(report))
            status = addons.AddonsNodeStatus((addons.ClientStatus(CLASS, (addons.ClientDetail((cidr,)),)),))
            client.patch(CSIAddonsNode, report.key, {"status": status}, "status")
        elif found := client.get(CSIAddonsNode, report.key):
            client.delete(found)
        self._reported[machine.name] = cidr


def _crd(kind: Kind) -> dict[str, Any]:
    """It checks no field."""
    version = {
        "name": kind.api_version.partition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{addons.GROUP}"},
        "spec": {
            "group": addons.GROUP,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [version],
        },
    }
