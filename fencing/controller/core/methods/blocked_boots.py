"""Whether the boot that a block was made for has ended, and whose blocks an unfence would lift.

The storage keeps one entry for an address, whoever asked for it. So an address is unfenced only once every boot for
which we have blocked it has ended.
"""

from collections.abc import Sequence

from fencing.api import identity, keys, storage_addresses
from fencing.api.csi_addons import NetworkFence
from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing.controller.core.health.storage_clients import NETWORK_FENCES, listed
from fencing.controller.core.runtime.context import ReconcileContext


def machine_of(system_uuid: str, node_uid: str) -> str:
    """What tells this machine from another one that takes its Node's name."""
    known = identity.canonical(system_uuid)
    return known.hex() if known else node_uid


def fenced_boot_has_ended(ctx: ReconcileContext, resource: NodeFence) -> bool:
    """Another machine's boot ID shows nothing, unless the fenced one has been proved stopped in some other way."""
    spec, status, node = resource.spec, resource.status, ctx.cache.nodes.get(resource.spec.node_name)
    if node is None or node.boot_id in ("", spec.boot_id):
        return False
    stopped = status.proof is not None and status.proof.kind != "NewBoot"
    return stopped or _machine(node) == machine_of(status.system_uuid, spec.node_uid)


def blocked_boot_has_ended(ctx: ReconcileContext, found: NetworkFence) -> bool:
    """The same for a NetworkFence of ours whose NodeFence has been deleted."""
    node = ctx.cache.nodes.get(note(found, keys.BLOCKS))
    if node is None or node.boot_id in ("", note(found, keys.BLOCKED_BOOT)):
        return False
    return _machine(node) == note(found, keys.BLOCKED_MACHINE)


def also_blocked_for(ctx: ReconcileContext, cidrs: Sequence[str], boot_id: str) -> str:
    """A node whose block would be lifted too, if the addresses were unfenced for this boot. "" if there is none."""
    recorded = set[str]()
    for fence in ctx.cache.all(NodeFence).values():
        for block in fence.status.storage.blocks if fence.status.storage else ():
            recorded.add(block.network_fence)
            if block.state == "Blocking" and storage_addresses.overlap(cidrs, block.cidrs):
                return fence.spec.node_name
    for each in (listed(ctx, NETWORK_FENCES) or {}).values():
        unrecorded = each.name not in recorded and note(each, keys.BLOCKED_BOOT) not in ("", boot_id)
        stands = unrecorded and each.spec.fence_state == "Fenced" and not blocked_boot_has_ended(ctx, each)
        if stands and storage_addresses.overlap(cidrs, each.spec.cidrs):
            return note(each, keys.BLOCKS)
    return ""


def note(found: NetworkFence, key: str) -> str:
    return found.metadata.annotations.get(key, "")


def _machine(node: Node) -> str:
    return machine_of(node.status.node_info.system_uuid, node.uid)
