"""Each node's maintenance lease: making it, taking it while our work needs it, renewing it and giving it back.

Fencing and planned work hold it under one name, and settle between themselves who goes first.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from fencing.api import agent_lease, keys, locks, waits
from fencing.api.objects import Lease, Meta, Namespace, Node
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.policy import intent
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.reconciler import Reconciler
from fencing.controller.core.runtime.result import NOTHING, At, Blocked, Result
from fencing.controller.core.runtime.steps import Announce, Create, Delete, Step, Update


def reconcile(ctx: ReconcileContext, name: str) -> Result:
    node = ctx.cache.nodes.get(name)
    if node is None:
        ctx.memory.locked.pop(name, None)
        return NOTHING
    fence = ctx.cache.active_fence(name)
    fenced = fence is not None and fence.status.phase != "Pending" and fence.spec.node_uid == node.uid
    needed = fenced or intent.needs_lease(ctx, node)
    return Result(_keep(ctx, node, needed), urgent=fenced or (needed and intent.urgent(ctx, node)))


@upholds("9: our leases")
def _keep(ctx: ReconcileContext, node: Node, needed: bool) -> Result | Step | At | None:
    name, lease = node.name, ctx.cache.leases.get(locks.key_of(node.name))
    if lease is None:
        # An installation of the CRDs alone has no namespace for the leases.
        homeless = f'namespaces "{keys.MAINTENANCE_LEASES}" not found' in _last_error(ctx, name)
        return Create(Namespace(Meta(keys.MAINTENANCE_LEASES)) if homeless else locks.blank(node))
    owners = [owner.uid for owner in lease.metadata.owner_references if owner.kind == "Node"]
    if owners and node.uid not in owners and not lease.deleting:
        # It belongs to an earlier Node of this name, unless our copy of the Node is the older one.
        return ctx.read_lately(Node, name) or Delete(lease)
    if not (owners or lease.deleting):
        meta = replace(lease.metadata, owner_references=(*lease.metadata.owner_references, node.as_owner()))
        return Update(replace(lease, metadata=meta))
    expiry = locks.expiry(lease) - ctx.wall_offset
    renewal = lease.spec.holder_identity == locks.OUR_HOLDER
    if renewal and not needed:
        ctx.memory.locked.pop(name, None)
        return Result(Update(locks.released(lease)), urgent=True)
    if ours(ctx, name):
        if ctx.now < (half_way := expiry - locks.LONGEST / 2):
            return At(half_way)
    elif renewal or (needed and ctx.now >= expiry):
        ctx.memory.locked[name] = lease.metadata.resource_version
    else:
        return At(expiry) if needed else None
    news = Announce((node,), "LeaseTaken", f"We hold the maintenance lease of {name}.")
    return Update(locks.taken(lease, locks.OUR_HOLDER, locks.LONGEST, ctx.wall), news=None if renewal else news)


@upholds("7: maintenance lease")
def ours(ctx: ReconcileContext, node_name: str) -> bool:
    """Only once this leader has written it, since a write that gives it back may be on its way until then."""
    lease, before = ctx.cache.leases.get(locks.key_of(node_name)), ctx.memory.locked.get(node_name)
    written = lease is not None and before not in (None, lease.metadata.resource_version)
    return written and locks.holder(lease, ctx.wall) == locks.OUR_HOLDER


def refusal(ctx: ReconcileContext, node_name: str) -> WaitReason | None:
    """Why the lease cannot be taken, if the last try failed."""
    error = _last_error(ctx, node_name)
    return WaitReason("ApiError", f"The maintenance lease cannot be taken: {error[:500]}") if error else None


def _last_error(ctx: ReconcileContext, node_name: str) -> str:
    return ctx.memory.failing.get(("lock", node_name), (None, ""))[1]


def held_by_another(ctx: ReconcileContext, node_name: str, *, honour_medik8s: bool = True) -> Blocked | None:
    for key in [locks.key_of(node_name), *([locks.medik8s_key_of(node_name)] if honour_medik8s else [])]:
        if (lease := ctx.cache.leases.get(key)) and (why := waits.held_by_another(lease, ctx.wall)):
            # A little later, since the two clocks' sum is rounded.
            return Blocked(why, Result(At(max(locks.expiry(lease) - ctx.wall_offset, ctx.now + 1e-6))))
    return None


def node_it_locks(cache: ClusterCache, old: Lease | None, new: Lease | None) -> Iterable[str]:
    lease = new or old
    if lease and lease.metadata.namespace == keys.MAINTENANCE_LEASES:
        return (lease.name,)
    if lease and lease.metadata.namespace == keys.MEDIK8S_LEASES:
        return (lease.name.removeprefix("node-"),)
    return ()


def node_of_lease(cache: ClusterCache, old: Lease | None, new: Lease | None) -> Iterable[str]:
    """For an agent's Lease, or a maintenance lease."""
    lease = new or old
    if lease and lease.metadata.namespace == cache.namespace and (name := agent_lease.node_of(lease.name)):
        return (name,)
    return node_it_locks(cache, old, new)


RECONCILER = Reconciler("lock", reconcile, intent.NODE_WORK | {Lease: node_it_locks})
