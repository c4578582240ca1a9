"""Safety rule 2: a machine that we switched off is owed an On, once no Off that we sent can still take effect."""

from collections import defaultdict
from dataclasses import dataclass, field

from fencing.api import identity
from fencing.api.device import FenceDevice
from fencing.api.durations import seconds
from fencing.api.fence import Command, CommandState, Proof
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.health import devices, wiring
from fencing.controller.core.methods import journal
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.power import levels
from fencing.controller.core.runtime.result import NOTHING, At, Result
from fencing_drivers import Power

RETRY = 5.0
IMPATIENT_TRIES = 3
NOT_SWITCHED_ON = "Its machine could not be switched on again: do that by hand, if it is to come back."


@dataclass
class _Failures:
    ended: defaultdict[str, set[float]] = field(default_factory=lambda: defaultdict(set))  # each failed On, by device


@upholds("2: found off is left off")
def _states(fence: FenceContext) -> tuple[dict[str, CommandState], list[FenceDevice]]:
    """Each device's last command, and the devices that have not read back On since."""
    known = fence.ctx.cache.devices
    states = {command.device: command.state for command in fence.status.commands}
    if fence.spec.rejoin and fence.status.proof:
        for name in fence.status.proof.devices or _could_switch_on(fence, fence.status.proof):
            if name not in known or not wiring.shared(fence.ctx, fence.name, known[name]):
                states.setdefault(name, "OffSent")
    return states, [known[name] for name, state in states.items() if name in known and state != "On"]


def _could_switch_on(fence: FenceContext, proof: Proof) -> list[str]:
    """A machine that was to start again by itself, and has not, may have lost its power."""
    node = fence.node
    if node is None or node.boot_id != proof.boot_id or not fence.evicts_pods:
        return []
    usable = (
        each for each in fence.ctx.cache.devices_of(fence.name) if not devices.distrust(fence.ctx, node.name, each)
    )
    return [device.name for device in usable if devices.was_seen_on(fence.ctx, node, device)]


def settle(fence: FenceContext) -> Result | None:
    """None once no Off can still take effect."""
    ctx, (states, owed) = fence.ctx, _states(fence)
    # By name, since deleting a FenceDevice calls back no Off.
    sent = {name: ctx.memory.devices[fence.name][name] for name, state in states.items() if state != "On"}
    if any(each.busy and states[name] == "OffSent" for name, each in sent.items()):
        return NOTHING
    deleted = (each.off_pending_until for name, each in sent.items() if name not in ctx.cache.devices)
    settled = max([ctx.now, *deleted, *(_settled_at(fence, device) for device in owed)])
    if ctx.now >= settled:
        return None
    why = f"An Off that was sent to {fence.name} may take effect until {ctx.stamp(settled)}, so it waits until then."
    return Result(fence.wait(WaitReason("Settling", why), warning=False), At(settled))


def restore(fence: FenceContext, *, patient: bool) -> Result | None:
    """None once the power is as it should be left. Unless `patient`, a dead BMC cannot keep a live node out."""
    states, owed = _states(fence)
    # A machine that we never switched off, and that is back, is owed nothing.
    owed = owed if patient or fence.resource.switched_off or not fence.evicts_pods else []
    if (settling := settle(fence)) or not owed or not _wanted_on(fence):
        return settling
    if unstored := [device for device in owed if states[device.name] == "OffSent"]:
        states.update({device.name: "OnSent" for device in unstored})
        message = f"Switching {fence.name} on through {devices.names(unstored)}."
        return Result(fence.record("PoweringOn", message, commands=_commands(states)))
    found = {device.name: _switch_on(fence, device, patient) for device in owed}
    result = Result(*(each[0] for each in found.values() if each))
    if on := [device for device in owed if found[device.name] is None]:
        states.update({device.name: "On" for device in on})
        message = f"{devices.names(on)} read back On."
        return Result(result, fence.record("PoweredOn", message, commands=_commands(states)))
    ended = fence.progress.part(_Failures).ended
    given_up = (
        len(ended[each.name]) >= IMPATIENT_TRIES or _of_another(fence, each) or _on_elsewhere(fence, each)
        for each in owed
    )
    if not patient and all(given_up):
        return None
    fault = next((each[1] for each in found.values() if each and each[1]), None)
    why = fault and WaitReason(fault.reason, f"{fence.name} could not be switched on yet. {fault.message}")
    journal.note_failure(fence, "Device", why)
    return Result(result, fence.wait(why))


