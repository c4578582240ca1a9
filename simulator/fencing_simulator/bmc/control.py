"""How another process changes simulated machines and reads their record: one JSON line each way, on a Unix socket.

The socket is apart from the BMCs' ports, so that no fault can lock its user out. Only its owner can open it.
This file has the messages and the client. `control_server` answers them.
"""

import contextlib
import os
import socket
import stat
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from fencing_simulator.bmc import event_log, faults, sensors
from fencing_simulator.bmc.device import Command
from fencing_simulator.bmc.errors import SimulatorError
from fencing_simulator.bmc.hooks import TIME_LIMIT
from fencing_simulator.bmc.machine import Machine


class Request(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Fields at their defaults are not sent, so an older simulator refuses only what it cannot do."""

    version: Literal[1] = 1
    machines: Annotated[str, msgspec.Meta(max_length=300)]  # a name, or a pattern such as worker-*
    clear: bool = False
    faults: dict[str, str] = {}
    restart: Annotated[float, msgspec.Meta(ge=0)] | None = None
    add_supply: bool = False
    by_hand: Literal["off", "on", "reset"] | None = None
    record: bool = False
    log: list[tuple[str, str]] = []  # each an event and its message
    readings: dict[str, str] = {}


class DeviceReport(msgspec.Struct, frozen=True):
    address: str
    options: dict[str, str]
    secret: dict[str, str]  # without the password


class Report(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    uuid: str
    power: str
    faults: dict[str, Any]
    devices: dict[str, DeviceReport]
    commands: list[Command] | None = None
    counts: dict[str, int] | None = None


class Reply(msgspec.Struct, frozen=True):
    version: Literal[1] = 1
    machines: list[Report] = []
    error: str = ""


def check(request: Request) -> None:
    """Refuse a bad request before any part of it is applied."""
    faults.changed(faults.Faults(), request.faults)
    for event, message in request.log:
        event_log.check(event, message)
    for name, value in request.readings.items():
        sensors.checked(name, value)


def report(machine: Machine, record: bool = False) -> Report:
    devices = {}
    for protocol in machine.protocols:
        secret = {key: value for key, value in machine.secret(protocol).items() if key != "password"}
        devices[protocol] = DeviceReport(machine.address(protocol), machine.options(protocol), secret)
    brief = Report(machine.name, machine.uuid, "on" if machine.on else "off", faults.in_effect(machine.faults), devices)
    if not record:
        return brief
    counts = {"round_trips": len(machine.round_trips), "logins": machine.logins, "failed_logins": machine.failed_logins}
    return msgspec.structs.replace(brief, commands=machine.commands, counts=counts)


def ask(request: Request, path: Path | None) -> list[Report]:
    """Send `request` to the simulator at `path`, or else to the one running simulator that has those machines."""
    path = path or _find(request.machines)
    try:
        machines = _exchange(path, request, 2 * TIME_LIMIT)
    except OSError as error:
        raise SimulatorError(f"no simulator answers at {path}: {error.strerror or error}") from None
    if not machines:
        raise SimulatorError(f"the simulator at {path} has no machine {request.machines!r}")
    return machines


def _find(machines: str) -> Path:
    found = []
    for path in sorted(socket_directory().glob("*.sock")):
        remove_if_stale(path)
        with contextlib.suppress(OSError):
            if _exchange(path, Request(machines=machines), 5):
                found.append(path)
    if not found:
        raise SimulatorError(f"no running simulator has a machine {machines!r}. Start one with: fencing simulate bmc")
    if len(found) > 1:
        choices = ", ".join(map(str, found))
        raise SimulatorError(f"several simulators have a machine {machines!r}. Choose with --control: {choices}")
    return found[0]


def _exchange(path: Path, request: Request, timeout: float) -> list[Report]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        connection.connect(str(path))
        connection.sendall(msgspec.json.encode({"version": request.version} | msgspec.to_builtins(request)) + b"\n")
        with connection.makefile("rb") as lines:
            line = lines.readline()
    try:
        reply = msgspec.json.decode(line, type=Reply)
    except ValueError:
        raise OSError("its reply is not that of this version") from None
    if reply.error:
        raise SimulatorError(reply.error)
    return reply.machines


def socket_directory() -> Path:
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    usable = os.access(runtime, os.W_OK)
    path = Path(runtime if usable else tempfile.gettempdir(), f"fencing-simulator-{os.getuid()}")
    try:
        path.mkdir(mode=0o700, exist_ok=True)
        found = path.lstat()
    except OSError as error:
        raise SimulatorError(f"cannot make {path}: {error.strerror}. Name a socket with --control") from None
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise SimulatorError(f"{path} is not a directory of yours alone. Name a socket with --control")
    return path


def remove_if_stale(path: Path) -> None:
    """A simulator that was killed leaves a socket on which nobody listens."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            if path.is_socket():
                path.unlink()
