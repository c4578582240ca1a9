"""Which nodes hold a roll up, for the metrics. Nothing is decided here."""

from collections.abc import Iterator

from fencing.api import keys, times
from fencing.api.durations import seconds
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Node
from fencing.api.planned_power import PowerChange
from fencing.controller.core.policy import intent
from fencing.controller.core.runtime.context import ReconcileContext


def nodes(ctx: ReconcileContext, wall: float) -> Iterator[tuple[str, str]]:
    """Each such node, and one of Failed, Waiting, NotDown and NotBack."""
    for maintenance in ctx.cache.all(NodeMaintenance).values():
        if maintenance.under_way and maintenance.status.roll:
            yield from _in_roll(ctx, maintenance)
    # A change outlives its maintenance, so these go by node.
    for node in ctx.cache.nodes.values():
        change = intent.power_change(ctx, node)
        if change and change.active and (reason := _overdue(ctx, node, change, wall)):
            yield node.name, reason


def _in_roll(ctx: ReconcileContext, maintenance: NodeMaintenance) -> Iterator[tuple[str, str]]:
    status = maintenance.status
    if any(each.type == keys.ROLLED and each.reason in ("Unavailable", "Quorum") for each in status.conditions):
        waiting = (node.name for node in intent.members(ctx.cache, maintenance))
        if first := min((name for name in waiting if not maintenance.is_done_with(name)), default=None):
            yield first, "Waiting"
    for place in status.roll.places if status.roll else ():
        node = ctx.cache.nodes.get(place.name)
        change = node and intent.power_change(ctx, node)
        if place.state == "Failed":
            yield place.name, "Failed"
        elif node and node.holds(keys.DRAINED) and not (change and change.maintenance_uid == maintenance.uid):
            yield place.name, "Waiting"


def _overdue(ctx: ReconcileContext, node: Node, change: PowerChange, wall: float) -> str:
    health, ready = ctx.memory.health.get(node.name), node.condition(keys.READY)
    if change.state == "Off":
        life = intent.lifecycle_of(ctx, node)
        return "NotDown" if life and life.status.reason == "NotStopped" else ""
    if health is None:
        return ""
    grace, since = seconds(health.policy.spec.triggers.planned_grace), times.parse(change.since) or wall
    if change.state == "AwaitingAdmin":
        # A person may take any time to reboot it, but not the boot.
        down = times.parse(ready.last_transition_time) if ready and not ready.holds else None
        return "NotBack" if down and change.then != "PowerOff" and wall >= max(down, since) + grace else ""
    if change.state in ("Asking", "ShuttingDown"):
        since += seconds(change.shutdown_timeout)
    if wall < since + grace:
        return ""
    return "NotDown" if change.state in ("Asking", "ShuttingDown", "Cutting") else "NotBack"
