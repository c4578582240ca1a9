"""A node that has no fence: marking it while the policy waits, and opening a fence when one is due or asked for."""

import hashlib
from typing import NamedTuple

from fencing.api import keys
from fencing.api.fence import FenceSpec, NodeFence, Source
from fencing.api.objects import Meta, Node
from fencing.controller.core.health import device_checks, devices
from fencing.controller.core.methods import watchdog
from fencing.controller.core.policy import intent, limits, marks, triggers
from fencing.controller.core.policy.marks import Marks
from fencing.controller.core.runtime.context import WATCH_CAUGHT_UP, ReconcileContext
from fencing.controller.core.runtime.memory import NodeHealth, WaitReason
from fencing.controller.core.runtime.steps import Announce, Create, Step


class Verdict(NamedTuple):
    """What a policy makes of an unhealthy node. With no `hold`, it is to be fenced now."""

    finding: str
    hold: WaitReason | None
    found_off: bool = False
    barred: bool = False  # it is never fenced automatically
    worth_marking: bool = True


def next_step(ctx: ReconcileContext, node: Node) -> Step | None:
    if marks.request_on(node):
        return open_request(ctx, node)
    health = ctx.memory.health[node.name]
    verdict = judge(ctx, node, health)
    if verdict is None or not verdict.worth_marking:
        return marks.apply(ctx, node, Marks()) or watchdog.clear_stale_revocation(ctx, node)
    hold = verdict.hold
    if hold is None:
        limit = limits.admit(ctx, node, health, None, harmless=verdict.found_off)
        if limit is None:
            return ctx.read_lately(Node, node.name) or open_fence(ctx, node, "Policy", verdict.finding)
        hold = WaitReason(limit.reason, f"{verdict.finding} {limit.message}")
    if not ctx.freshness.live(ctx.now):
        ctx.wait_for(WATCH_CAUGHT_UP)
        return None
    ctx.urgent = not ctx.memory.policy_health[health.policy.name].storm
    effect = "None" if verdict.barred else health.policy.spec.triaged_taint_effect
    return marks.apply(ctx, node, Marks(hold, effect))


def judge(ctx: ReconcileContext, node: Node, health: NodeHealth) -> Verdict | None:
    """None for a node that is healthy, or has no policy."""
    diagnosis = triggers.diagnose(ctx, node, health) if health.policy.name else None
    if diagnosis is None:
        return None
    name, policy = node.name, health.policy
    finding = f"{name} {diagnosis.symptom}."
    if node.excluded:
        hold = WaitReason(
            "Excluded", f"{finding} Its label excludes it from automatic fencing. To fence it: fencing node {name}"
        )
        return Verdict(finding, hold, barred=True, worth_marking=diagnosis.worth_marking)
    if planned := intent.down_on_purpose(ctx, node):
        hold = WaitReason(planned.reason, f"{finding} {planned.message}")
        return Verdict(finding, hold, barred=True, worth_marking=diagnosis.worth_marking)
    off = devices.found_off(ctx, node) if health.late_at is not None or diagnosis.due else []
    if off and diagnosis.due_if_off and all(device_checks.was_seen_on(ctx, node, device) for device in off):
        finding, due = f"{name} {diagnosis.symptom}, and {devices.names(off)} reads Off.", True
    else:
        due = diagnosis.due
    if due and not policy.spec.dry_run:
        return Verdict(finding, None, found_off=bool(off))
    if policy.spec.dry_run:
        outlook = "now" if due else diagnosis.outlook
        hold = WaitReason("DryRun", f"{finding} It would be fenced {outlook}, but policy {policy.name} is a dry run.")
    else:
        hold = WaitReason(diagnosis.reason, f"{finding} It will be fenced {diagnosis.outlook}, {means(ctx, node)}.")
    return Verdict(finding, hold, barred=policy.spec.dry_run, worth_marking=diagnosis.worth_marking)


def means(ctx: ReconcileContext, node: Node) -> str:
    ways = [devices.names(level) for level in devices.levels_of(ctx, node.name).values()]
    if watchdog.usable(ctx, node):
        ways.append("its watchdog")
    return f"through {', then '.join(ways)}" if ways else "but it has no device and no armed watchdog to give proof"


def open_request(ctx: ReconcileContext, node: Node) -> Step | None:
    """Safety rule 4, a served request never fires again: the mark must be there on a fresh read."""
    source = marks.request_on(node)
    if source is None:
        return None
    condition = node.condition(keys.REQUIRED) if source == "Condition" else None
    reason = (condition and condition.message) or f"Someone set the FencingRequired {source.lower()}."
    return ctx.read_lately(Node, node.name) or open_fence(ctx, node, source, reason)


def open_fence(ctx: ReconcileContext, node: Node, source: Source, reason: str, **spec: object) -> Step:
    # The same snapshot gives the same name, so a create whose reply was lost is not made twice.
    earlier = sorted(fence.uid for fence in ctx.cache.fences_of(node.name))
    suffix = hashlib.sha256(" ".join([node.uid, node.boot_id, *earlier]).encode()).hexdigest()[:6]
    meta = Meta(f"{node.name[:246].rstrip('.-')}-{suffix}", finalizers=(keys.FENCE_FINALIZER,))
    request = FenceSpec(node.name, node.uid, node.boot_id, reason=reason[:1024], source=source, **spec)  # type: ignore[arg-type]
    news = Announce((node,), "Requested", f"NodeFence {meta.name} is opened. {request.reason}", warning=True)
    return Create(NodeFence(meta, request), news=news)
