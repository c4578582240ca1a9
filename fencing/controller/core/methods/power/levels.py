"""Proof by power: every device of one level reads back Off, together, for the right machine (safety rules 1 and 5)."""

from dataclasses import dataclass
from typing import NamedTuple

from fencing.api import readiness
from fencing.api.device import FenceDevice
from fencing.api.fence import TrustedDevice
from fencing.api.objects import Node
from fencing.api.waits import WaitReason
from fencing.controller.core.health import devices
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.runtime.memory import NEVER, Reading
from fencing.controller.core.runtime.result import NOTHING, Result, SeenThrough
from fencing_drivers import Power


class Level(NamedTuple):
    """What a level's readings show. If only `result` is set, its devices are being read or switched."""

    result: Result = NOTHING
    proven: bool = False
    failure: WaitReason | None = None
    live: tuple[FenceDevice, ...] = ()  # these answer, and are not off
    waiting: WaitReason | None = None
    refuted: bool = False  # they read Off while the kubelet runs


@dataclass
class _Doubt:
    outlived: float | None = None  # when the kubelet was found to have outlived an Off reading


def examine(fence: FenceContext, level: list[FenceDevice], since: float) -> Level:
    """Asks for the readings that are missing, and for no command. Only what the devices said after `since` counts."""
    ctx, machine = fence.ctx, fence.machine
    for device in level:
        if why := devices.distrust(ctx, fence.name, device):
            return Level(failure=why)
    if any(devices.state_of(ctx, machine, device).busy for device in level):
        return Level()
    readings: dict[str, Reading] = {}
    for device in level:
        if reading := devices.reading_of(ctx, machine, device):
            if not (fault := devices.fault_in(ctx, machine, device, reading)):
                readings[device.name] = reading
            elif reading.finished >= since:
                return Level(failure=fault)
    # A reading from before the present boot says nothing about it.
    boot_seen = fence.health.boot_seen if fence.health else since
    since = max(since, boot_seen)
    floors = {name: boot_seen if _read_ahead(fence, read) else since for name, read in readings.items()}
    if reads := _read_again(fence, level, readings, floors):
        return Level(reads)
    if live := tuple(device for device in level if readings[device.name].outcome.power is not Power.OFF):
        return Level(live=live)
    # A device that we have switched has read On since, which its check may not have stored yet.
    switched = {each.device for each in fence.status.commands if each.state == "OffSent"}
    for device in level:
        if device.name not in switched and (why := devices.off_while_alive(fence.name, device)):
            return Level(failure=why)

    off_since = {device.name: devices.state_of(ctx, machine, device).off_since for device in level}
    all_off, silent_at = max(since, *off_since.values()), NEVER
    unmatched = [each for each in level if devices.identity_of(ctx, machine, each, readings[each.name]) != "Match"]
    if unmatched or ctx.heartbeats(fence.name).renewed_after(all_off):
        if fence.node is None:
            why = WaitReason("NoIdentity", "The Node is gone, so nothing shows that this is its machine.")
            return Level(failure=why)
        silent_at = ctx.silent_since(fence.name) + fence.heartbeat_late
        silent = ctx.seen_through(silent_at)
        outlived = ctx.heartbeats(fence.name).running_after(max(off_since.values()))
        # A device whose Off the kubelet outlives is not just unproven but wrong, and is about to be distrusted.
        for device in unmatched if silent or not outlived else ():
            if not trusted(fence, fence.node, device):
                return Level(failure=WaitReason("NeverSeenOn", readiness.never_seen_on(device.name, fence.name)))
        if not silent:
            return _await_silence(fence, level, readings, all_off, Result(SeenThrough(silent_at)))
    # Each must have been read after all the others were off, or the supplies may have been off only in turns.
    floors = {name: max([silent_at, *(off for other, off in off_since.items() if other != name)]) for name in readings}
    reads = _read_again(fence, level, readings, floors)
    return Level(Result(reads), proven=reads is None)


def as_stored(fence: FenceContext, device: FenceDevice) -> TrustedDevice:
    try:
        return TrustedDevice(device.name, *device.resolve(fence.machine.metadata, fence.machine.provider_id))
    except ValueError:
        return TrustedDevice(device.name, "")  # It equals none that was stored, since those had been read.


def trusted(fence: FenceContext, node: Node, device: FenceDevice) -> bool:
    return devices.was_seen_on(fence.ctx, node, device) or as_stored(fence, device) in fence.status.trusted


def _read_ahead(fence: FenceContext, reading: Reading) -> bool:
    """Whether a poll of the silent node, from just before this fence was admitted, spares it a slow round trip."""
    admitted = fence.progress.admitted or NEVER
    if reading.routine or reading.outcome.error or reading.operation != "read":
        return False
    recent = reading.outcome.power is Power.ON or reading.finished >= admitted - 1.0
    return recent and reading.started >= fence.ctx.heartbeats(fence.name).seen


def _read_again(
    fence: FenceContext, level: list[FenceDevice], readings: dict[str, Reading], floors: dict[str, float]
) -> Result | None:
    """None if each device has a fresh reading that began at its floor or later."""
    oldest = devices.fresh_since(fence.ctx, readings.values())
    fresh = [name for name, read in readings.items() if read.started >= floors[name] and read.finished >= oldest]
    # All together: devices that are read in turns could keep outdating each other.
    return None if len(fresh) == len(level) else Result(*(fence.machine.operate(device, "read") for device in level))


def _await_silence(
    fence: FenceContext, level: list[FenceDevice], readings: dict[str, Reading], all_off: float, recheck: Result
) -> Level:
    """The level reads Off, but only the kubelet's silence can show that it is this node's machine."""
    doubt = fence.progress.part(_Doubt)
    if not fence.ctx.heartbeats(fence.name).running_after(all_off):
        doubt.outlived = None
        when = f"once the kubelet has been silent for {fence.policy.triggers.heartbeat_late}"
        why = f"{devices.names(level)} reads Off. With no matching system UUID, that is proof {when}."
        return Level(recheck, waiting=WaitReason("AwaitingSilence", why))
    doubt.outlived = doubt.outlived or fence.ctx.now
    reads = _read_again(fence, level, readings, dict.fromkeys(readings, doubt.outlived))
    return Level(Result(recheck, reads), refuted=reads is None)
