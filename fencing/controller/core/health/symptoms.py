"""What we can see of a node that is in trouble, for the record. It is gone once the machine is switched off.

A hung kubelet and a cut cable both end the heartbeat. Only whether the machine still answers tells them apart, so its
kubelet's port is tried while the policy waits, unless the agents have settled the question.
"""

from fencing.api import keys, times
from fencing.api.agent_lease import endpoint
from fencing.api.objects import Condition, Node
from fencing.api.records import Answer, BadCondition, PowerReading, Symptoms
from fencing.controller.core.health import devices, node_health
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.inquiries import Inquiries
from fencing.controller.core.runtime.memory import NEVER, NodeHealth
from fencing.controller.core.runtime.steps import Knock
from fencing.text import shortened
from fencing_drivers import Power

KUBELET_PORT = 10250
KNOCK_EVERY = 10.0
KNOCKS_AT_ONCE = 32
CONDITIONS_KEPT = 5


def kubelet_address(node: Node) -> tuple[str, int] | None:
    port = node.status.daemon_endpoints.kubelet_endpoint.port or KUBELET_PORT
    addresses = sorted(node.status.addresses, key=lambda each: each.type != "InternalIP")
    return next(filter(None, (endpoint(f"{each.address}:{port}") for each in addresses)), None)


def knock(ctx: ReconcileContext, node: Node) -> Knock | None:
    health, inquiries = ctx.memory.health[node.name], ctx.memory.part(Inquiries)
    if not health.unhealthy or node_health.answers_nobody(ctx, node, health):
        return None
    last = inquiries.of(node.name)
    if (last and (last.under_way or ctx.now < last.finished + KNOCK_EVERY)) or not (address := kubelet_address(node)):
        return None
    return Knock(node.name, address) if inquiries.knocks_under_way < KNOCKS_AT_ONCE else None


def symptoms_of(ctx: ReconcileContext, node: Node, health: NodeHealth) -> Symptoms:
    heartbeat, bad = _last_heartbeat(ctx, node), _bad_conditions(node, health)
    turned_bad = (times.parse(each.last_transition_time) for each in bad)
    healthy = min(instant for instant in (ctx.wall, heartbeat, *turned_bad) if instant and instant > 0)
    silent = node_health.answers_nobody(ctx, node, health)
    answering = node.name in ctx.memory.observed.answering and not silent
    return Symptoms(
        last_healthy=times.stamp(healthy),
        last_heartbeat=times.stamp(heartbeat) if heartbeat else None,
        heartbeat_late=health.late_at is not None,
        conditions=tuple(
            BadCondition(c.type, shortened(c.status, 20), shortened(c.reason, 100), shortened(c.message, 500))
            for c in bad
        ),
        agent=_answer(answering) if ctx.cache.agent_lease(node.name) else None,
        kernel="Silent" if silent else _answer_to_knock(ctx, node),
        power=_power(ctx, node),
    )


def _answer(answered: bool) -> Answer:
    return "Answered" if answered else "Silent"


def _last_heartbeat(ctx: ReconcileContext, node: Node) -> float | None:
    """By our own clock if we saw it come, and otherwise by the node's."""
    if (seen := ctx.heartbeats(node.name).seen) > NEVER:
        return seen + ctx.wall_offset
    lease = ctx.cache.leases.get(f"{keys.KUBELET_LEASES}/{node.name}")
    renewed = times.parse(lease.spec.renew_time) if lease else None
    return min(renewed, ctx.wall) if renewed and renewed > 0 else None


def _bad_conditions(node: Node, health: NodeHealth) -> list[Condition]:
    names = [each.type for each in health.policy.spec.bad_conditions(node)]
    names += [] if node.holds(keys.READY) else [keys.READY]
    return list(filter(None, map(node.condition, dict.fromkeys(names))))[:CONDITIONS_KEPT]


def _answer_to_knock(ctx: ReconcileContext, node: Node) -> Answer | None:
    last = ctx.memory.part(Inquiries).of(node.name)
    return (
        _answer(last.answer) if last and isinstance(last.answer, bool) and _current(ctx, node, last.started) else None
    )


def _current(ctx: ReconcileContext, node: Node, instant: float) -> bool:
    """Whether something that we saw then tells of the present trouble, and not of the time before it."""
    health = ctx.memory.health[node.name]
    began = min(health.bad_since.values(), default=ctx.heartbeats(node.name).seen)
    return instant >= max(began, health.boot_seen)


def _power(ctx: ReconcileContext, node: Node) -> PowerReading | None:
    if devices.found_off(ctx, node):
        return "Off"
    machine = devices.Machine.of(node)
    for device in ctx.cache.devices_of(node.name):
        read = devices.reading_of(ctx, machine, device)
        on = read and read.outcome.power is Power.ON and not devices.fault_in(ctx, machine, device, read)
        if read and on and _current(ctx, node, read.started):
            return "On"
    return None
