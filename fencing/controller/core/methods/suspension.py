"""Suspending the Lease of an agent that its witnesses miss, so that the watchdog's wait overlaps the trigger's.

A suspension is no act of fencing, and needs no admission. It only stops a read of the Lease from counting as the
agent's proof: witnesses go on vouching, and an agent that reads it lifts it with one write. It gives us an instant
after which the agent had no proof from the API server. `watchdog` uses that if a revocation finds it in force.
"""

import math
from dataclasses import dataclass, field

from fencing.api import agent_lease, keys, readiness, times
from fencing.api.agent_lease import AgentLease
from fencing.api.objects import Lease
from fencing.api.safety import upholds
from fencing.controller.core.health import node_health
from fencing.controller.core.policy import lock
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.reconciler import Reconciler
from fencing.controller.core.runtime.result import NOTHING, Result
from fencing.controller.core.runtime.steps import Update


@dataclass
class _Seen:
    """By node: which suspension its Lease holds, and when this controller first saw it. It was stored before then."""

    at: dict[str, tuple[tuple[str, str], float]] = field(default_factory=dict)


def reconcile(ctx: ReconcileContext, name: str) -> Result:
    lease, seen = ctx.cache.agent_lease(name), ctx.memory.observed.part(_Seen).at
    stored = lease is not None and keys.SUSPENSION in lease.metadata.annotations
    if lease is None or not stored:
        seen.pop(name, None)
    elif name not in seen or seen[name][0] != _identity(lease):
        seen[name] = _identity(lease), ctx.now
    if lease is None or lease.deleting or keys.REVOKED_BOOT in lease.metadata.annotations:
        return NOTHING
    health = ctx.memory.health.get(name)
    if health is None or health.silence is None:
        return Result(Update(agent_lease.clear_suspension(lease)) if stored else None, urgent=False)
    # One that the agent has lifted stays until the silence ends, so that its reads are not spoilt again and again.
    if stored or not _is_due(ctx, name, agent := AgentLease.parse(lease)):
        return NOTHING
    return Result(Update(agent_lease.suspend(lease, agent.report, times.micro_stamp(ctx.wall))))


def _is_due(ctx: ReconcileContext, name: str, agent: AgentLease) -> bool:
    node, health = ctx.cache.nodes.get(name), ctx.memory.health[name]
    if node is None or not node_health.answers_nobody(ctx, node, health) or node_health.storm_count(ctx, node).storm:
        return False
    armed = not readiness.watchdog_problem(agent, node.boot_id) and agent.assignment and not agent.assignment.hold
    return bool(armed) and _can_bear_it(agent)


@upholds("1: suspend only an agent that knows how")
def _can_bear_it(agent: AgentLease) -> bool:
    """An agent of release 1 would go on counting its reads. One with no witnesses has no other proof to live on."""
    return agent.report.suspendable and bool(agent.witnesses)


def _identity(lease: Lease) -> tuple[str, str]:
    return lease.uid, lease.metadata.annotations.get(keys.SUSPENSION, "")


@upholds("1: the wait runs from the suspension")
def in_force_since(ctx: ReconcileContext, name: str) -> float:
    """No read that the agent has sent since this instant was proof. It is inf if its Lease is not suspended.

    While our watch was broken, the agent may have lifted the suspension and a restore of etcd brought it back.
    """
    lease, seen = ctx.cache.agent_lease(name), ctx.memory.observed.part(_Seen).at.get(name)
    if lease is None or seen is None or seen[0] != _identity(lease) or not AgentLease.parse(lease).suspended:
        return math.inf
    return max(seen[1], ctx.freshness.since)


def earliest_deadline(ctx: ReconcileContext, name: str) -> float:
    """When the watchdog would give proof if no witness has vouched since the suspension, or inf."""
    lease, since = ctx.cache.agent_lease(name), in_force_since(ctx, name)
    return since + AgentLease.parse(lease).wait() if lease and since < math.inf else math.inf


RECONCILER = Reconciler("suspension", reconcile, {Lease: lock.node_of_lease}, urgent=True, observes=True)
