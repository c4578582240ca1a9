"""`ssh://HOST[:PORT]`: commands on a hypervisor, a PDU or a BMC's shell. Never on the node itself."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from fencing_drivers import _config
from fencing_drivers._errors import MayResume
from fencing_drivers._ssh_shell import Shell
from fencing_drivers.contract import Attempt, ConfigError, Driver, DriverError, Power, Unsupported

_CUSTOM_OPTIONS = ("status", "off", "on", "shutdown", "uuid", "onText", "offText")


@dataclass(frozen=True)
class _OffCheck:
    """A hypervisor also says "off" of a machine that has moved to another host, or whose memory is saved on disk."""

    command: str
    may_resume: str
    """A pattern for the line of output that shows this."""
    advice: str
    required: str = ""
    """A pattern that the output must have for the machine to count as off."""


@dataclass(frozen=True)
class _Commands:
    status: str
    off: str
    on: str
    uuid: str
    on_text: str
    off_text: str
    uuid_pattern: str = ""
    any_line: bool = False
    off_checks: tuple[_OffCheck, ...] = ()
    shutdown: str = ""


class Ssh(Driver):
    OPTIONS = ("preset", "target", "uri", "legacyAlgorithms", *_CUSTOM_OPTIONS)
    POLL = 0.05

    def __init__(self, address: str, options: Mapping[str, str], secret: Mapping[str, str]) -> None:
        where = _config.place(address, 22)
        target = options.get("target")
        if target is not None and (not target or target.startswith("-") or not target.isprintable()):
            raise ConfigError("the option target must not be empty, start with a dash or hold a control character")
        if "uri" in options and options.get("preset") != "libvirt":
            raise ConfigError("the option uri belongs to the preset libvirt")
        self._commands = _preset(options, target) if "preset" in options else _custom(options, target)
        self._shell = Shell(where, secret, _config.flag(options, "legacyAlgorithms"))

    def power(self, attempt: Attempt) -> Power:
        commands = self._commands
        output = self._run(attempt, "status", commands.status).strip()
        attempt.saw(f'"{output}"')
        said = {_plain(line) for line in (output.splitlines() if commands.any_line else [output])}
        on, off = _plain(commands.on_text) in said, _plain(commands.off_text) in said
        if on == off:
            return Power.UNKNOWN
        for check in commands.off_checks if off else ():
            details = self._run(attempt, "status", check.command)
            if found := re.search(check.may_resume, details, re.MULTILINE):
                state = " ".join(found[0].split())
                raise MayResume(f'the machine reads "{state}", so its processes may run again. {check.advice}')
            if not re.search(check.required, details, re.MULTILINE):
                raise DriverError(f"{check.command} does not confirm that the machine is off: {details}")
        return Power.ON if on else Power.OFF

    def cut(self, attempt: Attempt) -> None:
        self._run(attempt, "off", self._commands.off)

    def restore(self, attempt: Attempt) -> None:
        self._run(attempt, "on", self._commands.on)

    def shut_down(self, attempt: Attempt) -> None:
        if not self._commands.shutdown.strip():
            raise Unsupported("the device has no option shutdown")
        self._run(attempt, "shutdown", self._commands.shutdown)

    def uuid(self, attempt: Attempt) -> str | None:
        if not self._commands.uuid:
            return None
        output = self._run(attempt, "uuid", self._commands.uuid)
        if not self._commands.uuid_pattern:
            return output
        found = re.search(self._commands.uuid_pattern, output, re.MULTILINE)
        return found[1] if found else None

    def close(self, attempt: Attempt) -> None:
        self._shell.close()

    def _run(self, attempt: Attempt, name: str, command: str) -> str:
        result = self._shell.run(attempt, command)
        if result.status:
            raise DriverError(f"the {name} command exited with {result.status}: {result.errors or result.output}")
        return result.output


def _plain(text: str) -> str:
    return " ".join(text.lower().split())


def _preset(options: Mapping[str, str], target: str | None) -> _Commands:
    preset = _config.choice(options, "preset", "libvirt", "proxmox")
    if extra := [name for name in _CUSTOM_OPTIONS if name in options]:
        raise ConfigError(f"the options preset and {extra[0]} exclude each other")
    if target is None:
        raise ConfigError(f"the preset {preset} needs the option target, which names the virtual machine")
    numeric = target.isascii() and target.isdigit()
    if preset == "proxmox":
        if not numeric:
            raise ConfigError("for the preset proxmox, the option target must be the machine's numeric ID")
        status, off, on, config = (f"qm {verb} {target}" for verb in ("status", "stop", "start", "config"))
        return _Commands(
            # Proxmox locks a machine during its backup, and would refuse to stop it.
            *(status, f"{off} --skiplock 1", on, config, "status: running", "status: stopped"),
            shutdown=f"qm shutdown {target}",
            uuid_pattern=r"^smbios1:.*?\buuid=([^,\s]*)",
            off_checks=(
                _OffCheck(
                    config,
                    r"^(lock: (suspended|suspending|migrate)\b|vmstate:.*)",
                    "Let the migration end, or delete the saved state",
                ),
            ),
        )
    if numeric:
        raise ConfigError("virsh reads a number as an ID that changes at each start: give the domain's name or UUID")
    virsh = ["virsh", *(("-c", options["uri"]) if "uri" in options else ())]
    status, off, on, uuid = (shlex.join([*virsh, verb, target]) for verb in ("domstate", "destroy", "start", "domuuid"))
    if re.fullmatch(r"[0-9a-fA-F-]{36}", target):
        # domuuid takes no UUID, and the domain that the other commands find by it has no other.
        uuid = shlex.join(["echo", target])
    return _Commands(
        *(status, off, on, uuid, "running", "shut off"),
        shutdown=shlex.join([*virsh, "shutdown", target]),
        off_checks=(
            # libvirt forgets the reason for a stop when it restarts, but not a managed save.
            _OffCheck(
                shlex.join([*virsh, "dominfo", target]),
                r"^Managed save:\s+yes",
                "Discard the saved memory with: virsh managedsave-remove",
                required=r"^Managed save:\s+no",
            ),
            _OffCheck(
                f"{status} --reason",
                r"^shut off \((migrated|saved)\)",
                "Fence it where it runs now, or delete the file that it was saved to",
                required=r"^shut off",
            ),
        ),
    )


def _custom(options: Mapping[str, str], target: str | None) -> _Commands:
    if missing := [name for name in ("status", "off", "on") if not options.get(name, "").strip()]:
        raise ConfigError(f"ssh needs the option preset, or the commands status, off and on: {missing[0]} is missing")
    texts = options.get("onText", "on"), options.get("offText", "off")
    if not all(map(_plain, texts)) or _plain(texts[0]) == _plain(texts[1]):
        raise ConfigError("the options onText and offText must differ, and neither may be empty")
    status, off, on, uuid = (_fill(name, options.get(name, ""), target) for name in ("status", "off", "on", "uuid"))
    shutdown = _fill("shutdown", options.get("shutdown", ""), target)
    any_line = "onText" in options or "offText" in options
    return _Commands(status, off, on, uuid, *texts, any_line=any_line, shutdown=shutdown)


def _fill(name: str, command: str, target: str | None) -> str:
    parts = command.split("{target}")
    if len(parts) == 1:
        return command
    if target is None:
        raise ConfigError(f"the command {name} has {{target}} in it, but the option target is missing")
    if shlex.quote(target) != target:
        # Our quotes would cancel the user's, and leave the target bare.
        for count in range(1, len(parts)):
            try:
                shlex.split("x".join(parts[:count]))
            except ValueError:
                raise ConfigError(f"in the command {name}, {{target}} must not be in quotes: it gets its own") from None
    return shlex.quote(target).join(parts)
