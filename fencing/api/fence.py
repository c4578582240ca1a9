"""NodeFence: one fence's request, journal and audit record."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import field

from fencing.api import keys, times
from fencing.api.objects import Model
from fencing.api.planned_power import THROUGH
from fencing.api.policy import Action, Rejoin, Release
from fencing.api.records import Evidence, Failure, LogRead, ReleasedPods, Symptoms
from fencing.api.schema import IMMUTABLE, Conditions, Resource, column, doc, object_name, our_kind, rule
from fencing.api.storage_records import Block

Phase = Literal["Pending", "Fencing", "Fenced", "Released", "Recovered", "Cancelled"]
Source = Literal[
    "Admin", "Condition", "Taint", "Policy", "NodeHealthCheck", "MachineHealthCheck", "Retirement", "Drill"
]
ProofKind = Literal["PowerOff", "WatchdogDeadline", "NewBoot", "Confirmation", "StorageFence", "CrashKernel"]
CommandState = Literal["OffSent", "OnSent", "On"]
_SET_ONCE = rule("oldSelf == '' || self == oldSelf", "cannot be changed once it is set")


class FenceSpec(Model, frozen=True):
    node_name: Annotated[str, object_name("The node to fence.", rules=[IMMUTABLE])]
    node_uid: Annotated[str, doc("The Node's UID. Filled in if empty.", maxLength=128, rules=[_SET_ONCE])] = field(
        default="", name="nodeUID"
    )
    boot_id: Annotated[str, doc("The boot to fence. Filled in if empty.", maxLength=256, rules=[_SET_ONCE])] = field(
        default="", name="bootID"
    )
    action: Annotated[Action | None, doc("Unset means the policy's.")] = None
    reason: Annotated[str, doc("Why, for the record.", maxLength=1024)] = ""
    force: Annotated[bool, doc("Skip the limits, the maintenance lease and quorum. Proof is still needed.")] = False
    confirmed_off: Annotated[bool, doc("An admin's word that the machine is off. It counts as proof.")] = False
    cancel: Annotated[bool, doc("Withdraws the fence, unless it has acted.")] = False
    rejoin: Annotated[bool, doc("Lets the node come back, and switches on a machine that was left off.")] = False
    source: Annotated[Source, doc("Who asked.", rules=[IMMUTABLE])] = "Admin"
    through: Annotated[
        str, doc("For a drill: the one level, or the watchdog, that it may use.", pattern=THROUGH, maxLength=8)
    ] = ""


class Proof(Model, frozen=True):
    kind: Annotated[ProofKind, doc("What showed that the node is safe.")]
    time: Annotated[str, doc("When.", format="date-time")]
    message: Annotated[str, doc("The same in a sentence.")]
    boot_id: Annotated[str, doc("The boot that has stopped.")] = field(default="", name="bootID")
    devices: Annotated[tuple[str, ...], doc("The FenceDevices that read back Off.")] = ()


class Command(Model, frozen=True):
    device: Annotated[str, doc("The FenceDevice.")]
    state: Annotated[CommandState, doc("The last command, stored before it is sent. On is read back.")]


class TrustedDevice(Model, frozen=True):
    device: Annotated[str, doc("The FenceDevice.")]
    address: Annotated[str, doc("Its address for this node.")]
    options: Annotated[dict[str, str], doc("Its options for this node.")] = {}


class WatchdogRecord(Model, frozen=True):
    lease_uid: Annotated[str, doc("The agent's Lease that the fence relies on.")] = field(name="leaseUID")
    void: Annotated[bool, doc("The boot outlived the deadline, so no deadline is proof again.")] = False


class CrashRecord(Model, frozen=True):
    interrupted: Annotated[bool, doc("One NMI may have been sent. It is stored first, and never repeated.")] = False
    noticed: Annotated[bool, doc("The notice has come, so the fence relies on the NoExecute taint.")] = False
    void: Annotated[bool, doc("The boot outlived that notice, so it is no proof again.")] = False
    over: Annotated[bool, doc("The time for the dump has passed, and the machine has read Off since.")] = False


class StorageRecord(Model, frozen=True):
    blocks: Annotated[tuple[Block, ...], doc("Each NetworkFence of this fence.")] = ()
    proof: Annotated[Proof | None, doc("Set while the node is cut off. It releases only covered pods.")] = None
    volumes: Annotated[
        tuple[str, ...],
        doc("The volumes of the covered pods, stored before those are deleted, so that they are freed."),
    ] = ()


class Entry(Model, frozen=True):
    name: Annotated[str, doc("The step, in one word.")]
    time: Annotated[str, doc("When it was stored.", format="date-time")]
    message: Annotated[str, doc("The step in a sentence.")] = ""


class FenceStatus(Model, frozen=True):
    phase: Annotated[Phase, doc("There is no Failed phase: it keeps retrying, and says why.", default="Pending")] = (
        "Pending"
    )
    reason: Annotated[str, doc("What it is doing or waiting for, in one word.")] = ""
    message: Annotated[str, doc("The same in a sentence.")] = ""
    leader: Annotated[str, doc("The controller and term that last wrote this status.")] = ""
    policy: Annotated[str, doc("The FencingPolicy that applies, if any.")] = ""
    action: Annotated[Action, doc("The action that holds for this fence. Unset means Reboot.")] = "Reboot"
    release: Annotated[Release, doc("The release that holds for it. Unset means OutOfService.")] = "OutOfService"
    rejoin: Annotated[Rejoin, doc("The rejoin that holds for it. Unset means Automatic.")] = "Automatic"
    repeat_limit: Annotated[bool, doc("The node has reached maxFencesPerNode, so it is left off.")] = False
    system_uuid: Annotated[str, doc("The machine's UUID, kept in case the Node goes.")] = field(
        default="", name="systemUUID"
    )
    provider_id: Annotated[str, doc("The Node's providerID, kept likewise.")] = field(default="", name="providerID")
    node_labels: Annotated[dict[str, str], doc("The labels that its devices' addresses need, kept likewise.")] = {}
    node_annotations: Annotated[dict[str, str], doc("The annotations that they need, kept likewise.")] = {}
    acted_by: Annotated[tuple[str, ...], doc("The methods of fencing that have touched the machine.")] = ()
    commands: Annotated[tuple[Command, ...], doc("The devices that we have switched.")] = ()
    trusted: Annotated[
        tuple[TrustedDevice, ...],
        doc("Those of them that had read On while the node was alive, as they were set then."),
    ] = ()
    untrusted: Annotated[tuple[TrustedDevice, ...], doc("The others, as they were set for their Off.")] = ()
    all_levels_failed: Annotated[bool, doc("Every device level has failed once.")] = False
    watchdog: Annotated[WatchdogRecord | None, doc("Set once the fence relies on the watchdog.")] = None
    crash: Annotated[
        CrashRecord | None, doc("Set once the fence has interrupted the kernel, or heard of its crash.")
    ] = None
    storage: Annotated[StorageRecord | None, doc("Set once the fence cuts the node off from its storage.")] = None
    proof: Annotated[Proof | None, doc("Why the node is known to be safe.")] = None
    awaits_taint: Annotated[
        bool, doc("Its pods are released, but the Node's taint could not be stored yet, so the machine stays off.")
    ] = False
    distrusted: Annotated[
        tuple[str, ...], doc("The UID and generation of each FenceDevice whose proof turned out void.")
    ] = ()
    drill_failure: Annotated[str, doc("Why a drill gave up. No other fence does.")] = ""
    ending: Annotated[
        Literal["Recovered", "Cancelled"] | None, doc("The last phase, stored before our marks come off.")
    ] = None
    steps: Annotated[tuple[Entry, ...], doc("Each step with its time.")] = ()
    symptoms: Annotated[Symptoms | None, doc("What we saw of the node before the fence acted.")] = None
    failures: Annotated[tuple[Failure, ...], doc("Each way in which an attempt failed. At most 16 are kept.")] = ()
    released_pods: Annotated[ReleasedPods | None, doc("The pods that the proof lets go.")] = None
    evidence: Annotated[
        tuple[Evidence, ...], doc("Its devices' logged events since the node was last healthy. At most 32 are kept.")
    ] = ()
    logs_read: Annotated[tuple[LogRead, ...], doc("The devices that have been asked for their event log.")] = ()
    conditions: Conditions = ()


class NodeFence(Resource, frozen=True):
    """One fence of one boot of one node: its request, journal and audit record. It outlives the Node."""

    KIND = our_kind("NodeFence", "nodefences")
    COLUMNS = (
        column("Node", ".spec.nodeName"),
        column("Phase", ".status.phase"),
        column("Reason", ".status.reason"),
        column("Proof", ".status.proof.kind"),
        column("Source", ".spec.source", wide=True),
        column("Message", ".status.message", wide=True),
    )
    spec: Annotated[FenceSpec, doc("The request.")]
    status: Annotated[FenceStatus, doc("The journal.", default={})] = FenceStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Recovered", "Cancelled")

    @property
    def touched_machine(self) -> bool:
        """Release 1 stored no `actedBy`, only the records of its two methods."""
        return bool(self.status.acted_by or self.status.commands or self.status.watchdog)

    @property
    def acted(self) -> bool:
        """It may have touched the machine or its pods, so it can no longer be withdrawn."""
        return self.touched_machine or self.status.proof is not None

    @property
    def switched_off(self) -> bool:
        return bool(self.step("PoweringOff")) or any(each.state == "OffSent" for each in self.status.commands)

    @property
    def switched_on(self) -> bool:
        return any(each.state != "OffSent" for each in self.status.commands)

    @property
    def blocks(self) -> list[Block]:
        """The blocks on the node's storage that may still stand."""
        return [each for each in self.status.storage.blocks if each.state != "Lifted"] if self.status.storage else []

    @property
    def automatic(self) -> bool:
        """The policy asked for it, and no admin has since put their word behind it."""
        return self.spec.source == "Policy" and not (self.spec.force or self.spec.confirmed_off)

    @property
    def unattended(self) -> bool:
        """A policy or a health checker asked for it, and no admin has since put their word behind it."""
        by_machine = self.spec.source in ("Policy", "NodeHealthCheck", "MachineHealthCheck")
        return by_machine and not (self.spec.force or self.spec.confirmed_off)

    @property
    def gives_way(self) -> bool:
        """It may wait for long, so while it is Pending an admin's request takes its place."""
        return self.automatic or (self.unattended and self.status.reason == "Paused")

    @property
    def last_step_time(self) -> float:
        steps = self.status.steps
        return times.parse(steps[-1].time if steps else self.metadata.creation_timestamp) or 0.0

    def holds(self, condition: str) -> bool:
        return any(each.type == condition and each.status == "True" for each in self.status.conditions)

    def step(self, name: str) -> Entry | None:
        """The latest step of that name."""
        return next((entry for entry in reversed(self.status.steps) if entry.name == name), None)


def active_fence(fences: Iterable[NodeFence]) -> NodeFence | None:
    """Of one node's fences, the one that counts: the furthest along, then a request, then the oldest."""

    def rank(fence: NodeFence) -> tuple[bool, bool, bool, bool, str, str]:
        meta = fence.metadata
        unbound = keys.FENCE_FINALIZER not in meta.finalizers
        waiting = fence.status.phase == "Pending" and not fence.status.ending
        return not fence.acted, waiting, fence.gives_way, unbound, meta.creation_timestamp or "", meta.name

    unfinished = [fence for fence in fences if not fence.finished]
    return unfinished[0] if len(unfinished) == 1 else min(unfinished, key=rank, default=None)
