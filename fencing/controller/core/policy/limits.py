"""Safety rules 7 and 8: the one place where a fence is allowed to act.

The engine decides one task at a time, so checking and claiming cannot race. A claim counts from the moment at which
its write is handed out, since a write whose reply is lost may still have happened.
"""

from fencing.api import keys, times
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing.controller.core.health.node_health import LIMITS
from fencing.controller.core.policy import intent, lock
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.freshness import LONGEST_GAP
from fencing.controller.core.runtime.memory import NodeHealth, WaitReason
from fencing.controller.core.runtime.steps import HandOver

_OVERRIDE = "To fence it all the same: fencing node {} --force"


def admit(
    ctx: ReconcileContext, node: Node, health: NodeHealth, fence: NodeFence | None, *, harmless: bool
) -> WaitReason | None:
    """What holds the node's fence back, if anything. A harmless fence cuts no power: the machine is off already."""
    hold = None
    if not (fence and fence.spec.force):
        asked_by_medik8s = fence is not None and fence.spec.source == "NodeHealthCheck"
        hold = lock.held_by_another(ctx, node.name, honour_medik8s=not asked_by_medik8s)
        hold = hold or intent.holds_fence(ctx, node, health, fence)
        if hold is None and not harmless:
            hold = _too_many(ctx, node, health, fence)
        hold = hold and WaitReason(hold.reason, f"{hold.message} {_OVERRIDE.format(node.name)}")
    # With no fence yet there is nothing for a successor to take up, so the fence is opened first.
    hold = hold or (_own_node(ctx, node) if fence else None)
    health.held = hold.reason if hold else ""
    return hold


def may_cut(ctx: ReconcileContext, node: Node, fence: NodeFence) -> WaitReason | None:
    """What must hold before every command, since a fence that has acted may go on trying for a long time.

    A fence that was admitted as harmless meets the limits here, should one of its devices read On after all.
    """
    if (hold := _own_node(ctx, node)) or fence.spec.force:
        return hold
    if fence.status.commands or fence.status.watchdog:
        return _quorum(ctx, node)
    hold = _too_many(ctx, node, ctx.memory.health[node.name], fence)
    return hold and WaitReason(hold.reason, f"{hold.message} {_OVERRIDE.format(node.name)}")


def _too_many(ctx: ReconcileContext, node: Node, health: NodeHealth, fence: NodeFence | None) -> WaitReason | None:
    ctx.wait_for(LIMITS)
    return (
        _storm(ctx, health)
        or _control_plane_turn(ctx, node)
        or _quorum(ctx, node)
        or _concurrency(ctx, node, health, fence)
    )


def claim(ctx: ReconcileContext, fence: NodeFence) -> None:
    ctx.memory.claims[fence.uid] = fence.metadata.resource_version


def claim_on_its_way(ctx: ReconcileContext, fence: NodeFence) -> bool:
    return ctx.memory.claims.get(fence.uid) == fence.metadata.resource_version


def _may_be_claiming(ctx: ReconcileContext, fence: NodeFence) -> bool:
    return ctx.memory.inherited.get(fence.uid) == fence.metadata.resource_version or claim_on_its_way(ctx, fence)


def _claimed(ctx: ReconcileContext, fence: NodeFence) -> bool:
    return fence.status.phase != "Pending" or _may_be_claiming(ctx, fence)


def _may_have_cut(ctx: ReconcileContext, fence: NodeFence) -> bool:
    status = fence.status
    return bool(status.commands or status.watchdog) or (status.phase == "Fencing" and _may_be_claiming(ctx, fence))


def _others(ctx: ReconcileContext, node: Node) -> list[NodeFence]:
    fences = ctx.cache.unfinished.values()
    return [fence for fence in fences if fence.spec.node_name != node.name and _claimed(ctx, fence)]


