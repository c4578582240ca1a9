"""Who is unhealthy, since when, and whether that makes a storm.

It is decided before anything else, so nodes that fail together are all counted before the first can be fenced.
A healthy node's heartbeat does not wake it: its timer comes, finds the newer heartbeat, and is set again.
"""

from fencing.api import keys
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing.api.policy import ConditionTrigger, FencingPolicy, policy_for
from fencing.controller.core.policy import marks
from fencing.controller.core.runtime.context import ReconcileContext, Reconciler, every_node, its_name, its_node
from fencing.controller.core.runtime.events import Silent
from fencing.controller.core.runtime.memory import NodeHealth
from fencing.controller.core.runtime.steps import Announce

LIMITS = "limits"
"""The topic that is notified when a limit may have lifted."""


def reconcile(ctx: ReconcileContext, name: str) -> None:
    known, node = ctx.memory.health, ctx.cache.nodes.get(name)
    health = known.get(name)
    before = (health.policy, health.unhealthy, health.domain) if health else None
    if node is None:
        known.pop(name, None)
        after = None
    else:
        if health is None or health.uid != node.uid:
            health = known[name] = _first_look(ctx, node)
        _examine(ctx, node, health)
        after = (health.policy, health.unhealthy, health.domain)
    if not (before and after and before[0] is after[0] and before[1:] == after[1:]):
        _recount(ctx, before, after)
        ctx.wake("fence", name)
        ctx.wake("check", name)
    elif after[1] or ctx.cache.active_fence(name):
        ctx.wake("fence", name)


def _first_look(ctx: ReconcileContext, node: Node) -> NodeHealth:
    policy = policy_for(node, ctx.cache.policies.values())
    health = NodeHealth(node.uid, policy, node.boot_id, boot_seen=ctx.now, restarted=ctx.now)
    # A node that an earlier leader found unwell stays so until we hear from it.
    unheard = ctx.now - ctx.heartbeats(node.name).seen >= seconds(policy.spec.triggers.heartbeat_late)
    if unheard and node.holds(keys.TRIAGED) and _has_lease(ctx, node):
        health.late_at = ctx.now
    return health


def _has_lease(ctx: ReconcileContext, node: Node) -> bool:
    return f"{keys.KUBELET_LEASES}/{node.name}" in ctx.cache.leases


def _examine(ctx: ReconcileContext, node: Node, health: NodeHealth) -> None:
    name = node.name
    health.policy = policy_for(node, ctx.cache.policies.values())
    spec = health.policy.spec
    if health.boot_id != node.boot_id:
        health.boot_id, health.silence = node.boot_id, None
        health.boot_seen = health.restarted = ctx.now
    health.was_ready = health.was_ready or node.holds(keys.READY)

    if health.late_at is not None and ctx.heartbeats(name).seen >= health.late_at:
        health.late_at = None
    due = max(ctx.silent_since(name), health.boot_seen) + seconds(spec.triggers.heartbeat_late)
    if health.late_at is None and _has_lease(ctx, node) and ctx.seen_through(due):
        health.late_at = ctx.now

    # By type, so that a condition that moves from one bad value to another keeps its start.
    bad = bad_conditions(node, health)
    if bad or health.bad_since:
        health.bad_since = {trigger.type: health.bad_since.get(trigger.type, ctx.now) for trigger in bad}

    fence = ctx.cache.active_fence(name)
    requested = fence.spec.source != "Retirement" if fence else marks.request_on(node) is not None
    silent = silence_of(ctx, node, health) or (
        health.silence and health.silence.kernel_silent and _stands(ctx, node, health)
    )
    health.unhealthy = bool(requested or bad or health.late_at is not None or silent)
    key = spec.limits.topology_key
    health.domain = node.metadata.labels.get(key, f"/{name}") if key else ""


def bad_conditions(node: Node, health: NodeHealth) -> list[ConditionTrigger]:
    return [
        trigger
        for trigger in health.policy.spec.triggers.conditions
        if (condition := node.condition(trigger.type)) and condition.status.lower() == trigger.status.lower()
    ]


def silence_of(ctx: ReconcileContext, node: Node, health: NodeHealth) -> Silent | None:
    """The witnesses' report that the machine is silence, if nothing speaks against it."""
    silence = _stands(ctx, node, health)
    return None if silence and silence.needs_late_heartbeat and health.late_at is None else silence


def _stands(ctx: ReconcileContext, node: Node, health: NodeHealth) -> Silent | None:
    silence = health.silence
    return (
        silence
        if silence and silence.boot_id == node.boot_id and ctx.heartbeats(node.name).seen <= silence.through
        else None
    )


_Count = tuple[FencingPolicy, bool, str] | None


def _recount(ctx: ReconcileContext, before: _Count, after: _Count) -> None:
    policy_health = ctx.memory.policy_health
    for entry, sign in ((before, -1), (after, 1)):
        if entry:
            policy, unhealthy, domain = entry
            counts = policy_health[policy.name]
            counts.nodes += sign
            if unhealthy:
                counts.unhealthy += sign
                counts.domains[domain] += sign
                if not counts.domains[domain]:
                    del counts.domains[domain]
    for entry in (before, after):
        if entry:
            _judge_storm(ctx, ctx.cache.policies.get(entry[0].name, entry[0]))


def _judge_storm(ctx: ReconcileContext, policy: FencingPolicy) -> None:
    counts, limits = ctx.memory.policy_health[policy.name], policy.spec.limits
    if limits.topology_key:
        too_many = len(counts.domains) > limits.max_unhealthy_domains
    else:
        too_many = counts.unhealthy > limits.tolerated(counts.nodes)
    storm = too_many and counts.unhealthy > 1
    if storm != counts.storm:
        counts.storm = storm
        ctx.notify(LIMITS)
        if not storm:
            counts.storm_ended = ctx.now
        if policy.name and ctx.memory.began < ctx.now:
            count = f"{counts.unhealthy} of the {counts.nodes} nodes of policy {policy.name} are unhealthy"
            news = ("Storm", f"{count}, so it holds back.") if storm else ("StormOver", f"{count}. Waits start again.")
            ctx.also(Announce((policy,), *news, warning=storm))
    ctx.wake("policy", policy.name)


RECONCILER = Reconciler("health", reconcile, {Node: its_name, NodeFence: its_node, FencingPolicy: every_node})
