"""Safety rule 2: a machine that we switched off is owed an On, once no Off that we sent can still take effect."""

from fencing.api import identity
from fencing.api.device import FenceDevice
from fencing.api.durations import seconds
from fencing.api.fence import Command, CommandState
from fencing.controller.core.health import devices
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.runtime.memory import WaitReason
from fencing.controller.core.runtime.steps import Step
from fencing_drivers import Power

RETRY = 5.0
IMPATIENT_TRIES = 3
NOT_SWITCHED_ON = "Its machine could not be switched on again: do that by hand, if it is to come back."


def _states(case: FenceContext) -> tuple[dict[str, CommandState], list[FenceDevice]]:
    """Each device's last command, and the devices that have not read back On since."""
    known = case.ctx.cache.devices
    states = {command.device: command.state for command in case.status.commands}
    if case.spec.rejoin and case.status.proof:
        for name in case.status.proof.devices:
            states.setdefault(name, "OffSent")
    return states, [known[name] for name, state in states.items() if name in known and state != "On"]


def settle(case: FenceContext) -> tuple[bool, Step | None]:
    """Whether no Off can still take effect, and if one can, the next step."""
    ctx, (states, owed) = case.ctx, _states(case)
    settled = max((_settled_at(case, device) for device in owed), default=ctx.now)
    if any(devices.state_of(ctx, case.machine, device).busy and states[device.name] == "OffSent" for device in owed):
        return False, None
    if not ctx.after(settled):
        why = f"An Off that was sent to {case.name} may take effect until {ctx.stamp(settled)}, so it waits until then."
        return False, case.wait(WaitReason("Settling", why), warning=False)
    return True, None


def restore(case: FenceContext, *, patient: bool) -> tuple[bool, Step | None]:
    """Whether the power is as it should be left, and if not, the next step.

    Unless `patient`, it gives up on a device that keeps failing, so that a dead BMC cannot keep a live node out.
    """
    settled, step = settle(case)
    if not settled:
        return False, step
    states, owed = _states(case)
    if not owed or not _wanted_on(case):
        return True, None
    if unstored := [device for device in owed if states[device.name] == "OffSent"]:
        states.update({device.name: "OnSent" for device in unstored})
        message = f"Switching {case.name} on through {devices.names(unstored)}."
        return False, case.record("PoweringOn", message, commands=_commands(states))
    found = {device.name: _switch_on(case, device, patient) for device in owed}
    if on := [device for device in owed if found[device.name] is True]:
        states.update({device.name: "On" for device in on})
        return False, case.record("PoweredOn", f"{devices.names(on)} read back On.", commands=_commands(states))
    failures = case.progress.restore_failures
    if not patient and all(failures[device.name] >= IMPATIENT_TRIES for device in owed):
        return True, None
    hold = next((each for each in found.values() if isinstance(each, WaitReason)), None)
    return False, hold and case.wait(
        WaitReason(hold.reason, f"{case.name} could not be switched on yet. {hold.message}")
    )


def unpaid(case: FenceContext) -> str:
    """What a fence that ends must add to its message, if it has given up on an On."""
    return f" {NOT_SWITCHED_ON}" if any(command.state == "OnSent" for command in case.status.commands) else ""


def _commands(states: dict[str, CommandState]) -> tuple[Command, ...]:
    return tuple(Command(name, state) for name, state in states.items())


def _wanted_on(case: FenceContext) -> bool:
    later = case.later_node
    # If another machine has taken the name, this one would come up as a second kubelet of that Node.
    if later and identity.compare(later.status.node_info.system_uuid, case.status.system_uuid) == "Mismatch":
        return False
    return case.status.action == "Reboot" or case.spec.rejoin


def _settled_at(case: FenceContext, device: FenceDevice) -> float:
    """Safety rule 3: an earlier leader's Off may be on its way, whatever the device reads."""
    memory = case.ctx.memory
    inherited = case.fence.uid in memory.switched_before
    pending = devices.state_of(case.ctx, case.machine, device).off_pending_until
    return max(pending, memory.began + seconds(device.spec.timeout)) if inherited else pending


def _switch_on(case: FenceContext, device: FenceDevice, patient: bool) -> bool | WaitReason:
    """True once the device has read back On. The switch reads first, and sends nothing to a device that is on."""
    ctx, machine, progress = case.ctx, case.machine, case.progress
    state, reading = devices.state_of(ctx, machine, device), devices.reading_of(ctx, machine, device)
    if state.busy:
        return False
    if reading is None or reading.operation != "on" or reading.started < progress.began:
        devices.operate(ctx, machine, device, "on")
        return False
    fault = devices.fault_in(ctx, machine, device, reading)
    if fault is None and reading.outcome.power is Power.ON:
        return True
    if progress.restore_counted.get(device.name) != reading.finished:
        progress.restore_counted[device.name] = reading.finished
        progress.restore_failures[device.name] += 1
    given_up = not patient and progress.restore_failures[device.name] >= IMPATIENT_TRIES
    # An On is not repeated while it may still take effect: the second one could land in a later fence.
    if not given_up and ctx.after(max(reading.finished + RETRY, state.on_pending_until)):
        devices.operate(ctx, machine, device, "on")
    return fault or False
