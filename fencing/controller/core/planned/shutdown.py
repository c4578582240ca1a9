"""A planned reboot or power-off: a graceful shutdown, a hard Off if that times out, and the On.

Nothing is released here, so no reading counts as proof. The other safety rules hold as they do for a fence: each
command is stored first and bound to one boot, obeys quorum, is never sent by the leader to its own node, and goes only
to a device that is trusted for this node. Read `power_on` next.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from fencing.api.device import FenceDevice
from fencing.api.durations import seconds
from fencing.api.objects import Node
from fencing.api.planned_power import PowerChange
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.health import devices
from fencing.controller.core.health.devices import Machine
from fencing.controller.core.planned import power_on, readings
from fencing.controller.core.planned.change import ChangeContext, Next
from fencing.controller.core.planned.readings import RETRY, SLOWEST_POLL
from fencing.controller.core.policy import limits
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import NEVER
from fencing.controller.core.runtime.result import At, Blocked, OnTopic, Result
from fencing_drivers import Power, Unsupported


def first_step(ctx: ReconcileContext, node: Node, change: PowerChange) -> Next:
    """The result's `change` is None if it may not start yet."""
    asking = _to_ask(ctx, node, change)
    blocked = _fence_in_the_way(ctx, node) or (limits.may_shut_down if asking else limits.planned_quorum)(ctx, node)
    if blocked:
        return Next(None, blocked.why, blocked.result)
    if asking:
        asked = replace(change, state="Asking", devices=(asking.name,), addressed=(asking.hash_for(node),))
        return Next(asked, _being_asked(node, asking.name))
    return Next(change, _for_someone_else(ctx, node, change))


def advance(it: ChangeContext) -> Next:
    if (blocked := _fence_in_the_way(it.ctx, it.node)) and not _fence_awaits_our_on(it):
        return it.stay(*blocked.why)
    match it.change.state:
        case "AwaitingAdmin":
            step = _await_admin(it)
        case "Asking" | "ShuttingDown":
            step = _shut_down(it)
        case "Cutting":
            step = _cut(it)
        case "Off" if it.wanted:
            step = power_on.stay_off(it)
        case "Off":
            step = power_on.begin_switching_on(it)
        case "SwitchingOn":
            step = power_on.switch_on(it)
        case _ if it.wanted and it.never_stopped:
            step = power_on.after_a_false_off(it)
        case _:
            how = " It did not shut down in time, so its power was cut." if it.change.level else ""
            step = it.await_boot(f"{it.name} is back on a new boot.{how}")
    return step._replace(result=Result(step.result, OnTopic(("device", it.name))))


def _fence_in_the_way(ctx: ReconcileContext, node: Node) -> Blocked | None:
    """A fence that the maintenance does not hold back has the machine's power to itself."""
    fence = ctx.cache.active_fence(node.name)
    if fence and (fence.status.phase != "Pending" or fence.spec.force or fence.spec.confirmed_off):
        return Blocked(WaitReason("AwaitingFence", f"The work on {node.name} goes on after NodeFence {fence.name}."))
    return None


def _fence_awaits_our_on(it: ChangeContext) -> bool:
    """A fence that has released a machine which we had switched off sends no On, and ends only on a new boot."""
    fence = it.ctx.cache.active_fence(it.name)
    if fence is None or fence.status.phase != "Released" or fence.status.awaits_taint or fence.switched_off:
        return False
    return it.change.owes_an_on and bool(fence.spec.rejoin or fence.status.action == "Reboot")


def _trusted(ctx: ReconcileContext, node: Node, device: FenceDevice) -> bool:
    doubt = devices.distrust(ctx, node.name, device) or devices.off_while_alive(node.name, device)
    return not doubt and devices.was_seen_on(ctx, node, device)


def _to_ask(ctx: ReconcileContext, node: Node, change: PowerChange) -> FenceDevice | None:
    able = (each for each in ctx.cache.devices_of(node.name) if each.name not in change.unable)
    return None if change.then == "None" else next((each for each in able if _trusted(ctx, node, each)), None)


def _levels(ctx: ReconcileContext, node: Node) -> dict[int, list[FenceDevice]]:
    found = devices.levels_of(ctx, node.name).items()
    return {number: level for number, level in found if all(_trusted(ctx, node, each) for each in level)}


def _being_asked(node: Node, device: str) -> WaitReason:
    return WaitReason("ShuttingDown", f"{node.name} is being asked to shut down, through {device}.")


