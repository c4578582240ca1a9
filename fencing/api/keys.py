"""The catalog: every label, annotation, taint, condition, finalizer and Lease that we read or write.

Code names a key only through a constant from here, and `fencing catalog` and the manual's page come from the same list.
"""

from typing import Literal, NamedTuple

GROUP = "nodefencing.io"
Sort = Literal["label", "annotation", "taint", "condition", "finalizer", "lease"]


class Entry(NamedTuple):
    sort: Sort
    name: str
    on: str
    meaning: str
    set_by: str
    cleared_by: str


CATALOG: list[Entry] = []
US, ADMIN, KUBERNETES = "the controller", "an admin", "Kubernetes"


def _key(sort: Sort, name: str, on: str, meaning: str, set_by: str = US, cleared_by: str = "") -> str:
    CATALOG.append(Entry(sort, name, on, meaning, set_by, cleared_by or set_by))
    return name


# Fencing
TRIAGED = _key("condition", "FencingTriaged", "Node", "The node is in a bad state. The message says what we wait for.")
REQUIRED = _key("condition", "FencingRequired", "Node", "The node must be made safe.", f"{US} or {ADMIN}", US)
COMPLETE = _key("condition", "FencingComplete", "Node", "There is proof that the node is safe.")
TRIAGED_TAINT = _key("taint", "node.kubernetes.io/fencingtriaged", "Node", "Goes with FencingTriaged.")
REQUIRED_TAINT = _key(
    "taint",
    "node.kubernetes.io/fencingrequired",
    "Node",
    "Goes with FencingRequired, and asks for a fence. Also NoExecute in a fence by watchdog.",
    f"{US} or {ADMIN}",
    US,
)
COMPLETE_TAINT = _key("taint", "node.kubernetes.io/fencingcomplete", "Node", "Goes with FencingComplete.")
OUT_OF_SERVICE = _key(
    "taint",
    "node.kubernetes.io/out-of-service",
    "Node",
    "Lets Kubernetes detach the node's volumes at once.",
    f"{US} or {ADMIN}",
    "whoever set it",
)
OWNS_OUT_OF_SERVICE = _key(
    "annotation",
    f"{GROUP}/out-of-service",
    "Node",
    "The out-of-service taint on this node is ours, if its value is `nodeshutdown`. As that comes off, "
    "`removing/1 TIME` names it by its `timeAdded`.",
)
EXCLUDE = _key("label", f"{GROUP}/exclude", "Node", "If `true`, the node is never fenced automatically.", ADMIN)
MEDIK8S_EXCLUDE = _key(
    "label", "remediation.medik8s.io/exclude-from-remediation", "Node", "Means the same as our exclude label.", ADMIN
)
FENCE_FINALIZER = _key("finalizer", f"{GROUP}/fence", "NodeFence", "Keeps the record until the fence has ended.")
REQUESTED_BY, FORCED_BY, CONFIRMED_BY, CANCELLED_BY, REJOINED_BY = (
    _key("annotation", f"{GROUP}/{name}-by", "NodeFence", f"The user who {what}.", "the command line", "nobody")
    for name, what in (
        ("requested", "asked for it"),
        ("forced", "set `force`"),
        ("confirmed", "confirmed that the machine is off"),
        ("cancelled", "withdrew it"),
        ("rejoined", "let the node rejoin"),
    )
)
POD_FINALIZER = _key(
    "finalizer",
    f"{GROUP}/await-proof",
    "Pod",
    "Keeps a pod with no grace period in the API until a fence by watchdog has proof.",
)
DISRUPTION_TARGET = _key(
    "condition", "DisruptionTarget", "Pod", "A release set the pod Failed, since a finalizer kept it.", US, "nobody"
)
FENCED = _key("condition", "Fenced", "NodeFence", "The fence has proof.")
RELEASED = _key("condition", "Released", "NodeFence", "The node's pods may run elsewhere.")
FINISHED = _key("condition", "Finished", "NodeFence", "The fence has ended. While False, it says what we wait for.")
PROOF_VOID = _key("condition", "ProofVoid", "NodeFence", "The fenced boot was seen alive after a proof.", US, "nobody")
LEFT_OFF = _key("condition", "LeftOff", "NodeFence", "The machine stays out until an admin brings it back.")
DEVICE_READY = _key("condition", "Ready", "FenceDevice", "The device passed its last check for every node it serves.")
POLICY_VALID = _key("condition", "Valid", "FencingPolicy", "The policy can be applied as it is written.")
HOLDING_BACK = _key("condition", "HoldingBack", "FencingPolicy", "A storm keeps the policy from fencing.")
COVERS_READY = _key(
    "condition", "CoversReady", "FencingPolicy", "Its triggers include Ready=Unknown. False is a warning."
)
PAUSE_ACTIVE = _key("condition", "Active", "FencingPause", "Its time has not run out.")
DISARMED = _key("condition", "Disarmed", "FencingPause", "Every agent of its nodes has disarmed its watchdog.")

