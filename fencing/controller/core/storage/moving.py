"""Releasing the covered pods of a node that is cut off from its storage, and freeing their volumes.

The out-of-service taint would free every volume and delete every pod, so it is not used. Kubernetes detaches a volume
once no pod on the node wants it and the Node's `status.volumesInUse` does not list it. A dead kubelet never takes it
off that list, so we do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from fencing.api import keys, storage_coverage
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Condition, Node, PersistentVolume, PersistentVolumeClaim, Pod
from fencing.api.safety import upholds
from fencing.api.schema import with_conditions
from fencing.api.storage_records import Block, StorageFence
from fencing.controller.core.health.storage_clients import CLIENTS, NETWORK_FENCES
from fencing.controller.core.methods import eviction, journal
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import NOTHING, At, Result
from fencing.controller.core.runtime.steps import Announce, DeletePods, FailPods, ReadEach, SetVolumesInUse, Step

NAMED = 5
MAX_VOLUMES = 1024
_SWEEP_EVERY = 5.0


@dataclass
class _Seen:
    pods: dict[str, float] = field(default_factory=dict)  # by UID, when this leader first knew of each
    reports_listed: bool = False


def next_step(fence: FenceContext, node: Node, settings: StorageFence, blocks: Sequence[Block]) -> Result:
    ctx, pods, record = fence.ctx, fence.ctx.pods(fence.name), fence.status.storage
    if pods is None or record is None:
        return NOTHING
    if read := read_ahead(fence):
        return Result(_explain(fence, read) or read)
    backends, volume_of = {(block.driver, block.cluster_id) for block in blocks}, partial(_volume_of, ctx)
    verdicts = [(pod, storage_coverage.judge(pod, settings.pod_selector, backends, volume_of)) for pod in pods]
    covered = [pod for pod, verdict in verdicts if not verdict.why_not]
    volumes = [name for _, verdict in verdicts for name in verdict.volumes]
    if step := _store(fence, covered, tuple(dict.fromkeys((*record.volumes, *volumes)))[-MAX_VOLUMES:]):
        return Result(step)
    # Without our taint, the scheduler could put each replacement on this node again.
    if fence.unschedulable_since() is None:
        return NOTHING
    due, later = _paced(fence, covered)
    step = _release(fence, due) or _free(fence, node, pods)
    if step and (read := _look_again(fence, covered)):
        step = _explain(fence, read) or read
    return Result(step, later)


def _paced(fence: FenceContext, covered: list[Pod]) -> tuple[list[Pod], At | None]:
    """The pods that may go now. A replacement that tolerates our taint may land here again, which must not spin."""
    removal, seen = fence.ctx.memory.fetched.get((Pod, fence.name)), fence.progress.part(_Seen).pods
    if removal is None or fence.ctx.now >= (next_sweep := removal.finished + _SWEEP_EVERY):
        return covered, None
    return [pod for pod in covered if seen[pod.uid] <= removal.started], At(next_sweep)


def read_ahead(fence: FenceContext) -> Step | None:
    """What is still to be read before a pod may go. That starts while the storage works on the block."""
    ctx, state = fence.ctx, fence.progress.part(_Seen)
    # An earlier leader may have recorded an address that our watch has not shown yet, or the node reported one.
    if record := ctx.read_since(NodeLifecycle, fence.name, fence.progress.began):
        return record
    if not state.reports_listed and (reports := ctx.list_since(CLIENTS, fence.progress.began)):
        return reports
    state.reports_listed, seen = True, state.pods
    since = {key: seen.setdefault(pod.uid, ctx.now) for pod in ctx.pods(fence.name) or () for key in pod.claims}
    if claims := [key for key, instant in since.items() if ctx.read_since(PersistentVolumeClaim, key, instant)]:
        return ReadEach(PersistentVolumeClaim, claims)
    bound = {_bound_to(ctx, key): instant for key, instant in since.items()}
    names = [name for name, instant in bound.items() if name and ctx.read_since(PersistentVolume, name, instant)]
    return ReadEach(PersistentVolume, names) if names else None


def _bound_to(ctx: ReconcileContext, claim: str) -> str:
    found = ctx.fetched(PersistentVolumeClaim, claim)
    return found.spec.volume_name if found else ""


def _volume_of(ctx: ReconcileContext, claim: str) -> PersistentVolume | None:
    return ctx.fetched(PersistentVolume, name) if (name := _bound_to(ctx, claim)) else None


def _explain(fence: FenceContext, read: Step) -> Step | None:
    refusal = fence.ctx.keeps_failing(("storage", fence.name), read)
    if refusal is None or fence.resource.step("VolumesUnknown"):
        return None
    return fence.record(
        "VolumesUnknown", f"No pod is moved until its volumes and blocks can be read. {refusal.message}"
    )


def _store(fence: FenceContext, covered: list[Pod], volumes: tuple[str, ...]) -> Step | None:
    """Safety rule 3: once a pod is gone, only this record tells a new leader which volumes it may free."""
    record = fence.status.storage
    assert record is not None
    if record.proof and volumes == record.volumes:
        return None
    names = ", ".join(pod.key for pod in covered[:NAMED]) + " and more" * (len(covered) > NAMED)
    moved = f"These pods may run elsewhere: {names}." if covered else "No pod of it is covered."
    message = f"{fence.name} is cut off from its storage. {moved} The others wait for proof that it has stopped."
    journal.note_released(fence, covered)
    proof = record.proof or fence.proof("StorageFence", message)
    conditions = with_conditions(fence.status.conditions, [(keys.ISOLATED, True, proof.kind, message)], fence.ctx.wall)
    return fence.record(
        "Isolated", message, storage=replace(record, proof=proof, volumes=volumes), conditions=conditions
    )


def _release(fence: FenceContext, covered: list[Pod]) -> Step | None:
    # The server marks a pod and then removes it. A delete that failed between the two must be sent again.
    doomed = [pod for pod in covered if pod.metadata.deletion_grace_period_seconds != 0 or not pod.metadata.finalizers]
    if doomed:
        said = f"{len(doomed)} covered pods of {fence.name} are force-deleted."
        return DeletePods(doomed, news=Announce((fence.resource,), "CoveredPodsDeleted", said))
    held, why = [pod for pod in covered if not pod.stopped], f"{fence.name} is cut off from its storage."
    ended = Condition(keys.DISRUPTION_TARGET, "True", "NodeFenced", why, fence.ctx.stamp(fence.ctx.now))
    return eviction.let_go_of(covered) or (FailPods(held, ended) if held else None)


@upholds("1: free only moved volumes")
def _free(fence: FenceContext, node: Node, pods: list[Pod]) -> Step | None:
    """A volume that a pod which stays uses too is left attached."""
    claims = (claim for pod in pods if not pod.stopped for claim in pod.claims)
    needed = {storage_coverage.name_in_use(_volume_of(fence.ctx, claim)) for claim in claims}
    freed = set(fence.status.storage.volumes if fence.status.storage else ()) - needed
    left = tuple(name for name in node.status.volumes_in_use if name not in freed)
    count = len(node.status.volumes_in_use) - len(left)
    news = Announce((fence.resource,), "VolumesFreed", f"{count} volumes may be detached from {fence.name}.")
    return SetVolumesInUse(node, left, news=news) if count else None


def _look_again(fence: FenceContext, covered: list[Pod]) -> Step | None:
    """A watch may be behind. A pod that we learned of after we last read the Node may belong to a later boot."""
    ctx, seen = fence.ctx, fence.progress.part(_Seen).pods
    newest = max((seen[pod.uid] for pod in covered), default=fence.progress.began)
    listing = ctx.list_lately(NETWORK_FENCES, fence.progress.began)
    return listing or ctx.read_since(Node, fence.name, newest) or ctx.read_lately(Node, fence.name)
