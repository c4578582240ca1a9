"""Cutting a node off from its storage, through CSI-Addons. Its proof is Isolated, so it never releases the node.

This method only decides to block, under the limits, and keeps the node out until the block is lifted. The requests
are made by a task of their own, in `core/storage/`, so that one which is refused or hangs delays no Off.
"""

from msgspec.structs import replace

from fencing.api import keys, storage_addresses
from fencing.api.fence import NodeFence, StorageRecord
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.api.storage_records import Block, StorageFence
from fencing.api.waits import WaitReason
from fencing.controller.core.health import storage_clients
from fencing.controller.core.health.storage_clients import CLASSES, CLIENTS, CSI_ADDONS, NETWORK_FENCES, listed
from fencing.controller.core.methods import blocked_boots
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.method import Attempt, Method
from fencing.controller.core.policy import limits
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import OnTopic, Result

MAX_BLOCKS = 32
_DRAINED_FIRST = ("Retirement", "Drill")
UNDER_WAY = ("AwaitingBlock", "NotBlocked")
_BY_HAND = f"{keys.BLOCK_LIFTED}=true"
NOT_LISTED = (
    "CSI-Addons' resources cannot be read. Install CSI-Addons, and grant the rights with the chart's "
    "storageFence.enabled."
)


class Storage(Method):
    name = "Storage"
    proof_kinds = ("StorageFence",)
    strength = "Isolated"

    def attempt(self, fence: FenceContext, node: Node) -> Attempt:
        """It is always `stalled`: whatever it achieves, the fence needs another method to end."""
        settings, ctx = settings_of(fence), fence.ctx
        if settings is None:
            return Attempt(stalled=True)
        again = Result(OnTopic(CSI_ADDONS))
        if unblocked(fence, node, settings) != {} and not obstacle(ctx, node, settings):
            return self._block(fence, node, settings, again)
        why = _last_finding(fence)
        if not fence.resource.acted:
            why = WaitReason("NoStorageFence", obstacle(ctx, node, settings))
        proof = fence.status.storage.proof if fence.status.storage else None
        return Attempt(again, proof, failure=why, stalled=True)

    @upholds("7: a block obeys the limits")
    def _block(self, fence: FenceContext, node: Node, settings: StorageFence, again: Result) -> Attempt:
        if blocked := limits.may_cut(fence.ctx, node, fence.resource):
            return Attempt(Result(again, blocked.result), failure=blocked.why, stalled=True)
        return self._store(fence, node, settings, again)

    def _store(self, fence: FenceContext, node: Node, settings: StorageFence, again: Result) -> Attempt:
        """A NetworkFence is never edited to block more, since its old result would stay. A new address gets its own."""
        record, classes = fence.status.storage or StorageRecord(), listed(fence.ctx, CLASSES) or {}
        new: list[Block] = []
        for name, cidrs in (unblocked(fence, node, settings) or {}).items():
            (driver, cluster), number = classes[name].backend, len(record.blocks) + len(new) + 1
            prefix = f"{fence.name[:40].rstrip('.-')}-{fence.resource.uid}"
            new.append(Block(f"{prefix}-{number}", name, driver, cidrs, "Blocking", cluster))
        if len(record.blocks) + len(new) > MAX_BLOCKS:
            why = WaitReason("NoStorageFence", f"Its storage addresses keep changing, and {MAX_BLOCKS} blocks is all.")
            return Attempt(again, failure=why, stalled=True)
        what = "; ".join(f"{', '.join(block.cidrs[:4])} through the class {block.class_name}" for block in new)
        record = replace(record, blocks=(*record.blocks, *new), proof=None)
        act = fence.act(self, "Blocking", f"Cutting {fence.name} off from its storage: {what}.", storage=record)
        return Attempt(Result(again, fence.ctx.read_lately(Node, fence.name) or act), stalled=True)

    @upholds("2: unblock before the rejoin")
    def undo(self, fence: FenceContext, *, patient: bool) -> Result | None:
        """It never gives up, since a node that is still blocked would be given pods that cannot start."""
        ctx, node = fence.ctx, fence.node
        if node is None or node.boot_id == fence.spec.boot_id:
            return None
        for each in ctx.cache.fences_of(fence.name):
            if each.blocks and each.spec.node_uid == node.uid:
                why = f"{fence.name} rejoins once its storage is unblocked. {_why_still_blocked(ctx, each)}"
                return Result(OnTopic(CSI_ADDONS), fence.wait(WaitReason("AwaitingUnblock", why), warning=False))
        return None

    def left_undone(self, fence: FenceContext) -> str:
        return left_standing(fence.resource) if fence.resource.blocks else ""


def _last_finding(fence: FenceContext) -> WaitReason | None:
    """What the storage task has stored. With no reason, it is told but is not recorded as a failure."""
    said = next((each for each in fence.status.conditions if each.type == keys.ISOLATED), None)
    if said is None:
        return None
    return WaitReason("" if said.status == "True" or said.reason in UNDER_WAY else said.reason, said.message)


