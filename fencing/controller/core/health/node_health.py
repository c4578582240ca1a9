"""Which nodes are unhealthy, since when, and whether that makes a storm.

A healthy node's heartbeat does not wake this reconciler: its timer comes, finds the newer heartbeat, and is set again.

When an API server dies, the kubelets that used it fall silent while their agents answer. So a machine that answers
nobody is judged by a count that leaves such nodes out. Every other node is judged by the whole count.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from fencing.api import keys
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Node, Object
from fencing.api.pause import FencingPause, pause_of
from fencing.api.policy import FencingPolicy, Limits, policy_for
from fencing.api.requests import request_on
from fencing.api.safety import upholds
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.events import Silent
from fencing.controller.core.runtime.memory import NodeHealth, StormCount
from fencing.controller.core.runtime.reconciler import Reconciler, every_node, its_name, its_node
from fencing.controller.core.runtime.result import At, Notify, Result, SeenThrough, Wake
from fencing.controller.core.runtime.steps import Announce

LIMITS = "limits"
"""The topic that is notified when a limit may have lifted."""
_BOOTS_KEPT = 8


class _Count(NamedTuple):
    policy: FencingPolicy
    unhealthy: bool
    unanswered: bool
    domain: str


def _count(health: NodeHealth) -> _Count:
    return _Count(health.policy, health.unhealthy, health.unanswered, health.domain)


def reconcile(ctx: ReconcileContext, name: str) -> Result:
    known, node = ctx.memory.health, ctx.cache.nodes.get(name)
    health = known.get(name)
    before = _count(health) if health else None
    if node is None:
        known.pop(name, None)
        after, recheck = None, None
    else:
        if health is None or health.uid != node.uid:
            health = known[name] = _first_look(ctx, node)
        recheck = Result(
            _note_pause(ctx, node, health), _note_suspicion(ctx, health, name, _examine(ctx, node, health))
        )
        after = _count(health)
    if not (before and after and before.policy is after.policy and before[1:] == after[1:]):
        return Result(recheck, _recount(ctx, before, after), Wake("fence", name), Wake("check", name))
    return Result(recheck, Wake("fence", name) if after.unhealthy or ctx.cache.active_fence(name) else None)


def _first_look(ctx: ReconcileContext, node: Node) -> NodeHealth:
    policy = policy_for(node, ctx.cache.policies.values())
    return NodeHealth(node.uid, policy, node.boot_id, boot_seen=ctx.now, restarted=ctx.now)


@upholds("pause: waits restart")
def _note_pause(ctx: ReconcileContext, node: Node, health: NodeHealth) -> Result | None:
    before, health.pause = health.pause, pause_of(node, ctx.cache.all(FencingPause).values(), ctx.wall)
    if before and not health.pause:
        health.restarted = ctx.now
    changed = None if before is health.pause else Result(Wake("fence", node.name), Wake("assignment", node.name))
    # No later than a minute from now, since the wall clock may be set meanwhile.
    end = At(min(health.pause.ends - ctx.wall_offset + 1e-3, ctx.now + 60.0)) if health.pause else None
    return Result(changed, end) if before or health.pause else None


def _has_lease(ctx: ReconcileContext, name: str) -> bool:
    return f"{keys.KUBELET_LEASES}/{name}" in ctx.cache.leases


def _unheard(ctx: ReconcileContext, name: str, health: NodeHealth) -> bool:
    """Whether we have seen no heartbeat for heartbeatLate, even if only because we were blind."""
    late = seconds(health.policy.spec.triggers.heartbeat_late)
    return ctx.now - ctx.heartbeats(name).seen >= late and _has_lease(ctx, name)


def _examine(ctx: ReconcileContext, node: Node, health: NodeHealth) -> SeenThrough | None:
    name = node.name
    health.policy = policy_for(node, ctx.cache.policies.values())
    spec = health.policy.spec
    if health.boot_id != node.boot_id:
        if node.boot_id not in health.ended_boots:  # After a restore of etcd the Node may go back to one.
            health.ended_boots = (*health.ended_boots, health.boot_id)[-_BOOTS_KEPT:]
        health.boot_id, health.silence = node.boot_id, None
        health.boot_seen = health.restarted = ctx.now
    health.was_ready = health.was_ready or node.holds(keys.READY)
    _note_shutdown(node, health)

    fence = ctx.cache.active_fence(name)
    # A standby gets no `RestartWaits`, so it goes by what it sees of the leader's work.
    was_in_hand, health.in_hand = health.in_hand, bool(fence or node.holds(keys.MAINTENANCE_IN_PROGRESS))
    if was_in_hand and not health.in_hand:
        health.restarted = ctx.now

    if health.term != ctx.memory.term:
        health.term = ctx.memory.term
        # Our watch may have missed an announcement that an earlier leader has stored.
        if not (health.shutdown_boot or node.holds(keys.READY)):
            health.shutdown_boot = None
        # A node that an earlier leader found unwell stays so until we hear from it.
        if health.late_at is None and node.holds(keys.TRIAGED) and _unheard(ctx, name, health):
            health.late_at = ctx.now
    if health.late_at is not None and ctx.heartbeats(name).seen >= health.late_at:
        health.late_at = None
    due = max(ctx.silent_since(name), health.boot_seen) + seconds(spec.triggers.heartbeat_late)
    recheck = SeenThrough(due) if health.late_at is None and _has_lease(ctx, name) else None
    if recheck and ctx.seen_through(due):
        health.late_at = ctx.now

    # By type, so that a condition that moves from one bad value to another keeps its start.
    bad = spec.bad_conditions(node)
    if bad or health.bad_since:
        health.bad_since = {trigger.type: health.bad_since.get(trigger.type, ctx.now) for trigger in bad}

    requested = fence.spec.source != "Retirement" if fence else request_on(node) is not None
    reported = _reported_silence(ctx, node, health)
    silent = reported and (reported.kernel_silent or not reported.needs_late_heartbeat)
    unwell = requested or bad or health.late_at is not None or silent
    health.unhealthy = bool(unwell) and not _stopped_by_planned_work(ctx, node, fence)
    answers = name in ctx.memory.observed.answering and not (reported and reported.kernel_silent)
    health.unanswered = health.unhealthy and (requested or not answers)
    key = spec.limits.topology_key
    health.domain = node.metadata.labels.get(key, f"/{name}") if key else ""
    return recheck


def _stopped_by_planned_work(ctx: ReconcileContext, node: Node, fence: NodeFence | None) -> bool:
    """Such a node counts towards no storm, so a roll holds back no fence of a node that really fails."""
    if fence:
        return fence.spec.source == "Drill"
    life = ctx.cache.all(NodeLifecycle).get(node.name)
    return life is not None and life.switched_by_us and life.belongs_to(node)


def _if_switched(cache: ClusterCache, old: NodeLifecycle | None, new: NodeLifecycle | None) -> Iterable[str]:
    changed = bool(old and old.switched_by_us) != bool(new and new.switched_by_us)
    return its_name(cache, old, new) if changed else ()


def _note_suspicion(ctx: ReconcileContext, health: NodeHealth, name: str, late: SeenThrough | None) -> Result:
    """A suspect's devices are read ahead of any decision. A kubelet renews after a quarter of its Lease's duration."""
    lease = ctx.cache.leases.get(f"{keys.KUBELET_LEASES}/{name}")
    overdue = ctx.silent_since(name) + ((lease and lease.spec.lease_duration_seconds) or 40) / 4 + 1.0
    missed = lease is not None and ctx.seen_through(overdue)
    was, health.suspect = health.suspect, missed or health.silence is not None
    soonest = SeenThrough(min(overdue, late.instant)) if late and not missed else late
    suspension = Wake("suspension", name) if was or health.suspect else None
    return Result(soonest, Wake("check", name) if was != health.suspect else None, suspension)


def _note_shutdown(node: Node, health: NodeHealth) -> None:
    """The node controller overwrites the kubelet's announcement, so only a Ready node has taken it back."""
    ready = node.condition(keys.READY)
    if node.holds(keys.SHUTTING_DOWN) or (ready and "shutting down" in ready.message.lower()):
        health.shutdown_boot = node.boot_id
    elif ready and ready.holds:
        health.shutdown_boot = ""