# Storage fencing
ISOLATED = _key("condition", "Isolated", "NodeFence", "The node is cut off from its storage, so covered pods may move.")
BLOCK_LEFT = _key("condition", "StorageBlockLeft", "NodeFence", "The fence has ended, and its block still stands.")
BLOCKS = _key("annotation", f"{GROUP}/node", "NetworkFence", "It is ours, and blocks this node.", US, "nobody")
BLOCKED_BOOT = _key("annotation", f"{GROUP}/boot-id", "NetworkFence", "The boot that it blocks.", US, "nobody")
BLOCKED_MACHINE = _key(
    "annotation", f"{GROUP}/machine", "NetworkFence", "That boot's system UUID, or else its Node's UID.", US, "nobody"
)
BLOCK_LIFTED = _key(
    "annotation", f"{GROUP}/block-lifted", "NodeFence", "If `true`, an admin has lifted its blocks by hand.", ADMIN
)

# What Kubernetes and others say about a node
READY = _key(
    "condition",
    "Ready",
    "Node, Pod",
    "We never write it on a Node. A release turns it False on pods that stay.",
    KUBERNETES,
)
NOT_READY_TAINTS = tuple(
    _key("taint", name, "Node", "The controller's pod tolerates it for 30 s, and is then replaced.", KUBERNETES)
    for name in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
)
UNSCHEDULABLE_TAINT = _key(
    "taint",
    "node.kubernetes.io/unschedulable",
    "Node",
    "Goes with a cordon. A pod that tolerates it may come back to a draining node.",
    KUBERNETES,
)
MIRROR_POD = _key(
    "annotation", "kubernetes.io/config.mirror", "Pod", "A static pod's mirror. Never deleted.", KUBERNETES
)
NODE_RESTRICTION = _key(
    "label", "node-restriction.kubernetes.io/", "Node", "The prefix of the labels that a FenceDevice may select.", ADMIN
)
ZONE = _key("label", "topology.kubernetes.io/zone", "Node", "Witness groups are spread over zones.", KUBERNETES)
API_SERVER_LABELS = tuple(
    _key("label", name, "Node", "A control-plane node, as a label or a taint. Quorum applies.", "the installer")
    for name in (
        "node-role.kubernetes.io/control-plane",
        "node-role.kubernetes.io/controlplane",
        "node-role.kubernetes.io/master",
        "node.kubernetes.io/microk8s-controlplane",
    )
)
ETCD_LABEL, ARBITER_LABEL = (
    _key("label", name, "Node", "A member of etcd, as a label or a taint. Quorum applies.", "the installer")
    for name in ("node-role.kubernetes.io/etcd", "node-role.kubernetes.io/arbiter")
)
CONTROL_PLANE_LABELS = (*API_SERVER_LABELS, ETCD_LABEL, ARBITER_LABEL)
_PLANNED = "A sign of planned work: `plannedGrace` applies."
KURED_REBOOT = _key("annotation", "weave.works/kured-reboot-in-progress", "Node", _PLANNED, "kured")
PLANNED_TAINTS = (
    _key("taint", "ToBeDeletedByClusterAutoscaler", "Node", _PLANNED, "Cluster Autoscaler"),
    _key("taint", "karpenter.sh/disrupted", "Node", _PLANNED, "Karpenter"),
)
SHUTTING_DOWN = _key("condition", "GracefulNodeShutdownInProgress", "Node", _PLANNED, KUBERNETES)

