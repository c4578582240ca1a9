"""A node's devices and what they last read. Safety rule 5, the right machine, is judged here."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fencing.api import identity, keys, placeholders, readiness
from fencing.api.device import FenceDevice
from fencing.api.durations import seconds
from fencing.api.objects import Meta, Node
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.health import wiring
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import DeviceState, Reading
from fencing.controller.core.runtime.result import At, Result
from fencing.controller.core.runtime.steps import Operate, Operation
from fencing_drivers import Power

READING_LIFE = 10.0
POLL = 3.0
OFF_WHILE_ALIVE = "OffWhileAlive"


class Machine(NamedTuple):
    """What a device is operated for. A fence keeps it after the Node is gone."""

    metadata: Meta
    system_uuid: str
    provider_id: str
    boot_id: str = ""

    @property
    def name(self) -> str:
        return self.metadata.name

    @staticmethod
    def of(node: Node) -> "Machine":
        return Machine(node.metadata, node.status.node_info.system_uuid, node.spec.provider_id, node.boot_id)

    def operate(self, device: FenceDevice, operation: Operation, *, routine: bool = False) -> Operate:
        timeout = seconds(device.spec.timeout)
        return Operate(
            self.name,
            device,
            operation,
            self.system_uuid,
            self.provider_id,
            timeout,
            routine,
            self.boot_id,
            self.metadata,
        )


def kept_from(cache: ClusterCache, node: Node) -> tuple[dict[str, str], dict[str, str]]:
    """The labels and annotations that a fence keeps, so that it can switch the machine on after the Node has gone."""
    labels, annotations = dict[str, str](), dict[str, str]()
    wanted = [each for device in cache.devices_of(node.name) for each in device.placeholders]
    for (source, key), value in placeholders.values(wanted, node.metadata).items():
        if source == "label":
            labels[key] = value
        else:
            annotations[key], labels[placeholders.digest_label(key)] = value, placeholders.digest(value)
    return labels, annotations


def outdated(cache: ClusterCache, step: Operate) -> bool:
    """Safety rule 2: an Off is tried for a whole time-out, in which its boot or its address may become another.

    It is asked just before each send, from the device's own thread.
    """
    if step.operation in ("read", "on"):
        return False
    node, device, old = cache.nodes.get(step.node), cache.devices.get(step.device.name), step.device.spec
    same_target = device is not None and (device.spec.address, device.spec.options) == (old.address, old.options)
    if node is None or node.boot_id != step.boot_id or not same_target:
        return True
    return step.device.edition_for(node.metadata) != step.edition


@upholds("1: a level is all its devices")
def levels_of(ctx: ReconcileContext, node_name: str) -> dict[int, list[FenceDevice]]:
    return readiness.by_level(ctx.cache.devices_of(node_name))


def names(devices: Sequence[FenceDevice]) -> str:
    return " and ".join(device.name for device in devices)


def state_of(ctx: ReconcileContext, machine: Machine, device: FenceDevice) -> DeviceState:
    return ctx.memory.devices[machine.name][device.name]


def reading_of(ctx: ReconcileContext, machine: Machine, device: FenceDevice) -> Reading | None:
    """The last reading, unless the device has been edited since, or a label that it uses."""
    reading = state_of(ctx, machine, device).reading
    return reading if reading and reading.edition == device.edition_for(machine.metadata) else None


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
        whose = wiring.whose(ctx, machine.name, machine.system_uuid, outcome.uuid or "")
        return WaitReason(
            "WrongMachine",
            f"{device.name} belongs to another machine: its system UUID is {outcome.uuid}, and that of {machine.name} "
            f"is {machine.system_uuid[:64]}.{whose or ' Correct its address, or set checkIdentity: false.'}",
        )
    if not reading.fault:
        return None
    secret = f" The login is in Secret {device.secret_for(machine.name)}." if outcome.cause == "LoginRefused" else ""
    return WaitReason(outcome.cause, f"{device.name}: {outcome.error.rstrip('.')}.{secret}")


def distrust(ctx: ReconcileContext, node_name: str, device: FenceDevice) -> WaitReason | None:
    """Why the device gives no proof and gets no Off, whatever it reads."""
    lie = readiness.distrust(device, ctx.cache.fences_of(node_name))
    return WaitReason("Distrusted", lie) if lie else wiring.shared(ctx, node_name, device)


def off_while_alive(node_name: str, device: FenceDevice) -> WaitReason | None:
    """What its check has stored, if the device named the Node's UUID and read Off while the kubelet ran."""
    for problem in device.status.problems if device.status.observed_generation == device.metadata.generation else ():
        if (problem.node, problem.reason) == (node_name, OFF_WHILE_ALIVE):
            return WaitReason(problem.reason, problem.message)
    return None


