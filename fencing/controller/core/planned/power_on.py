"""The second half of a planned reboot or power-off: staying off, and the On that is owed.

No On is sent, and no node is uncordoned, while an Off may still land.
"""

from fencing.api.durations import seconds
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.health import devices, wiring
from fencing.controller.core.health.devices import Machine
from fencing.controller.core.planned import readings
from fencing.controller.core.planned.change import ChangeContext, Next
from fencing.controller.core.planned.readings import RETRY
from fencing.controller.core.runtime.memory import NEVER
from fencing.controller.core.runtime.result import At, Result
from fencing_drivers import Power


def stopped(it: ChangeContext) -> Next:
    if waiting := settling(it):
        return waiting
    if it.change.then == "PowerOff" and it.wanted:
        return it.move("Off", "PoweredOff", f"The boot of {it.name} has ended.")
    return begin_switching_on(it)


@upholds("planned: Offs settle first")
def settling(it: ChangeContext) -> Next | None:
    """None once nothing that was sent can still stop the machine. An earlier leader's command may be on its way."""
    ctx, settled = it.ctx, NEVER
    for name in it.change.devices:
        state, device = readings.state(it, name), ctx.cache.devices.get(name)
        if state.busy:
            return Next(it.change, None)
        inherited = NEVER if it.seen.own or device is None else ctx.memory.began + seconds(device.spec.timeout)
        # An Off reading may then be that command's doing, and account for none of ours.
        overlapping = state.last_off[1] if state.last_off[0] < inherited else NEVER
        settled = max(settled, state.off_pending_until, inherited, overlapping)
    why = f"A command that was sent to {it.name} may take effect until {ctx.stamp(max(settled, ctx.now))}."
    return it.stay("Settling", why, At(settled)) if ctx.now < settled else None


def begin_switching_on(it: ChangeContext) -> Next:
    return it.move("SwitchingOn", "SwitchingOn", f"{it.name} is being switched on.")


def switch_on(it: ChangeContext) -> Next:
    """A switch reads first, and sends nothing to a device that is on."""
    ctx, machine, parts, faults, unanswered = it.ctx, Machine.of(it.node), list[Result](), list[WaitReason](), False
    faults += filter(None, (readings.out_of_reach(it, name) for name in it.change.devices))
    runs = it.back or it.never_stopped
    for device in filter(None, map(ctx.cache.devices.get, it.change.devices)):
        state, reading = readings.state(it, device.name), readings.last(it, device, "on")
        # Since it was switched off, it may have been given the address of another node's outlet.
        if (shared := wiring.shared(ctx, it.name, device)) and not devices.was_seen_on(ctx, it.node, device):
            faults.append(shared)
        elif state.busy or not readings.shows(it, device, Power.ON):
            fault = reading and devices.fault_in(ctx, machine, device, reading)
            faults += [fault] if fault else []
            unanswered = unanswered or state.busy or not fault
            again = max(reading.finished + RETRY, state.on_pending_until) if reading else NEVER
            # A device that keeps failing cannot keep out a node that runs.
            if not (fault and runs):
                parts.append(Result(machine.operate(device, "on") if ctx.now >= again else At(again)))
    if not unanswered and (runs or not faults):
        return it.move("Booting", "Booting", f"{it.name} is starting, and is back once it is Ready on a new boot.")
    if faults:
        why = f"{it.name} could not be switched on yet. {faults[0].message}"
        return it.stay(faults[0].reason, why, *parts, At(ctx.now + RETRY))
    return it.stay("SwitchingOn", f"{it.name} is being switched on.", *parts)


def stay_off(it: ChangeContext) -> Next:
    """Someone opens the machine on the word `Off`, so that is not said of one that is seen running."""
    resume = f"fencing resume {it.change.maintenance}"
    if it.rebooted:
        return it.stay("StartedAgain", f"{it.name} has been started again, by someone else. To end the work: {resume}")
    # No watch of this task reports a heartbeat.
    again = At(it.ctx.now + RETRY)
    if it.never_stopped and it.alive:
        return it.stay("NotStopped", f"{_still_runs(it)} Shut it down yourself, or end the work: {resume}", again)
    return it.stay("Off", f"{it.name} is off. To bring it back: {resume}", again)


def _still_runs(it: ChangeContext) -> str:
    return f"{it.name} still runs on its old boot, though {' and '.join(it.change.devices)} read Off."


def after_a_false_off(it: ChangeContext) -> Next:
    """No new boot will come. Another device is asked, or else an admin."""
    unable = tuple(dict.fromkeys((*it.change.unable, *it.change.devices)))
    return it.move("AwaitingAdmin", "NotStopped", _still_runs(it), unable=unable, devices=(), level=0)
