"""Proof by power: every device of one level reads back Off, together, for the right machine (safety rules 1 and 5)."""

import math
from typing import NamedTuple

from fencing.api.device import FenceDevice
from fencing.controller.core.health import devices
from fencing.controller.core.health.devices import READING_LIFE
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.runtime.memory import Reading, WaitReason
from fencing_drivers import Power


class Standing(NamedTuple):
    """Where a level stands. If nothing is set, its devices are being read or switched."""

    proven: bool = False
    failure: WaitReason | None = None
    live: tuple[FenceDevice, ...] = ()  # these answer, and are not off
    waiting: WaitReason | None = None
    refuted: bool = False  # they read Off while the kubelet runs


def examine(case: FenceContext, level: list[FenceDevice], since: float) -> Standing:
    """Reads what it must, and sends no command. Only what the devices said after `since` counts."""
    ctx, machine = case.ctx, case.machine
    for device in level:
        if hold := devices.distrust(ctx, case.name, device):
            return Standing(failure=hold)
    if any(devices.state_of(ctx, machine, device).busy for device in level):
        return Standing()
    readings: dict[str, Reading] = {}
    for device in level:
        reading = devices.reading_of(ctx, machine, device)
        if reading and reading.finished >= since and (fault := devices.fault_in(ctx, machine, device, reading)):
            return Standing(failure=fault)
        if reading:
            readings[device.name] = reading
    # A reading from before the present boot says nothing about it.
    since = max(since, case.health.boot_seen) if case.health else since
    if _read_again(case, level, readings, dict.fromkeys(readings, since)):
        return Standing()
    if live := tuple(device for device in level if readings[device.name].outcome.power is not Power.OFF):
        return Standing(live=live)

    off_since = {device.name: devices.state_of(ctx, machine, device).off_since for device in level}
    all_off = max(off_since.values())
    heartbeats = ctx.heartbeats(case.name)
    matched = all(devices.identity_of(ctx, machine, each, readings[each.name]) == "Match" for each in level)
    silent_at = -math.inf
    if not matched or heartbeats.renewed_after(max(all_off, since)):
        if case.node is None:
            return Standing(
                failure=WaitReason("NoIdentity", "The Node is gone, so nothing shows that this is its machine.")
            )
        silent_at = ctx.silent_since(case.name) + case.heartbeat_late
        if not ctx.seen_through(silent_at):
            return _doubt(case, level, readings, max(all_off, since))
    # Each must have been read after all the others were off, or the supplies may have been off only in turns.
    floors = {name: max([silent_at, *(off for other, off in off_since.items() if other != name)]) for name in readings}
    return Standing(proven=not _read_again(case, level, readings, floors))


def identified(case: FenceContext, level: tuple[FenceDevice, ...]) -> bool:
    """Whether one of the devices last named the Node's UUID."""
    ctx, machine = case.ctx, case.machine
    readings = ((device, devices.reading_of(ctx, machine, device)) for device in level)
    return any(read and devices.identity_of(ctx, machine, device, read) == "Match" for device, read in readings)


def _read_again(
    case: FenceContext, level: list[FenceDevice], readings: dict[str, Reading], floors: dict[str, float]
) -> bool:
    oldest = case.ctx.now - READING_LIFE
    stale = [
        device
        for device in level
        if not (reading := readings.get(device.name))
        or reading.started < floors[device.name]
        or reading.finished < oldest
    ]
    if stale:
        # All together: devices that are read in turns could keep outdating each other.
        for device in level:
            devices.operate(case.ctx, case.machine, device, "read")
    return bool(stale)


def _doubt(case: FenceContext, level: list[FenceDevice], readings: dict[str, Reading], all_off: float) -> Standing:
    """The level reads Off, but only the kubelet's silence can show that it is this node's machine."""
    heartbeats, names = case.ctx.heartbeats(case.name), devices.names(level)
    if not heartbeats.running_after(all_off):
        case.progress.outlived = None
        why = f"{names} reads Off. With no matching system UUID, that is proof once the kubelet has been silent for "
        return Standing(waiting=WaitReason("AwaitingSilence", f"{why}{case.policy.triggers.heartbeat_late}."))
    if case.progress.outlived is None:
        case.progress.outlived = case.ctx.now
    return Standing(refuted=not _read_again(case, level, readings, dict.fromkeys(readings, case.progress.outlived)))
