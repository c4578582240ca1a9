"""A node's devices and what they last read. Safety rule 5, the right machine, is judged here."""

from collections.abc import Sequence
from typing import NamedTuple

from fencing.api import identity, readiness
from fencing.api.device import FenceDevice
from fencing.api.durations import seconds
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import DeviceState, Reading
from fencing.controller.core.runtime.result import At, Result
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

    def operate(self, device: FenceDevice, operation: Operation, *, routine: bool = False) -> Operate:
        timeout = min(seconds(device.spec.timeout), 15.0 if routine else 1e9)
        return Operate(self.name, device, operation, self.system_uuid, self.provider_id, timeout, routine)


@upholds("1: a level is all its devices")
def levels_of(ctx: ReconcileContext, node_name: str) -> dict[int, list[FenceDevice]]:
    return readiness.by_level(ctx.cache.devices_of(node_name))


def names(devices: Sequence[FenceDevice]) -> str:
    return " and ".join(device.name for device in devices)


def state_of(ctx: ReconcileContext, machine: Machine, device: FenceDevice) -> DeviceState:
    return ctx.memory.devices[machine.name][device.name]


def reading_of(ctx: ReconcileContext, machine: Machine, device: FenceDevice) -> Reading | None:
    """The last reading, unless the device has been edited since."""
    reading = state_of(ctx, machine, device).reading
    return reading if reading and reading.edition == device.edition else None


@upholds("5: identity")
def identity_of(ctx: ReconcileContext, machine: Machine, device: FenceDevice, reading: Reading) -> identity.Identity:
    if not device.spec.check_identity:
        return "Unknown"
    found = identity.compare(machine.system_uuid, reading.outcome.uuid)
    # A UUID that two Nodes report is a placeholder that we did not know.
    return "Unknown" if found == "Match" and ctx.cache.uuid_is_shared(machine.system_uuid) else found


def identified(ctx: ReconcileContext, machine: Machine, level: Sequence[FenceDevice]) -> bool:
    """Whether one of the devices last named the Node's UUID."""
    readings = ((device, reading_of(ctx, machine, device)) for device in level)
    return any(read and identity_of(ctx, machine, device, read) == "Match" for device, read in readings)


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
    lie = readiness.distrust(device, ctx.cache.fences_of(node_name))
    return WaitReason("Distrusted", lie) if lie else None


def found_off(ctx: ReconcileContext, node: Node) -> list[FenceDevice]:
    """The devices of a level that reads Off. It is a hint, and no proof yet. `poll` keeps the readings fresh."""
    levels = levels_of(ctx, node.name).values()
    return next((level for level in levels if all(_reads_off(ctx, node, device) for device in level)), [])


def _reads_off(ctx: ReconcileContext, node: Node, device: FenceDevice) -> bool:
    reading = _reading_of_this_boot(ctx, node, device)
    if reading is None or reading.finished < ctx.now - READING_LIFE or reading.outcome.power is not Power.OFF:
        return False
    return not (distrust(ctx, node.name, device) or fault_in(ctx, Machine.of(node), device, reading))


def poll(ctx: ReconcileContext, node: Node) -> Result:
    """Keeps every device of a node that is in trouble read."""
    parts: list[Operate | At] = []
    for device in ctx.cache.devices_of(node.name):
        reading = _reading_of_this_boot(ctx, node, device)
        # A refused login is tried less often, since BMCs lock an account that fails too many.
        due = reading.finished + POLL * (10 if reading.outcome.cause == "LoginRefused" else 1) if reading else ctx.now
        if not distrust(ctx, node.name, device):
            parts.append(At(due) if ctx.now < due else Machine.of(node).operate(device, "read"))
    return Result(*parts)


def _reading_of_this_boot(ctx: ReconcileContext, node: Node, device: FenceDevice) -> Reading | None:
    reading = reading_of(ctx, Machine.of(node), device)
    return reading if reading and reading.started >= ctx.memory.health[node.name].boot_seen else None
