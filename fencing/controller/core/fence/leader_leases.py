"""`expireLeaderLeases`: freeing the Leases through which a stopped host led kube-controller-manager or kube-scheduler.

Their standbys would wait for those Leases to run out, and until then no pod is replaced and no volume moves. This is a
task of its own, so that it and the release never wait for each other.
"""

from msgspec.structs import replace

from fencing.api import keys, times
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node
from fencing.api.safety import upholds
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.reconciler import Reconciler, its_node
from fencing.controller.core.runtime.result import NOTHING, At, Result
from fencing.controller.core.runtime.steps import Announce, Update

QUIET = 3.0  # a holder that lives renews every 2 s


def reconcile(ctx: ReconcileContext, name: str) -> Result:
    fence, node = ctx.cache.active_fence(name), ctx.cache.nodes.get(name)
    if not (fence and node and _has_stopped(fence, node)):
        return NOTHING
    if not ctx.memory.health[name].policy.spec.expire_leader_leases:
        return NOTHING
    leases = filter(None, map(ctx.cache.leases.get, keys.CONTROL_PLANE_LEASES))
    return Result(*(_free(ctx, fence, node, lease) for lease in leases if _held_by(ctx, lease, node)))


@upholds("1: only a stopped host's Lease")
def _has_stopped(fence: NodeFence, node: Node) -> bool:
    """The fence may outlast the boot that it stopped, and the next boot may lead again."""
    proof = fence.status.proof
    return proof is not None and (fence.spec.node_uid, proof.boot_id) == (node.uid, node.boot_id)


def _held_by(ctx: ReconcileContext, lease: Lease, node: Node) -> bool:
    """A holder is HOSTNAME_UUID. A name that two Nodes go by says nothing about either."""
    host = (lease.spec.holder_identity or "").rpartition("_")[0].lower()
    named = (each.name for each in ctx.cache.nodes.values() if host in _host_names(each))
    return host in _host_names(node) and list(named) == [node.name]


def _host_names(node: Node) -> tuple[str, str]:
    return node.name, (node.metadata.labels.get(keys.HOSTNAME) or node.name).lower()


def _free(ctx: ReconcileContext, fence: NodeFence, node: Node, lease: Lease) -> Update | At | None:
    """A holder that still renews is alive, whatever its name. The write fails if it has renewed unseen."""
    progress, renewed = ctx.memory.progress.get(fence.uid), ctx.heartbeats(lease.key).seen
    if progress and progress.proof_since and renewed > progress.proof_since:
        return None
    # A new leader has seen no renewal arrive, and a new boot may lead before its kubelet reports.
    stamped, proven = times.parse(lease.spec.renew_time), fence.status.proof and times.parse(fence.status.proof.time)
    if stamped and proven and stamped > proven + QUIET:
        return None
    if ctx.now < renewed + QUIET:
        return At(renewed + QUIET)
    news = Announce((fence, node), "LeaderLeaseFreed", f"{node.name} held the Lease {lease.key}, which is free now.")
    return Update(replace(lease, spec=replace(lease.spec, holder_identity="")), news=news)


RECONCILER = Reconciler("leader leases", reconcile, {NodeFence: its_node}, urgent=True)
