"""A maintenance that takes its nodes a few at a time: who has a place, who gets the next, and when it is finished.

Only a node with a place is cordoned, drained or switched. The places are stored by compare-and-swap in one object, so
no change of leader can give out too many. A node that waits is in no maintenance, and is fenced as any other.
"""

from typing import NamedTuple

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.maintenance import NodeMaintenance, Place, Roll, name_hash
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.policy import intent, limits
from fencing.controller.core.runtime.context import ReconcileContext

NAMED = 3


class Standing(NamedTuple):
    roll: Roll
    said: WaitReason
    stuck: bool = False  # it waits for something that no watch of the maintenance reports


def advance(ctx: ReconcileContext, maintenance: NodeMaintenance, members: list[Node]) -> Standing:
    old = maintenance.status.roll or Roll()
    places, done = [], list(old.done)
    for place in old.places:
        if (now := _follow(ctx, maintenance, place)) and now.state == "Back" and _let_go(ctx, now):
            done.append(name_hash(place.name))
        elif now:
            places.append(now)
    served, placed = set(done), {place.name for place in places}
    waiting = [node for node in members if node.name not in placed and name_hash(node.name) not in served]
    back = sum(name_hash(node.name) in served for node in members)
    progress, obstacle = f"{back} of {len(members)} nodes are back.", None
    failed = next((place for place in places if place.state == "Failed"), None)
    if waiting and not failed:
        chosen, obstacle = _next_nodes(ctx, maintenance, members, waiting, placed)
        places += [Place(node.name, node.uid) for node in chosen]
    roll = Roll(tuple(places), tuple(done), back, finished=bool(done) and not (places or waiting))
    if failed:
        way_out = f"To end the roll, and uncordon its nodes: fencing resume {maintenance.name}"
        return Standing(roll, WaitReason("Failed", f"{failed.message} {progress} {way_out}"))
    if roll.finished:
        return Standing(roll, WaitReason("Finished", progress))
    if obstacle and not places:
        return Standing(roll, WaitReason(obstacle.reason, f"{progress} {obstacle.message}"), stuck=True)
    turn = f" It is the turn of {_names([place.name for place in places])}." if places else ""
    uncordoning = any(place.state == "Back" for place in places)
    return Standing(roll, WaitReason("Rolling", progress + turn), stuck=obstacle is not None or uncordoning)


def _follow(ctx: ReconcileContext, maintenance: NodeMaintenance, place: Place) -> Place | None:
    """The place as its node's record shows it now, or None if the node has left the maintenance."""
    node = ctx.cache.nodes.get(place.name)
    if node is None or node.uid != place.uid:
        # A cloud deletes the Node of a machine that stays down, so going on could cost every node in turn.
        gone = replace(place, state="Failed", message=f"Node {place.name} was deleted during its turn.")
        return gone if place.state == "Working" else place
    change = intent.power_change(ctx, node)
    ours = change if change and change.maintenance_uid == maintenance.uid else None
    if not maintenance.selects(node):
        return place if ours and ours.active else None
    if place.state == "Working" and ours and not ours.active:
        return replace(place, state="Back" if ours.state == "Done" else "Failed", message=ours.message)
    return place


def _let_go(ctx: ReconcileContext, place: Place) -> bool:
    """Whether this maintenance's marks are off the node. A cordon that someone else wants is not waited for."""
    node = ctx.cache.nodes.get(place.name)
    if node is None:
        return True
    marked = keys.OWNS_CORDON in node.metadata.annotations or node.holds(keys.MAINTENANCE_IN_PROGRESS)
    return not marked or any(_holds_for_good(each, node) for each in intent.holding(ctx, node))


def _holds_for_good(maintenance: NodeMaintenance, node: Node) -> bool:
    """False for a roll in which the node has a turn that will end."""
    theirs = maintenance.place_of(node.name)
    return theirs is None or theirs.state == "Failed"


@upholds("planned: maxUnavailable")
def _next_nodes(
    ctx: ReconcileContext, maintenance: NodeMaintenance, members: list[Node], waiting: list[Node], placed: set[str]
) -> tuple[list[Node], WaitReason | None]:
    """The nodes that get a place now, and what keeps a free place empty."""
    if maintenance.spec.node_name:
        return waiting, None
    limit = maintenance.limit(len(members))
    if len(placed) >= limit:
        return [], None
    down = [node.name for node in members if node.name not in placed and _unavailable(ctx, node)]
    chosen, obstacle, room = list[Node](), None, limit - len(placed) - len(down)
    if down:
        why = f"It waits for {_names(down)}: a node that is down or in other work counts against maxUnavailable."
        obstacle = WaitReason("Unavailable", why)
    # The control plane goes last, and the leader's own node after the others of its kind.
    ready = sorted(waiting, key=lambda node: (node.control_plane, node.name == ctx.settings.node_name, node.name))
    for node in (each for each in ready if each.name not in down):
        if len(chosen) >= room:
            break
        if blocked := limits.planned_quorum(ctx, node, also_down={*placed, *(each.name for each in chosen)}):
            obstacle = WaitReason(blocked.why.reason, f"{node.name} cannot go down. {blocked.why.message}")
        else:
            chosen.append(node)
    return chosen, obstacle


def _unavailable(ctx: ReconcileContext, node: Node) -> bool:
    health, change = ctx.memory.health.get(node.name), intent.power_change(ctx, node)
    if health is None or health.unhealthy or not node.holds(keys.READY) or ctx.cache.active_fence(node.name):
        return True
    return bool(change and change.active) or any(each.rolls for each in intent.holding(ctx, node))


def _names(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")
