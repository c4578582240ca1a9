"""The release: while the proof still holds, force-delete the Node's pods and taint it out of service.

The pods do not wait for the taint. If that cannot be stored, it is Released with `awaitsTaint`, and stays here.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from fencing.api import keys, out_of_service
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
from fencing.controller.core.runtime.steps import Announce, Delete, DeletePods, FailPods, MarkNotReady, Step

NAMED = 5
HEAD_START = 2.0
SWEEP_EVERY = 5.0


@dataclass
class _State:
    # Since when no pod has seemed to be left, by `proof_since` and by whether the taint was missing.
    marked: dict[tuple[float | None, bool], float] = field(default_factory=dict)
    pods_seen: dict[str, float] = field(default_factory=dict)  # by UID


class _Next(NamedTuple):
    marking: Result | None
    step: Step | None
    left: list[Pod]  # the pods that must still go


def next_step(fence: FenceContext, proof: Proof) -> Result:
    ctx, node, since = fence.ctx, fence.node, fence.progress.proof_since or fence.ctx.now
    rebooted, closed = node is not None and node.boot_id != proof.boot_id, fence.unschedulable_since()
    if fence.later_node:
        message = f"A later Node is named {fence.name} now, so its pods are left alone."
        return Result(fence.record("Released", message, phase="Released", awaits_taint=False))
    if rebooted and fence.status.awaits_taint:
        return Result(fence.record("Rebooted", f"{fence.name} has started again meanwhile.", awaits_taint=False))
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
    marking, step, left = _after_reboot(fence, pods) if rebooted else _while_down(fence, pods, since)
    if step:
        wanted = _paced(fence, step)
    elif left:
        wanted = _await_pods(fence, left, rebooted)
    else:
        wanted = _conclude(fence, pods, bool(marking), rebooted, max(since, closed or ctx.now))
    only_waits = not marking and (wanted.step is None or (left and not step))
    return Result(marking, wanted) if rebooted or only_waits else _if_proof_holds(fence, proof, Result(marking, wanted))


def _paced(fence: FenceContext, step: Step) -> Result:
    """Without our taint the scheduler may put each replacement on this node again, which must not spin."""
    removal = fence.ctx.memory.fetched.get((Pod, fence.name))
    due = removal.finished + SWEEP_EVERY if removal and fence.status.awaits_taint and lacks_taint(fence) else 0.0
    return Result(At(due) if due and fence.ctx.now < due else step)


def _conclude(fence: FenceContext, pods: list[Pod], marking: bool, rebooted: bool, closed: float) -> Result:
    """No pod is left, as far as the watch shows. Since `closed`, the Node has had proof and taken no new pod."""
    ctx, status = fence.ctx, fence.status
    obstacle, again = marks.obstacle(ctx, fence.name)
    if marking and not obstacle:
        return Result(again)
    untainted = lacks_taint(fence) and not rebooted
    if untainted and status.awaits_taint:
        return await_taint(fence)
    marked = fence.progress.part(_State).marked.setdefault((fence.progress.proof_since, untainted), ctx.now)
    # The watch may be behind, and the machine must stay off until its pods are really gone.
    caught_up = not rebooted and _saw_removal(fence, closed)
    if caught_up is None:
        return Result(At(ctx.now + 0.01))
    if not caught_up and (relist := ctx.list_since(pods_on(fence.name), marked)):
        return Result(relist)
    if deleting := None if rebooted or untainted else delete_node(fence):
        return Result(deleting)
    if status.awaits_taint:
        return Result(fence.record("Tainted", f"Nothing keeps {fence.name} off any more.", awaits_taint=False))
    message = f"The pods of {fence.name} may run elsewhere."
    if held := [pod for pod in pods if _is_released(pod) and _only_lingers(pod)]:
        message += f" These have ended, and stay in the API until their finalizers are removed: {_names(held)}."
    return Result(fence.record("Released", message, phase="Released", awaits_taint=untainted))


@upholds("3: the taint before the On")
def lacks_taint(fence: FenceContext) -> bool:
    return fence.node is not None and not fence.release_tainted


def await_taint(fence: FenceContext) -> Result:
    return fence.await_marks(f"{fence.name} is not brought back, and no volume moves, until its taint is stored.")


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
def _if_proof_holds(fence: FenceContext, proof: Proof, wanted: Result) -> Result:
    found = method_of(fence.methods, proof).recheck(fence, proof)
    if found.failure:
        return _withdraw(fence, found.failure.message)
    return Result(found.result, wanted if found.proof else fence.wait(found.waiting, warning=False))


def _withdraw(fence: FenceContext, why: str) -> Result:
    fence.progress.admitted = None
    return Result(fence.record("ProofWithdrawn", f"The proof no longer stands. {why}", phase="Fencing", proof=None))


def _is_released(pod: Pod) -> bool:
    return not (pod.mirror or pod.tolerates(out_of_service.TAINT))


@upholds("2: only an ended pod may linger")
def _only_lingers(pod: Pod) -> bool:
    """It can never start again, and only someone else's finalizer keeps it in the API."""
    finalizers, deleted = pod.metadata.finalizers, pod.metadata.deletion_grace_period_seconds == 0
    return deleted and pod.stopped and bool(finalizers) and keys.POD_FINALIZER not in finalizers


