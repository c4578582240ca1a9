"""Checks of addresses, options and secrets, and the limits that several drivers share."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass

from fencing_drivers.contract import ConfigError

READ_LASTS = 30.0
"""Seconds for which a command may follow a read with no new reading in between."""
IDLE_LIMIT = READ_LASTS + 5
"""Seconds after which an unused session is replaced. BMCs and firewalls drop idle ones in silence, after a minute."""

_LABEL = r"[A-Za-z0-9_](?:[A-Za-z0-9_-]{0,61}[A-Za-z0-9_])?"
_ADDRESS = re.compile(r"[^:]+://(?:\[(?P<v6>[^\]]*)\]|(?P<name>[^:/]*))(?::(?P<port>[^/]*))?(?P<path>/.*)?")


@dataclass(frozen=True)
class Place:
    host: str
    port: int
    path: str

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def place(address: str, default_port: int, *, with_path: bool = False) -> Place:
    match = _ADDRESS.fullmatch(address)
    if not match or ":" in (match["port"] or ""):
        raise ConfigError("the address must be SCHEME://HOST[:PORT], with an IPv6 host in brackets")
    host = match["name"] if match["v6"] is None else match["v6"].replace("%25", "%")
    if not (_is_name(host) if match["v6"] is None else _is_v6(host)):
        raise ConfigError("the address has no valid host name or IP address")
    port = str(default_port) if match["port"] is None else match["port"]
    if not re.fullmatch(r"[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise ConfigError("the address's port must be a number from 1 to 65535")
    path = (match["path"] or "").rstrip("/")
    if path and not with_path:
        raise ConfigError("the address must be SCHEME://HOST[:PORT], with no path")
    return Place(host, int(port), path)


def _is_name(host: str) -> bool:
    if re.fullmatch(r"[0-9.]+", host):
        # The resolver reads 10.0.0.010 as octal and 10.1 as 10.0.0.1: another machine than the one that was meant.
        try:
            ipaddress.IPv4Address(host)
        except ValueError:
            return False
    return len(host) <= 253 and bool(re.fullmatch(rf"{_LABEL}(?:\.{_LABEL})*\.?", host))


def _is_v6(host: str) -> bool:
    try:
        return bool(re.fullmatch(r"[\w.-]*", ipaddress.IPv6Address(host).scope_id or "", re.ASCII))
    except ValueError:
        return False


def need(secret: Mapping[str, str], key: str) -> str:
    if key not in secret:
        raise ConfigError(f"the secret has no key {key!r}")
    return secret[key]


def choice(options: Mapping[str, str], name: str, *values: str) -> str:
    """The option's value. The first of `values` is the default."""
    value = options.get(name, values[0])
    if value not in values:
        raise ConfigError(f"the option {name} must be one of {', '.join(values)}, not {value!r}")
    return value


def flag(options: Mapping[str, str], name: str) -> bool:
    return choice(options, name, "false", "true") == "true"


def login_hint(secret: Mapping[str, str]) -> str:
    """Words to add to a refused login. A Secret that was made with `echo` often ends in a line break."""
    for key in ("username", "password"):
        if secret.get(key, "").endswith("\n"):
            return f" (the {key} ends with a line break)"
    return ""
