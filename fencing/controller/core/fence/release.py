"""The release: with proof that still stands, force-delete the Node's pods and taint it."""

from fencing.api import keys
from fencing.api.changes import pods_on
from fencing.api.fence import Proof
from fencing.api.objects import Condition, Node, Pod
from fencing.controller.core.fence.marking import mark
from fencing.controller.core.health import devices
from fencing.controller.core.methods import watchdog
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.power import levels as power_levels
from fencing.controller.core.policy import intent, marks
from fencing.controller.core.runtime.memory import WaitReason
from fencing.controller.core.runtime.steps import Announce, Delete, DeletePods, MarkNotReady, PatchNode, Step

NAMED = 5
HEAD_START = 2.0


def next_step(case: FenceContext) -> Step | None:
    ctx, node, proof, progress = case.ctx, case.node, case.status.proof, case.progress
    assert proof is not None and progress.proof_held is not None
    if case.later_node:
        message = f"A later Node is named {case.name} now, so its pods are left alone."
        return case.record("Released", message, phase="Released")
    rebooted = node is not None and node.boot_id != proof.boot_id
    if rebooted and not (case.status.watchdog and node and node.tainted(keys.REQUIRED_TAINT, "NoExecute")):
        return _withdraw(case, f"{case.name} started again before the release was complete.")
    heartbeats = ctx.heartbeats(case.name)
    if (
        not rebooted
        and heartbeats.renewed_after(progress.proof_held)
        and not ctx.seen_through(heartbeats.seen + case.heartbeat_late)
    ):
        return case.wait(
            WaitReason("SignOfLife", "The kubelet's Lease was renewed after the proof, so the release pauses.")
        )
    pods = ctx.pods(case.name)
    if pods is None:
        return None
    step, left = _after_reboot(case, pods) if rebooted else _while_down(case, pods)
    if step is None and left:
        if rebooted and watchdog.new_boot_is_lost(case):
            return _withdraw(case, f"The new boot of {case.name} went silent before it reported its pods as stopped.")
        up_to_others = case.status.release == "None" and not (rebooted and watchdog.holds_running(left))
        by = "Under release: None, others delete them." if up_to_others else _obstacle(left, rebooted)
        names = ", ".join(pod.key for pod in left[:NAMED]) + (" and more" if len(left) > NAMED else "")
        return case.wait(
            WaitReason("AwaitingPods", f"The release waits for these pods to go: {names}. {by}"), warning=False
        )
    if step is None:
        if progress.marked is None:
            progress.marked = ctx.now
        # The watch may be behind, and the machine must stay off until its pods are really gone.
        caught_up = not rebooted and ctx.saw_removal(case.name, progress.proof_held)
        if caught_up is None:
            return None
        if not caught_up and (step := ctx.list_since(pods_on(case.name), progress.marked)):
            return step
        step = (None if rebooted else delete_node(case)) or case.record(
            "Released", f"The pods of {case.name} may run elsewhere.", phase="Released"
        )
    return step if rebooted else _if_still_off(case, proof, step)


def _if_still_off(case: FenceContext, proof: Proof, step: Step) -> Step | None:
    """Safety rule 3: no step of a release rests on an old reading, or on one that an earlier leader took."""
    if proof.kind != "PowerOff":
        return step
    ctx = case.ctx
    level = [ctx.cache.devices[name] for name in proof.devices if name in ctx.cache.devices]
    if len(level) < len(proof.devices):
        return _withdraw(case, "A device that gave the proof has been deleted.")
    standing = power_levels.examine(case, level, case.progress.admitted or case.progress.began)
    if standing.failure or standing.live or standing.refuted:
        why = standing.failure.message if standing.failure else f"{devices.names(level)} no longer reads Off."
        return _withdraw(case, why)
    return step if standing.proven else standing.waiting and case.wait(standing.waiting, warning=False)


def _withdraw(case: FenceContext, why: str) -> Step:
    case.progress.admitted = None
    return case.record("ProofWithdrawn", f"The proof no longer stands. {why}", phase="Fencing", proof=None)


def _is_released(pod: Pod) -> bool:
    return not (pod.mirror or pod.tolerates(marks.OUT_OF_SERVICE))


def _while_down(case: FenceContext, pods: list[Pod]) -> tuple[Step | None, list[Pod]]:
    """The next step, and the pods that must still go."""
    left = [pod for pod in pods if _is_released(pod)]
    delete, marking = _delete(case, left), mark(case, complete=True)
    # Kubernetes evicts a tainted node's pods by name, and tries again if one has just gone. That would hit the
    # replacement of a StatefulSet's pod, so the pods go before the taint comes, unless they take too long.
    early = isinstance(marking, PatchNode) and case.ctx.now < (case.progress.proof_held or 0.0) + HEAD_START
    step = (delete if early else None) or marking or delete or watchdog.let_go_of_pods(pods)
    serving = [pod for pod in pods if pod.ready and not _is_released(pod)]
    if step is None and serving and case.status.release != "None":
        why = f"{case.name} is fenced."
        step = MarkNotReady(serving, Condition(keys.READY, "False", "NodeFenced", why, case.ctx.stamp(case.ctx.now)))
    return step, left


def _after_reboot(case: FenceContext, pods: list[Pod]) -> tuple[Step | None, list[Pod]]:
    """The new kubelet may have started a pod before it saw the taint, so only those that it reports as stopped go.

    Until none is left, the marks that would have Kubernetes or others delete the rest are not put on.
    """
    node = case.node
    assert node is not None
    left = [pod for pod in pods if _is_released(pod) and not pod.tolerates(marks.NO_EXECUTE)]
    stopped = [pod for pod in left if pod.stopped]
    complete = len(stopped) == len(left)
    return mark(case, complete=complete) or _delete(case, stopped) or watchdog.let_go_of_pods(stopped), left


def _delete(case: FenceContext, pods: list[Pod]) -> Step | None:
    ctx, seen = case.ctx, case.progress.pods_seen
    # The server marks a pod and then removes it. A delete that failed between the two must be sent again.
    doomed = [pod for pod in pods if pod.metadata.deletion_grace_period_seconds != 0 or not pod.metadata.finalizers]
    if not doomed or case.status.release == "None":
        return None
    # Safety rule 4: a pod that we learned of after we last read the Node may belong to a later Node, or a later boot.
    newest = max(seen.setdefault(pod.uid, ctx.now) for pod in doomed)
    news = Announce((case.fence,), "PodsDeleted", f"{len(doomed)} pods of {case.name} are force-deleted.")
    return ctx.read_since(Node, case.name, newest) or ctx.read_lately(Node, case.name) or DeletePods(doomed, news=news)


def _obstacle(pods: list[Pod], rebooted: bool) -> str:
    finalizers = sorted({name for pod in pods for name in pod.metadata.finalizers} - {keys.POD_FINALIZER})
    if finalizers:
        return f"They are held by the finalizers {', '.join(finalizers[:NAMED])}."
    if not rebooted:
        return "They are being deleted."
    way_out = f" If it is dead, switch it off, and then remove the finalizer {keys.POD_FINALIZER} from them."
    return "The rebooted kubelet has not reported them as stopped." + way_out * watchdog.holds_running(pods)


def delete_node(case: FenceContext) -> Step | None:
    node: Node | None = case.node
    if case.status.release != "DeleteNode" or node is None or node.deleting or intent.hooks_of(case.ctx, node):
        return None
    return Delete(node, news=Announce((case.fence,), "NodeDeleted", f"Node {case.name} is deleted."))
