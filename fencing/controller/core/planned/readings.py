"""What the devices of a planned power change have answered during its present step."""

from fencing.api.device import FenceDevice
from fencing.api.waits import WaitReason
from fencing.controller.core.health import devices
from fencing.controller.core.health.devices import Machine
from fencing.controller.core.planned.change import ChangeContext
from fencing.controller.core.runtime.memory import NEVER, DeviceState, Reading
from fencing.controller.core.runtime.result import At, Result
from fencing.controller.core.runtime.steps import Operation
from fencing_drivers import Power

RETRY = 5.0
QUICKEST_POLL, SLOWEST_POLL = 0.2, 1.0


def state(it: ChangeContext, device_name: str) -> DeviceState:
    return it.ctx.memory.devices[it.name][device_name]


def last(it: ChangeContext, device: FenceDevice, operation: Operation | None = None) -> Reading | None:
    """The device's last answer, if it was asked during the present step."""
    reading = devices.reading_of(it.ctx, Machine.of(it.node), device)
    return reading if reading and reading.started >= it.seen.at and operation in (None, reading.operation) else None


def shows(it: ChangeContext, device: FenceDevice, power: Power) -> bool:
    reading = last(it, device)
    if reading is None or reading.outcome.power is not power:
        return False
    return not devices.fault_in(it.ctx, Machine.of(it.node), device, reading)


def poll(it: ChangeContext, device: FenceDevice | None) -> Result | None:
    if device is None:
        return None
    reading = last(it, device)
    pause = min(max((it.ctx.now - it.seen.at) / 20, QUICKEST_POLL), SLOWEST_POLL)
    due = reading.finished + (RETRY if reading.fault else pause) if reading else NEVER
    return Result(Machine.of(it.node).operate(device, "read") if it.ctx.now >= due else At(due))


def readdressed(it: ChangeContext, device: FenceDevice) -> bool:
    edited = bool(it.change.addressed) and device.hash_for(it.node) not in it.change.addressed
    return edited and not devices.identified(it.ctx, Machine.of(it.node), [device])


def out_of_reach(it: ChangeContext, name: str) -> WaitReason | None:
    """Why a device that is owed an On cannot show that the machine runs: it is gone, or may lead to another."""
    device, advice = it.ctx.cache.devices.get(name), f"If {it.name} is off, correct that, or switch it on by hand."
    if device is None:
        return WaitReason("NoDevice", f"FenceDevice {name} has been deleted. {advice}")
    if readdressed(it, device) and shows(it, device, Power.ON):
        return WaitReason("NoIdentity", f"{name} has been given another address, and reads On there. {advice}")
    return None
