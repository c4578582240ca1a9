"""A policy's status: how many nodes it covers, how many are unhealthy, and whether it is holding back."""

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.policy import FencingPolicy, PolicyStatus
from fencing.api.schema import with_conditions
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import PolicyHealth
from fencing.controller.core.runtime.reconciler import Reconciler, its_name
from fencing.controller.core.runtime.result import NOTHING, Result
from fencing.controller.core.runtime.steps import UpdateStatus


def report(ctx: ReconcileContext, name: str) -> Result:
    policy = ctx.cache.policies.get(name)
    if policy is None:
        return NOTHING
    counts = ctx.memory.policy_health.get(name) or PolicyHealth()
    flaw, lost = policy.spec.flaw, policy.spec.lost_triggers
    storm = "Too many nodes are unhealthy at once. They are triaged, and fenced only if found off."
    conditions = (
        (keys.POLICY_VALID, not flaw, "Invalid" if flaw else "Valid", flaw),
        (keys.HOLDING_BACK, counts.storm, *(("Storm", storm) if counts.storm else ("WithinLimits", ""))),
        (keys.COVERS_READY, not lost, "DefaultTriggersLost" if lost else "Covered", lost),
    )
    merged = with_conditions(policy.status.conditions, conditions, ctx.wall)
    status = PolicyStatus(policy.metadata.generation, counts.nodes, counts.unhealthy, counts.storm, merged)
    return Result(None if status == policy.status else UpdateStatus(replace(policy, status=status)))


RECONCILER = Reconciler("policy", report, {FencingPolicy: its_name})
