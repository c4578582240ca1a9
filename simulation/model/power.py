"""Power devices and their faults, and the model of one call to a device (fencing_drivers' Switch)."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, assert_never

from fencing.api import identity
from fencing.controller.core.runtime.steps import Job, Operate, Operation
from fencing_drivers import Outcome, Power
from simulation.model.base import Base
from simulation.model.machine import CHASSIS, Machine

KUBELETS_CHOICE = "kubelets-choice"  # a host that no admin ever names
EMPTY = "beside-"  # before a device's name, it addresses that device's `empty_outlet`
Fault = Literal[
    "",
    "dead",  # it gives no answer
    "locked",  # it refuses the login
    "deaf",  # it accepts a command, and does nothing
    "late",  # it acts after `lateness`, and reads as before until then
    "slow",  # it acts after `lateness`, and reads PoweringOff until then
    "mute",  # it obeys a command, and then gives no answer
    "laggy",  # it answers a command too late, so it is sent another, and it acts on each after `lateness`
    "says off",  # it reads Off whatever the power is
    "feigns off",  # it accepts Off and reads Off from then on, while the machine runs
    "says on",  # it obeys, and reads On whatever the power is
]


@dataclass(eq=False)
class Order:
    """A command that has reached a device."""

    on: bool
    sent: float
    timeout: float
    checked: float  # when its sender last made sure that it leads
    graceful: bool = False

    @property
    def after_a_pause(self) -> bool:
        return self.sent - self.checked > 0.1


class Device:
    """One switch of one machine: its BMC, or an outlet of a PDU. A wrong address makes it another machine's."""

    def __init__(self, base: Base, name: str, machine: Machine, switch: str, tells_uuid: bool) -> None:
        self._base = base
        self.name, self.machine, self.switch, self.tells_uuid = name, machine, switch, tells_uuid
        self.owner = machine
        self.fault: Fault = ""
        self.lateness = 0.0
        self.pending: list[Order] = []
        self.unwired = False  # its outlet does not exist, so it reads Off for ever
        self.reply_time = self.off_time = 0.0  # how long each reply takes, and the power to go
        self.session: tuple[str, Machine, float] | None = None  # the term that last read it as not off, where, and when
        self._feigning = False

    def fail(self, fault: Fault, lateness: float = 0.0) -> None:
        self._base.trace.note(self.name, f"fault: {fault}" if fault else "works")
        self.fault, self.lateness, self._feigning = fault, lateness, False

    def miswire(self, machine: Machine) -> None:
        self._base.trace.note(self.name, f"its address leads to {machine.name}")
        self.machine = machine

    @cached_property
    def empty_outlet(self) -> "Device":
        """What a mistyped address for it may lead to."""
        outlet = Device(self._base, EMPTY + self.name, self.owner, self.switch, tells_uuid=False)
        outlet.unwired = True
        return outlet

    @property
    def answers(self) -> bool:
        return self.fault != "dead" and (self.switch != CHASSIS or self.machine.fed)

    @property
    def uuid(self) -> str | None:
        return self.machine.uuid if self.tells_uuid else None

    def read(self) -> Power:
        if self.fault == "says off" or self._feigning or self.unwired:
            return Power.OFF
        if self.fault == "slow" and self.pending:
            return Power.UNKNOWN
        return Power.ON if self.fault == "says on" or self.machine.switches[self.switch] else Power.OFF

    def obey(self, order: Order) -> None:
        if self.unwired:
            return
        if order.graceful:
            if self.fault not in ("deaf", "feigns off"):
                self.machine.shut_down(partial(self._switch, self.machine, order))
        elif self.fault == "feigns off":
            self._feigning = not order.on
        elif self.fault in ("late", "slow", "laggy") or (self.off_time and not (self.fault or order.on)):
            self.pending.append(order)
            self._base.clock.after(self.lateness if self.fault else self.off_time, self._act, self.machine, order)
        elif self.fault != "deaf":
            self._switch(self.machine, order)

    def _act(self, machine: Machine, order: Order) -> None:
        self.pending.remove(order)
        self._switch(machine, order)

    def _switch(self, machine: Machine, order: Order) -> None:
        if machine.switches[self.switch] and not order.on:
            self._base.obeyed(self, order)
        machine.switch(self.switch, order.on)


