"""Finds the driver for an address. A driver's module, and so its library, is imported only when it is needed."""

import functools
import importlib
import re
from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points

from fencing_drivers.contract import ConfigError, Driver

GROUP = "fencing.drivers"
_BUILT_IN = {
    "ipmi": "ipmi:Ipmi",
    "redfish": "redfish:Redfish",
    "redfish+http": "redfish:Redfish",
    "ssh": "ssh:Ssh",
    "aws": "aws:Aws",
    "gce": "gce:Gce",
    "azure": "azure:Azure",
    "fence-agent": "fence_agent:FenceAgent",
}
_EXTRAS = {"aws", "gce", "azure"}
_LONGEST_ADDRESS = 2048


def build(address: str, options: Mapping[str, str], secret: Mapping[str, str]) -> Driver:
    # No message here quotes the address: one that is wrong may well have a password in it.
    if len(address) > _LONGEST_ADDRESS:
        raise ConfigError(f"the address is longer than {_LONGEST_ADDRESS} characters")
    if not (match := re.match(r"([a-z][a-z0-9+.-]{0,39})://", address)):
        raise ConfigError(f"the address must start with a scheme, as in ipmi://HOST. The schemes are {_schemes()}")
    if not address.isprintable() or " " in address:
        raise ConfigError("the address has a space or a control character in it")
    if re.match(r"[^/]*@", address[match.end() :]):
        raise ConfigError("the address must not hold a login: give it as the secret's username and password")
    driver = _driver(match[1])
    if driver.OPTIONS is not None and (unknown := sorted(set(options) - set(driver.OPTIONS))):
        known = ", ".join(sorted(driver.OPTIONS)) or "none"
        raise ConfigError(f"{match[1]} has no option {unknown[0]!r}. Its options are: {known}")
    return driver(address, options, secret)


def _driver(scheme: str) -> type[Driver]:
    # Built-in schemes come first, so that no installed package can take over their logins.
    if scheme in _BUILT_IN:
        module, name = _BUILT_IN[scheme].split(":")
        try:
            found = getattr(importlib.import_module(f"fencing_drivers.{module}"), name)
        except ModuleNotFoundError as error:
            if scheme not in _EXTRAS:
                raise
            raise ConfigError(
                f"{scheme} addresses need the extra {scheme!r} ({error.name} is missing). Install it with: "
                f"pip install '.[{scheme}]' in the source of node-fencing"
            ) from None
    elif plug_in := _plug_ins().get(scheme):
        try:
            found = plug_in.load()
        except Exception as error:
            raise ConfigError(f"the plug-in for {scheme} ({plug_in.value}) cannot be loaded: {error}") from None
    else:
        raise ConfigError(f"no driver serves the scheme {scheme!r}. The schemes are {_schemes()}")
    if not (isinstance(found, type) and issubclass(found, Driver)):
        raise ConfigError(f"the plug-in for {scheme} is not a subclass of fencing_drivers.Driver")
    return found


@functools.cache
def _plug_ins() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=GROUP)}


def _schemes() -> str:
    return ", ".join(sorted({*_BUILT_IN, *_plug_ins()}))
