"""The release: while the proof still holds, force-delete the Node's pods and taint it out of service."""

from dataclasses import dataclass, field

from fencing.api import keys
from fencing.api.changes import pods_on
from fencing.api.fence import Proof
from fencing.api.objects import Condition, Node, Pod
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.methods import eviction
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.method import method_of
from fencing.controller.core.policy import intent, marks
from fencing.controller.core.runtime.context import LATELY
from fencing.controller.core.runtime.result import NOTHING, At, Result, SeenThrough
from fencing.controller.core.runtime.steps import Announce, Delete, DeletePods, MarkNotReady, PatchNode, Step

NAMED = 5
HEAD_START = 2.0


@dataclass
class _State:
    marked: dict[float, float] = field(default_factory=dict)  # by `proof_since`: since when the Node has had its marks
    pods_seen: dict[str, float] = field(default_factory=dict)  # by UID


def next_step(fence: FenceContext, proof: Proof) -> Result:
    ctx, node, since = fence.ctx, fence.node, fence.progress.proof_since or fence.ctx.now
    if fence.later_node:
        message = f"A later Node is named {fence.name} now, so its pods are left alone."
        return Result(fence.record("Released", message, phase="Released"))
    rebooted = node is not None and node.boot_id != proof.boot_id
    if rebooted and not fence.eviction_tainted:
        return _withdraw(fence, f"{fence.name} started again before the release was complete.")
    heartbeats = ctx.heartbeats(fence.name)
    silent_at = heartbeats.seen + fence.heartbeat_late
    if not rebooted and heartbeats.renewed_after(since) and not ctx.seen_through(silent_at):
        why = WaitReason("SignOfLife", "The kubelet's Lease was renewed after the proof, so the release pauses.")
        return Result(fence.wait(why), SeenThrough(silent_at))
    pods = ctx.pods(fence.name)
    if pods is None:
        return NOTHING
    step, left = _after_reboot(fence, pods) if rebooted else _while_down(fence, pods, since)
    if step is None and left:
        return _await_pods(fence, left, rebooted)
    if step is None:
        marked = fence.progress.part(_State).marked.setdefault(since, ctx.now)
        # The watch may be behind, and the machine must stay off until its pods are really gone.
        caught_up = not rebooted and _saw_removal(fence, since)
        if caught_up is None:
            return Result(At(ctx.now + 0.01))
        if not caught_up and (relist := ctx.list_since(pods_on(fence.name), marked)):
            return Result(relist)
        released = fence.record("Released", f"The pods of {fence.name} may run elsewhere.", phase="Released")
        step = (None if rebooted else delete_node(fence)) or released
    return Result(step) if rebooted else _if_proof_holds(fence, proof, step)


def _saw_removal(fence: FenceContext, since: float) -> bool | None:
    """Whether the watch has shown us remove a pod of the node since then. None if it soon may.

    It has then shown every change up to that instant, as a consistent list would, which can take far longer.
    """
    ctx = fence.ctx
    removal, table = ctx.memory.fetched.get((Pod, fence.name)), ctx.cache.tables[pods_on(fence.name)]
    if removal is None or removal.started < since:
        return False
    if any(pod.uid not in table.known_gone for pod in removal.objects):
        return True
    return None if ctx.now < removal.finished + LATELY else False


@upholds("3: recheck before each step")
def _if_proof_holds(fence: FenceContext, proof: Proof, step: Step) -> Result:
    found = method_of(fence.methods, proof).recheck(fence, proof)
    if found.failure:
        return _withdraw(fence, found.failure.message)
    return Result(found.result, step if found.proof else fence.wait(found.waiting, warning=False))


def _withdraw(fence: FenceContext, why: str) -> Result:
    fence.progress.admitted = None
    return Result(fence.record("ProofWithdrawn", f"The proof no longer stands. {why}", phase="Fencing", proof=None))


def _is_released(pod: Pod) -> bool:
    return not (pod.mirror or pod.tolerates(marks.OUT_OF_SERVICE))


