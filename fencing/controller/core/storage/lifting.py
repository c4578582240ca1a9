"""Unfencing. Lifting a block revives the old clients, so it waits for a new boot of that machine, or an admin's word.

A NetworkFence is deleted as soon as its unfence has succeeded. Left behind, it would be carried out again whenever
CSI-Addons restarts, and lift the block of a later fence.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.csi_addons import NetworkFence
from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.api.schema import with_conditions
from fencing.api.storage_records import Block, BlockState
from fencing.controller.core.health.storage_clients import NETWORK_FENCES, listed
from fencing.controller.core.methods import blocked_boots, storage
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.steps import Announce, Create, Delete, Step, Unfence, UpdateStatus
from fencing.controller.core.storage.blocking import network_fence


def next_step(ctx: ReconcileContext, resource: NodeFence, fence: FenceContext | None) -> Step | None:
    """`fence` is None once the fence is ending, after which its journal takes no more steps."""
    name, objects = resource.spec.node_name, listed(ctx, NETWORK_FENCES) or {}
    if resource.blocks and storage.lifted_by_hand(resource):
        return _store(ctx, resource, fence, resource.blocks, "Lifted", f"An admin has unblocked {name} by hand.")
    standing = [block for block in resource.blocks if block.state == "Blocking"]
    if standing and (why := _why_lift(ctx, resource)):
        lift = _store(ctx, resource, fence, standing, "Lifting", f"Unblocking the storage of {name}, since {why}.")
        return ctx.read_lately(Node, name) or lift
    unfenced = {each.name for each in objects.values() if each.spec.fence_state == "Unfenced"}
    # While the fence still seeks proof, `blocking` puts such a block back instead.
    put_back = fence is not None and storage.seeks_isolation(fence)
    if not put_back and (edited := [b for b in standing if b.network_fence in unfenced]):
        return _store(ctx, resource, fence, edited, "Lifting", f"An admin is unblocking the storage of {name}.")
    lifting = [block for block in resource.blocks if block.state == "Lifting"]
    if lifted := [block for block in lifting if _is_lifted(objects.get(block.network_fence), block)]:
        classes = ", ".join(sorted({block.class_name for block in lifted}))
        return _store(ctx, resource, fence, lifted, "Lifted", f"{name} may reach the storage of {classes} again.")
    return next(filter(None, (_unfence(ctx, resource, block) for block in lifting)), None) or _report(ctx, resource)


@upholds("1: lift only after the boot")
def _why_lift(ctx: ReconcileContext, resource: NodeFence) -> str:
    spec, node = resource.spec, ctx.cache.nodes.get(resource.spec.node_name)
    if blocked_boots.fenced_boot_has_ended(ctx, resource):
        return "it is on a new boot"
    # The release comes first, but none will follow once the Node is on another boot.
    replaced = node is not None and node.boot_id != spec.boot_id
    vouched = spec.confirmed_off and (resource.status.phase == "Released" or resource.finished or replaced)
    return "an admin has confirmed that it is off" if vouched else ""


@upholds("2: only a success unblocks")
def _is_lifted(found: NetworkFence | None, block: Block) -> bool:
    return found is not None and found.spec.cidrs == block.cidrs and found.reached("Unfenced")


def _unfence(ctx: ReconcileContext, resource: NodeFence, block: Block) -> Step | None:
    objects = listed(ctx, NETWORK_FENCES)
    if objects is None or blocked_boots.also_blocked_for(ctx, block.cidrs, resource.spec.boot_id):
        return None
    found = objects.get(block.network_fence)
    # Deleting a NetworkFence lifts nothing, so one that is missing may have left its block behind.
    if found is None:
        return Create(network_fence(resource, block, "Unfenced"))
    if found.deleting:
        return None
    if found.spec.cidrs != block.cidrs:
        return Delete(found)
    return Unfence(found) if found.spec.fence_state != "Unfenced" else None


def tidy(ctx: ReconcileContext, name: str) -> Step | None:
    """For the node's NetworkFences that no block claims: it is lifted, or its NodeFence has been deleted."""
    ours = [
        each for each in (listed(ctx, NETWORK_FENCES) or {}).values() if blocked_boots.note(each, keys.BLOCKS) == name
    ]
    fences = ctx.cache.fences_of(name) if ours else ()
    claimed = {block.network_fence for fence in fences for block in fence.blocks}
    records = [fence.status.storage for fence in fences if storage.lifted_by_hand(fence)]
    by_hand = {block.network_fence for record in records if record for block in record.blocks}
    for each in ours:
        if each.name in claimed or each.deleting:
            continue
        if each.reached("Unfenced") or each.name in by_hand:
            return Delete(each)
        due = each.spec.fence_state == "Fenced" and blocked_boots.blocked_boot_has_ended(ctx, each)
        boot_id = blocked_boots.note(each, keys.BLOCKED_BOOT)
        if due and not blocked_boots.also_blocked_for(ctx, each.spec.cidrs, boot_id):
            news = Announce((), "Unblocking", f"Unblocking the storage of {name}, since it is on a new boot.")
            return ctx.read_lately(Node, name) or Unfence(each, news=news)
    return None


def _store(
    ctx: ReconcileContext,
    resource: NodeFence,
    fence: FenceContext | None,
    blocks: Sequence[Block],
    state: BlockState,
    message: str,
) -> Step:
    record, step = resource.status.storage, "Unblocking" if state == "Lifting" else "Unblocked"
    assert record is not None
    changed = tuple(replace(block, state=state) if block in blocks else block for block in record.blocks)
    record = replace(record, blocks=changed, proof=None)
    conditions = with_conditions(resource.status.conditions, [(keys.ISOLATED, False, step, message)], ctx.wall)
    if fence:
        return fence.record(step, message, storage=record, conditions=conditions)
    status = replace(resource.status, storage=record, conditions=conditions)
    return UpdateStatus(replace(resource, status=status), news=Announce((resource,), step, message))


def _report(ctx: ReconcileContext, resource: NodeFence) -> Step | None:
    left = resource.finished and bool(resource.blocks)
    if left == resource.holds(keys.BLOCK_LEFT):
        return None
    reason, message = ("BlockLeft", storage.left_standing(resource)) if left else ("Unblocked", "")
    conditions = with_conditions(resource.status.conditions, [(keys.BLOCK_LEFT, left, reason, message)], ctx.wall)
    news = Announce((resource,), reason, message, warning=True) if left else None
    return UpdateStatus(replace(resource, status=replace(resource.status, conditions=conditions)), news=news)