def _own_node(ctx: ReconcileContext, node: Node) -> WaitReason | None:
    if node.name != ctx.settings.node_name:
        return None
    ctx.also(HandOver())
    ctx.after(ctx.now + 1.0)
    return WaitReason(
        "OwnNode",
        f"The leader runs on {node.name}, and waits for a controller on another node to take over. "
        "Start one, if there is none.",
    )


def _storm(ctx: ReconcileContext, health: NodeHealth) -> WaitReason | None:
    if not ctx.memory.policy_health[health.policy.name].storm:
        return None
    limits = health.policy.spec.limits
    nodes = f"the nodes of policy {health.policy.name}" if health.policy.name else "the nodes that have no policy"
    extent = (
        f"Failures among {nodes} span more than {limits.max_unhealthy_domains} of {limits.topology_key}"
        if limits.topology_key
        else f"More than {limits.max_unhealthy} of {nodes} are unhealthy"
    )
    return WaitReason(
        "Storm", f"{extent}, which is a storm. It waits until enough of them recover, or it is found off."
    )


def _control_plane_turn(ctx: ReconcileContext, node: Node) -> WaitReason | None:
    members = ctx.cache.control_plane
    if node.name in members:
        for other in _others(ctx, node):
            if other.spec.node_name in members and not other.holds(keys.LEFT_OFF):
                return WaitReason(
                    "Quorum", f"One control-plane node is fenced at a time, and {other.spec.node_name} is."
                )
    return None


def _quorum(ctx: ReconcileContext, node: Node) -> WaitReason | None:
    members = ctx.cache.control_plane
    if node.name not in members:
        return None
    fenced = {other.spec.node_name for other in _others(ctx, node)}
    ready = sum(_surely_ready(ctx, name) for name in members - fenced - {node.name})
    if 2 * ready > len(members):
        return None
    ctx.after(ctx.now + 1.0)
    return WaitReason(
        "Quorum",
        f"Only {ready} of the {len(members)} control-plane nodes would stay Ready, which is no majority. "
        "It waits until more of them are.",
    )


def _surely_ready(ctx: ReconcileContext, name: str) -> bool:
    health, heartbeats = ctx.memory.health.get(name), ctx.heartbeats(name)
    if health is None or health.late_at is not None or health.silence or not ctx.cache.nodes[name].holds(keys.READY):
        return False
    # A heartbeat that a watch delivers as it catches up may be of any age.
    heard = min(heartbeats.seen, heartbeats.stored_after + LONGEST_GAP)
    return ctx.freshness.live(ctx.now) and ctx.now - heard < seconds(health.policy.spec.triggers.heartbeat_late)


def _concurrency(ctx: ReconcileContext, node: Node, health: NodeHealth, fence: NodeFence | None) -> WaitReason | None:
    limit = health.policy.spec.limits.max_concurrent
    if (fence and fence.status.all_levels_failed) or len(ctx.cache.unfinished) < limit:
        return None
    # One that is past Pending may have got there as harmless, so it still yields to those that have cut.
    placed = fence is not None and fence.status.phase != "Pending"
    known = ctx.memory.health
    places = sum(
        other.status.phase != "Released"
        and not other.status.all_levels_failed
        and (not placed or _may_have_cut(ctx, other))
        and (theirs.policy.name if (theirs := known.get(other.spec.node_name)) else other.status.policy)
        == health.policy.name
        for other in _others(ctx, node)
    )
    if places < limit:
        return None
    return WaitReason(
        "Concurrency", f"maxConcurrent is {limit}, and it waits for one of those fences to release its node."
    )


def is_last_allowed(ctx: ReconcileContext, node: Node, health: NodeHealth) -> bool:
    """Whether one more fence reaches maxFencesPerNode, so that a node that cannot recover is not rebooted for ever."""
    limit = health.policy.spec.limits.max_fences_per_node
    since = ctx.wall - seconds(limit.within)
    starts = (fence.step("Fencing") for fence in ctx.cache.fences_of(node.name) if fence.finished and fence.acted)
    return 1 + sum((times.parse(start.time) or 0) >= since for start in starts if start) >= limit.count
