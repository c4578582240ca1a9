"""After the release: undoing what the methods did, waiting for the new boot, and taking our marks off."""

from fencing.api import keys
from fencing.api.changes import pods_on
from fencing.api.fence import Proof
from fencing.api.objects import Node
from fencing.api.requests import request_on
from fencing.api.waits import WaitReason
from fencing.controller.core.fence import release, triage
from fencing.controller.core.methods import eviction
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.method import method_of, stays_off
from fencing.controller.core.policy import intent, marks, volumes
from fencing.controller.core.runtime.result import NOTHING, RestartWaits, Result


def next_step(fence: FenceContext, proof: Proof) -> Result:
    rebooted = fence.node is not None and fence.node.boot_id != proof.boot_id
    # A new boot that found no taint may run new pods, which the marks of a release would have deleted.
    marking = fence.mark(complete=fence.release_tainted or not rebooted)
    if release.lacks_taint(fence) and not rebooted:
        return Result(marking, release.await_taint(fence))
    return Result(marking, _bring_back(fence, proof, rebooted))


def _bring_back(fence: FenceContext, proof: Proof, rebooted: bool) -> Result:
    node, name = fence.node, fence.name
    if node and not rebooted and fence.status.release == "DeleteNode":
        why = f"Node {name} is being deleted. Its finalizers or hooks hold that up."
        return Result(release.delete_node(fence) or fence.wait(WaitReason("AwaitingDeletion", why), warning=False))
    if node and _retirement_takes_over(fence, node):
        why = f"The retirement of {name} takes over, and switches it off."
        settling = next(filter(None, (method.settle(fence) for method in fence.methods)), None)
        return settling or Result(fence.record("Retiring", why, ending="Recovered"))
    back = rebooted and _heard(fence)
    if undoing := undo(fence, patient=not (back or fence.later_node or (node is None and fence.resource.deleting))):
        return undoing
    if node is None:
        why = f"Node {name} is gone, so nothing is left to wait for.{'' if fence.later_node else left_undone(fence)}"
        return Result(fence.record("Rejoining", why, ending="Recovered"))
    if kept_out := _kept_out(fence, proof, back):
        if kept_out.reason == "LeftOff" and not fence.resource.holds(keys.LEFT_OFF):
            return Result(fence.record(*kept_out, condition=keys.LEFT_OFF))
        return Result(fence.wait(kept_out, warning=False))
    if not back:
        why = f"{name} rejoins once it reports a new boot ID and renews its kubelet's Lease."
        ours = fence.resource.switched_off or fence.resource.switched_on
        how = f": fencing rejoin {name}" if fence.evicts_pods and fence.ctx.cache.devices_of(name) else "."
        advice = "" if ours else f" We did not switch it off, so if it is off, switch it on{how}"
        return Result(fence.wait(WaitReason("AwaitingBoot", why + advice), warning=False))
    return _rejoin_once_detached(fence)


def undo(fence: FenceContext, *, patient: bool) -> Result | None:
    """None once every method has put back what it changed."""
    return next(filter(None, (method.undo(fence, patient=patient) for method in fence.methods)), None)


def left_undone(fence: FenceContext) -> str:
    return "".join(f" {note}" for method in fence.methods if (note := method.left_undone(fence)))


def _retirement_takes_over(fence: FenceContext, node: Node) -> bool:
    """A fence that would wait for the machine to come back makes way for the one that switches it off for good."""
    if fence.spec.source == "Retirement" or not intent.due_to_be_switched_off(fence.ctx, node):
        return False
    return bool(fence.ctx.cache.devices_of(node.name)) and not stays_off(fence.methods, fence.resource, node)


def _heard(fence: FenceContext) -> bool:
    """Whether the kubelet's Lease is fresh. A heartbeat from before the proof was the fenced boot's."""
    seen = fence.ctx.heartbeats(fence.name).seen
    return seen >= (fence.progress.proof_since or 0.0) and fence.ctx.now - seen < fence.heartbeat_late


def _kept_out(fence: FenceContext, proof: Proof, back: bool) -> WaitReason | None:
    status, name, off = fence.status, fence.name, method_of(fence.methods, proof).leaves_machine_off
    if fence.spec.rejoin:
        return None
    # Whoever switches a machine on by hand means it to come back. One that starts by itself shows no such wish.
    if not (back or fence.resource.switched_on) if off else status.action == "PowerOff":
        why = "its action is PowerOff" if status.action == "PowerOff" else "we did not switch it off"
        why = "it has reached maxFencesPerNode" if status.repeat_limit else why
        how = f"fencing rejoin {name}" if proof.devices or not off else "switch it on"
        return WaitReason("LeftOff", f"{name} is left {'off' if off else 'out'}, since {why}. To bring it back: {how}")
    if status.rejoin == "Manual":
        return WaitReason("AwaitingAdmin", f"Its policy has rejoin: Manual. To let it back in: fencing rejoin {name}")
    return None


def _rejoin_once_detached(fence: FenceContext) -> Result:
    attached, watching = volumes.left_attached(fence.ctx, fence.name, fence.progress.began)
    if attached is None:
        return watching
    if attached:
        named = ", ".join(attached[: release.NAMED])
        why = f"{fence.name} is back, and rejoins once these volumes are detached: {named}."
        return Result(watching, fence.wait(WaitReason("AwaitingVolumes", why), warning=False))
    return Result(watching, fence.record("Rejoining", f"{fence.name} is back on a new boot.", ending="Recovered"))


def finish(fence: FenceContext) -> Result:
    """Takes our marks off, and only then ends the fence, so that a request that is still on the Node is a new one."""
    ctx, status, resource = fence.ctx, fence.status, fence.resource
    assert status.ending is not None
    if fence.evicts_pods:
        if (pods := ctx.pods(fence.name)) is None:
            return NOTHING
        if step := ctx.list_since(pods_on(fence.name), fence.progress.began) or eviction.let_go_of(pods):
            return Result(step)
    if node := fence.node if fence.health else None:
        asked_meanwhile = resource.automatic and not (resource.acted or fence.spec.cancel) and request_on(node)
        marking = None if asked_meanwhile else marks.apply(ctx, node, marks.Marks())
        if marking or node.name in ctx.memory.marking:
            return Result(marking, fence.await_marks(f"The fence ends once our marks are off {node.name}."))
        if step := triage.clean_up(ctx, node, fence.methods):
            return Result(step)
    message = status.steps[-1].message if status.steps else ""
    if node and status.ending == "Recovered" and not resource.step("Retiring"):
        message += " It has rejoined."
    return Result(fence.record(status.ending, message, phase=status.ending), RestartWaits(node.name) if node else None)