def note_recovery(ctx: ReconcileContext, obj: Object) -> bool:
    """Takes every version of a Node that the watch reports, since the next may replace it before it is reconciled."""
    if not (isinstance(obj, Node) and (health := ctx.memory.health.get(obj.name))):
        return False
    _note_shutdown(obj, health)
    if not health.bad_since:
        return False
    recovered = health.bad_since.keys() - {each.type for each in health.policy.spec.bad_conditions(obj)}
    health.bad_since = {name: since for name, since in health.bad_since.items() if name not in recovered}
    return bool(recovered)


def silence_of(ctx: ReconcileContext, node: Node, health: NodeHealth) -> Silent | None:
    """The witnesses' report that the machine is silent, if nothing speaks against it."""
    silence = _reported_silence(ctx, node, health)
    return None if silence and silence.needs_late_heartbeat and health.late_at is None else silence


def _reported_silence(ctx: ReconcileContext, node: Node, health: NodeHealth) -> Silent | None:
    said = health.silence
    return said if said and said.boot_id == node.boot_id and ctx.heartbeats(node.name).seen <= said.through else None


def answers_nobody(ctx: ReconcileContext, node: Node, health: NodeHealth) -> bool:
    silence = silence_of(ctx, node, health)
    return silence is not None and silence.kernel_silent


