"""Making the NetworkFence of each stored block, and judging whether the node is cut off.

It is cut off while every address of its boot has a NetworkFence that says so. A heartbeat changes nothing here.
"""

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.csi_addons import FenceState, NetworkFence, NetworkFenceSpec
from fencing.api.fence import NodeFence
from fencing.api.objects import Meta, Node
from fencing.api.safety import upholds
from fencing.api.schema import with_conditions
from fencing.api.storage_records import Block, StorageFence
from fencing.api.waits import WaitReason
from fencing.controller.core.health.storage_clients import CLASSES, CLIENTS, NETWORK_FENCES, listed
from fencing.controller.core.methods import blocked_boots, storage
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.runtime.result import NOTHING, Result
from fencing.controller.core.runtime.steps import Announce, Create, Delete, Step, UpdateStatus
from fencing.controller.core.storage import moving


def network_fence(resource: NodeFence, block: Block, state: FenceState) -> NetworkFence:
    """It names its boot, so that it can be lifted without its NodeFence. It has no owner: deleting it lifts nothing."""
    notes = {
        keys.BLOCKS: resource.spec.node_name,
        keys.BLOCKED_BOOT: resource.spec.boot_id,
        keys.BLOCKED_MACHINE: blocked_boots.machine_of(resource.status.system_uuid, resource.spec.node_uid),
    }
    spec = NetworkFenceSpec(block.class_name, block.cidrs, state)
    return NetworkFence(Meta(block.network_fence, annotations=notes), spec)


def next_step(fence: FenceContext) -> Result:
    ctx, node, settings = fence.ctx, fence.node, storage.settings_of(fence)
    if node is None or node.boot_id != fence.spec.boot_id or settings is None:
        return NOTHING
    blocks = [block for block in fence.resource.blocks if block.state == "Blocking"]
    obstacle = storage.obstacle(ctx, node, settings)
    step = next(filter(None, (_keep_in_place(fence, block, may_create=not obstacle) for block in blocks)), None)
    if fence.status.proof:
        return Result(step)
    why = WaitReason("NoStorageFence", obstacle) if obstacle else _unproven(fence, node, settings, blocks)
    if why is None:
        # Only for the classes that the policy names now is every address known to be blocked.
        complete = [block for block in blocks if block.class_name in settings.classes]
        return moving.next_step(fence, node, settings, complete)
    refusal, record = ctx.keeps_failing(("storage", fence.name), step), fence.status.storage
    if (record and record.proof) or refusal or not step:
        step = _say(fence, refusal or why) or step
    return Result(step or (moving.read_ahead(fence) if blocks else None))


def _keep_in_place(fence: FenceContext, block: Block, *, may_create: bool) -> Step | None:
    """One that was edited, or that an unfence may have overtaken, is made anew: its result would be an old one."""
    objects, wanted = listed(fence.ctx, NETWORK_FENCES), network_fence(fence.resource, block, "Fenced")
    if objects is None:
        return None
    rival, found = storage.unfencing(fence.ctx, list(block.cidrs)), objects.get(block.network_fence)
    if found is None:
        # A watch that has stalled would hide that another node has begun to use one of the addresses.
        reports = fence.ctx.list_lately(CLIENTS, fence.progress.began)
        return (reports or Create(wanted)) if may_create and not rival else None
    return Delete(found) if (rival or found.spec != wanted.spec) and not found.deleting else None


def _unproven(fence: FenceContext, node: Node, settings: StorageFence, blocks: list[Block]) -> WaitReason | None:
    if storage.unblocked(fence, node, settings) != {}:
        return WaitReason("NotBlocked", f"Not every storage address of {fence.name} is blocked yet.")
    return next(filter(None, (_unconfirmed(fence, block) for block in blocks)), None)


@upholds("1: only a success blocks")
def _unconfirmed(fence: FenceContext, block: Block) -> WaitReason | None:
    found = (listed(fence.ctx, NETWORK_FENCES) or {}).get(block.network_fence)
    its_class = (listed(fence.ctx, CLASSES) or {}).get(block.class_name)
    if its_class is None or its_class.backend != (block.driver, block.cluster_id):
        return WaitReason("NoStorageFence", f"NetworkFenceClass {block.class_name} has been deleted or replaced.")
    as_made = found and not found.deleting and found.spec == network_fence(fence.resource, block, "Fenced").spec
    if found and as_made and found.reached("Fenced"):
        return None
    failed = found is not None and found.status.result == "Failed"
    return WaitReason("BlockFailed" if failed else "AwaitingBlock", storage.answer_of(fence.ctx, block))


def _say(fence: FenceContext, why: WaitReason) -> Step | None:
    """Stores why the node is not known to be cut off, and withdraws the proof if there was one."""
    status, record = fence.status, fence.status.storage
    conditions = with_conditions(status.conditions, [(keys.ISOLATED, False, *why)], fence.ctx.wall)
    if record and record.proof:
        message = f"{fence.name} is no longer known to be cut off from its storage. {why.message}"
        return fence.record("ProofWithdrawn", message, storage=replace(record, proof=None), conditions=conditions)
    news = None if why.reason in storage.UNDER_WAY else Announce((fence.resource,), *why, warning=True)
    changed = replace(fence.resource, status=replace(status, conditions=conditions))
    return UpdateStatus(changed, news=news) if conditions != status.conditions else None
