"""Asking a device for its event log, and putting the answer in the terms of our records."""

from fencing.api import identity, times
from fencing.api.device import FenceDevice
from fencing.api.records import Evidence, LogRead
from fencing.controller.core.health import devices, wiring
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import OnTopic
from fencing.controller.core.runtime.steps import ReadLog
from fencing_drivers import EventLog

DEVICES_ASKED = 8
ROUNDING = 2.0  # our time of a last heartbeat, and the BMC's times, have whole seconds


def devices_to_ask(ctx: ReconcileContext, node_name: str) -> list[FenceDevice]:
    return [each for each in ctx.cache.devices_of(node_name) if not wiring.shared(ctx, node_name, each)][:DEVICES_ASKED]


def ask(ctx: ReconcileContext, machine: devices.Machine, device: FenceDevice, since: float) -> ReadLog | OnTopic:
    """It waits while the device has other work."""
    if devices.state_of(ctx, machine, device).busy:
        return OnTopic(("device", machine.name))
    return ReadLog(machine.operate(device, "read"), ctx.wall - since + ROUNDING)


def interpret(device: FenceDevice, system_uuid: str, log: EventLog, wall: float) -> tuple[LogRead, list[Evidence]]:
    """`wall` is when the answer came."""
    name = device.name
    if device.spec.check_identity and identity.compare(system_uuid, log.uuid) == "Mismatch":
        log = EventLog(error="it belongs to another machine")
    said = "; ".join(filter(None, (log.error, log.remark)))
    failed = LogRead(name, "Incomplete" if log.entries else "Failed", said)
    read = failed if log.error else LogRead(name, "Read" if log.supported else "NoLog", said)
    return read, [
        Evidence(name, each.message, None if each.age is None else times.stamp(wall - each.age)) for each in log.entries
    ]