@upholds("7: whose storm")
def storm_count(ctx: ReconcileContext, node: Node) -> StormCount:
    """The count by which this node is judged."""
    health = ctx.memory.health[node.name]
    counts = ctx.memory.policy_health[health.policy.name]
    return counts.unanswered if answers_nobody(ctx, node, health) else counts


@upholds("6: the storm count reaches back")
def storm_may_be_hidden(ctx: ReconcileContext, policy: FencingPolicy) -> bool:
    """Whether it would be a storm if the nodes that we have not heard from while we were blind had failed too."""
    answering = ctx.memory.observed.answering
    domains = Counter(
        health.domain
        for name, health in ctx.memory.health.items()
        if health.policy.name == policy.name
        if health.unanswered or (name not in answering and _unheard(ctx, name, health))
    )
    return _is_storm(
        StormCount(domains.total(), domains), policy.spec.limits, ctx.memory.policy_health[policy.name].nodes
    )


def _recount(ctx: ReconcileContext, before: _Count | None, after: _Count | None) -> Result:
    for entry, sign in ((before, -1), (after, 1)):
        if entry:
            whole = ctx.memory.policy_health[entry.policy.name]
            whole.nodes += sign
            for counts, counted in ((whole, entry.unhealthy), (whole.unanswered, entry.unanswered)):
                if counted:
                    counts.unhealthy += sign
                    counts.domains[entry.domain] += sign
                    if not counts.domains[entry.domain]:
                        del counts.domains[entry.domain]
    policies = [ctx.cache.policies.get(entry.policy.name, entry.policy) for entry in (before, after) if entry]
    return Result(*(Result(_judge_storm(ctx, policy), Wake("policy", policy.name)) for policy in policies))


def _is_storm(counts: StormCount, limits: Limits, nodes: int) -> bool:
    if limits.topology_key:
        return counts.unhealthy > 1 and len(counts.domains) > limits.max_unhealthy_domains
    return counts.unhealthy > max(1, limits.tolerated(nodes))


def _judge_storm(ctx: ReconcileContext, policy: FencingPolicy) -> Result | None:
    whole, lifted = ctx.memory.policy_health[policy.name], None
    was_storm = whole.storm
    for counts in (whole, whole.unanswered):
        if counts.storm != (storm := _is_storm(counts, policy.spec.limits, whole.nodes)):
            counts.storm, counts.storm_ended, lifted = storm, counts.storm_ended if storm else ctx.now, Notify(LIMITS)
    count = f"{whole.unhealthy} of the {whole.nodes} nodes of policy {policy.name} are unhealthy"
    said = ("Storm", f"{count}, so it holds back.") if whole.storm else ("StormOver", f"{count}. Waits start again.")
    changed = policy.name and whole.storm != was_storm
    return Result(lifted, Announce((policy,), *said, warning=whole.storm) if changed else None)


RECONCILER = Reconciler(
    "health",
    reconcile,
    {
        Node: its_name,
        NodeFence: its_node,
        NodeLifecycle: _if_switched,
        FencingPolicy: every_node,
        FencingPause: every_node,
    },
    observes=True,
)
