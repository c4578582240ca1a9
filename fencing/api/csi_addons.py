"""The parts of CSI-Addons' resources that we read. A cluster need not have them, so they are watched only on demand."""

from typing import Literal

from msgspec import field

from fencing.api.objects import Kind, Model, Object

GROUP = "csiaddons.openshift.io"
_VERSION = f"{GROUP}/v1alpha1"
CLUSTER_ID = "clusterID"
FenceState = Literal["Fenced", "Unfenced"]
SUCCESS = {"Fenced": "fencing operation successful", "Unfenced": "unfencing operation successful"}


class ClassSpec(Model, frozen=True):
    provisioner: str = ""
    parameters: dict[str, str] = {}


class NetworkFenceClass(Object, frozen=True):
    KIND = Kind(_VERSION, "NetworkFenceClass", "networkfenceclasses")
    spec: ClassSpec = ClassSpec()

    @property
    def backend(self) -> tuple[str, str]:
        """The CSI driver, and the storage cluster if it names one."""
        return self.spec.provisioner, self.spec.parameters.get(CLUSTER_ID, "")


class NetworkFenceSpec(Model, frozen=True):
    network_fence_class_name: str = ""
    cidrs: tuple[str, ...] = ()
    fence_state: str = ""


class NetworkFenceStatus(Model, frozen=True):
    result: str = ""
    message: str = ""


class NetworkFence(Object, frozen=True):
    KIND = Kind(_VERSION, "NetworkFence", "networkfences")
    spec: NetworkFenceSpec = NetworkFenceSpec()
    status: NetworkFenceStatus = NetworkFenceStatus()

    def reached(self, state: FenceState) -> bool:
        """The status names no generation, and keeps the last result after a change. Only its message tells which."""
        return (self.spec.fence_state, self.status) == (state, NetworkFenceStatus("Succeeded", SUCCESS[state]))


class Driver(Model, frozen=True):
    name: str = ""
    node_id: str = field(default="", name="nodeID")


class AddonsNodeSpec(Model, frozen=True):
    driver: Driver = Driver()


class ClientDetail(Model, frozen=True):
    cidrs: tuple[str, ...] | None = None


class ClientStatus(Model, frozen=True):
    network_fence_class_name: str = ""
    details: tuple[ClientDetail, ...] | None = field(default=None, name="ClientDetails")


class AddonsNodeStatus(Model, frozen=True):
    network_fence_client_status: tuple[ClientStatus, ...] = ()


class CSIAddonsNode(Object, frozen=True):
    KIND = Kind(_VERSION, "CSIAddonsNode", "csiaddonsnodes", namespaced=True)
    spec: AddonsNodeSpec = AddonsNodeSpec()
    status: AddonsNodeStatus = AddonsNodeStatus()
