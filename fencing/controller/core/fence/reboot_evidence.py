"""Asking a node's devices what they logged before a reboot that nobody planned.

A watchdog can bring a crashed machine back before any fence starts. Then only the log can tell what happened.
"""

from dataclasses import dataclass

from fencing.api import times
from fencing.api.records import Evidence, Incident, LogRead
from fencing.controller.core.fence import logs
from fencing.controller.core.health import devices
from fencing.controller.core.policy import incidents, intent
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.inquiries import Inquiries
from fencing.controller.core.runtime.result import OnTopic, Result
from fencing.controller.core.runtime.steps import ReadLog
from fencing_drivers import EventLog

READ_WITHIN = 120.0  # of the incident
LOOK_BACK = 900.0  # if we did not see the node go down


@dataclass
class _Reading:
    incident_time: str
    began: float


class _Readings(dict[str, _Reading]):
    """By node."""


def next_step(ctx: ReconcileContext, name: str) -> Result | None:
    """None unless the node has such a reboot to explain. Each device is asked once."""
    node, readings = ctx.cache.nodes.get(name), ctx.memory.part(_Readings)
    life = intent.lifecycle_of(ctx, node) if node else None
    reboots = [each for each in life.status.incidents if each.kind == "UnplannedReboot"] if life else []
    if not (node and reboots and _is_due(ctx, name, reboots[-1])):
        readings.pop(name, None)
        return None
    incident, machine = reboots[-1], devices.Machine.of(node)
    if name not in readings or readings[name].incident_time != incident.time:
        readings[name] = _Reading(incident.time, ctx.now)
    seen = incidents.seen_before(ctx, node, incident)
    since = (seen and times.parse(seen.last_healthy)) or _last_explained(ctx, name, reboots)
    waits: list[ReadLog | OnTopic | None] = []
    reads: list[LogRead] = []
    events: list[Evidence] = []
    for device in logs.devices_to_ask(ctx, name):
        inquiry = ctx.memory.part(Inquiries).of(name, device.name)
        if inquiry and isinstance(inquiry.answer, EventLog) and inquiry.started >= readings[name].began:
            read, found = logs.interpret(
                device, machine.system_uuid, inquiry.answer, inquiry.finished + ctx.wall_offset
            )
            reads.append(read)
            events += found
        else:
            waits.append(None if inquiry and inquiry.under_way else logs.ask(ctx, machine, device, since))
    return Result(*waits) if waits else Result(incidents.explain(ctx, node, incident, reads, events))


def _is_due(ctx: ReconcileContext, name: str, incident: Incident) -> bool:
    noticed = times.parse(incident.time) or 0.0
    fenced_since = any(not each.finished or each.last_step_time > noticed for each in ctx.cache.fences_of(name))
    return ctx.wall < noticed + READ_WITHIN and not (fenced_since or incidents.is_explained(ctx, name, incident))


def _last_explained(ctx: ReconcileContext, name: str, reboots: list[Incident]) -> float:
    """What was logged before an earlier reboot or fence belongs to that one."""
    earlier = [times.parse(each.time) or 0.0 for each in reboots[:-1]]
    earlier += [fence.last_step_time for fence in ctx.cache.fences_of(name) if fence.acted]
    return max([ctx.wall - LOOK_BACK, *(instant + logs.ROUNDING for instant in earlier)])
