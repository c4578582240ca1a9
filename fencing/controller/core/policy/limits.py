"""Safety rules 7 and 8: the one place where a fence is allowed to act.

The engine decides one task at a time, so checking and claiming cannot race. A `Claim` counts from the moment at which
its write is handed out. A task that depends on these limits asks for `OnTopic(LIMITS)`.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from fencing.api import keys, quorum, times
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.health import node_health
from fencing.controller.core.policy import intent, lock
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.freshness import LONGEST_GAP
from fencing.controller.core.runtime.result import At, Blocked, Result
from fencing.controller.core.runtime.steps import HandOver

KUBELET_REPORTS_WITHIN = 60.0  # it takes up to 45 s to leave a dead API server, and checks its Node every 10 s


@dataclass
class _PlannedClaims:
    """By node: its NodeLifecycle's version, on which a write that starts a planned power change may be on its way."""

    versions: dict[str, str] = field(default_factory=dict)


def admit(ctx: ReconcileContext, node: Node, fence: NodeFence | None, *, harmless: bool) -> Blocked | None:
    """What holds the node's fence back, if anything. A harmless fence cuts no power: the machine is off already."""
    blocked = None
    if not (fence and fence.spec.force):
        asked_by_medik8s = fence is not None and fence.spec.source == "NodeHealthCheck"
        blocked = lock.held_by_another(ctx, node.name, honour_medik8s=not asked_by_medik8s)
        blocked = blocked or intent.holds_fence(ctx, node, fence) or (None if harmless else _too_many(ctx, node, fence))
    # With no fence yet there is nothing for a successor to take up, so the fence is opened first.
    return _with_override(blocked, node) or (_own_node(ctx, node) if fence else None)


def may_cut(ctx: ReconcileContext, node: Node, fence: NodeFence) -> Blocked | None:
    """What must hold before every command, since a fence that has acted may go on trying for a long time.

    A fence that was admitted as harmless meets the limits here, should one of its devices read On after all.
    """
    if (blocked := _own_node(ctx, node) or _boot_has_ended(ctx, node)) or fence.spec.force:
        return blocked
    return _quorum(ctx, node) if fence.touched_machine else _with_override(_too_many(ctx, node, fence), node)


@upholds("planned: quorum and our own node")
def may_shut_down(ctx: ReconcileContext, node: Node) -> Blocked | None:
    """What must hold before planned work sends a shutdown or an Off."""
    return planned_quorum(ctx, node) or _own_node(ctx, node) or _boot_has_ended(ctx, node)


def planned_quorum(ctx: ReconcileContext, node: Node, also_down: Collection[str] = ()) -> Blocked | None:
    """Planned work can wait, so it also counts as down a node that someone has been invited to reboot."""
    if not node.control_plane:
        return None
    claims, going = ctx.memory.part(_PlannedClaims).versions, set(also_down)
    for other in ctx.cache.control_plane.values():
        if life := intent.lifecycle_of(ctx, other):
            invited = life.status.power is not None and life.status.power.state == "AwaitingAdmin"
            going |= {other.name} if invited or claims.get(other.name) == life.metadata.resource_version else set()
    return _quorum(ctx, node, going)


def claim_for_planned_work(ctx: ReconcileContext, life: NodeLifecycle) -> None:
    if life.name in ctx.cache.control_plane:
        ctx.memory.part(_PlannedClaims).versions[life.name] = life.metadata.resource_version


@upholds("7: planned work counts against quorum")
def _being_shut_down(ctx: ReconcileContext, node: Node) -> bool:
    """It looks Ready for a while after its power has gone. A drill's node is counted by its fence."""
    change = intent.power_change(ctx, node)
    if change is None or not change.active or change.state in ("AwaitingAdmin", "Drilling"):
        return False
    return change.boot_id == node.boot_id or change.state in ("Asking", "ShuttingDown", "Cutting")


def _with_override(blocked: Blocked | None, node: Node) -> Blocked | None:
    advice = f"To fence it all the same: fencing node {node.name} --force"
    return blocked and Blocked(WaitReason(blocked.why.reason, f"{blocked.why.message} {advice}"), blocked.result)


def _too_many(ctx: ReconcileContext, node: Node, fence: NodeFence | None) -> Blocked | None:
    return _storm(ctx, node) or _control_plane_turn(ctx, node) or _quorum(ctx, node) or _concurrency(ctx, node, fence)


def claim_on_its_way(ctx: ReconcileContext, fence: NodeFence) -> bool:
    return ctx.memory.claims.get(fence.uid) == fence.metadata.resource_version


def _may_be_claiming(ctx: ReconcileContext, fence: NodeFence) -> bool:
    return ctx.memory.inherited.get(fence.uid) == fence.metadata.resource_version or claim_on_its_way(ctx, fence)


def _may_have_cut(ctx: ReconcileContext, fence: NodeFence) -> bool:
    return fence.touched_machine or (fence.status.phase == "Fencing" and _may_be_claiming(ctx, fence))


def _others(ctx: ReconcileContext, node: Node) -> list[NodeFence]:
    """The fences of other nodes that have been admitted."""
    fences = (fence for fence in ctx.cache.unfinished.values() if fence.spec.node_name != node.name)
    return [fence for fence in fences if fence.status.phase != "Pending" or _may_be_claiming(ctx, fence)]


