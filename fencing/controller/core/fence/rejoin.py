"""After the release: switching the machine on, waiting for its new boot, and taking our marks off."""

from fencing.api import keys
from fencing.api.changes import Scope, pods_on
from fencing.api.objects import Node, PersistentVolumeClaim, VolumeAttachment
from fencing.controller.core.fence import release
from fencing.controller.core.fence.marking import mark
from fencing.controller.core.methods import watchdog
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.power import restore
from fencing.controller.core.policy import intent, marks
from fencing.controller.core.policy.marks import Marks
from fencing.controller.core.runtime.memory import WaitReason
from fencing.controller.core.runtime.steps import Step


def next_step(case: FenceContext) -> Step | None:
    node, status, name = case.node, case.status, case.name
    assert status.proof is not None
    rebooted = node is not None and node.boot_id != status.proof.boot_id
    if step := mark(case, complete=True):
        return step
    if node and not rebooted and status.release == "DeleteNode":
        hold = WaitReason("AwaitingDeletion", f"Node {name} is being deleted. Its finalizers or hooks hold that up.")
        return release.delete_node(case) or case.wait(hold, warning=False)
    if node and intent.retirement_takes_over(case.ctx, node, case.fence):
        settled, step = restore.settle(case)
        why = f"The retirement of {name} takes over, and switches it off."
        return case.record("Retiring", why, ending="Recovered") if settled else step
    back = rebooted and _heard(case)
    done, step = restore.restore(case, patient=not (back or case.later_node or (node is None and case.fence.deleting)))
    if not done:
        return step
    if node is None:
        unpaid = "" if case.later_node else restore.unpaid(case)
        why = f"Node {name} is gone, so nothing is left to wait for.{unpaid}"
        return case.record("Rejoining", why, ending="Recovered")
    if step_or_hold := _kept_out(case, back):
        return step_or_hold if isinstance(step_or_hold, Step) else case.wait(step_or_hold, warning=False)
    if not back:
        why = f"{name} rejoins once it reports a new boot ID and renews its kubelet's Lease."
        advice = "" if status.commands else " We did not switch it off, so if it is off, switch it on."
        return case.wait(WaitReason("AwaitingBoot", why + advice), warning=False)
    attached = _attached_volumes(case, node)
    if attached is None or isinstance(attached, Step):
        return attached
    if attached:
        why = f"{name} is back, and rejoins once these volumes are detached: {', '.join(attached[: release.NAMED])}."
        return case.wait(WaitReason("AwaitingVolumes", why), warning=False)
    return case.record("Rejoining", f"{name} is back on a new boot.", ending="Recovered")


def _heard(case: FenceContext) -> bool:
    """Whether the kubelet's Lease is fresh. A heartbeat from before the proof was the fenced boot's."""
    seen = case.ctx.heartbeats(case.name).seen
    return seen >= (case.progress.proof_held or 0.0) and case.ctx.now - seen < case.heartbeat_late


def _kept_out(case: FenceContext, back: bool) -> Step | WaitReason | None:
    status, name = case.status, case.name
    assert status.proof is not None
    if case.spec.rejoin:
        return None
    by_watchdog = status.proof.kind in ("WatchdogDeadline", "NewBoot")
    # Whoever switches a machine on by hand means it to come back. A watchdog reset means no such thing.
    stays_out = (
        status.action == "PowerOff"
        if by_watchdog
        else not back and not any(c.state != "OffSent" for c in status.commands)
    )
    if stays_out:
        if status.repeat_limit:
            why = "it has reached maxFencesPerNode"
        else:
            why = "its action is PowerOff" if status.action == "PowerOff" else "we did not switch it off"
        how = f"fencing rejoin {name}" if by_watchdog or status.proof.devices else "switch it on"
        hold = WaitReason(
            "LeftOff", f"{name} is left {'out' if by_watchdog else 'off'}, since {why}. To bring it back: {how}"
        )
        return hold if case.fence.holds(keys.LEFT_OFF) else case.record(*hold, condition=keys.LEFT_OFF)
    if status.rejoin == "Manual":
        return WaitReason("AwaitingAdmin", f"Its policy has rejoin: Manual. To let it back in: fencing rejoin {name}")
    return None


def _attached_volumes(case: FenceContext, node: Node) -> Step | list[str] | None:
    """The volumes that the released pods left attached. Pods that stayed keep theirs."""
    ctx = case.ctx
    attachments, pods = ctx.watch(Scope(VolumeAttachment)), ctx.pods(node.name)
    if attachments is None or pods is None:
        return None
    volumes = {each.spec.source.persistent_volume_name for each in attachments if each.spec.node_name == node.name}
    for key in sorted({key for pod in pods if volumes and not pod.stopped for key in pod.claims}):
        if step := ctx.read_since(PersistentVolumeClaim, key, case.progress.began):
            return step
        if claim := ctx.fetched(PersistentVolumeClaim, key):
            volumes.discard(claim.spec.volume_name)
    return sorted(volumes - {""})


def finish(case: FenceContext) -> Step | None:
    """Takes our marks off, and only then ends the fence, so that a request that is still on the Node is a new one."""
    ctx, node, status = case.ctx, case.node, case.status
    assert status.ending is not None
    if status.watchdog:
        pods = ctx.pods(case.name)
        if pods is None:
            return None
        if step := ctx.list_since(pods_on(case.name), case.progress.began) or watchdog.let_go_of_pods(pods):
            return step
    if node and case.health:
        asked_meanwhile = (
            case.fence.automatic and not case.fence.acted and not case.spec.cancel and marks.request_on(node)
        )
        step = None if asked_meanwhile else marks.apply(ctx, node, Marks())
        if step := step or watchdog.clear_stale_revocation(ctx, node):
            return step
        case.health.restarted = ctx.now
    last = status.steps[-1].message if status.steps else ""
    message = (
        f"{last} It has rejoined."
        if node and status.ending == "Recovered" and not case.fence.step("Retiring")
        else last
    )
    return case.record(status.ending, message, phase=status.ending)