# Leases
KUBELET_LEASES, MAINTENANCE_LEASES, MEDIK8S_LEASES = "kube-node-lease", "kube-node-maintenance", "medik8s-leases"
_key("lease", "NODE", f"namespace {KUBELET_LEASES}", "The kubelet's heartbeat.", "the kubelet", KUBERNETES)
_key(
    "lease", "NODE", f"namespace {MAINTENANCE_LEASES}", "Its holder alone may disrupt the node.", "anyone", "its holder"
)
_key(
    "lease",
    "node-NODE",
    f"namespace {MEDIK8S_LEASES}",
    "medik8s's lock on the node. We honour it, and hold it along with the maintenance lease.",
    f"medik8s or {US}",
    "its holder",
)
CONTROL_PLANE_LEASES = tuple(
    "kube-system/"
    + _key("lease", name, "namespace kube-system", f"Its holder leads {name}.", name, f"{US}, with expireLeaderLeases")
    for name in ("kube-controller-manager", "kube-scheduler")
)
LEADER_LEASE = _key("lease", "node-fencing-controller", "the controller's namespace", "Its holder is the leader.")
HANDOVER = _key(
    "annotation", f"{GROUP}/handover-from", "the leader's Lease", "The leader runs on this node, which must be fenced."
)
SUCCESSOR = _key(
    "annotation",
    f"{GROUP}/successor",
    "the leader's Lease",
    "A standby on another node offers to lead.",
    "a standby",
    US,
)
FORMAT = _key(
    "annotation", f"{GROUP}/format", "Leases that we make", "The version of the Lease's format.", US, "nobody"
)

# Planned work
MAINTENANCE_PLANNED = _key(
    "condition", "MaintenancePlanned", "Node", "A NodeMaintenance that is not Complete selects the node."
)
MAINTENANCE_IN_PROGRESS = _key(
    "condition", "MaintenanceInProgress", "Node", "A NodeMaintenance has cordoned the node. Its agent disarms."
)
DRAIN_IN_PROGRESS = _key("condition", "DrainInProgress", "Node", "A maintenance or a retirement is evicting its pods.")
DRAINED = _key("condition", "Drained", "Node", "Every pod that is to go has gone.")
_key("condition", DRAINED, "NodeLifecycle, NodeMaintenance", "The same. While False, it names what blocks the drain.")
EVERY_NODE = _key("condition", "SelectsEveryNode", "NodeMaintenance", "A warning: its pods have nowhere to go.")
ROLLED = _key("condition", "Rolled", "NodeMaintenance", "Every node has had its turn. While False, it says why not.")
FENCEABLE = _key("condition", "Fenceable", "NodeLifecycle", "A device or an armed watchdog could give proof.")
DRAINABLE = _key("condition", "Drainable", "NodeLifecycle", "No `preDrain` hook is left.")
TERMINABLE = _key("condition", "Terminable", "NodeLifecycle", "No `preTerminate` hook is left.")
OWNS_CORDON = _key("annotation", f"{GROUP}/cordoned", "Node", "The cordon on this node is ours.")
DRAINING_TAINT = _key(
    "taint", f"{GROUP}/draining", "Node", "Keeps DaemonSets from starting again the pods that a drain plan names."
)
RETIRING_TAINT = _key("taint", f"{GROUP}/retiring", "Node", "The node is going away for good.")
NO_LOAD_BALANCERS = _key(
    "label",
    "node.kubernetes.io/exclude-from-external-load-balancers",
    "Node",
    "Takes a retiring node out of external load balancers.",
    f"{US} or {ADMIN}",
    "whoever set it",
)
OWNS_NO_LOAD_BALANCERS = _key(
    "annotation", f"{GROUP}/excluded-from-load-balancers", "Node", "The load balancer label on this node is ours."
)
RETIRE_FINALIZER = _key(
    "finalizer", f"{GROUP}/retire", "Node", "Under `retireOnDelete`, keeps a deleted Node until it has retired."
)
HOOKS_FINALIZER = _key(
    "finalizer", f"{GROUP}/hooks", "NodeLifecycle", "Keeps its hooks and its retirement for as long as its Node exists."
)