@upholds("2: pods go before the On")
def _while_down(fence: FenceContext, pods: list[Pod], since: float) -> tuple[Step | None, list[Pod]]:
    """The next step, and the pods that must still go."""
    ctx, left = fence.ctx, [pod for pod in pods if _is_released(pod)]
    delete, marking = _delete(fence, left), fence.mark(complete=True)
    # Kubernetes evicts a tainted node's pods by name, and tries again if one has just gone. That would hit the
    # replacement of a StatefulSet's pod, so the pods go before the taint comes, unless they take too long.
    early = isinstance(marking, PatchNode) and ctx.now < since + HEAD_START
    step = (delete if early else None) or marking or delete or eviction.let_go_of(pods)
    serving = [pod for pod in pods if pod.ready and not _is_released(pod)]
    if step is None and serving and fence.status.release != "None":
        why = f"{fence.name} is fenced."
        step = MarkNotReady(serving, Condition(keys.READY, "False", "NodeFenced", why, ctx.stamp(ctx.now)))
    return step, left


@upholds("1: only stopped pods after a boot")
def _after_reboot(fence: FenceContext, pods: list[Pod]) -> tuple[Step | None, list[Pod]]:
    """The new kubelet may have started a pod before it saw the taint, so only those that it reports as stopped go.

    Until none is left, the marks that would have Kubernetes or others delete the rest are not put on.
    """
    left = [pod for pod in pods if _is_released(pod) and not pod.tolerates(marks.NO_EXECUTE)]
    stopped = [pod for pod in left if pod.stopped]
    complete = len(stopped) == len(left)
    return fence.mark(complete=complete) or _delete(fence, stopped) or eviction.let_go_of(stopped), left


def _delete(fence: FenceContext, pods: list[Pod]) -> Step | None:
    ctx, seen = fence.ctx, fence.progress.part(_State).pods_seen
    # The server marks a pod and then removes it. A delete that failed between the two must be sent again.
    doomed = [pod for pod in pods if pod.metadata.deletion_grace_period_seconds != 0 or not pod.metadata.finalizers]
    if not doomed or fence.status.release == "None":
        return None
    # Safety rule 4: a pod that we learned of after we last read the Node may belong to a later Node, or a later boot.
    newest = max(seen.setdefault(pod.uid, ctx.now) for pod in doomed)
    news = Announce((fence.resource,), "PodsDeleted", f"{len(doomed)} pods of {fence.name} are force-deleted.")
    read = ctx.read_since(Node, fence.name, newest) or ctx.read_lately(Node, fence.name)
    return read or DeletePods(doomed, news=news)


def _await_pods(fence: FenceContext, pods: list[Pod], rebooted: bool) -> Result:
    lost, recheck = eviction.new_boot_is_lost(fence) if rebooted else (False, None)
    if lost:
        return _withdraw(fence, f"The new boot of {fence.name} went silent before it reported its pods as stopped.")
    finalizers = sorted({name for pod in pods for name in pod.metadata.finalizers} - {keys.POD_FINALIZER})
    ours = rebooted and eviction.holds_running(pods)
    if fence.status.release == "None" and not ours:
        cause = "Under release: None, others delete them."
    elif finalizers:
        cause = f"They are held by the finalizers {', '.join(finalizers[:NAMED])}."
    else:
        cause = "The rebooted kubelet has not reported them as stopped." if rebooted else "They are being deleted."
        cause += f" If it is dead, switch it off, and then remove the finalizer {keys.POD_FINALIZER} from them." * ours
    names = ", ".join(pod.key for pod in pods[:NAMED]) + (" and more" if len(pods) > NAMED else "")
    why = WaitReason("AwaitingPods", f"The release waits for these pods to go: {names}. {cause}")
    return Result(fence.wait(why, warning=False), recheck)


def delete_node(fence: FenceContext) -> Step | None:
    node = fence.node
    if fence.status.release != "DeleteNode" or node is None or node.deleting or intent.hooks_of(fence.ctx, node):
        return None
    return Delete(node, news=Announce((fence.resource,), "NodeDeleted", f"Node {fence.name} is deleted."))