def _wanted(operation: Operation) -> Power | None:
    match operation:
        case "read" | "interrupt":
            return None
        case "off" | "shutdown":
            return Power.OFF
        case "on":
            return Power.ON
        case _:
            assert_never(operation)


def interrupt(base: Base, step: Operate, device: Device, leads: Callable[[], bool]) -> Generator[float, None, Outcome]:
    """One try, which only a BMC can serve."""
    yield min(base.network.delay() + device.reply_time, step.timeout)
    if not device.answers or device.fault == "locked":
        return Outcome(error="no answer", cause="Unreachable")
    if identity.compare(step.system_uuid, device.uuid) == "Mismatch" or not leads():
        return Outcome(error="the command was not permitted", cause="Refused")
    if (power := device.read()) is not Power.ON:
        return Outcome(power, device.uuid)
    if device.switch != CHASSIS:
        return Outcome(error="the driver has no NMI", cause="Unsupported")
    base.trace.note(device.name, "sends an NMI")
    base.interrupted(step, device)
    yield base.network.delay() + device.reply_time
    return Outcome(power, device.uuid, "no answer" if device.fault == "mute" else "", sent=True, sends=1)


def call(
    base: Base, job: Job, device: Device, leads: Callable[[], bool], sent: Callable[[Order], None]
) -> Generator[float, None, Outcome]:
    """Yields each wait. The caller's process may be paused or killed in any of them."""
    step, clock, delay = job.step, base.clock, base.network.delay
    assert isinstance(step, Operate)
    deadline = clock.now + step.timeout
    want = _wanted(step.operation)
    outcome = Outcome(error=f"no answer within {step.timeout:g}s", cause="Unreachable")
    pause, repeat_at = 0.25, -math.inf
    # An Off that follows a read in the same session is the next packet.
    last, device.session = device.session, None
    graceful = step.operation == "shutdown"
    after_read = (
        step.operation == "off"
        and last is not None
        and last[:2] == (job.term, device.machine)
        and clock.now < last[2] + 30
    )
    yield min(delay(), step.timeout)
    while clock.now < deadline:
        if device.fault == "locked":
            return replace(outcome, power=Power.UNKNOWN, error="the login was refused", cause="LoginRefused")
        if device.answers and not (outcome.sent and device.fault == "mute"):
            uuid, power = device.uuid if step.device.spec.check_identity else None, Power.ON
            if not after_read:
                power, machine = device.read(), device.machine
                base.was_read(job, device, power)
                yield min(delay() + device.reply_time, deadline - clock.now)
                if clock.now >= deadline:
                    break
                device.session = (job.term, machine, clock.now) if want is None and power is Power.ON else None
            after_read = False
            seen = replace(outcome, power=power, uuid=uuid, error="", cause="")
            unconfirmed = replace(seen, error=f"the device reads {power.value}", cause="NotConfirmed")
            if want is None:
                return unconfirmed if power is Power.UNKNOWN else seen
            if identity.compare(step.system_uuid, uuid) == "Mismatch" or not leads():
                return replace(seen, power=Power.UNKNOWN, error="the command was not permitted", cause="Refused")
            if power is want:
                return seen
            if graceful and device.switch != CHASSIS:
                return replace(seen, power=Power.UNKNOWN, error="an outlet cannot shut down", cause="Unsupported")
            if graceful and power is Power.UNKNOWN:
                return unconfirmed
            if not outcome.sent or (device.fault == "laggy" and want is Power.OFF and clock.now >= repeat_at):
                outcome = Outcome(
                    Power.UNKNOWN, uuid, "no answer to the command", "Unreachable", True, outcome.sends + 1
                )
                checked, repeat_at = clock.now, clock.now + outcome.sends * step.timeout / 5
                # Safety rule 3 names this window: a pause here cannot be ruled out.
                yield 0.0
                if device.answers and device.uuid in (uuid, device.owner.uuid):
                    sent(Order(want is Power.ON, clock.now, step.timeout, checked, graceful))
                yield delay() + device.reply_time
                if graceful:
                    return replace(seen, sent=True, sends=1) if device.fault not in ("dead", "mute") else outcome
                continue
            outcome = unconfirmed
        yield min(pause, max(deadline - clock.now, 0.0))
        pause = min(2 * pause, 2.0)
    return outcome