# Self-fencing
AGENT_LEASE_PREFIX, CONTROLLER_KEYS_SECRET = "agent-", "fencing-controller-keys"
_key("lease", f"{AGENT_LEASE_PREFIX}NODE", "the controller's namespace", "The node's agent.", "the agent", ADMIN)
AGENT_REPORT = _key(
    "annotation", f"{GROUP}/agent-report", "an agent's Lease", "Whether the agent is armed, and how.", "the agent"
)
AGENT_ASSIGNMENT = _key(
    "annotation", f"{GROUP}/agent-assignment", "an agent's Lease", "The agent's time-outs and its witnesses."
)
REVOKED_BOOT = _key("annotation", f"{GROUP}/revoked-boot", "an agent's Lease", "This boot must reset itself.")
SUSPENSION = _key(
    "annotation",
    f"{GROUP}/suspension",
    "an agent's Lease",
    "Its witnesses miss the agent. Until it writes its report again, a read of this Lease is no proof to it.",
)

# External remediation
_REMEDIATION, _NHC = "FencingRemediation", "NodeHealthCheck"
PROCESSING = _key("condition", "Processing", _REMEDIATION, "Its fence has not released the node yet.")
SUCCEEDED = _key(
    "condition", "Succeeded", _REMEDIATION, "True once the node is released. False tells NodeHealthCheck to escalate."
)
REMEDIATION = _key(
    "annotation", f"{GROUP}/remediation", "NodeFence", "The FencingRemediation that asked for it.", US, "nobody"
)
REQUEST_REMOVED = _key(
    "annotation",
    f"{GROUP}/request-removed",
    "NodeFence",
    "We deleted this FencingRemediation, which it had answered. Only a new failure gets another fence.",
    US,
    "nobody",
)
NHC_NODE_NAME = _key(
    "annotation", "remediation.medik8s.io/node-name", _REMEDIATION, "Its node, if not its own name.", _NHC, "nobody"
)
NHC_TIMED_OUT = _key(
    "annotation",
    "remediation.medik8s.io/nhc-timed-out",
    _REMEDIATION,
    "Withdraws the fence, unless it has acted.",
    _NHC,
    "nobody",
)
CAPI_MACHINE = _key("annotation", "cluster.x-k8s.io/machine", "Node", "The name of its Machine.", "Cluster API")
CAPI_NAMESPACE = _key(
    "annotation", "cluster.x-k8s.io/cluster-namespace", "Node", "The namespace of its Machine.", "Cluster API"
)
OPENSHIFT_MACHINE = _key(
    "annotation", "machine.openshift.io/machine", "Node", "Its Machine, as NAMESPACE/NAME.", "OpenShift"
)
NHC_ROLES = _key(
    "label",
    "rbac.ext-remediation/aggregate-to-ext-remediation",
    "ClusterRole",
    "Gives NodeHealthCheck the right to ask us for a fence.",
    "our manifests",
)
CAPI_ROLES = _key(
    "label",
    "cluster.x-k8s.io/aggregate-to-manager",
    "ClusterRole",
    "Gives Cluster API the right to ask us for a fence.",
    "our manifests",
)

# What our manifests carry
_SHIPPED = "our manifests"
APP_NAME = _key("label", "app.kubernetes.io/name", "what we install", "`uninstall` finds our objects by it.", _SHIPPED)
APP_COMPONENT = _key("label", "app.kubernetes.io/component", "our pods", "`controller` or `agent`.", _SHIPPED)
POD_SECURITY = _key(
    "label", "pod-security.kubernetes.io/", "our namespace", "The prefix of the labels that admit the agent.", _SHIPPED
)
OPERATING_SYSTEM = _key("label", "kubernetes.io/os", "Node", "Our pods run on `linux` only.", KUBERNETES)
HOSTNAME = _key(
    "label",
    "kubernetes.io/hostname",
    "Node",
    "The controller's replicas are spread over it. It also names the host in a leader's Lease.",
    KUBERNETES,
)
NAMESPACE_NAME = _key(
    "label",
    "kubernetes.io/metadata.name",
    "Namespace",
    "Our admission policy selects by it.",
    KUBERNETES,
)
SCRAPE = _key("annotation", "prometheus.io/scrape", "our pods", "Asks Prometheus to collect the metrics.", _SHIPPED)
SCRAPE_PORT = _key("annotation", "prometheus.io/port", "our pods", "The port of the metrics.", _SHIPPED)
HELM_KEEP = _key(
    "annotation", "helm.sh/resource-policy", f"namespace {MAINTENANCE_LEASES}", "Helm leaves it to others.", "our chart"
)
