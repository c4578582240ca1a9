"""The model of what a controller asks only for the record. It rolls no dice, so it changes no seed's faults."""

from fencing.controller.core.runtime.steps import KNOCK_TIMEOUT, Knock, ReadLog
from fencing_drivers import EventLog, LogEntry
from simulation.model.base import Base
from simulation.model.machine import CHASSIS
from simulation.model.power import Device


def knock(base: Base, place: str, step: Knock) -> tuple[float, bool]:
    """How long it takes, and its answer."""
    machine = base.machines_by_address.get(step.address[0])
    there_and_back = base.network.carries(place, step.node) and base.network.carries(step.node, place)
    answers = bool(machine and machine.up and there_and_back)
    return base.network.latency if answers else KNOCK_TIMEOUT, answers


def read_log(base: Base, device: Device, step: ReadLog) -> tuple[float, EventLog]:
    if device.switch != CHASSIS:
        return 0.0, EventLog(supported=False)
    base.trace.note(device.name, "its log is read")
    if not device.answers or device.fault == "locked":
        return step.read.timeout, EventLog(error="no answer")
    aged = (LogEntry(message, base.clock.now - time) for time, message in device.machine.log)
    recent = tuple(each for each in aged if (each.age or 0.0) <= step.seconds)
    return base.network.latency + device.reply_time, EventLog(recent, device.uuid)
