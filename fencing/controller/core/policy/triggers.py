"""Whether a policy's triggers say that a node is to be fenced: now, later, or only if it is found off."""

import math
from typing import NamedTuple

from fencing.api import keys, times
from fencing.api.durations import seconds, spoken
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.controller.core.health import node_health
from fencing.controller.core.policy import intent
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.events import Silent
from fencing.controller.core.runtime.memory import NodeHealth
from fencing.controller.core.runtime.result import Result, SeenThrough


class Diagnosis(NamedTuple):
    reason: str
    symptom: str  # completes "NAME ..."
    outlook: str  # completes "It will be fenced ..."
    due: bool
    due_if_off: bool
    worth_marking: bool
    recheck: Result  # for when one of these will change
    due_at: float = math.inf


@upholds("6: whole waits")
def diagnose(ctx: ReconcileContext, node: Node, health: NodeHealth) -> Diagnosis | None:
    """None for a healthy node."""
    if not health.unhealthy:
        return None
    triggers = health.policy.spec.triggers
    sign = planned_sign(ctx, node, health)
    grace = seconds(triggers.planned_grace) if sign else 0.0
    because = f", since it {sign}" if sign else ""
    # Safety rule 6: after an outage, a restart or a storm the clocks start again.
    start = max(ctx.freshness.since, health.restarted, ctx.memory.policy_health[health.policy.name].storm_ended)

    late = health.late_at is not None
    off_wait = max(seconds(triggers.heartbeat_late), grace)
    ends = [max(ctx.silent_since(node.name), health.restarted) + off_wait] if late else []
    due_if_off = late and ctx.seen_through(ends[0])

    timed: list[tuple[float, float, str, str]] = []
    for trigger in health.policy.spec.bad_conditions(node):
        wait = max(seconds(trigger.wait), grace)
        since = max(health.bad_since.get(trigger.type, ctx.now), start)
        timed.append((since + wait, wait, "BadCondition", f"has {trigger.type}={trigger.status}"))
    overdue = [each for each in timed if ctx.seen_through(each[0])]
    ends += [each[0] for each in timed]

    if silence := node_health.silence_of(ctx, node, health):
        wait = max(seconds(triggers.machine_silent), grace)
        end = _end_of_silence(ctx, node, health, silence, wait)
        silent = (end, wait, "MachineSilent", "answers nobody")
        if silence.through > silence.since:
            timed.append(silent)
        # Our watch is checked as soon as the wait is over, so that this is done when the witnesses' report comes.
        ends.append(end)
        if ctx.seen_through(end) and silence.through >= end:
            overdue.append(silent)

    marked = late or bool(health.bad_since) or bool(overdue) or node.holds(keys.TRIAGED)
    recheck = Result(*map(SeenThrough, ends))
    if timed:
        end, wait, reason, symptom = min(overdue or timed)
        when = f"after {spoken(wait)}{because}" + ("" if end == math.inf else f", at {ctx.stamp(end)}")
        return Diagnosis(reason, symptom, when, bool(overdue), due_if_off, marked, recheck, end)
    if not (late or silence):
        return None
    unknown = [seconds(t.wait) for t in triggers.conditions if (t.type, t.status) == (keys.READY, "Unknown")]
    ways = [f"once Ready has been Unknown for {spoken(max(min(unknown), grace))}"] if unknown else []
    ways.append("if it is found off" + (f" after {spoken(off_wait)}{because}" if sign else ""))
    return Diagnosis(
        "HeartbeatLate", "has missed its heartbeat", ", or ".join(ways), False, due_if_off, marked, recheck
    )


@upholds("6: unbroken probes")
def _end_of_silence(ctx: ReconcileContext, node: Node, health: NodeHealth, silence: Silent, wait: float) -> float:
    """Our probes do not depend on our watch, so what they showed while it was broken counts.

    They must still fail once we can see again, and `seen_through` then shows that the kubelet has stayed silent too.
    """
    storm_ended, sighted = node_health.storm_count(ctx, node).storm_ended, ctx.freshness.since
    start = max(silence.since, ctx.heartbeats(node.name).seen, health.restarted, storm_ended)
    timed_again = max(start, sighted) + wait
    unbroken = max(max(start, silence.probed_since) + wait, sighted)
    if unbroken >= timed_again or (unbroken <= ctx.now and node_health.storm_may_be_hidden(ctx, health.policy)):
        return timed_again
    return unbroken


def planned_sign(ctx: ReconcileContext, node: Node, health: NodeHealth) -> str:
    """What suggests that the node is down on purpose, completing "it ...". Empty if nothing does."""
    if not intent.only_draining_for_a_roll(ctx, node):
        if intent.in_maintenance(ctx, node):
            return "is in maintenance"
        if node.spec.unschedulable:
            return "is cordoned"
    if keys.KURED_REBOOT in node.metadata.annotations:
        return "is being rebooted by kured"
    if any(taint.key in keys.PLANNED_TAINTS for taint in node.spec.taints):
        return "is being removed by an autoscaler"
    if announced_shutdown(ctx, node, health):
        return "is shutting down"
    return "" if ever_ready(ctx, node, health) else "has never been Ready"


def announced_shutdown(ctx: ReconcileContext, node: Node, health: NodeHealth) -> bool:
    boot = health.shutdown_boot
    if boot is None and (life := intent.lifecycle_of(ctx, node)):
        boot = life.status.shutdown_boot
    return bool(boot) and boot == node.boot_id


def ever_ready(ctx: ReconcileContext, node: Node, health: NodeHealth) -> bool:
    if health.was_ready:
        return True
    life = intent.lifecycle_of(ctx, node)
    if life and life.status.phase:
        return life.status.was_ready
    # No leader has seen it Ready, so go by what its condition shows of its past.
    ready = node.condition(keys.READY)
    if ready is None or ready.reason == "NodeStatusNeverUpdated":
        return False
    changed, made = times.parse(ready.last_transition_time), times.parse(node.metadata.creation_timestamp)
    return ready.status != "False" or bool(changed and made and changed > made + 10)
