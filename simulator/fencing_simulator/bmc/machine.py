"""A simulated machine, as a test or a lab holds it. Every method is safe from any thread."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, get_args

from fencing_simulator.bmc import faults, inventory, sensors
from fencing_simulator.bmc.boot import Boot
from fencing_simulator.bmc.device import Command, Device, PowerAction
from fencing_simulator.bmc.errors import SimulatorError
from fencing_simulator.bmc.event_log import LogEntry
from fencing_simulator.bmc.faults import Faults
from fencing_simulator.bmc.loop import LoopThread


class Endpoint(NamedTuple):
    """One protocol of a BMC, and what a FenceDevice needs to use it."""

    scheme: str
    port: int
    options: dict[str, str]
    trust: dict[str, str]
    fingerprint: str | None = None


class Machine:
    """A machine and its BMC. `BmcSimulator.add` makes one."""

    def __init__(self, loop: LoopThread, device: Device, host: str, endpoints: dict[str, Endpoint]) -> None:
        self._loop = loop
        self._device = device
        self._chassis = device.chassis
        self._endpoints = endpoints
        self.name = device.name
        self.uuid = device.chassis.uuid
        self.username = device.accounts.first.username
        self.password = device.accounts.first.password
        self.host = host
        self.protocols = tuple(endpoints)

    def __repr__(self) -> str:
        return f"<Machine {self.name}, {'on' if self.on else 'off'}>"

    def port(self, protocol: str) -> int:
        return self._endpoint(protocol).port

    def address(self, protocol: str) -> str:
        """The `address` of a FenceDevice."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self._endpoint(protocol).scheme}://{host}:{self.port(protocol)}"

    def options(self, protocol: str) -> dict[str, str]:
        """The `options` of a FenceDevice."""
        return dict(self._endpoint(protocol).options)

    def secret(self, protocol: str) -> dict[str, str]:
        """The `stringData` of a FenceDevice's Secret."""
        return {"username": self.username, "password": self.password, **self._endpoint(protocol).trust}

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the Redfish certificate, in hex."""
        fingerprint = self._endpoint("redfish").fingerprint
        if fingerprint is None:
            raise SimulatorError(f"{self.name} has no certificate. Add it with tls=True")
        return fingerprint

    @property
    def on(self) -> bool:
        """The true power, whatever the BMC says."""
        return self._chassis.on

    @property
    def supply_on(self) -> bool:
        """The true state of the supply that this BMC switches. With one supply it is `on`."""
        return self._chassis.supplies[self._device.supply]

    def on_power_change(self, callback: Callable[[bool], object]) -> None:
        """Call `callback(on)` in a worker thread on each change, one at a time. It may block, but not switch power.

        The BMC reads Off only after the callback has returned, and never if it raises. It reads On before the call.
        """
        self._chassis.callbacks.append(callback)

    def on_interrupt(self, callback: Callable[[], object]) -> None:
        """Call `callback()` in a worker thread when the running machine gets an NMI."""
        self._chassis.interrupt_callbacks.append(callback)

    def lose_power(self) -> None:
        """Pull every plug, which the event log notes. No fault applies, and the callbacks have run on return."""
        if self.on:
            self.add_log_entry("power_loss")
        self._loop.run(self._chassis.switch(False))

    def switch_on(self) -> None:
        """Press the power button. No fault applies, and the callbacks have run when this returns."""
        self._loop.run(self._chassis.switch(True))

    def reset(self) -> None:
        """Reset the machine as its watchdog would: the callbacks get False and then True, and the power stays on."""
        self._loop.run(self._chassis.reset())

    def add_log_entry(self, event: str, message: str = "") -> LogEntry:
        """Log an event such as `panic` or `watchdog_reset`. Only Redfish shows `message`, since IPMI has no text."""
        return self._loop.call(lambda: self._chassis.log.add(event, message))

    @property
    def log_entries(self) -> list[LogEntry]:
        """The event log, oldest first."""
        return list(self._chassis.log.entries.copy())

    @property
    def readings(self) -> dict[str, float | None]:
        """What each sensor reads. Some read None while the power is off."""
        return self._loop.call(lambda: {name: self._chassis.reading(name) for name in sensors.SENSORS})

    def set_readings(self, **readings: object) -> None:
        """Change the named readings. One that passes a critical threshold is logged."""
        checked = {name: sensors.checked(name, value) for name, value in readings.items()}
        for name, value in checked.items():
            self._loop.call(partial(self._chassis.set_reading, name, value))

    @property
    def next_boot(self) -> Boot:
        """How the machine would start now, given its boot override and its virtual drive."""
        return self._loop.call(self._chassis.boot.next_boot)

    @property
    def last_boot(self) -> Boot | None:
        """How the machine last started. A power callback finds here the boot that it is called for."""
        return self._chassis.last_boot

    @property
    def identify_light(self) -> bool:
        return self._chassis.light_on

    @property
    def mac_address(self) -> str:
        """Of the machine's own network port, from which it would boot over PXE."""
        return inventory.mac_address(self.uuid, "host").hex(":")

    @property
    def faults(self) -> Faults:
        return self._device.faults

    def set_faults(self, **changes: object) -> None:
        """Change the named fields of `Faults`, and keep the others. `preset` names a set of them."""
        self._loop.call(lambda: self._device.set_faults(faults.changed(self._device.faults, changes)))

    def clear_faults(self) -> None:
        self._loop.call(lambda: self._device.set_faults(Faults()))

    def restart_bmc(self, seconds: float = 0.0) -> None:
        """Forget every session, drop every connection, and stay silent for `seconds`. The power does not change."""
        self._loop.call(lambda: self._device.restart(seconds))

    @property
    def sessions(self) -> int:
        """How many sessions are open, over all protocols."""
        return self._loop.call(lambda: self._device.sessions)

    @property
    def round_trips(self) -> list[float]:
        """The `time.monotonic()` of each request that this BMC has heard, the steps of a login included."""
        return list(self._device.round_trips.copy())

    @property
    def logins(self) -> int:
        """How many logins have opened a session or have failed."""
        return self._device.sessions_opened + self.failed_logins

    @property
    def failed_logins(self) -> int:
        """How many logins were refused for their name or password, or were left unfinished by an IPMI client."""
        return self._device.accounts.failed_logins

    @property
    def locked(self) -> bool:
        """Whether failed logins have locked the account `username`. See the fault `lock_after`."""
        return self._device.accounts.first.locked(self.faults)

    @property
    def in_flight(self) -> int:
        """How many power commands this BMC has accepted and not yet carried out."""
        return self._loop.call(lambda: self._device.in_flight)

    @property
    def commands(self) -> list[Command]:
        """What reached this BMC, oldest first."""
        return list(self._device.commands.copy())

    @property
    def power_commands(self) -> list[str]:
        """The actions in `commands` that ask for a change of power or an NMI, such as `["off", "on"]`."""
        return [command.action for command in self.commands if command.action in get_args(PowerAction)]

    @property
    def power_changes(self) -> list[tuple[float, bool]]:
        """Each change of `on`, with its `time.monotonic()`."""
        return list(self._chassis.changes.copy())

    def _endpoint(self, protocol: str) -> Endpoint:
        if protocol not in self._endpoints:
            raise SimulatorError(f"{self.name} does not speak {protocol!r}, only {', '.join(self.protocols)}")
        return self._endpoints[protocol]
