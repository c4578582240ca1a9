"""Proof by power: every device of one level reads back Off, together, for the right machine (safety rules 1 and 5)."""

import math
from typing import NamedTuple

from fencing.api.device import FenceDevice
from fencing.controller.core import devices
from fencing.controller.core.devices import READING_LIFE
from fencing.controller.core.fence.case import Case
from fencing.controller.core.memory import Hold, Reading
from fencing_drivers import Power


class Standing(NamedTuple):
    """Where a level stands. If nothing is set, its devices are being read or switched."""

    proven: bool = False
    failure: Hold | None = None
    live: tuple[FenceDevice, ...] = ()  # these answer, and are not off
    waiting: Hold | None = None
    refuted: bool = False  # they read Off while the kubelet runs


def examine(case: Case, level: list[FenceDevice], since: float) -> Standing:
    """Reads what it must, and sends no command. Only what the devices said after `since` counts."""
    view, machine = case.view, case.machine
    for device in level:
        if hold := devices.distrust(view, case.name, device):
            return Standing(failure=hold)
    if any(devices.gauge_of(view, machine, device).busy for device in level):
        return Standing()
    readings: dict[str, Reading] = {}
    for device in level:
        reading = devices.reading_of(view, machine, device)
        if reading and reading.finished >= since and (fault := devices.fault_in(view, machine, device, reading)):
            return Standing(failure=fault)
        if reading:
            readings[device.name] = reading
    # A reading from before the present boot says nothing about it.
    since = max(since, case.chart.boot_seen) if case.chart else since
    if _read_again(case, level, readings, dict.fromkeys(readings, since)):
        return Standing()
    if live := tuple(device for device in level if readings[device.name].outcome.power is not Power.OFF):
        return Standing(live=live)

    off_since = {device.name: devices.gauge_of(view, machine, device).off_since for device in level}
    all_off = max(off_since.values())
    pulse = view.pulse(case.name)
    matched = all(devices.identity_of(view, machine, each, readings[each.name]) == "Match" for each in level)
    silent_at = -math.inf
    if not matched or pulse.stirred_after(max(all_off, since)):
        if case.node is None:
            return Standing(failure=Hold("NoIdentity", "The Node is gone, so nothing shows that this is its machine."))
        silent_at = view.silent_since(case.name) + case.heartbeat_late
        if not view.seen_through(silent_at):
            return _doubt(case, level, readings, max(all_off, since))
    # Each must have been read after all the others were off, or the supplies may have been off only in turns.
    floors = {name: max([silent_at, *(off for other, off in off_since.items() if other != name)]) for name in readings}
    return Standing(proven=not _read_again(case, level, readings, floors))


def identified(case: Case, level: tuple[FenceDevice, ...]) -> bool:
    """Whether one of the devices last named the Node's UUID."""
    view, machine = case.view, case.machine
    readings = ((device, devices.reading_of(view, machine, device)) for device in level)
    return any(read and devices.identity_of(view, machine, device, read) == "Match" for device, read in readings)


def _read_again(case: Case, level: list[FenceDevice], readings: dict[str, Reading], floors: dict[str, float]) -> bool:
    oldest = case.view.now - READING_LIFE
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
            devices.operate(case.view, case.machine, device, "read")
    return bool(stale)


def _doubt(case: Case, level: list[FenceDevice], readings: dict[str, Reading], all_off: float) -> Standing:
    """The level reads Off, but only the kubelet's silence can show that it is this node's machine."""
    pulse, names = case.view.pulse(case.name), devices.names(level)
    if not pulse.lived_after(all_off):
        case.effort.outlived = None
        why = f"{names} reads Off. With no matching system UUID, that is proof once the kubelet has been silent for "
        return Standing(waiting=Hold("AwaitingSilence", f"{why}{case.policy.triggers.heartbeat_late}."))
    if case.effort.outlived is None:
        case.effort.outlived = case.view.now
    return Standing(refuted=not _read_again(case, level, readings, dict.fromkeys(readings, case.effort.outlived)))
