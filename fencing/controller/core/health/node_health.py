"""Which nodes are unhealthy, since when, and whether that makes a storm.

A healthy node's heartbeat does not wake this reconciler: its timer comes, finds the newer heartbeat, and is set again.
"""

from fencing.api import keys
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.objects import Node, Object
from fencing.api.policy import FencingPolicy, policy_for
from fencing.api.requests import request_on
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.events import Silent
from fencing.controller.core.runtime.memory import NodeHealth
from fencing.controller.core.runtime.reconciler import Reconciler, every_node, its_name, its_node
from fencing.controller.core.runtime.result import Notify, Result, SeenThrough, Wake
from fencing.controller.core.runtime.steps import Announce

LIMITS = "limits"
"""The topic that is notified when a limit may have lifted."""


def reconcile(ctx: ReconcileContext, name: str) -> Result:
    known, node = ctx.memory.health, ctx.cache.nodes.get(name)
    health = known.get(name)
    before = (health.policy, health.unhealthy, health.domain) if health else None
    if node is None:
        known.pop(name, None)
        after, recheck = None, None
    else:
        if health is None or health.uid != node.uid:
            health = known[name] = _first_look(ctx, node)
        recheck = _note_suspicion(ctx, health, name, _examine(ctx, node, health))
        after = (health.policy, health.unhealthy, health.domain)
    if not (before and after and before[0] is after[0] and before[1:] == after[1:]):
        return Result(recheck, _recount(ctx, before, after), Wake("fence", name), Wake("check", name))
    return Result(recheck, Wake("fence", name) if after[1] or ctx.cache.active_fence(name) else None)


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


def _examine(ctx: ReconcileContext, node: Node, health: NodeHealth) -> SeenThrough | None:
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
    recheck = SeenThrough(due) if health.late_at is None and _has_lease(ctx, node) else None
    if recheck and ctx.seen_through(due):
        health.late_at = ctx.now

    # By type, so that a condition that moves from one bad value to another keeps its start.
    bad = spec.bad_conditions(node)
    if bad or health.bad_since:
        health.bad_since = {trigger.type: health.bad_since.get(trigger.type, ctx.now) for trigger in bad}

    fence = ctx.cache.active_fence(name)
    requested = fence.spec.source != "Retirement" if fence else request_on(node) is not None
    reported = _reported_silence(ctx, node, health)
    silent = reported and (reported.kernel_silent or not reported.needs_late_heartbeat)
    health.unhealthy = bool(requested or bad or health.late_at is not None or silent)
    key = spec.limits.topology_key
    health.domain = node.metadata.labels.get(key, f"/{name}") if key else ""
    return recheck


def _note_suspicion(ctx: ReconcileContext, health: NodeHealth, name: str, late: SeenThrough | None) -> Result:
    """A suspect's devices are read ahead of any decision. A kubelet renews after a quarter of its Lease's duration."""
    lease = ctx.cache.leases.get(f"{keys.KUBELET_LEASES}/{name}")
    overdue = ctx.silent_since(name) + ((lease and lease.spec.lease_duration_seconds) or 40) / 4 + 1.0
    missed = lease is not None and ctx.seen_through(overdue)
    was, health.suspect = health.suspect, missed or health.silence is not None
    soonest = SeenThrough(min(overdue, late.instant)) if late and not missed else late
    return Result(soonest, Wake("check", name) if was != health.suspect else None)


def note_recovery(ctx: ReconcileContext, obj: Object) -> bool:
    """Takes every version of a Node that the watch reports, since the next may replace it before it is reconciled."""
    if not (isinstance(obj, Node) and (health := ctx.memory.health.get(obj.name)) and health.bad_since):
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


_Count = tuple[FencingPolicy, bool, str] | None


def _recount(ctx: ReconcileContext, before: _Count, after: _Count) -> Result:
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
    policies = [ctx.cache.policies.get(entry[0].name, entry[0]) for entry in (before, after) if entry]
    return Result(*(Result(_judge_storm(ctx, policy), Wake("policy", policy.name)) for policy in policies))


def _judge_storm(ctx: ReconcileContext, policy: FencingPolicy) -> Result | None:
    counts, limits = ctx.memory.policy_health[policy.name], policy.spec.limits
    if limits.topology_key:
        too_many = len(counts.domains) > limits.max_unhealthy_domains
    else:
        too_many = counts.unhealthy > limits.tolerated(counts.nodes)
    storm = too_many and counts.unhealthy > 1
    if storm == counts.storm:
        return None
    counts.storm, counts.storm_ended = storm, counts.storm_ended if storm else ctx.now
    count = f"{counts.unhealthy} of the {counts.nodes} nodes of policy {policy.name} are unhealthy"
    said = ("Storm", f"{count}, so it holds back.") if storm else ("StormOver", f"{count}. Waits start again.")
    news = Announce((policy,), *said, warning=storm) if policy.name and ctx.memory.began < ctx.now else None
    return Result(Notify(LIMITS), news)


RECONCILER = Reconciler("health", reconcile, {Node: its_name, NodeFence: its_node, FencingPolicy: every_node})