def settings_of(fence: FenceContext) -> StorageFence | None:
    """None where a block would move nothing: the node has been drained, or under release: None no pod is deleted."""
    pointless = fence.spec.source in _DRAINED_FIRST or fence.status.release == "None"
    return None if pointless or lifted_by_hand(fence.resource) else fence.policy.storage_fence


def seeks_isolation(fence: FenceContext) -> bool:
    """Whether its blocks are kept in place against an edit. Otherwise an unfence is an admin's word."""
    on_fenced_boot = fence.node is not None and fence.node.boot_id == fence.spec.boot_id
    return on_fenced_boot and fence.status.proof is None and settings_of(fence) is not None


def lifted_by_hand(resource: NodeFence) -> bool:
    return resource.metadata.annotations.get(keys.BLOCK_LIFTED) == "true"


def unblocked(fence: FenceContext, node: Node, settings: StorageFence) -> dict[str, tuple[str, ...]] | None:
    """By class, the addresses of this boot that have no block yet. None if some class has no address."""
    known = storage_clients.addresses(fence.ctx).of_boot(node, settings.classes).cidrs
    if not all(name in known for name in settings.classes):
        return None
    blocks = [block for block in fence.resource.blocks if block.state == "Blocking"]
    blocked = {(block.class_name, cidr) for block in blocks for cidr in block.cidrs}
    left = {name: tuple(cidr for cidr in known[name] if (name, cidr) not in blocked) for name in settings.classes}
    return {name: cidrs for name, cidrs in left.items() if cidrs}


def obstacle(ctx: ReconcileContext, node: Node, settings: StorageFence) -> str:
    """Why a block of this node would give no proof, or "" if it would."""
    classes, objects = listed(ctx, CLASSES), listed(ctx, NETWORK_FENCES)
    if classes is None or objects is None or listed(ctx, CLIENTS) is None:
        return NOT_LISTED
    addresses = storage_clients.addresses(ctx)
    if why := storage_addresses.missing_class(settings.classes, classes) or addresses.problem(node, settings.classes):
        return why
    if storage_clients.lost_addresses(ctx, node):
        return f"The NodeLifecycle of {node.name} has lost addresses of this boot, which are being recorded again."
    cidrs = [cidr for each in addresses.of_boot(node, settings.classes).cidrs.values() for cidr in each]
    return unfencing(ctx, cidrs)


def unfencing(ctx: ReconcileContext, cidrs: list[str]) -> str:
    """What is unfencing one of these addresses, or is about to."""
    for each in ctx.cache.all(NodeFence).values():
        for block in each.blocks:
            if block.state == "Lifting" and (cidr := storage_addresses.overlap(cidrs, block.cidrs)):
                return f"An earlier block of {cidr} is still being lifted, by NetworkFence {block.network_fence}."
    return storage_addresses.rival(cidrs, (listed(ctx, NETWORK_FENCES) or {}).values())


def answer_of(ctx: ReconcileContext, block: Block) -> str:
    """What CSI-Addons has said of a NetworkFence that has not succeeded."""
    objects, name = listed(ctx, NETWORK_FENCES), block.network_fence
    if objects is None:
        return NOT_LISTED
    if (found := objects.get(name)) and found.status.result == "Failed":
        return f"NetworkFence {name} has failed: {' '.join(found.status.message[:300].split()).rstrip('.')}."
    return f"NetworkFence {name} has no answer from CSI-Addons yet."


def _why_still_blocked(ctx: ReconcileContext, resource: NodeFence) -> str:
    name, block = resource.spec.node_name, resource.blocks[0]
    _, error = ctx.memory.failing.get(("storage", name), (None, ""))
    if block.state == "Blocking" and not blocked_boots.fenced_boot_has_ended(ctx, resource):
        return (
            f"It reports no boot ID or another system UUID, so the machine that was blocked may still run. "
            f"If that is off, set fenceState: Unfenced in NetworkFence {block.network_fence}."
        )
    said = f"A request failed: {error[:300].rstrip('.')}." if error else answer_of(ctx, block)
    if block.state == "Lifting" and (other := blocked_boots.also_blocked_for(ctx, block.cidrs, resource.spec.boot_id)):
        said = f"Its address is also blocked for {other}, whose fenced boot may still run."
    return f"{said} If you have lifted the block by hand: kubectl annotate nodefence {resource.name} {_BY_HAND}"


def left_standing(resource: NodeFence) -> str:
    names = ", ".join(block.network_fence for block in resource.blocks[:4])
    return (
        f"{resource.spec.node_name} is still cut off from its storage, until that machine reports a new boot ID. "
        f"If it is off for good, set fenceState: Unfenced in NetworkFence {names}."
    )
