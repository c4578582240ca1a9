"""`fence-agent://NAME`: the ClusterLabs program `fence_NAME`, with options and login on its standard input."""

import os
import re
import shutil
import sys
from collections.abc import Mapping

from fencing_drivers import _agent_input, _agent_kinds, _process
from fencing_drivers._call import RepeatsUnseen
from fencing_drivers._errors import LoginInDoubt, MayResume, UnreachableOrRefused
from fencing_drivers.contract import Attempt, ConfigError, Driver, DriverError, LoginRefused, Power, Unreachable
from fencing_drivers.targets import target_of

_SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_NOT_AGENTS = ("ack_manual", "check", "node", "tool", "virtd")
_ON, _OFF = 0, 2
_TOOL_REPEATS_AFTER = 2.0  # as the agents run ipmitool; snmpset waits longer
_IPMI_POWER_WAIT = "2"  # the seconds that the IPMI agents sleep after a command, by default
_REFUSED = re.compile(
    r"does not have the correct privileges|unauthorized|permission denied \(|authentication fail", re.IGNORECASE
)

# The targets that this process has seen go from On to Off at its own command. It outlives each session, so that a
# fence can read its proof again.
_switched_off: set[str] = set()


class FenceAgent(Driver, RepeatsUnseen):
    OPTIONS = None
    POLL = 0.2

    def __init__(self, address: str, options: Mapping[str, str], secret: Mapping[str, str]) -> None:
        match = re.fullmatch(r"fence-agent://(?:fence_)?([a-z0-9][a-z0-9_-]{0,63})/?", address)
        if not match or match[1] in _NOT_AGENTS:
            raise ConfigError("the address must name a fence agent, as fence-agent://ipmilan does fence_ipmilan")
        self._agent, self._name = match[1], f"fence_{match[1]}"
        self._options = tuple(options)
        self._target = target_of(address, options)
        self._settings = _agent_input.settings(self._agent, options, secret)
        if self._agent in _agent_kinds.REALLY_OFF:
            self._settings += b"verbose=1\n"
        if self._agent in _agent_kinds.OVER_UDP:
            wait = options.get("power_wait", _IPMI_POWER_WAIT if self._agent in _agent_kinds.IPMI else "0")
            self.repeats_after = _TOOL_REPEATS_AFTER + (int(wait) if re.fullmatch(r"[0-9]{1,4}", wait) else 0)
        path = [one for one in (*os.get_exec_path(), *_SYSTEM_PATH) if os.path.isabs(one)]
        if not (program := shutil.which(self._name, path=os.pathsep.join(path))):
            raise ConfigError(f"the program {self._name} is not installed. It comes in the package fence-agents")
        self._program = program
        # The agents import a module of their own named `fencing`, so they must not find our Python.
        ours = os.path.join(sys.prefix, "bin") if sys.prefix != sys.base_prefix else None
        self._env = {"PATH": os.pathsep.join(dict.fromkeys(one for one in path if one != ours)), "LC_ALL": "C.UTF-8"}
        self._env["PYTHONWARNINGS"] = "ignore"  # they would fill the error message
        self._was_on = False
        self._worked_in: Attempt | None = None
        self._failed_in: Attempt | None = None

    def power(self, attempt: Attempt) -> Power:
        self._was_on = False
        status, output, errors = self._run(attempt, "status")
        said = {word.upper() for word in re.findall(r"^Status: (\w+)", output, re.MULTILINE)}
        if status == _ON and said <= {"ON"}:
            self._was_on, self._worked_in = True, attempt
            _switched_off.discard(self._target)
            return Power.ON
        # Exit status 2 also comes from a wrong argument, and from a shell or a Python that cannot run the agent.
        if status == _OFF and (said == {"OFF"} or (not errors.strip() and output.strip().lower() in ("", "off"))):
            self._worked_in = attempt
            if not self._off_is_final(errors):
                raise MayResume(f"{self._name} reads Off, but {self._doubt()}")
            return Power.OFF
        raise self._error(attempt, "status", status, errors or output)

    def cut(self, attempt: Attempt) -> None:
        said = self._command(attempt, "off")
        if self._was_on and said is not None and "Already" not in said and self._agent in _agent_kinds.OFF_MAY_RESUME:
            _switched_off.add(self._target)

    def restore(self, attempt: Attempt) -> None:
        self._command(attempt, "on")

    def check_capability(self, attempt: Attempt) -> str:
        if self._agent in _agent_kinds.SWITCH_NOTHING:
            return f"{self._name} switches nothing, so a node that it fences is released while it runs"
        if self._agent in _agent_kinds.OFF_MAY_RESUME and self._agent not in _agent_kinds.REALLY_OFF:
            return f"a machine that {self._name} finds off gives no proof: {self._doubt()}"
        return ""

    def _off_is_final(self, log: str) -> bool:
        if sign := _agent_kinds.REALLY_OFF.get(self._agent):
            return (sign in log or self._target in _switched_off) and "SUSPENDED" not in log
        return self._agent not in _agent_kinds.OFF_MAY_RESUME or self._target in _switched_off

    def _doubt(self) -> str:
        better = _agent_kinds.BETTER.get(self._agent)
        return "it says the same of one that is suspended and may resume" + (f". Use {better}" if better else "")

    def _command(self, attempt: Attempt, action: str) -> str | None:
        """The agent's output, or None if the device took the command and the agent tired of waiting for it."""
        status, output, errors = self._run(attempt, action)
        if status and "Timed out waiting to power" not in errors:
            raise self._error(attempt, action, status, errors or output)
        self._worked_in = attempt
        return None if status else output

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

    def _error(self, attempt: Attempt, action: str, status: int, said: str) -> DriverError:
        # An agent's debug lines may hold a session's token.
        lines = [line for line in said.splitlines() if not re.search(r"Ignoring unknown option| DEBUG: ", line)]
        words = re.sub(r"^\d{4}-\S+ \S+ (ERROR|WARNING): ", "", "\n".join(lines[-8:]), flags=re.MULTILINE)
        message = f"{self._name} {action} exited with {status}: {words.strip() or 'no message'}"
        if "You have to" in words:
            return ConfigError(message)
        if _REFUSED.search(words):
            return LoginRefused(message)
        unreachable = re.search(r"Unable to connect|Connection (lost|timed)", words)
        # Most agents report a wrong password as they do any other failure, and each run is a login.
        second_failure, self._failed_in = self._failed_in is attempt, attempt
        if second_failure and self._worked_in is not attempt:
            kind = UnreachableOrRefused if unreachable else LoginInDoubt
            return kind(f"{message.rstrip('.')}. A wrong login can also cause this")
        return Unreachable(message) if unreachable else DriverError(message)
