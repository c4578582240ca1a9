"""Many simulated machines in one process, on one thread."""

import asyncio
import ipaddress
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self
from uuid import NAMESPACE_DNS, UUID, uuid5

from fencing_simulator.bmc import accounts, listeners
from fencing_simulator.bmc.chassis import Chassis
from fencing_simulator.bmc.control_server import ControlServer
from fencing_simulator.bmc.device import Device
from fencing_simulator.bmc.errors import SimulatorError
from fencing_simulator.bmc.hooks import PowerHooks
from fencing_simulator.bmc.loop import LoopThread
from fencing_simulator.bmc.machine import Machine
from fencing_simulator.bmc.mockup import Mockup

MAX_SUPPLIES = 4
_MAX_CALLBACKS_AT_ONCE = 256
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}")


class _Settings(NamedTuple):
    chassis: Chassis
    username: str
    password: str
    host: str
    ports: dict[str, int]
    tls: bool
    mockup: Mockup | None


class BmcSimulator:
    """Runs from the moment that it is made, until `close` or the end of its `with` block."""

    def __init__(self) -> None:
        self._machines: dict[str, Machine] = {}
        self._settings: dict[str, _Settings] = {}
        self._mockups: dict[str, Mockup] = {}
        self._listeners = listeners.Listeners()
        self._closers: list[Callable[[], None]] = [self._listeners.close]
        self._workers = ThreadPoolExecutor(_MAX_CALLBACKS_AT_ONCE, "bmc-callback")
        self._adding = asyncio.Lock()
        self._loop = LoopThread()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def machines(self) -> dict[str, Machine]:
        return self._machines.copy()

    def add(
        self,
        name: str,
        *,
        uuid: str | None = None,
        on: bool = True,
        username: str = "admin",
        password: str = "password",
        protocols: Sequence[str] = ("ipmi", "redfish"),
        tls: bool = False,
        host: str = "127.0.0.1",
        ipmi_port: int = 0,
        redfish_port: int = 0,
        ssh_port: int = 0,
        on_command: str | None = None,
        off_command: str | None = None,
        mockup: str | os.PathLike[str] | None = None,
    ) -> Machine:
        """Add a machine. Its BMC listens when this returns, and port 0 is any free port."""
        if not _NAME.fullmatch(name):
            raise SimulatorError(f"{name[:60]!r} is no name for a machine. Use letters, digits, '.', '_' and '-'")
        ports = _ports(name, protocols, {"ipmi": ipmi_port, "redfish": redfish_port, "ssh": ssh_port})
        if problem := accounts.login_problem(username, password, "ipmi" in ports):
            raise SimulatorError(f"{name}: {problem}")
        if mockup is not None and "redfish" not in ports:
            raise SimulatorError(f"{name}: a mockup is served over Redfish, so its protocols must include redfish")
        tree = None if mockup is None else self._mockup(os.fspath(mockup))
        chassis = Chassis(name, _uuid(name, uuid), on, self._workers)
        if on_command or off_command:
            hooks = PowerHooks(chassis, on_command, off_command)
            chassis.callbacks.append(hooks)
            self._closers.append(hooks.close)
        return self._loop.run(self._add(_Settings(chassis, username, password, _host(name, host), ports, tls, tree)))

    def add_supply(self, machine: Machine) -> Machine:
        """Give a machine one more power supply, behind a device of its own. The machine runs while any supply is on."""
        settings = self._settings[machine.name]
        return self._loop.run(self._add(settings._replace(ports=dict.fromkeys(settings.ports, 0)), extra_supply=True))

    def serve_control(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Let `fencing simulate fault` and its like reach this simulator, on a Unix socket. Returns its path."""
        server = ControlServer(self._machines.copy, self.add_supply, None if path is None else Path(path))
        self._closers.append(server.close)
        self._loop.run(server.start())
        return server.path

    def close(self) -> None:
        self._loop.stop(self._close_all)
        self._workers.shutdown(wait=False, cancel_futures=True)

    def _mockup(self, directory: str) -> Mockup:
        """Machines that name the same directory share one copy of it."""
        if not directory or not directory.isprintable():
            raise SimulatorError(f"{directory[:60]!r} is no path for a mockup")
        if directory not in self._mockups:
            self._mockups[directory] = Mockup(Path(directory))
        return self._mockups[directory]

    def _close_all(self) -> None:
        for close in self._closers:
            close()

    async def _add(self, settings: _Settings, extra_supply: bool = False) -> Machine:
        async with self._adding:
            chassis = settings.chassis
            name = f"{chassis.name}-psu{len(chassis.supplies) + 1}" if extra_supply else chassis.name
            if name in self._machines:
                raise SimulatorError(f"there is already a machine named {name}")
            if len(chassis.supplies) >= MAX_SUPPLIES:
                raise SimulatorError(f"{chassis.name} already has {MAX_SUPPLIES} power supplies, which is the most")
            with listeners.bound(name, settings.host, settings.ports) as sockets:
                supply = await chassis.add_supply() if extra_supply else 0
                device = Device(
                    name, chassis, supply, settings.username, settings.password, listeners.reachable(settings.host)
                )
                endpoints = {
                    protocol: await self._listeners.serve(device, protocol, listener, settings.tls, settings.mockup)
                    for protocol, listener in sockets.items()
                }
            self._settings[name] = settings
            self._machines[name] = Machine(self._loop, device, device.host, endpoints)
            return self._machines[name]


def _ports(name: str, protocols: Sequence[str], ports: dict[str, int]) -> dict[str, int]:
    if not protocols or not set(protocols) <= set(ports):
        raise SimulatorError(f"{name}: protocols must be one or more of {', '.join(ports)}")
    for protocol in protocols:
        if not 0 <= ports[protocol] <= 65535:
            raise SimulatorError(f"{name}: the {protocol} port, {ports[protocol]}, is not between 0 and 65535")
    return {protocol: ports[protocol] for protocol in protocols}


def _uuid(name: str, written: str | None) -> str:
    try:
        return str(uuid5(NAMESPACE_DNS, f"{name}.simulator.nodefencing.io") if written is None else UUID(written))
    except ValueError:
        raise SimulatorError(f"{name}: {str(written)[:60]!r} is not a UUID") from None


def _host(name: str, host: str) -> str:
    try:
        return str(ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]")))
    except ValueError:
        raise SimulatorError(f"{name}: {host[:60]!r} is not an IP address, such as 127.0.0.1 or ::1") from None
