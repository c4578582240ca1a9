"""Asking a fenced node's devices what they have logged since it was last healthy.

A BMC does one thing at a time. So its log is read only when the fence needs it no more: after the release, and after
any On. The BMC of a machine that has lost its power is dead too, so a failed reading is tried again once it is back.
"""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from fencing.api import times
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Meta
from fencing.controller.core.fence import logs, reboot_evidence
from fencing.controller.core.health import devices
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.inquiries import Inquiries
from fencing.controller.core.runtime.reconciler import Reconciler, its_name, its_node
from fencing.controller.core.runtime.result import NOTHING, At, Result
from fencing.controller.core.runtime.steps import ReadLog, UpdateStatus
from fencing_drivers import EventLog

FIRST_KEPT, LAST_KEPT = 24, 8  # the first events are the likeliest cause
TRIES, RETRY_AFTER = 2, 10.0
READ_WITHIN = 900.0  # of a fence's end


@dataclass
class _Tries:
    """For one fence. They start again when it ends."""

    stage: tuple[str, bool]
    began: float
    count: Counter[str] = field(default_factory=Counter)  # by device


class _AllTries(dict[str, _Tries]):
    """By node."""


def reconcile(ctx: ReconcileContext, name: str) -> Result:
    fence, known = _due(ctx, name), ctx.memory.part(_AllTries)
    after_reboot = reboot_evidence.next_step(ctx, name)
    if fence is None or after_reboot is not None:
        known.pop(name, None)
        return after_reboot or NOTHING
    if name not in known or known[name].stage != (fence.uid, fence.finished):
        known[name] = _Tries((fence.uid, fence.finished), ctx.now)
    updated, parts = fence, []
    for device in logs.devices_to_ask(ctx, name):
        inquiry = ctx.memory.part(Inquiries).of(name, device.name)
        if inquiry and isinstance(inquiry.answer, EventLog) and inquiry.started >= known[name].began:
            updated = _with_log(updated, device, inquiry.answer, inquiry.finished + ctx.wall_offset)
        parts.append(_ask(ctx, updated, device, known[name]))
    return Result(UpdateStatus(updated) if updated != fence else None, *parts)


def _due(ctx: ReconcileContext, name: str) -> NodeFence | None:
    """The node's newest fence, if it has acted and has no more use for the devices."""
    acted = (each for each in ctx.cache.fences_of(name) if each.acted)
    fence = ctx.cache.active_fence(name) or max(acted, key=lambda each: each.last_step_time, default=None)
    if fence is None or fence.deleting or fence.status.symptoms is None or fence.spec.source == "Retirement":
        return None
    if fence.finished:
        return fence if ctx.wall < fence.last_step_time + READ_WITHIN else None
    status = fence.status
    unconfirmed = any(each.state != "On" for each in status.commands)
    on_is_owed = (unconfirmed and status.action == "Reboot") or (
        fence.spec.rejoin and (unconfirmed or not status.commands)
    )
    return fence if status.phase == "Released" and not (on_is_owed or status.awaits_taint or status.ending) else None


def _ask(ctx: ReconcileContext, fence: NodeFence, device: FenceDevice, tries: _Tries) -> Result:
    name, status = fence.spec.node_name, fence.status
    inquiry = ctx.memory.part(Inquiries).of(name, device.name)
    settled = any(each.device == device.name and each.result in ("Read", "NoLog") for each in status.logs_read)
    if settled or tries.count[device.name] >= TRIES or (inquiry and inquiry.under_way) or status.symptoms is None:
        return NOTHING
    if inquiry and tries.count[device.name] and ctx.now < inquiry.finished + RETRY_AFTER:
        return Result(At(inquiry.finished + RETRY_AFTER))
    node = ctx.cache.nodes.get(name)
    kept = Meta(name, labels=status.node_labels, annotations=status.node_annotations)
    same_node = node is not None and node.uid == fence.spec.node_uid
    machine = devices.Machine(node.metadata if node and same_node else kept, status.system_uuid, status.provider_id)
    step = logs.ask(ctx, machine, device, times.parse(status.symptoms.last_healthy) or ctx.wall)
    tries.count[device.name] += isinstance(step, ReadLog)
    return Result(step)


def _with_log(fence: NodeFence, device: FenceDevice, log: EventLog, wall: float) -> NodeFence:
    status, name = fence.status, device.name
    read, found = logs.interpret(device, status.system_uuid, log, wall)
    earlier = next((each for each in status.logs_read if each.device == name), None)
    # A second try must have come further than the first to replace it.
    if earlier and (earlier == read or (earlier.result, read.result) == ("Incomplete", "Failed")):
        return fence
    if fence.finished:
        found = [each for each in found if (times.parse(each.time) or 0.0) <= fence.last_step_time + logs.ROUNDING]
    evidence = [*(each for each in status.evidence if each.source != name), *found]
    if len(evidence) > FIRST_KEPT + LAST_KEPT:
        evidence[FIRST_KEPT:-LAST_KEPT] = []
    logs_read = (*(each for each in status.logs_read if each.device != name), read)
    return replace(fence, status=replace(status, evidence=tuple(evidence), logs_read=logs_read))


RECONCILER = Reconciler("evidence", reconcile, {NodeFence: its_node, NodeLifecycle: its_name})