def _for_someone_else(ctx: ReconcileContext, node: Node, change: PowerChange) -> WaitReason:
    lack = "" if change.then == "None" else " It has no working device that can shut it down gracefully."
    if change.then != "PowerOff":
        return WaitReason("AwaitingReboot", f"{node.name} is drained, and waits for someone to reboot it.{lack}")
    cut = f" Its power is cut after {change.shutdown_timeout}." if _levels(ctx, node) else ""
    return WaitReason("AwaitingShutdown", f"{node.name} is drained, and waits for someone to shut it down.{lack}{cut}")


def _await_admin(it: ChangeContext) -> Next:
    ctx, node, change = it.ctx, it.node, it.change
    if it.rebooted and (change.then != "PowerOff" or not it.wanted):
        return it.move("Booting", "Booting", f"{it.name} is on a new boot.")
    if not it.wanted:
        return Next(None, None)
    if not it.rebooted and (device := _to_ask(ctx, node, change)):
        said, addressed = _being_asked(node, device.name), (device.hash_for(node),)
        return _held_back(it) or it.move("Asking", *said, devices=(device.name,), addressed=addressed)
    deadline = it.began + seconds(change.shutdown_timeout)
    if change.then == "PowerOff" and not it.rebooted and ctx.now >= deadline and _levels(ctx, node):
        return _held_back(it) or _next_level(it)
    return it.stay(*_for_someone_else(ctx, node, change), At(deadline))


@upholds("planned: only drained nodes go down")
def _held_back(it: ChangeContext) -> Next | None:
    """Asked before each shutdown and each Off, since a change may go on trying for a long time."""
    if not it.drained:
        return Next(it.change, None)
    if blocked := _fence_in_the_way(it.ctx, it.node) or limits.may_shut_down(it.ctx, it.node):
        return it.stay(*blocked.why, blocked.result)
    read = it.ctx.read_lately(Node, it.name)
    return Next(it.change, None, Result(read)) if read else None


def _shut_down(it: ChangeContext) -> Next:
    ctx, change, name = it.ctx, it.change, it.change.devices[0]
    device, state = ctx.cache.devices.get(name), readings.state(it, name)
    if device and readings.shows(it, device, Power.OFF):
        return power_on.stopped(it)
    if it.rebooted:
        return _may_stop_the_new_boot(it, device) or power_on.stopped(it)
    asked = state.shutdown if state.shutdown and state.shutdown.started >= it.seen.first else None
    asking = change.state == "Asking"
    if asking and asked and asked.outcome.cause == Unsupported.cause:
        return it.move("AwaitingAdmin", "Drained", f"{it.name} is drained.", unable=(*change.unable, name), devices=())
    # A new leader cannot tell whether the request was sent, so the time counts afresh.
    deadline = (max(it.began, it.seen.first) if asking else it.began) + seconds(change.shutdown_timeout)
    if asking and asked and asked.outcome.sent and not asked.outcome.error:
        return it.move("ShuttingDown", *_shutting_down(it, ctx.now + seconds(change.shutdown_timeout)))
    # Until something is sent it steps back, so that it holds up no fence that needs this node for its quorum.
    unsent = asking and it.seen.own and not state.busy and state.off_pending_until < it.seen.first
    if unsent and (not it.wanted or limits.planned_quorum(ctx, it.node)):
        return Next(None, None)
    if ctx.now >= deadline:
        return _timed_out(it, device, deadline)
    if asking and it.wanted and device and _trusted(ctx, it.node, device):
        again = max(asked.finished + RETRY, state.off_pending_until) if asked else NEVER
        fault = asked and devices.fault_in(ctx, Machine.of(it.node), device, asked)
        said = (
            WaitReason(fault.reason, f"{it.name} could not be asked to shut down. {fault.message}") if fault else None
        )
        said = said or _being_asked(it.node, name)
        if ctx.now >= again:
            step = _held_back(it) or it.stay(*said, Machine.of(it.node).operate(device, "shutdown"))
            return step._replace(result=Result(step.result, At(deadline)))
        return it.stay(*said, At(again), At(deadline), readings.poll(it, device))
    return it.stay(*_shutting_down(it, deadline), At(deadline), readings.poll(it, device))


def _may_stop_the_new_boot(it: ChangeContext, device: FenceDevice | None) -> Next | None:
    """No Off was read, so the new boot may have got the shutdown before its Node showed it. It is watched a while."""
    ctx, deadline = it.ctx, it.began + seconds(it.change.shutdown_timeout)
    if ctx.now >= deadline or ctx.heartbeats(it.name).running_after(ctx.memory.health[it.name].boot_seen):
        return None
    why = f"{it.name} is on a new boot, which may have been sent the shutdown. It goes on once that boot keeps running."
    # No watch of this task reports a heartbeat.
    return it.stay("Settling", why, readings.poll(it, device), At(min(deadline, ctx.now + SLOWEST_POLL)))