def _commands(states: dict[str, CommandState]) -> tuple[Command, ...]:
    return tuple(Command(name, state) for name, state in states.items())


@upholds("2: an On is owed")
def _wanted_on(fence: FenceContext) -> bool:
    later = fence.later_node
    # If another machine has taken the name, this one would come up as a second kubelet of that Node.
    if later and identity.compare(later.status.node_info.system_uuid, fence.status.system_uuid) == "Mismatch":
        return False
    return fence.status.action == "Reboot" or fence.spec.rejoin


@upholds("2: Offs settle first")
def _settled_at(fence: FenceContext, device: FenceDevice) -> float:
    """Safety rule 3: an earlier leader's Off may be on its way, whatever the device reads."""
    memory, state = fence.ctx.memory, devices.state_of(fence.ctx, fence.machine, device)
    if fence.resource.uid not in memory.switched_before:
        return state.off_pending_until
    # If ours was sent while that one could still land, an Off reading may be that one's work, and settles neither.
    theirs, (sent, ours) = memory.began + seconds(device.spec.timeout), state.last_off
    return max(state.off_pending_until, theirs, ours if sent < theirs else theirs)


def _of_another(fence: FenceContext, device: FenceDevice) -> WaitReason | None:
    """The On is owed to what we switched off, and not to another node's outlet that the device has named since."""
    if not _readdressed(fence, device):
        return None
    return wiring.shared_for(fence.ctx, fence.machine.metadata, fence.machine.provider_id, device)


def _readdressed(fence: FenceContext, device: FenceDevice) -> bool:
    as_set = (*fence.status.trusted, *fence.status.untrusted)
    stored = next((each for each in as_set if each.device == device.name), None)
    return stored is not None and stored != levels.as_stored(fence, device)


def _on_elsewhere(fence: FenceContext, device: FenceDevice) -> WaitReason | None:
    """An On that was read at a new address may be another machine's, so ours stays owed until the node is back."""
    reading = devices.reading_of(fence.ctx, fence.machine, device)
    if reading is None or reading.outcome.power is not Power.ON or not _readdressed(fence, device):
        return None
    if devices.identity_of(fence.ctx, fence.machine, device, reading) == "Match":
        return None
    why = f"{device.name} has been given another address since its Off, and reads On there."
    return WaitReason("NoIdentity", f"{why} If {fence.name} does not start, correct that, or switch it on by hand.")


def _switch_on(fence: FenceContext, device: FenceDevice, patient: bool) -> tuple[Result, WaitReason | None] | None:
    """None once the device has read back On. The switch reads first, and sends nothing to a device that is on."""
    ctx, machine = fence.ctx, fence.machine
    if why := _of_another(fence, device):
        return NOTHING, why
    state, reading = devices.state_of(ctx, machine, device), devices.reading_of(ctx, machine, device)
    if state.busy or reading is None or reading.operation != "on" or reading.started < fence.progress.began:
        return Result(None if state.busy else machine.operate(device, "on")), None
    fault = devices.fault_in(ctx, machine, device, reading)
    if fault is None and reading.outcome.power is Power.ON:
        return (NOTHING, doubt) if (doubt := _on_elsewhere(fence, device)) else None
    failed = fence.progress.part(_Failures).ended[device.name]
    if len(failed) < IMPATIENT_TRIES:
        failed.add(reading.finished)
    if not patient and len(failed) >= IMPATIENT_TRIES:
        return NOTHING, fault
    # An On is not repeated while it may still take effect: the second one could land in a later fence.
    again = max(reading.finished + RETRY, state.on_pending_until)
    return Result(machine.operate(device, "on") if ctx.now >= again else At(again)), fault
