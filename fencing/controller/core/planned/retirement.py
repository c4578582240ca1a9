"""What starts a retirement, and its last steps: wait for the volumes, power off with proof, and delete the Node.

The power is cut by a NodeFence, so the limits, quorum, the journal and `fencing confirm` all apply as they always do.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Node
from fencing.api.waits import WaitReason
from fencing.controller.core.methods.method import Method, stays_off
from fencing.controller.core.planned import marking
from fencing.controller.core.policy import volumes
from fencing.controller.core.policy.opening import open_fence
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import Result
from fencing.controller.core.runtime.steps import Announce, Delete, Step, Update

NAMED = 5


def _fence_deletes_it(ctx: ReconcileContext, node: Node) -> bool:
    fence = ctx.cache.active_fence(node.name)
    ours = fence if fence and fence.spec.node_uid == node.uid else None
    return bool(ours and ours.status.proof and ours.status.release == "DeleteNode")


def start_if_deleted(ctx: ReconcileContext, node: Node, life: NodeLifecycle) -> Step | None:
    """Sets `retire: true` when the Node is about to be deleted, since that field is all that hooks' owners watch."""
    if life.spec.retire:
        return None
    if _fence_deletes_it(ctx, node):
        going = bool(life.spec.lifecycle_hooks.all)
    else:
        going = node.deleting and keys.RETIRE_FINALIZER in node.metadata.finalizers
    return Update(replace(life, spec=replace(life.spec, retire=True))) if going else None


def keep_finalizer(ctx: ReconcileContext, node: Node, life: NodeLifecycle) -> Step | None:
    """A Node that a fence deletes waits for its hooks alone: its machine may be owed an On."""
    if _fence_deletes_it(ctx, node) and not life.spec.lifecycle_hooks.all:
        return marking.keep_finalizer(node, wanted=False)
    return marking.keep_finalizer(node, node.deleting or ctx.memory.health[node.name].policy.spec.retire_on_delete)


def last_step(
    ctx: ReconcileContext, node: Node, life: NodeLifecycle, methods: Sequence[Method]
) -> tuple[WaitReason, Result]:
    """For a node that is drained and has no hook left. A detach may need both the machine and its Node."""
    said, step = _switch_off_and_delete(ctx, node, methods)
    attached, watching = volumes.left_attached(ctx, node.name, ctx.memory.began)
    if step is None or attached == []:
        return said, Result(step, watching if step else None)
    if attached is None:
        earlier = WaitReason(life.status.reason, life.status.message)
        return earlier if life.holds(keys.DRAINED) else WaitReason("Drained", f"{node.name} is drained."), watching
    more = f", and {len(attached) - NAMED} more" if len(attached) > NAMED else ""
    why = f"The retirement of {node.name} goes on once these volumes are detached: {', '.join(attached[:NAMED])}{more}."
    return WaitReason("AwaitingVolumes", f"{why} See: kubectl get volumeattachments"), watching


def _switch_off_and_delete(
    ctx: ReconcileContext, node: Node, methods: Sequence[Method]
) -> tuple[WaitReason, Step | None]:
    name, fence = node.name, ctx.cache.active_fence(node.name)
    needs_off = ctx.cache.devices_of(name) or (fence and fence.spec.source == "Retirement" and fence.acted)
    if _fence_deletes_it(ctx, node) or (needs_off and not (fence and stays_off(methods, fence, node))):
        said = WaitReason("PoweringOff", f"{name} is being switched off.")
        if fence is None:
            return said, open_fence(ctx, node, "Retirement", f"{name} is retiring.", action="PowerOff")
        waits = f"Node {name} is deleted once its machine is proven off. NodeFence {fence.name}: {fence.status.message}"
        return WaitReason(said.reason, waits) if fence.status.message else said, None
    how = "Its machine is off." if needs_off else "It has no FenceDevice, so its machine is left running."
    news = Announce((node,), "Retired", f"Node {name} has retired. {how}")
    if step := marking.keep_finalizer(node, wanted=False):
        step = replace(step, news=news if node.deleting else None)
    elif node.deleting:
        why = f"Node {name} is being deleted, and these finalizers hold it: {', '.join(node.metadata.finalizers[:5])}."
        return WaitReason("AwaitingDeletion", why), None
    return WaitReason("Deleting", f"Node {name} is being deleted."), step or Delete(node, news=news)
