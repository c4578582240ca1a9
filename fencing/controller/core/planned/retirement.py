"""What starts a retirement, and its last step: power off with proof, and delete the Node.

The power is cut by a NodeFence, so the limits, quorum, the journal and `fencing confirm` all apply as they always do.
"""

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Node
from fencing.controller.core.fence.triage import open_fence
from fencing.controller.core.planned import marking
from fencing.controller.core.policy import intent
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import WaitReason
from fencing.controller.core.runtime.steps import Announce, Delete, Step, Update


def _fence_deletes_it(ctx: ReconcileContext, node: Node) -> bool:
    fence = ctx.cache.active_fence(node.name)
    return bool(
        fence and fence.spec.node_uid == node.uid and fence.status.proof and fence.status.release == "DeleteNode"
    )


def signal(ctx: ReconcileContext, node: Node, life: NodeLifecycle) -> Step | None:
    """`retire: true` is the one signal, so hooks' owners get it also when it is a deletion that they hold up."""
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


def last_step(ctx: ReconcileContext, node: Node) -> tuple[WaitReason, Step | None]:
    """For a node that is drained and has no hook left."""
    name, fence = node.name, ctx.cache.active_fence(node.name)
    needs_off = ctx.cache.devices_of(name) or (fence and fence.spec.source == "Retirement" and fence.acted)
    if _fence_deletes_it(ctx, node) or (needs_off and not (fence and intent.leaves_it_off(fence, node))):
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
        held = ", ".join(node.metadata.finalizers[:5])
        return WaitReason(
            "AwaitingDeletion", f"Node {name} is being deleted, and these finalizers hold it: {held}."
        ), None
    return WaitReason("Deleting", f"Node {name} is being deleted."), step or Delete(node, news=news)
