"""Shell commands that follow a machine's power, so that a real VM or container can stand behind a simulated BMC."""

import contextlib
import os
import signal
import subprocess

from fencing_simulator.bmc.chassis import Chassis
from fencing_simulator.bmc.errors import SimulatorError

TIME_LIMIT = 120.0


class PowerHooks:
    def __init__(self, chassis: Chassis, on_command: str | None, off_command: str | None) -> None:
        self._chassis = chassis
        self._commands = {True: on_command, False: off_command}
        self._running: subprocess.Popen[bytes] | None = None

    def __call__(self, on: bool) -> None:
        command, power = self._commands[on], "on" if on else "off"
        if not command:
            return
        environment = {**os.environ, **self._variables(), "FENCING_POWER": power}
        environment.pop("FENCING_PASSWORD", None)
        # Its output goes to standard error, because standard output may be JSON that a program reads.
        with subprocess.Popen(
            command, shell=True, env=environment, stdin=subprocess.DEVNULL, stdout=2, start_new_session=True
        ) as self._running:
            try:
                status = self._running.wait(TIME_LIMIT)
            except subprocess.TimeoutExpired:
                self.close()
                raise SimulatorError(f"its {power} command did not end within {TIME_LIMIT:g} s") from None
        if status:
            raise SimulatorError(f"its {power} command exited with status {status}")

    def _variables(self) -> dict[str, str]:
        """In the environment, a name or a URL stays text whatever it holds."""
        chassis = self._chassis
        boot = chassis.last_boot or chassis.boot.next_boot()
        return {
            "FENCING_MACHINE": chassis.name,
            "FENCING_UUID": chassis.uuid,
            "FENCING_BOOT_DEVICE": boot.device,
            "FENCING_BOOT_MODE": "uefi" if boot.uefi else "legacy",
            "FENCING_MEDIA": boot.media or "",
        }

    def close(self) -> None:
        """End a command that still runs. What a finished command left running is the user's."""
        if self._running and self._running.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._running.pid, signal.SIGKILL)
