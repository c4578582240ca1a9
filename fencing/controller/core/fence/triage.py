"""A node that has no fence: marking it while the policy waits, and opening a fence when one is due or asked for."""

from collections.abc import Sequence
from typing import NamedTuple

from fencing.api import keys, waits
from fencing.api.objects import Node
from fencing.api.requests import request_on
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.health import devices
from fencing.controller.core.health.node_health import LIMITS
from fencing.controller.core.methods.method import Method
from fencing.controller.core.policy import incidents, intent, limits, marks, opening, pause, triggers
from fencing.controller.core.runtime.context import WATCH_CAUGHT_UP, ReconcileContext
from fencing.controller.core.runtime.result import OnTopic, Result
from fencing.controller.core.runtime.steps import Step


class Verdict(NamedTuple):
    """What a policy makes of an unhealthy node. Unless it is `waiting`, the node is to be fenced now."""

    finding: str
    waiting: WaitReason | None
    result: Result
    worth_marking: bool
    barred: bool = False  # it is never fenced automatically
    found_off: bool = False


def next_step(ctx: ReconcileContext, node: Node, methods: Sequence[Method]) -> Result:
    if request_on(node):
        return Result(open_request(ctx, node))
    verdict = judge(ctx, node, methods)
    if verdict is None or not verdict.worth_marking:
        return Result(verdict and verdict.result, marks.apply(ctx, node, marks.Marks()), clean_up(ctx, node, methods))
    why, result, policy = verdict.waiting, verdict.result, ctx.memory.health[node.name].policy
    if why is None:
        blocked = limits.admit(ctx, node, None, harmless=verdict.found_off)
        if blocked is None:
            read = ctx.read_lately(Node, node.name)
            return Result(result, read or opening.open_fence(ctx, node, "Policy", verdict.finding))
        ctx.memory.held[node.name] = blocked.why.reason
        why = WaitReason(blocked.why.reason, f"{verdict.finding} {blocked.why.message}")
        result = Result(result, blocked.result, OnTopic(LIMITS))
    if not ctx.freshness.live(ctx.now):
        return Result(result, OnTopic(WATCH_CAUGHT_UP))
    wanted = marks.Marks(why, "None" if verdict.barred else policy.spec.triaged_taint_effect)
    return Result(result, marks.apply(ctx, node, wanted, urgent=not ctx.memory.policy_health[policy.name].storm))


@upholds("6: exclusion")
def judge(ctx: ReconcileContext, node: Node, methods: Sequence[Method]) -> Verdict | None:
    """None for a node that is healthy, or has no policy."""
    name, health = node.name, ctx.memory.health[node.name]
    diagnosis = triggers.diagnose(ctx, node, health) if health.policy.name else None
    if diagnosis is None:
        return None
    finding, result, due = f"{name} {diagnosis.symptom}.", diagnosis.recheck, diagnosis.due
    manual, barred = waits.only_on_request(node, health.policy), intent.down_on_purpose(ctx, node)
    if manual and manual.reason == "Excluded":
        barred = WaitReason(
            "Excluded", f"Its label excludes it from automatic fencing. To fence it: fencing node {name}"
        )
    if barred := barred or pause.holds_fence(ctx, name):
        why = WaitReason(barred.reason, f"{finding} {barred.message}")
        return Verdict(finding, why, result, diagnosis.worth_marking, barred=True)
    off = []
    if health.late_at is not None or due:
        off, result = devices.found_off(ctx, node), Result(result, devices.poll(ctx, node, diagnosis.due_at))
    if off and diagnosis.due_if_off and all(devices.was_seen_on(ctx, node, device) for device in off):
        finding, due = f"{name} {diagnosis.symptom}, and {devices.names(off)} reads Off.", True
    stopped = next(filter(None, (method.found_stopped(ctx, node) for method in methods)), "")
    if stopped and (due or diagnosis.due_if_off):
        finding, due = f"{name} {diagnosis.symptom}, and {stopped}.", True
    if manual:
        outlook = "now" if due else diagnosis.outlook
        why = WaitReason(manual.reason, f"{finding} It would be fenced {outlook}, but {manual.message}.")
        if due and manual.reason == "DryRun":
            result = Result(result, incidents.note_would_fence(ctx, node, finding))
    elif due:
        return Verdict(finding, None, result, worth_marking=True, found_off=bool(off or stopped))
    else:
        how = means(ctx, node, methods)
        why = WaitReason(diagnosis.reason, f"{finding} It will be fenced {diagnosis.outlook}, {how}.")
    return Verdict(finding, why, result, diagnosis.worth_marking, barred=manual is not None)


def means(ctx: ReconcileContext, node: Node, methods: Sequence[Method]) -> str:
    ways = [way.name for method in methods for way in method.available(ctx, node)]
    return f"through {', then '.join(ways)}" if ways else "but it has no device and no armed watchdog to give proof"


def clean_up(ctx: ReconcileContext, node: Node, methods: Sequence[Method]) -> Step | None:
    return next(filter(None, (method.clean_up(ctx, node) for method in methods)), None)


def open_request(ctx: ReconcileContext, node: Node) -> Step | None:
    """Safety rule 4, a served request never fires again: the mark must be there on a fresh read."""
    source = request_on(node)
    if source is None:
        return None
    condition = node.condition(keys.REQUIRED) if source == "Condition" else None
    reason = (condition and condition.message) or f"Someone set the FencingRequired {source.lower()}."
    return ctx.read_lately(Node, node.name) or opening.open_fence(ctx, node, source, reason)
