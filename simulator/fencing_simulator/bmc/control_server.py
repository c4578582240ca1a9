"""The simulator's end of the control socket: applies each request of `control` to the machines that it names."""

import asyncio
import contextlib
import fnmatch
import os
import secrets
import socket
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from fencing_simulator.bmc import control, faults
from fencing_simulator.bmc.errors import SimulatorError
from fencing_simulator.bmc.machine import Machine


class ControlServer:
    def __init__(
        self, machines: Callable[[], Mapping[str, Machine]], add_supply: Callable[[Machine], Machine], path: Path | None
    ) -> None:
        self._machines = machines
        self._add_supply = add_supply
        self._server: asyncio.Server | None = None
        self.path = path or control.socket_directory() / f"{os.getpid()}-{secrets.token_hex(2)}.sock"

    async def start(self) -> None:
        listener = socket.socket(socket.AF_UNIX)
        try:
            control.remove_if_stale(self.path)
            listener.bind(str(self.path))
            self.path.chmod(0o600)  # nobody can connect before it listens
        except OSError as error:
            listener.close()
            raise SimulatorError(f"cannot open the control socket {self.path}: {error.strerror or error}") from None
        self._server = await asyncio.start_unix_server(self._serve, sock=listener)

    def close(self) -> None:
        if self._server:
            self._server.close()
            self.path.unlink(missing_ok=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Python 3.11 logs a traceback for a handler that ends by being cancelled.
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            try:
                request = msgspec.json.decode(await reader.readline(), type=control.Request)
                reply = control.Reply(machines=await asyncio.to_thread(self._apply, request))
            except (ValueError, SimulatorError) as error:
                reply = control.Reply(error=str(error)[:500])
            writer.write(msgspec.json.encode(reply) + b"\n")
            await writer.drain()

    def _apply(self, request: control.Request) -> list[control.Report]:
        chosen = [machine for name, machine in self._machines().items() if fnmatch.fnmatchcase(name, request.machines)]
        control.check(request)
        # One step, so that the BMC is not healthy for a moment between clearing and setting.
        changes = (msgspec.structs.asdict(faults.Faults()) if request.clear else {}) | faults.expanded(request.faults)
        for machine in tuple(chosen):
            if changes:
                machine.set_faults(**changes)
            machine.set_readings(**request.readings)
            for event, message in request.log:
                machine.add_log_entry(event, message)
            if request.restart is not None:
                machine.restart_bmc(request.restart)
            if request.add_supply:
                chosen.append(self._add_supply(machine))
            if request.by_hand:
                {"off": machine.lose_power, "on": machine.switch_on, "reset": machine.reset}[request.by_hand]()
        return [control.report(machine, request.record) for machine in chosen]
