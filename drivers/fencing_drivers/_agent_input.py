"""Builds a fence agent's standard input, and refuses options that do more than describe the device.

Agents have options that name a program to run or a file to write, and they paste values unquoted into the command
lines of ssh and ipmitool. Whoever may write a FenceDevice must not get a shell in the controller by that.
"""

import re
from collections.abc import Mapping

from fencing_drivers._process import MAX_INPUT
from fencing_drivers.contract import ConfigError

USER_KEYS = ("username", "login")
SECRET_KEYS = (
    "password",
    "passwd",
    "community",
    "snmp_priv_passwd",
    "hexadecimal_kg",
    "access_key",
    "secret_key",
    "apikey",
    "token",
)
# Their "off" cuts a disk or a link, only waits, or only restarts, so it does not prove that nothing runs.
NO_POWER = frozenset(
    {"scsi", "mpath", "sbd", "brocade", "cisco_mds", "ifmib", "sanbox2", "aws_vpc_net"}
    | {"kdump", "watchdog", "heuristics_ping", "compute", "evacuate"}
    | {"crosslink", "ovh", "rcd_serial"}
)
_REFUSED = {
    r"action|option|help|version": "fencing chooses the action",
    r"missing_as_off": "a machine that is not found is not known to be off",
    r"network_fencing": "the agent would only cut the network, and report a running machine as off",
    r"baremetalsolution": "the agent would only reset the machine, and cannot read its power",
    r"graceful|record_only|earlyexit|suppress_errors": "the agent would not cut the power at once, or hide a failure",
    r"(?!api_path$).*_(path|script|cmd|command|binary|bin)|exec|(use_)?sudo|ssh_options|runon.*|openrc": (
        "it would run a program of the FenceDevice's choice"
    ),
    r"debug|logfile|(?!identity_file$).*_file": "it would write a file of the FenceDevice's choice",
}
_PROMPTS = ("command_prompt", "cmd_prompt")  # patterns that are matched against the device's output, and no more
_MAY_HAVE_SPACES = ("plug", "port", "filter")


def _refusal(agent: str, name: str) -> str | None:
    """Why this option may not be given to an agent, or None if it may."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
        return "that is no option's name"
    plain = name.lower().replace("-", "_")
    if plain in SECRET_KEYS and (plain != "community"):
        return f"put it in the secret, under the key {plain}"
    if (agent, plain) == ("dummy", "status_file"):
        return None
    return next((why for pattern, why in _REFUSED.items() if re.fullmatch(pattern, plain)), None)


def settings(agent: str, options: Mapping[str, str], secret: Mapping[str, str]) -> bytes:
    if agent in NO_POWER:
        raise ConfigError(
            f"fence_{agent} does not switch a machine's power, so its off is no proof. Use another device"
        )
    lines = []
    for name, value in options.items():
        if why := _refusal(agent, name):
            raise ConfigError(f"the option {name!r} is not passed to a fence agent: {why}")
        lines.append(_line(f"the option {name}", name, value, strict=name.replace("-", "_") not in _PROMPTS))
    for key in (*USER_KEYS, *SECRET_KEYS):
        if key in secret:
            # A password may hold any character, and the agents quote it.
            strict = key in (*USER_KEYS, "hexadecimal_kg")
            lines.append(_line(f"the secret's {key}", key, secret[key], strict))
    text = "".join(lines).encode()
    if len(text) > MAX_INPUT:
        raise ConfigError(f"the options and the secret together are longer than {MAX_INPUT >> 10} KiB")
    return text


def _line(what: str, name: str, value: str, strict: bool) -> str:
    if not value.isprintable():
        raise ConfigError(f"{what} has a line break or a control character, which would start another option")
    if strict and re.search(r"""(^|[ ,])-|['"`$;|&<>]|\\(?![A-Za-z0-9])""", value):
        raise ConfigError(f"{what} starts with a dash, or has a quote or a character that a shell would act on")
    if strict and " " in value and name not in _MAY_HAVE_SPACES:
        raise ConfigError(f"{what} has a space, which the agent would take as the start of another argument")
    # An agent strips blanks, and then one pair of quotes.
    return f'{name}="{value}"\n' if value != value.strip() or value.startswith('"') else f"{name}={value}\n"
