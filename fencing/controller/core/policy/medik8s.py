"""Holding medik8s's Lease for a node while its maintenance lease is held, since medik8s looks at no lock but its own.

No work waits for this. If medik8s gets its Lease first, `lock.held_by_another` holds our work back.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from fencing.api import keys, locks
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Meta, Namespace, Node
from fencing.controller.core.policy import lock
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.reconciler import Reconciler, its_node
from fencing.controller.core.runtime.result import NOTHING, At, Result
from fencing.controller.core.runtime.steps import Announce, Create, Update

LOOK_AGAIN = 60.0
_NO_RIGHT = (
    "medik8s may remediate {node} during our work on it, since we may not write its Lease. To allow that: kubectl -n "
    f"{keys.MEDIK8S_LEASES} create rolebinding node-fencing --clusterrole node-fencing-medik8s "
    "--serviceaccount {namespace}:node-fencing-controller"
)


@dataclass
class _Refusals:
    retry_at: dict[str, float] = field(default_factory=dict)  # by node


def reconcile(ctx: ReconcileContext, name: str) -> Result:
    node, theirs = ctx.cache.nodes.get(name), ctx.cache.leases.get(locks.medik8s_key_of(name))
    ours, fence = ctx.cache.leases.get(locks.key_of(name)), ctx.cache.active_fence(name)
    # NodeHealthCheck needs its Lease to go on to its next remediator if our fence takes too long.
    asked_by_medik8s = fence is not None and fence.spec.source == "NodeHealthCheck"
    if node and ours and locks.holder(ours, ctx.wall) and not asked_by_medik8s:
        return Result(_hold(ctx, node, theirs), At(locks.expiry(ours) - ctx.wall_offset + 1e-3))
    ctx.memory.part(_Refusals).retry_at.pop(name, None)
    ctx.memory.failing.pop(("medik8s", name), None)
    held = theirs is not None and theirs.spec.holder_identity == locks.OUR_HOLDER
    return Result(Update(locks.released_to_medik8s(theirs))) if theirs and held else NOTHING


def _hold(ctx: ReconcileContext, node: Node, lease: Lease | None) -> Result:
    if lease and (holder := locks.holder(lease, ctx.wall)):
        due = locks.expiry(lease) - ctx.wall_offset - (locks.LONGEST / 2 if holder == locks.OUR_HOLDER else 0.0)
        if ctx.now < due:
            return Result(At(due))
    if waiting := _after_refusal(ctx, node):
        return waiting
    if lease:
        return Result(Update(locks.taken(replace(lease, metadata=_owned(lease.metadata, node)), *_terms(ctx))))
    if read := ctx.read_since(Namespace, keys.MEDIK8S_LEASES, ctx.now - LOOK_AGAIN):
        return Result(read)
    namespace, _, name = locks.medik8s_key_of(node.name).partition("/")
    if ctx.fetched(Namespace, namespace) is None or len(name) > 253:
        return Result(At(ctx.now + LOOK_AGAIN))
    return Result(Create(locks.taken(Lease(_owned(Meta(name, namespace), node)), *_terms(ctx))))


def _terms(ctx: ReconcileContext) -> tuple[str, int, float]:
    # medik8s counts a Lease as free if it was renewed in what its own clock takes for the future.
    return locks.OUR_HOLDER, locks.LONGEST, ctx.wall - locks.CLOCK_DRIFT


def _owned(meta: Meta, node: Node) -> Meta:
    return replace(meta, owner_references=(node.as_owner(),))


def _after_refusal(ctx: ReconcileContext, node: Node) -> Result | None:
    """The right to write is the admin's to give. Without it we say so once, and try again only now and then."""
    retry_at, task, news = ctx.memory.part(_Refusals).retry_at, ("medik8s", node.name), None
    step, error = ctx.memory.failing.get(task, (None, ""))
    if step in (Create, Update) and "forbidden" in error.lower():
        del ctx.memory.failing[task]
        if node.name not in retry_at:
            message = _NO_RIGHT.format(node=node.name, namespace=ctx.settings.namespace)
            news = Announce((node,), "Medik8sNotLocked", message, warning=True)
        retry_at[node.name] = ctx.now + LOOK_AGAIN
    return Result(news, At(retry_at[node.name])) if ctx.now < retry_at.get(node.name, ctx.now) else None


RECONCILER = Reconciler("medik8s", reconcile, {Lease: lock.node_it_locks, NodeFence: its_node})