def _shutting_down(it: ChangeContext, deadline: float) -> WaitReason:
    then = "its power is cut" if it.wanted else "it is uncordoned, since the work was withdrawn"
    when = f"If it still runs after {it.change.shutdown_timeout}, at {it.ctx.stamp(deadline)}, {then}."
    return WaitReason("ShuttingDown", f"{it.name} is shutting down. {when}")


def _timed_out(it: ChangeContext, device: FenceDevice | None, deadline: float) -> Next:
    if not it.wanted and (unknown := _await_sign_of_power(it, device, deadline)):
        return unknown
    # Two changes that were stored across a change of leader can each count the other as down. One then starts over.
    if not it.wanted or (it.change.state == "Asking" and limits.planned_quorum(it.ctx, it.node) and it.alive):
        return power_on.settling(it) or Next(None, None)
    # A node that has just shut down still looks alive, so its device may have won trust at a wrong address.
    if device and readings.readdressed(it, device) and not (it.never_stopped and it.alive):
        why = f"{device.name} has been given another address since {it.name} was asked to shut down, so is not used."
        advice = f"Correct that, or start {it.name} by hand."
        return it.stay("NoIdentity", f"{why} {advice}", readings.poll(it, device), At(it.ctx.now + RETRY))
    step = _held_back(it) or _next_level(it)
    return step._replace(result=Result(step.result, readings.poll(it, device)))


def _await_sign_of_power(it: ChangeContext, device: FenceDevice | None, deadline: float) -> Next | None:
    """None once the machine is known to have outlived its shutdown. One that has obeyed it is owed an On."""
    ctx, reading, doubt = it.ctx, device and readings.last(it, device), readings.out_of_reach(it, it.change.devices[0])
    if device and reading and reading.started >= deadline and readings.shows(it, device, Power.ON) and not doubt:
        return None
    if ctx.heartbeats(it.name).running_after(max(deadline, it.seen.at)):
        return None
    fault = doubt or (devices.fault_in(ctx, Machine.of(it.node), device, reading) if device and reading else None)
    why = f"The work on {it.name} was withdrawn, and ends once it is known whether the machine has shut down."
    said = WaitReason(fault.reason, f"{why} {fault.message}") if fault else WaitReason("ShuttingDown", why)
    # No watch of this task reports a heartbeat.
    return it.stay(*said, readings.poll(it, device), At(ctx.now + RETRY))


def _next_level(it: ChangeContext) -> Next:
    levels = _levels(it.ctx, it.node)
    if not levels:
        why = f"{it.name} has not been seen to shut down, and no level of its devices is trusted."
        way_out = f"See: fencing check {it.name}. To give up, and switch it on: fencing resume {it.change.maintenance}"
        return it.stay("NoDevice", f"{why} {way_out}", At(it.ctx.now + RETRY))
    number = next((each for each in levels if each > it.change.level), min(levels))
    owed = tuple(dict.fromkeys((*it.change.devices, *(device.name for device in levels[number]))))
    addressed = tuple(dict.fromkeys((*it.change.addressed, *(each.hash_for(it.node) for each in levels[number]))))
    return it.move("Cutting", *_cutting(it, levels[number]), level=number, devices=owed, addressed=addressed)


def _cutting(it: ChangeContext, level: Sequence[FenceDevice]) -> WaitReason:
    why = f"{it.name} did not shut down within {it.change.shutdown_timeout}"
    return WaitReason("CuttingPower", f"{why}, so its power is being cut through {devices.names(level)}.")


def _cut(it: ChangeContext) -> Next:
    ctx, machine, levels = it.ctx, Machine.of(it.node), _levels(it.ctx, it.node)
    level = levels.get(it.change.level, [])
    if it.rebooted or not it.wanted or (level and all(readings.shows(it, device, Power.OFF) for device in level)):
        return power_on.stopped(it)
    if not level or any(device.name not in it.change.devices for device in level):
        return _next_level(it)
    said = _cutting(it, level)
    if any(readings.state(it, device.name).busy for device in level):
        return Next(it.change, None)
    for device in level:
        reading = readings.last(it, device, "off")
        if reading and (fault := devices.fault_in(ctx, machine, device, reading)):
            said = WaitReason(fault.reason, f"The power of {it.name} could not be cut. {fault.message}")
            if ctx.now < reading.finished + RETRY:
                return it.stay(*said, At(reading.finished + RETRY))
            if len(levels) > 1:
                return _next_level(it)
    live = [device for device in level if not readings.shows(it, device, Power.OFF)]
    held = _held_back(it)
    if held and (held.said or not it.drained):
        # An earlier Off may have landed since it was last read.
        return held._replace(result=Result(held.result, *(readings.poll(it, device) for device in live)))
    return held or it.stay(*said, *(machine.operate(device, "off") for device in live))