@upholds("2: pods go before the On")
def _while_down(fence: FenceContext, pods: list[Pod], since: float) -> _Next:
    ctx, left = fence.ctx, [pod for pod in pods if _is_released(pod) and not _only_lingers(pod)]
    delete = _delete(fence, left)
    # Kubernetes evicts a tainted node's pods by name, and tries again if one has just gone. That would hit the
    # replacement of a StatefulSet's pod, so the pods go before the taint comes, unless they take too long.
    marking = fence.mark(complete=True, early=delete is not None and ctx.now < since + HEAD_START)
    step = delete or eviction.let_go_of(pods) or _fail(fence, left)
    serving = [pod for pod in pods if pod.ready and not _is_released(pod)]
    if step is None and serving and fence.status.release != "None":
        step = MarkNotReady(serving, _condition(fence, keys.READY, "False"))
    return _Next(marking, step, left)


@upholds("1: only stopped pods after a boot")
def _after_reboot(fence: FenceContext, pods: list[Pod]) -> _Next:
    """The new kubelet may have started a pod before it saw the taint, so only those that it reports as stopped go.

    Until none is left, the marks that would have Kubernetes or others delete the rest are not put on.
    """
    left = [pod for pod in pods if _is_released(pod) and not (pod.tolerates(marks.NO_EXECUTE) or _only_lingers(pod))]
    stopped = [pod for pod in left if pod.stopped]
    marking = fence.mark(complete=len(stopped) == len(left))
    return _Next(marking, _delete(fence, stopped) or eviction.let_go_of(stopped), left)


def _delete(fence: FenceContext, pods: list[Pod]) -> Step | None:
    # The server marks a pod and then removes it. A delete that failed between the two must be sent again.
    doomed = [pod for pod in pods if pod.metadata.deletion_grace_period_seconds != 0 or not pod.metadata.finalizers]
    news = Announce((fence.resource,), "PodsDeleted", f"{len(doomed)} pods of {fence.name} are force-deleted.")
    return _releasing(fence, DeletePods(doomed, news=news))


def _fail(fence: FenceContext, pods: list[Pod]) -> Step | None:
    """For the pods that a finalizer has kept through their deletion. A Job's is replaced only once it has ended."""
    running = [pod for pod in pods if not pod.stopped]
    return _releasing(fence, FailPods(running, _condition(fence, keys.DISRUPTION_TARGET, "True")))


@upholds("1: release None leaves the pods")
def _releasing(fence: FenceContext, step: DeletePods | FailPods) -> Step | None:
    ctx, seen = fence.ctx, fence.progress.part(_State).pods_seen
    if not step.pods or fence.status.release == "None":
        return None
    # Safety rule 4: a pod that we learned of after we last read the Node may belong to a later Node, or a later boot.
    newest = max(seen.setdefault(pod.uid, ctx.now) for pod in step.pods)
    return ctx.read_since(Node, fence.name, newest) or ctx.read_lately(Node, fence.name) or step


def _condition(fence: FenceContext, name: str, status: str) -> Condition:
    return Condition(name, status, "NodeFenced", f"{fence.name} is fenced.", fence.ctx.stamp(fence.ctx.now))


def _names(pods: list[Pod]) -> str:
    return ", ".join(pod.key for pod in pods[:NAMED]) + (" and more" if len(pods) > NAMED else "")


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
    why = WaitReason("AwaitingPods", f"The release waits for these pods to go: {_names(pods)}. {cause}")
    return Result(fence.wait(why, warning=False), recheck)


def delete_node(fence: FenceContext) -> Step | None:
    node = fence.node
    if fence.status.release != "DeleteNode" or node is None or node.deleting or intent.hooks_of(fence.ctx, node):
        return None
    return Delete(node, news=Announce((fence.resource,), "NodeDeleted", f"Node {fence.name} is deleted."))
