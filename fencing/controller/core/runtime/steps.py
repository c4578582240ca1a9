"""Everything that the engine can ask the shell to do.

A task has at most one API step under way, and is decided again when that ends. Side steps run beside it, and so does
a fence's write of its Node's marks: see `result.Mark`.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from fencing.api.changes import Scope
from fencing.api.csi_addons import NetworkFence
from fencing.api.device import FenceDevice
from fencing.api.objects import Condition, Meta, Node, Object, Pod, Taint

Task = tuple[str, str]
"""A reconciler's name, and the key that it works on."""
MARKS = "marks"
"""`(MARKS, NODE)` is the task under which a `result.Mark` runs. It has no reconciler: the node's fence decides."""


class Announce(Struct, frozen=True):
    """One sentence, which becomes an Event on each object, a log line and a count in a metric."""

    about: tuple[Object, ...]
    reason: str
    message: str
    warning: bool = False


class Request(Struct, frozen=True, kw_only=True):
    """A request to the API server. `news` is announced if it succeeds."""

    news: Announce | None = None


class Read(Request, frozen=True):
    """A consistent read. `cached` is reported gone if nothing is found."""

    kind: type[Object]
    key: str
    cached: Object | None = None


class ReadEach(Request, frozen=True):
    """Consistent reads, side by side, of a kind that is not watched."""

    kind: type[Object]
    keys: Sequence[str]


class Relist(Request, frozen=True):
    """A consistent list."""

    scope: Scope


class Create(Request, frozen=True):
    obj: Object


class Update(Request, frozen=True):
    """Compare-and-swap of a Lease, or of the metadata and spec of one of our own kinds."""

    obj: Object


class UpdateStatus(Request, frozen=True):
    """Compare-and-swap of the status of one of our own kinds."""

    obj: Object


class Delete(Request, frozen=True):
    """By UID."""

    obj: Object


class PatchNode(Request, frozen=True):
    """Compare-and-swap. What is None stays as it is, and a label or annotation that maps to None is removed."""

    obj: Node
    taints: tuple[Taint, ...] | None = None
    annotations: Mapping[str, str | None] | None = None
    labels: Mapping[str, str | None] | None = None
    finalizers: tuple[str, ...] | None = None
    unschedulable: bool | None = None


class SetConditions(Request, frozen=True):
    """Compare-and-swap of these conditions. The Node's others stay."""

    obj: Node
    conditions: tuple[Condition, ...]


class SetVolumesInUse(Request, frozen=True):
    """Compare-and-swap of the Node's `status.volumesInUse`. Kubernetes detaches no volume that is listed there."""

    obj: Node
    volumes: tuple[str, ...]


class Unfence(Request, frozen=True):
    """Compare-and-swap of a NetworkFence's `fenceState`. Its other fields stay."""

    obj: NetworkFence


class DeletePods(Request, frozen=True):
    """Force-deletes each by UID."""

    pods: Sequence[Pod]


class EvictPods(Request, frozen=True):
    """Evicts each by UID, so that budgets hold. The pods are of one node. A refusal is no failure of the step."""

    pods: Sequence[Pod]


class SetPodFinalizer(Request, frozen=True):
    """Adds our finalizer to each pod, or removes it, by UID."""

    pods: Sequence[Pod]
    present: bool


class MarkNotReady(Request, frozen=True):
    """Sets `condition` on each pod, by UID."""

    pods: Sequence[Pod]
    condition: Condition


class FailPods(Request, frozen=True):
    """Sets each pod's phase to Failed, along with `condition`, by UID."""

    pods: Sequence[Pod]
    condition: Condition


Step = (
    Read | Relist | Create | Update | UpdateStatus | Delete | PatchNode | SetConditions
    | DeletePods | EvictPods | SetPodFinalizer | MarkNotReady | FailPods
    | ReadEach | SetVolumesInUse | Unfence
)  # fmt: skip
Operation = Literal["read", "off", "on", "shutdown", "interrupt"]


class Operate(Struct, frozen=True):
    """Reads or switches a device. A command is sent only by the leader, and never to a machine of another UUID."""

    node: str
    device: FenceDevice
    operation: Operation
    system_uuid: str
    provider_id: str
    timeout: float
    routine: bool = False
    boot_id: str = ""
    metadata: Meta | None = None  # the Node's

    @property
    def node_metadata(self) -> Meta:
        return self.metadata or Meta(self.node)

    @property
    def edition(self) -> str:
        return self.device.edition_for(self.node_metadata)


class ReadLog(Struct, frozen=True):
    """Reads the last `seconds` of a device's event log. It gives way to every other use of the device."""

    read: Operate
    seconds: float


KNOCK_TIMEOUT = 2.0


class Knock(Struct, frozen=True):
    """Tries whether a kubelet's port takes or refuses a connection."""

    node: str
    address: tuple[str, int]


class Collect(Struct, frozen=True):
    """Asks witnesses to acknowledge a revocation."""

    node: str
    lease_uid: str
    boot_id: str
    witnesses: tuple[str, ...]


class StartWatch(Struct, frozen=True):
    scope: Scope


class StopWatch(Struct, frozen=True):
    scope: Scope


class Renew(Struct, frozen=True):
    """Renews the leader's Lease now, since a decision waits to know that the watch is live."""


class HandOver(Struct, frozen=True):
    """Asks a standby on another node to take over. It holds for a few seconds, unless it is repeated."""


class Crashed(Struct, frozen=True):
    """A decision raised. It is tried again later, and every other task goes on."""

    error: Exception


SideStep = Operate | ReadLog | Knock | Collect | StartWatch | StopWatch | Renew | HandOver | Announce | Crashed


class Job(Struct, frozen=True):
    """A step as the engine hands it out. The shell drops an API or power step once `term` has ended."""

    term: str
    task: Task
    step: Step | SideStep
    started: float
