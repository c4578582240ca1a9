"""The parts of Kubernetes' own objects that we read.

JSON is decoded straight into these types, and whatever they do not name (a Node's images, a pod's containers) is
skipped without being built. So only a Lease may be written back whole; the others are patched.
"""

from typing import ClassVar, NamedTuple

from msgspec import Struct, field

from fencing.api import keys


class Model(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """The base of every type that is stored in the API. Change one with `msgspec.structs.replace`."""


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str
    namespaced: bool = False


class OwnerReference(Model, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None
    block_owner_deletion: bool | None = None


class Meta(Model, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    generate_name: str = ""
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()


class Object(Model, frozen=True):
    KIND: ClassVar[Kind]
    metadata: Meta

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def key(self) -> str:
        """`NAME`, or `NAMESPACE/NAME`."""
        meta = self.metadata
        return f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    def older_than(self, other: "Object") -> bool:
        """Whether it is an earlier version of the same object. A fresh read finds that only after a restore of etcd."""
        ours, theirs = self.metadata, other.metadata
        return ours.uid == theirs.uid != "" and int(ours.resource_version) < int(theirs.resource_version or 0)

    def toggled(self, finalizer: str) -> tuple[str, ...]:
        """Its finalizers with this one added, or with it removed if it is there."""
        present = self.metadata.finalizers
        return tuple(each for each in present if each != finalizer) if finalizer in present else (*present, finalizer)

    def as_owner(self) -> OwnerReference:
        return OwnerReference(self.KIND.api_version, self.KIND.name, self.name, self.uid)


class Condition(Model, frozen=True):
    """A Node's or a pod's condition. The server checks no field of it."""

    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None

    @property
    def holds(self) -> bool:
        return self.status.lower() == "true"


def find_condition(conditions: tuple[Condition, ...], name: str) -> Condition | None:
    for condition in conditions:
        if condition.type == name:
            return condition
    return None


class Taint(Model, frozen=True):
    key: str
    effect: str
    value: str = ""
    time_added: str | None = None


class NodeSpec(Model, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    provider_id: str = field(default="", name="providerID")


class NodeInfo(Model, frozen=True):
    boot_id: str = field(default="", name="bootID")
    system_uuid: str = field(default="", name="systemUUID")


class NodeAddress(Model, frozen=True):
    type: str = ""
    address: str = ""


class KubeletEndpoint(Model, frozen=True):
    port: int = field(default=0, name="Port")


class DaemonEndpoints(Model, frozen=True):
    kubelet_endpoint: KubeletEndpoint = KubeletEndpoint()


class NodeStatus(Model, frozen=True):
    conditions: tuple[Condition, ...] = ()
    node_info: NodeInfo = NodeInfo()
    addresses: tuple[NodeAddress, ...] = ()
    daemon_endpoints: DaemonEndpoints = DaemonEndpoints()
    volumes_in_use: tuple[str, ...] = ()


class Node(Object, frozen=True):
    KIND = Kind("v1", "Node", "nodes")
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def boot_id(self) -> str:
        return self.status.node_info.boot_id

    def condition(self, name: str) -> Condition | None:
        return find_condition(self.status.conditions, name)

    def holds(self, name: str) -> bool:
        condition = find_condition(self.status.conditions, name)
        return condition is not None and condition.holds

    def tainted(self, key: str, effect: str = "") -> bool:
        return any(taint.key == key and effect in ("", taint.effect) for taint in self.spec.taints)

    @property
    def excluded(self) -> bool:
        labels = self.metadata.labels
        return "true" in (labels.get(keys.EXCLUDE, "").lower(), labels.get(keys.MEDIK8S_EXCLUDE, "").lower())

    @property
    def machines(self) -> tuple[str, str]:
        """The keys of its Machine, as Cluster API and as OpenShift annotate it."""
        notes = self.metadata.annotations
        cluster_api = f"{notes.get(keys.CAPI_NAMESPACE, '')}/{notes.get(keys.CAPI_MACHINE)}"
        return cluster_api, notes.get(keys.OPENSHIFT_MACHINE, "")

    @property
    def control_plane(self) -> bool:
        return self.has_role(*keys.CONTROL_PLANE_LABELS)

    def has_role(self, *roles: str) -> bool:
        return not self.metadata.labels.keys().isdisjoint(roles) or any(t.key in roles for t in self.spec.taints)


class Toleration(Model, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class ClaimSource(Model, frozen=True):
    claim_name: str = ""


class Present(Model, frozen=True):
    """A field that matters only by being there."""


class Volume(Model, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None
    empty_dir: Present | None = None
    config_map: Present | None = None
    secret: Present | None = None
    projected: Present | None = None
    downward_api: Present | None = field(default=None, name="downwardAPI")
    image: Present | None = None


class PodSpec(Model, frozen=True):
    node_name: str = ""
    tolerations: tuple[Toleration, ...] = ()
    termination_grace_period_seconds: int = 30
    priority: int = 0
    volumes: tuple[Volume, ...] = ()


class PodStatus(Model, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()


class Pod(Object, frozen=True):
    KIND = Kind("v1", "Pod", "pods", namespaced=True)
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def mirror(self) -> bool:
        return keys.MIRROR_POD in self.metadata.annotations

    @property
    def stopped(self) -> bool:
        """The kubelet has reported it as ended or refused. No kubelet starts such a pod again."""
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def ready(self) -> bool:
        condition = find_condition(self.status.conditions, keys.READY)
        return condition is not None and condition.holds

    @property
    def claims(self) -> list[str]:
        """The keys of its PersistentVolumeClaims."""
        names = (
            volume.persistent_volume_claim.claim_name
            if volume.persistent_volume_claim
            else f"{self.name}-{volume.name}"
            for volume in self.spec.volumes
            if volume.persistent_volume_claim or volume.ephemeral
        )
        return [f"{self.metadata.namespace}/{name}" for name in names]

    def tolerates(self, taint: Taint) -> bool:
        return any(
            toleration.effect in ("", taint.effect)
            and toleration.key in ("", taint.key)
            and (toleration.operator == "Exists" or toleration.value == taint.value)
            for toleration in self.spec.tolerations
        )


class LeaseSpec(Model, frozen=True):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int | None = None
    strategy: str | None = None
    preferred_holder: str | None = None


class Lease(Object, frozen=True):
    KIND = Kind("coordination.k8s.io/v1", "Lease", "leases", namespaced=True)
    spec: LeaseSpec = LeaseSpec()


class Secret(Object, frozen=True):
    KIND = Kind("v1", "Secret", "secrets", namespaced=True)
    data: dict[str, bytes] = {}

    def __repr__(self) -> str:
        return f"Secret({self.key})"


class AttachmentSource(Model, frozen=True):
    persistent_volume_name: str = ""


class AttachmentSpec(Model, frozen=True):
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(Object, frozen=True):
    KIND = Kind("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments")
    spec: AttachmentSpec = AttachmentSpec()


class ClaimSpec(Model, frozen=True):
    volume_name: str = ""


class PersistentVolumeClaim(Object, frozen=True):
    KIND = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", namespaced=True)
    spec: ClaimSpec = ClaimSpec()


class CsiSource(Model, frozen=True):
    driver: str = ""
    volume_handle: str = ""
    volume_attributes: dict[str, str] = {}


class VolumeSpec(Model, frozen=True):
    csi: CsiSource | None = None


class PersistentVolume(Object, frozen=True):
    KIND = Kind("v1", "PersistentVolume", "persistentvolumes")
    spec: VolumeSpec = VolumeSpec()


class ServiceAccount(Object, frozen=True):
    KIND = Kind("v1", "ServiceAccount", "serviceaccounts", namespaced=True)


class Subject(Model, frozen=True):
    kind: str = ""
    name: str = ""
    namespace: str = ""


class RoleBinding(Object, frozen=True):
    KIND = Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", namespaced=True)
    subjects: tuple[Subject, ...] = ()


class Namespace(Object, frozen=True):
    KIND = Kind("v1", "Namespace", "namespaces")
