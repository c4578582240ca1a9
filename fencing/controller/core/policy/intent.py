"""What planned work intends for a node, read from stored objects. Fencing asks here whether it must keep away."""

from collections.abc import Iterable

from fencing.api import keys
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import Hook, NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.reconciler import Watches, edited, its_name, its_node
from fencing.controller.core.runtime.result import At, Blocked, Result


def lifecycle_of(ctx: ReconcileContext, node: Node) -> NodeLifecycle | None:
    found = ctx.cache.all(NodeLifecycle).get(node.name)
    return found if found and found.belongs_to(node) else None


def retiring(ctx: ReconcileContext, node: Node) -> bool:
    life = lifecycle_of(ctx, node)
    return life is not None and bool(life.spec.retire)


def hooks_of(ctx: ReconcileContext, node: Node) -> tuple[Hook, ...]:
    life = lifecycle_of(ctx, node)
    return life.spec.lifecycle_hooks.all if life else ()


def in_maintenance(ctx: ReconcileContext, node: Node) -> bool:
    """From when it is declared until our marks are off."""
    return node.holds(keys.MAINTENANCE_IN_PROGRESS) or any(each.under_way for each in ctx.cache.maintenances_of(node))


def needs_lease(ctx: ReconcileContext, node: Node) -> bool:
    marked = keys.OWNS_CORDON in node.metadata.annotations or node.tainted(keys.RETIRING_TAINT)
    return marked or retiring(ctx, node) or in_maintenance(ctx, node)


def urgent(ctx: ReconcileContext, node: Node) -> bool:
    """A selector may cover thousands of nodes, whose writes must not queue ahead of a fence's."""
    return retiring(ctx, node) or any(each.spec.node_name for each in ctx.cache.maintenances_of(node))


@upholds("planned: drained nodes")
def down_on_purpose(ctx: ReconcileContext, node: Node) -> WaitReason | None:
    """A node that our maintenance has drained has nothing to release, so it may stay down for as long as it takes."""
    life = lifecycle_of(ctx, node)
    if life and life.holds(keys.DRAINED) and not life.spec.retire and in_maintenance(ctx, node):
        until = f"fencing resume {node.name}"
        return WaitReason("Maintenance", f"It is drained for maintenance, and is not fenced until: {until}.")
    return None


def holds_fence(ctx: ReconcileContext, node: Node, fence: NodeFence | None) -> Blocked | None:
    """Our own maintenance holds a request back for plannedGrace. An automatic fence has waited that long already."""
    if fence and fence.spec.confirmed_off:
        return None
    if why := down_on_purpose(ctx, node):
        return Blocked(why)
    if fence is None or fence.automatic or retiring(ctx, node) or not in_maintenance(ctx, node):
        return None
    grace = seconds(ctx.memory.health[node.name].policy.spec.triggers.planned_grace)
    end = ctx.memory.progress[fence.uid].began + grace
    when = f"after plannedGrace, at {ctx.stamp(end)}, unless the node is drained by then"
    why = WaitReason("Maintenance", f"Our maintenance holds the maintenance lease. The fence takes over {when}.")
    return Blocked(why, Result(At(end))) if ctx.now < end else None


def due_to_be_switched_off(ctx: ReconcileContext, node: Node) -> bool:
    """Whether the node's retirement has come to its last step."""
    life = lifecycle_of(ctx, node)
    if life is None or not (life.spec.retire and life.status.retiring_since):
        return False
    return life.holds(keys.DRAINED) and not life.spec.lifecycle_hooks.all


def nodes_it_selects(cache: ClusterCache, old: NodeMaintenance | None, new: NodeMaintenance | None) -> Iterable[str]:
    if not edited(old, new):
        return ()
    return [node.name for each in (old, new) if each and each.stage != "Complete" for node in members(cache, each)]


def members(cache: ClusterCache, maintenance: NodeMaintenance) -> list[Node]:
    if name := maintenance.spec.node_name:
        return [cache.nodes[name]] if name in cache.nodes else []
    return [node for node in cache.nodes.values() if maintenance.selects(node)]


NODE_WORK: Watches = {Node: its_name, NodeFence: its_node, NodeLifecycle: its_name, NodeMaintenance: nodes_it_selects}