@upholds("5: seen On")
def was_seen_on(ctx: ReconcileContext, node: Node, device: FenceDevice) -> bool:
    """Whether the device, at its present address and options, has read On while the node was alive."""
    hashed, found = state_of(ctx, Machine.of(node), device).seen_on
    return (found if hashed == device.hash_for(node) else device.was_seen_on(node)) or shows_on(ctx, node, device)


def shows_on(ctx: ReconcileContext, node: Node, device: FenceDevice) -> bool:
    health, ready = ctx.memory.health[node.name], node.condition(keys.READY)
    reading = _reading_of_this_boot(ctx, node, device)
    if reading is None or reading.outcome.power is not Power.ON or reading.finished < ctx.now - READING_LIFE:
        return False
    alive = health.late_at is None and not health.silence and ready is not None and ready.status != "Unknown"
    return alive and identity_of(ctx, Machine.of(node), device, reading) != "Mismatch"


def fresh_since(ctx: ReconcileContext, readings: Iterable[Reading]) -> float:
    """A level's readings count as together if each ended at this instant or later.

    A slow device's fresh reading may tell of any moment since it began, so the others need be no newer than that.
    """
    oldest = ctx.now - READING_LIFE
    return min([oldest, *(reading.started for reading in readings if reading.finished >= oldest)])


def found_off(ctx: ReconcileContext, node: Node) -> list[FenceDevice]:
    """The devices of a level that reads Off. It is a hint, and no proof yet. `poll` keeps the readings fresh."""
    for level in levels_of(ctx, node.name).values():
        found = [(device, read) for device in level if (read := _reading_of_this_boot(ctx, node, device))]
        since = fresh_since(ctx, (read for _, read in found))
        if sum(read.finished >= since and _is_off(ctx, node, device, read) for device, read in found) == len(level):
            return level
    return []


def _is_off(ctx: ReconcileContext, node: Node, device: FenceDevice, reading: Reading) -> bool:
    machine = Machine.of(node)
    if reading.outcome.power is not Power.OFF or distrust(ctx, node.name, device) or off_while_alive(node.name, device):
        return False
    known = identity_of(ctx, machine, device, reading) == "Match" or was_seen_on(ctx, node, device)
    return known and not fault_in(ctx, machine, device, reading)


def poll(ctx: ReconcileContext, node: Node, decision_at: float = math.inf, pause: float = POLL) -> Result:
    """Keeps each level of a node that is in trouble read, and so logged in. No read is under way at `decision_at`."""
    machine, parts = Machine.of(node), list[Operate | At]()
    for members in levels_of(ctx, node.name).values():
        level = [device for device in members if not distrust(ctx, node.name, device)]
        readings = [read for device in level if (read := _reading_of_this_boot(ctx, node, device)) and not read.routine]
        due = ctx.now
        if readings and len(readings) == len(level):
            due = max(ctx.now, *(read.finished + pause for read in readings))
            takes = max(read.finished - read.started for read in readings)
            # The decision and its writes take a moment, and an Off would have to wait for a read that began then.
            usable_until = min(read.finished for read in readings) + READING_LIFE
            if ctx.now <= decision_at + POLL and decision_at < min(due + takes, usable_until - 1.0):
                due = max(due, min(decision_at + POLL, usable_until))
        if not any(state_of(ctx, machine, device).busy for device in level):
            parts += [At(due)] if ctx.now < due else [machine.operate(device, "read") for device in level]
    return Result(*parts)


def _reading_of_this_boot(ctx: ReconcileContext, node: Node, device: FenceDevice) -> Reading | None:
    reading = reading_of(ctx, Machine.of(node), device)
    return reading if reading and reading.started >= ctx.memory.health[node.name].boot_seen else None