@upholds("8: own node")
def _own_node(ctx: ReconcileContext, node: Node) -> Blocked | None:
    if node.name != ctx.settings.node_name:
        return None
    why = f"The leader runs on {node.name}, and waits for a controller on another node to take over."
    return Blocked(WaitReason("OwnNode", f"{why} Start one, if there is none."), Result(HandOver(), At(ctx.now + 1.0)))


def _boot_has_ended(ctx: ReconcileContext, node: Node) -> Blocked | None:
    """Safety rule 2: a restore of etcd can bring back a Node's earlier boot ID, along with the fence of that boot."""
    health = ctx.memory.health[node.name]
    end = max(health.boot_seen, ctx.freshness.since) + KUBELET_REPORTS_WITHIN
    if not node.boot_id or node.boot_id not in health.ended_boots or ctx.seen_through(end):
        return None
    why = (
        f"{node.name} names a boot that we have seen end, as after a restore of etcd. Its kubelet may yet correct that."
    )
    return Blocked(WaitReason("BootEnded", why), Result(At(ctx.now + 1.0)))


@upholds("7: storm")
def _storm(ctx: ReconcileContext, node: Node) -> Blocked | None:
    policy = ctx.memory.health[node.name].policy
    if not node_health.storm_count(ctx, node).storm:
        return None
    limits = policy.spec.limits
    nodes = f"the nodes of policy {policy.name}" if policy.name else "the nodes that have no policy"
    extent = f"More than {limits.max_unhealthy} of {nodes} are unhealthy"
    if limits.topology_key:
        extent = f"Failures among {nodes} span more than {limits.max_unhealthy_domains} of {limits.topology_key}"
    why = f"{extent}, which is a storm. It waits until enough of them recover, or it is found off."
    return Blocked(WaitReason("Storm", why))


@upholds("7: control-plane turns")
def _control_plane_turn(ctx: ReconcileContext, node: Node) -> Blocked | None:
    for other in _others(ctx, node) if node.control_plane else ():
        if other.spec.node_name in ctx.cache.control_plane and not other.holds(keys.LEFT_OFF):
            why = f"One control-plane node is fenced at a time, and {other.spec.node_name} is."
            return Blocked(WaitReason("Quorum", why))
    return None


@upholds("7: quorum")
def _quorum(ctx: ReconcileContext, node: Node, also_down: Collection[str] = ()) -> Blocked | None:
    fenced = {other.spec.node_name for other in _others(ctx, node)}
    members = ctx.cache.control_plane.values()
    dead = node.control_plane and node_health.answers_nobody(ctx, node, ctx.memory.health[node.name])
    answering = ctx.memory.observed.answering if dead else ()

    def stays(other: Node) -> bool:
        if other.name in fenced or other.name in also_down or _being_shut_down(ctx, other):
            return False
        return _surely_ready(ctx, other, agent_will_do=other.name in answering)

    if lost := quorum.shortfall(node, members, stays):
        return Blocked(WaitReason("Quorum", f"{lost} It waits until more of them are."), Result(At(ctx.now + 1.0)))
    return None


def _surely_ready(ctx: ReconcileContext, node: Node, *, agent_will_do: bool) -> bool:
    """A kubelet that used the dead machine's API server is silent for a while, and its agent then speaks for it."""
    health, heartbeats = ctx.memory.health.get(node.name), ctx.heartbeats(node.name)
    if health is None or health.silence or not node.holds(keys.READY) or not ctx.freshness.live(ctx.now):
        return False
    # A heartbeat that a watch delivers as it catches up may be of any age.
    heard = min(heartbeats.seen, heartbeats.stored_after + LONGEST_GAP)
    in_time = ctx.now - heard < seconds(health.policy.spec.triggers.heartbeat_late)
    return agent_will_do or (health.late_at is None and in_time)


@upholds("7: concurrency")
def _concurrency(ctx: ReconcileContext, node: Node, fence: NodeFence | None) -> Blocked | None:
    known = ctx.memory.health
    policy = known[node.name].policy
    limit = policy.spec.limits.max_concurrent
    if (fence and fence.status.all_levels_failed) or len(ctx.cache.unfinished) < limit:
        return None
    # One that is past Pending may have got there as harmless, so it still yields to those that have cut.
    placed = fence is not None and fence.status.phase != "Pending"
    places = sum(
        other.status.phase != "Released"
        and not other.status.all_levels_failed
        and (not placed or _may_have_cut(ctx, other))
        and (theirs.policy.name if (theirs := known.get(other.spec.node_name)) else other.status.policy) == policy.name
        for other in _others(ctx, node)
    )
    why = f"maxConcurrent is {limit}, and it waits for one of those fences to release its node."
    return None if places < limit else Blocked(WaitReason("Concurrency", why))


@upholds("7: repeats")
def is_last_allowed(ctx: ReconcileContext, node: Node) -> bool:
    """Whether one more fence reaches maxFencesPerNode, so that a node that cannot recover is not rebooted for ever."""
    limit = ctx.memory.health[node.name].policy.spec.limits.max_fences_per_node
    since = ctx.wall - seconds(limit.within)
    real = (fence for fence in ctx.cache.fences_of(node.name) if fence.spec.source != "Drill")
    starts = (fence.step("Fencing") for fence in real if fence.finished and fence.acted)
    return 1 + sum((times.parse(start.time) or 0) >= since for start in starts if start) >= limit.count
