"""`fence-agent://NAME`: the ClusterLabs program `fence_NAME`, with options and login on its standard input."""

import os
import re
import shutil
import sys
from collections.abc import Mapping

from fencing_drivers import _agent_input, _process
from fencing_drivers.contract import Attempt, ConfigError, Driver, DriverError, LoginRefused, Power, Unreachable

_SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_NOT_AGENTS = ("ack_manual", "check", "node", "tool", "virtd")
_ON, _OFF = 0, 2


class FenceAgent(Driver):
    OPTIONS = None
    POLL = 0.2

    def __init__(self, address: str, options: Mapping[str, str], secret: Mapping[str, str]) -> None:
        match = re.fullmatch(r"fence-agent://(?:fence_)?([a-z0-9][a-z0-9_-]{0,63})/?", address)
        if not match or match[1] in _NOT_AGENTS:
            raise ConfigError("the address must name a fence agent, as fence-agent://ipmilan does fence_ipmilan")
        self._name = f"fence_{match[1]}"
        self._options = tuple(options)
        self._settings = _agent_input.settings(match[1], options, secret)
        path = [one for one in (*os.get_exec_path(), *_SYSTEM_PATH) if os.path.isabs(one)]
        if not (program := shutil.which(self._name, path=os.pathsep.join(path))):
            raise ConfigError(f"the program {self._name} is not installed. It comes in the package fence-agents")
        self._program = program
        # The agents import a module of their own named `fencing`, so they must not find our Python.
        ours = os.path.join(sys.prefix, "bin") if sys.prefix != sys.base_prefix else None
        self._env = {"PATH": os.pathsep.join(dict.fromkeys(one for one in path if one != ours)), "LC_ALL": "C.UTF-8"}

    def power(self, attempt: Attempt) -> Power:
        status, output, errors = self._run(attempt, "status")
        said = {word.upper() for word in re.findall(r"^Status: (\w+)", output, re.MULTILINE)}
        if status == _ON and said <= {"ON"}:
            return Power.ON
        # Exit status 2 also comes from a wrong argument, and from a shell or a Python that cannot run the agent.
        if status == _OFF and (said == {"OFF"} or (not errors.strip() and output.strip().lower() in ("", "off"))):
            return Power.OFF
        raise self._error("status", status, errors or output)

    def cut(self, attempt: Attempt) -> None:
        self._command(attempt, "off")

    def restore(self, attempt: Attempt) -> None:
        self._command(attempt, "on")

    def _command(self, attempt: Attempt, action: str) -> None:
        status, output, errors = self._run(attempt, action)
        if status:
            raise self._error(action, status, errors or output)

    def _run(self, attempt: Attempt, action: str) -> tuple[int, str, str]:
        try:
            result = _process.run(attempt, self._program, f"action={action}\n".encode() + self._settings, self._env)
        except (FileNotFoundError, PermissionError) as error:
            raise ConfigError(f"cannot run {self._name}: {error.strerror}") from None
        # An agent goes on without an option that it does not know, and may then reach another outlet or port.
        for name in self._options:
            if f"Ignoring unknown option '{name}=" in result[2]:
                raise ConfigError(f"{self._name} has no option {name!r}. List them with: {self._name} -o metadata")
        return result

    def _error(self, action: str, status: int, said: str) -> DriverError:
        lines = [line for line in said.splitlines() if "Ignoring unknown option" not in line]
        words = re.sub(r"^\d{4}-\S+ \S+ (ERROR|WARNING): ", "", "\n".join(lines[-8:]), flags=re.MULTILINE)
        message = f"{self._name} {action} exited with {status}: {words.strip() or 'no message'}"
        if "You have to" in words:
            return ConfigError(message)
        if "does not have the correct privileges" in words:
            return LoginRefused(message)
        return (
            Unreachable(message)
            if re.search(r"Unable to connect|Connection (lost|timed)", words)
            else DriverError(message)
        )
