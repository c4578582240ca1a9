"""A policy's status: how many nodes it covers, how many are unhealthy, and whether it is holding back."""

import re

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.policy import FencingPolicy, PolicySpec, PolicyStatus
from fencing.api.schema import with_conditions
from fencing.controller.core.runtime.context import ReconcileContext, Reconciler, its_name
from fencing.controller.core.runtime.memory import PolicyHealth
from fencing.controller.core.runtime.steps import Step, UpdateStatus

_LABEL_KEY = re.compile(r"([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)


def report(ctx: ReconcileContext, name: str) -> Step | None:
    policy = ctx.cache.policies.get(name)
    if policy is None:
        return None
    counts = ctx.memory.policy_health.get(name) or PolicyHealth()
    flaw = _flaw(policy.spec)
    storm = "Too many nodes are unhealthy at once. They are triaged, and fenced only if found off."
    conditions = (
        (keys.POLICY_VALID, not flaw, "Invalid" if flaw else "Valid", flaw),
        (keys.HOLDING_BACK, counts.storm, *(("Storm", storm) if counts.storm else ("WithinLimits", ""))),
    )
    status = PolicyStatus(
        policy.metadata.generation,
        counts.nodes,
        counts.unhealthy,
        counts.storm,
        with_conditions(policy.status.conditions, conditions, ctx.wall),
    )
    return None if status == policy.status else UpdateStatus(replace(policy, status=status))


def _flaw(spec: PolicySpec) -> str:
    """What is wrong with a policy that the API server has accepted."""
    for key in [*spec.node_selector.keys, *filter(None, [spec.limits.topology_key])]:
        if not _LABEL_KEY.fullmatch(key):
            return f"{key[:80]!r} is not a label key, so no node can carry it. Correct it."
    pairs = [f"{trigger.type}={trigger.status}" for trigger in spec.triggers.conditions]
    twice = next((pair for pair in pairs if pairs.count(pair) > 1), "")
    return twice and f"The trigger {twice} stands twice, and the shorter wait holds. Remove one."


RECONCILER = Reconciler("policy", report, {FencingPolicy: its_name})
