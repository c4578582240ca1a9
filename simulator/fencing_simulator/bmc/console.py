"""The commands of the SSH power console: its own, and those of libvirt and Proxmox. Nothing reaches a shell."""

import shlex
from typing import NamedTuple

from fencing_simulator.bmc.accounts import Role
from fencing_simulator.bmc.device import Device, PowerAction

PROXMOX_ID = "100"
USAGE = (
    "commands: power status|off|on|uuid, virsh domstate|dominfo|destroy|start|domuuid NAME, "
    "qm status|stop|start|config ID"
)


class Result(NamedTuple):
    status: int
    text: str


class _Dialect(NamedTuple):
    read: str
    readings: dict[str, str]
    identify: str
    identity: str
    actions: dict[str, PowerAction]


_DIALECTS = {
    "power": _Dialect(
        "status",
        {"On": "on", "Off": "off", "PoweringOff": "powering off"},
        "uuid",
        "{}",
        {"off": "off", "on": "on", "cycle": "cycle", "reset": "reset", "shutdown": "shutdown"},
    ),
    "virsh": _Dialect(
        "domstate",
        {"On": "running\n", "Off": "shut off\n", "PoweringOff": "in shutdown\n"},
        "domuuid",
        "{}\n",
        {"destroy": "off", "start": "on", "reset": "reset", "reboot": "restart", "shutdown": "shutdown"},
    ),
    "qm": _Dialect(
        "status",
        {"On": "status: running", "Off": "status: stopped", "PoweringOff": "status: running"},
        "config",
        "smbios1: uuid={}",
        {"stop": "off", "start": "on", "reset": "reset", "reboot": "restart", "shutdown": "shutdown"},
    ),
}
_OPTIONS_WITH_VALUE = ("-c", "--connect", "--skiplock", "--timeout", "--overrule-shutdown")
_PREFIXES = ("sudo", "-n", "env", "LC_ALL=C", "LANG=C")
_FAILED = Result(1, "error: the power controller does not answer")


async def run(device: Device, line: str, role: Role = Role.Administrator) -> Result:
    try:
        words = _operands(shlex.split(line))
    except ValueError as error:
        return Result(2, f"error: {error}")
    if len(words) < 2 or words[0] not in _DIALECTS:
        return Result(127, USAGE)
    program, verb, *target = words
    dialect = _DIALECTS[program]
    if target not in ([device.name], {"power": [], "qm": [PROXMOX_ID]}.get(program)):
        return Result(1, "error: no such machine")
    if verb == dialect.read:
        reading = device.read("ssh")
        return Result(0, dialect.readings[reading]) if reading else _FAILED
    if (program, verb) == ("virsh", "dominfo"):
        reading = device.read("ssh")
        return Result(0, _domain_info(device, dialect.readings[reading])) if reading else _FAILED
    if verb == dialect.identify:
        return Result(0, dialect.identity.format(device.identify("ssh")))
    if verb not in dialect.actions:
        return Result(2, USAGE)
    if role < Role.Operator:
        device.record("ssh", dialect.actions[verb], "refused")
        return Result(1, "error: this account may only read")
    return Result(0, "accepted") if await device.power("ssh", dialect.actions[verb]) else _FAILED


def _domain_info(device: Device, state: str) -> str:
    lines = {"Name": device.name, "UUID": device.uuid, "State": state.strip(), "Managed save": "no"}
    return "".join(f"{name + ':':16}{value}\n" for name, value in lines.items())


def _operands(words: list[str]) -> list[str]:
    operands: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            operands += rest
        elif word in _OPTIONS_WITH_VALUE:
            next(rest, None)
        elif word.startswith("--domain="):
            operands.append(word.removeprefix("--domain="))
        elif not word.startswith("-") and (operands or word not in _PREFIXES):
            operands.append(word)
    return operands
