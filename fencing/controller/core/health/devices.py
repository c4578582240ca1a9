"""A node's devices and what they last read. Safety rule 5, the right machine, is judged here."""

from itertools import groupby
from typing import NamedTuple

from fencing.api import identity
from fencing.api.device import FenceDevice
from fencing.api.durations import seconds
from fencing.api.objects import Node
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import DeviceState, Reading, WaitReason
from fencing.controller.core.runtime.steps import Operate, Operation
from fencing_drivers import Power

READING_LIFE = 10.0
POLL = 3.0


class Machine(NamedTuple):
    """What a device is operated for. A fence keeps it after the Node is gone."""

    name: str
    system_uuid: str
    provider_id: str

    @staticmethod
    def of(node: Node) -> "Machine":
        return Machine(node.name, node.status.node_info.system_uuid, node.spec.provider_id)


def levels_of(ctx: ReconcileContext, node_name: str) -> dict[int, list[FenceDevice]]:
    devices = ctx.cache.devices_of(node_name)
    return {level: list(members) for level, members in groupby(devices, lambda device: device.spec.level)}


def names(devices: list[FenceDevice]) -> str:
    return " and ".join(device.name for device in devices)


def state_of(ctx: ReconcileContext, machine: Machine, device: FenceDevice) -> DeviceState:
    return ctx.memory.devices[machine.name][device.name]


def reading_of(ctx: ReconcileContext, machine: Machine, device: FenceDevice) -> Reading | None:
    """The last reading, unless the device has been edited since."""
    reading = state_of(ctx, machine, device).reading
    return reading if reading and reading.edition == device.edition else None


def operate(ctx: ReconcileContext, machine: Machine, device: FenceDevice, operation: Operation) -> None:
    if not state_of(ctx, machine, device).busy:
        timeout = seconds(device.spec.timeout)
        ctx.also(Operate(machine.name, device, operation, machine.system_uuid, machine.provider_id, timeout))


def identity_of(ctx: ReconcileContext, machine: Machine, device: FenceDevice, reading: Reading) -> identity.Identity:
    if not device.spec.check_identity:
        return "Unknown"
    found = identity.compare(machine.system_uuid, reading.outcome.uuid)
    # A UUID that two Nodes report is a placeholder that we did not know.
    return "Unknown" if found == "Match" and ctx.cache.uuid_is_shared(machine.system_uuid) else found


def fault_in(ctx: ReconcileContext, machine: Machine, device: FenceDevice, reading: Reading) -> WaitReason | None:
    """Why the reading cannot be used, if it cannot."""
    outcome = reading.outcome
    if identity_of(ctx, machine, device, reading) == "Mismatch":
        return WaitReason(
            "WrongMachine",
            f"{device.name} belongs to another machine: its system UUID is {outcome.uuid}, and that of {machine.name} "
            f"is {machine.system_uuid[:64]}. Correct its address, or set checkIdentity: false.",
        )
    if not reading.fault:
        return None
    secret = f" The login is in Secret {device.spec.secret_name}." if outcome.cause == "LoginRefused" else ""
    return WaitReason(outcome.cause, f"{device.name}: {outcome.error.rstrip('.')}.{secret}")


def distrust(ctx: ReconcileContext, node_name: str, device: FenceDevice) -> WaitReason | None:
    for fence in ctx.cache.fences_of(node_name):
        if device.edition in fence.status.distrusted:
            return WaitReason(
                "Distrusted",
                f"{device.name} read Off while {node_name} was running (NodeFence {fence.name}), so it gives no proof. "
                "Mend the device, then edit its FenceDevice or delete that NodeFence.",
            )
    return None


def found_off(ctx: ReconcileContext, node: Node) -> list[FenceDevice]:
    """The devices of a level that reads Off, while keeping every device read. It is a hint, and no proof yet."""
    machine, found = Machine.of(node), list[FenceDevice]()
    boot_seen = ctx.memory.health[node.name].boot_seen
    for devices in levels_of(ctx, node.name).values():
        off = [_reads_off(ctx, machine, device, boot_seen) for device in devices]
        if all(off) and not found:
            found = devices
    return found


def _reads_off(ctx: ReconcileContext, machine: Machine, device: FenceDevice, since: float) -> bool:
    if distrust(ctx, machine.name, device):
        return False
    reading = reading_of(ctx, machine, device)
    # A refused login is tried less often, since BMCs lock an account that fails too many.
    pause = POLL * (10 if reading and reading.outcome.cause == "LoginRefused" else 1)
    if reading is None or reading.started < since or ctx.after(reading.finished + pause):
        operate(ctx, machine, device, "read")
    if reading is None or reading.started < since or reading.finished < ctx.now - READING_LIFE:
        return False
    return reading.outcome.power is Power.OFF and not fault_in(ctx, machine, device, reading)
