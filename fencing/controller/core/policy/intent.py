"""What planned work intends for a node, read from stored objects. Fencing asks here whether it must keep away."""

from collections.abc import Iterable

from fencing.api import keys, planned_power
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import Hook, NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Node
from fencing.api.planned_power import PowerChange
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


def holding(ctx: ReconcileContext, node: Node) -> list[NodeMaintenance]:
    """The maintenances that want the node cordoned now. One that rolls does so only during the node's turn."""
    return [each for each in ctx.cache.maintenances_of(node) if each.holds(node.name)]


def power_change(ctx: ReconcileContext, node: Node) -> PowerChange | None:
    life = lifecycle_of(ctx, node)
    return life.status.power if life else None


def due_for_drill(ctx: ReconcileContext, node: Node, fence: NodeFence) -> bool:
    life = lifecycle_of(ctx, node)
    change = life.status.power if life and life.holds(keys.DRAINED) else None
    if change is None or (change.state, change.fence) != ("Drilling", fence.name):
        return False
    return any(each.uid == change.maintenance_uid for each in holding(ctx, node))


def drills_watchdog(ctx: ReconcileContext, node: Node) -> bool:
    """Whether the agent stays armed: the node is held for nothing but drills that may use its watchdog."""
    wanted = []
    for each in ctx.cache.maintenances_of(node):
        place = each.place_of(node.name)
        if place.state != "Failed" if place else each.holds(node.name):
            wanted.append(each.spec.then == "Drill" and each.spec.through in ("", planned_power.WATCHDOG))
    return bool(wanted) and all(wanted)


@upholds("planned: a watchdog that failed its drill")
def watchdog_failure(ctx: ReconcileContext, node: Node) -> str:
    """Why the node's watchdog gives no proof, as a clause. A drill's result counts even before it is copied over."""
    life = lifecycle_of(ctx, node)
    if life is None:
        return ""
    results, change = life.status.drills, life.status.power
    drill = ctx.cache.all(NodeFence).get(change.fence) if change and change.state == "Drilling" else None
    if drill and drill.status.watchdog and drill.status.drill_failure:
        results = (planned_power.DrillResult(failure=drill.status.drill_failure),)
    return planned_power.watchdog_failure(results)


def in_maintenance(ctx: ReconcileContext, node: Node) -> bool:
    """From when it is declared until our marks are off."""
    change = power_change(ctx, node)
    return node.holds(keys.MAINTENANCE_IN_PROGRESS) or bool(holding(ctx, node)) or bool(change and change.active)


def only_draining_for_a_roll(ctx: ReconcileContext, node: Node) -> bool:
    """A roll takes whichever node is next, even one that has just died, and nobody stops it before it is drained.

    So neither the roll nor its cordon suggests that the node is down on purpose.
    """
    holders, life = holding(ctx, node), lifecycle_of(ctx, node)
    if not holders or life is None or life.holds(keys.DRAINED) or (life.status.power and life.status.power.active):
        return False
    ours = keys.OWNS_CORDON in node.metadata.annotations or not node.spec.unschedulable
    return ours and all(each.rolls and each.stage == "Drain" for each in holders)


def needs_lease(ctx: ReconcileContext, node: Node) -> bool:
    marked = keys.OWNS_CORDON in node.metadata.annotations or node.tainted(keys.RETIRING_TAINT)
    return marked or retiring(ctx, node) or in_maintenance(ctx, node)


def urgent(ctx: ReconcileContext, node: Node) -> bool:
    """A selector may cover thousands of nodes, whose writes must not queue ahead of a fence's."""
    few = (each.spec.node_name or each.place_of(node.name) for each in ctx.cache.maintenances_of(node))
    return retiring(ctx, node) or any(few)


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
    if fence and (fence.spec.confirmed_off or fence.spec.source == "Drill"):
        return None
    if why := down_on_purpose(ctx, node):
        return Blocked(why)
    if fence is None or fence.automatic or retiring(ctx, node) or not in_maintenance(ctx, node):
        return None
    if only_draining_for_a_roll(ctx, node):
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
    if old and new and not edited(old, new) and old.stage == new.stage:
        before, after = (set(each.status.roll.places if each.status.roll else ()) for each in (old, new))
        return sorted({place.name for place in before ^ after})
    return [node.name for each in (old, new) if each and each.stage != "Complete" for node in members(cache, each)]


def members(cache: ClusterCache, maintenance: NodeMaintenance) -> list[Node]:
    if name := maintenance.spec.node_name:
        return [cache.nodes[name]] if name in cache.nodes else []
    return [node for node in cache.nodes.values() if maintenance.selects(node)]


NODE_WORK: Watches = {Node: its_name, NodeFence: its_node, NodeLifecycle: its_name, NodeMaintenance: nodes_it_selects}
