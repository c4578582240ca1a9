"""Each node's maintenance lease: making it, taking it while our work needs it, renewing it and giving it back.

Fencing and planned work hold it under one name, and settle between themselves who goes first.
"""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from fencing.api import keys, locks, times
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Meta, Namespace, Node
from fencing.controller.core.policy import intent
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext, Reconciler, its_name, its_node
from fencing.controller.core.runtime.memory import WaitReason
from fencing.controller.core.runtime.steps import Announce, Create, Delete, Step, Update


def keep(ctx: ReconcileContext, name: str) -> Step | None:
    node = ctx.cache.nodes.get(name)
    if node is None:
        ctx.memory.locked.pop(name, None)
        return None
    fenced = _for_a_fence(ctx, node)
    needed = fenced or intent.needs_lease(ctx, node)
    ctx.urgent = fenced or (needed and intent.urgent(ctx, node))
    lease = ctx.cache.leases.get(locks.key_of(name))
    if lease is None:
        # An installation of the CRDs alone has no namespace for the leases.
        homeless = f'namespaces "{keys.MAINTENANCE_LEASES}" not found' in _last_error(ctx, name)
        return Create(Namespace(Meta(keys.MAINTENANCE_LEASES)) if homeless else locks.blank(node))
    owners = [owner.uid for owner in lease.metadata.owner_references if owner.kind == "Node"]
    if owners and node.uid not in owners and not lease.deleting:
        # It belongs to an earlier Node of this name, unless our ctx of the Node is the older one.
        return ctx.read_lately(Node, name) or Delete(lease)
    if not (owners or lease.deleting):
        meta = replace(lease.metadata, owner_references=(*lease.metadata.owner_references, node.as_owner()))
        return Update(replace(lease, metadata=meta))
    expiry = locks.expiry(lease) - ctx.wall_offset
    renewal = lease.spec.holder_identity == locks.OUR_HOLDER
    if renewal and not needed:
        ctx.urgent = True
        ctx.memory.locked.pop(name, None)
        return Update(locks.released(lease))
    if ours(ctx, name):
        if not ctx.after(expiry - locks.LONGEST / 2):
            return None
    elif renewal or (needed and ctx.after(expiry)):
        ctx.memory.locked[name] = lease.metadata.resource_version
    else:
        return None
    news = Announce((node,), "LeaseTaken", f"We hold the maintenance lease of {name}.")
    return Update(locks.taken(lease, locks.OUR_HOLDER, locks.LONGEST, ctx.wall), news=None if renewal else news)


def _for_a_fence(ctx: ReconcileContext, node: Node) -> bool:
    fence = ctx.cache.active_fence(node.name)
    return fence is not None and fence.status.phase != "Pending" and fence.spec.node_uid == node.uid


def ours(ctx: ReconcileContext, node_name: str) -> bool:
    """Only once this leader has written it, since a write that gives it back may be on its way until then."""
    lease, before = ctx.cache.leases.get(locks.key_of(node_name)), ctx.memory.locked.get(node_name)
    written = lease is not None and before not in (None, lease.metadata.resource_version)
    return written and locks.holder(lease, ctx.wall) == locks.OUR_HOLDER


def cannot_be_taken(ctx: ReconcileContext, node_name: str) -> WaitReason | None:
    """For a task that waits until the lease is ours."""
    error = _last_error(ctx, node_name)
    ctx.after(ctx.now + 1.0)
    return WaitReason("ApiError", f"The maintenance lease cannot be taken: {error[:500]}") if error else None


def _last_error(ctx: ReconcileContext, node_name: str) -> str:
    return ctx.memory.trouble.get(("lock", node_name), (None, ""))[1]


def held_by_another(ctx: ReconcileContext, node_name: str, *, honour_medik8s: bool = True) -> WaitReason | None:
    leases = [locks.key_of(node_name), *([locks.medik8s_key_of(node_name)] if honour_medik8s else [])]
    for key in leases:
        lease = ctx.cache.leases.get(key)
        if lease is None or lease.spec.holder_identity == locks.OUR_HOLDER:
            continue
        expiry = locks.expiry(lease)
        if not ctx.after(expiry - ctx.wall_offset):
            until = "it releases it" if expiry == math.inf else f"{times.stamp(expiry)}, unless it renews it"
            holder = (lease.spec.holder_identity or "")[:200]
            return WaitReason("MaintenanceLease", f"{holder} holds the maintenance lease {key} until {until}.")
    return None


def node_it_locks(cache: ClusterCache, old: Lease | None, new: Lease | None) -> Iterable[str]:
    lease = new or old
    if lease and lease.metadata.namespace == keys.MAINTENANCE_LEASES:
        return (lease.name,)
    if lease and lease.metadata.namespace == keys.MEDIK8S_LEASES:
        return (lease.name.removeprefix("node-"),)
    return ()


RECONCILER = Reconciler(
    "lock",
    keep,
    {
        Node: its_name,
        NodeFence: its_node,
        NodeLifecycle: its_name,
        NodeMaintenance: intent.nodes_it_selects,
        Lease: node_it_locks,
    },
)
