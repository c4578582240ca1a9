"""Turns a ClusterLabs fence agent's parameters into devices, for Fence Agents Remediation and Pacemaker.

An IPMI or Redfish agent becomes our own driver, which is faster and checks the machine's identity, if that driver
can express every parameter. Anything else stays behind `fence-agent://`.
"""

import re
from collections.abc import Iterable

from fencing.inventory import addresses, values
from fencing.inventory.model import Device, Findings, Unclear
from fencing_drivers._agent_input import SECRET_KEYS, USER_KEYS
from fencing_drivers._agent_kinds import IPMI

HAVE_OWN_DRIVER = IPMI | {"redfish"}
_OLD_NAMES = {"ipaddr": "ip", "login": "username", "passwd": "password", "port": "plug", "module_name": "plug"}
_DECIDED_BY_FENCING = re.compile(
    r"action|method|delay|power_wait|retry_on|stonith_status_sleep|missing_as_off|quiet|verbose(_level)?|debug(_file)?"
    r"|(power|login|shell|ipmitool|disable)_timeout"
)
_LOOKS_SECRET = re.compile(r"pass|secret|token|credential|key$")


def named(parameters: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Parameters under the names that agents use today. `--ssl-insecure` is `ssl_insecure`."""
    found: dict[str, str] = {}
    for written, value in parameters:
        if not re.fullmatch(r"(--)?[A-Za-z][\w.-]{0,63}", written):
            raise Unclear("a parameter has no long name. Write it as in --username, with its value apart")
        name = written.removeprefix("--").replace("-", "_")
        name = _OLD_NAMES.get(name, name)
        if found.setdefault(name, value) != value:
            raise Unclear(f"the parameter {name} is given twice, with different values")
    return found


def is_secret(name: str) -> bool:
    return name in USER_KEYS or name in SECRET_KEYS


def devices(where: str, node: str | None, agent: str, parameters: dict[str, str], findings: Findings) -> list[Device]:
    """One device for each plug. They are the machine's supplies, so the caller puts them in one level."""
    if dropped := sorted(filter(_DECIDED_BY_FENCING.fullmatch, parameters)):
        findings.warn(where, f"not imported, since fencing decides these itself: {', '.join(dropped)}")
    secret = {name: value for name, value in parameters.items() if is_secret(name)}
    options = {name: value for name, value in parameters.items() if name not in secret and name not in dropped}
    if exposed := next(filter(_LOOKS_SECRET.search, options), None):
        raise Unclear(f"the parameter {exposed} cannot be carried over. Give the login as username and password")
    separator = options.pop("plug_separator", ",") or ","
    found = []
    for plug in options["plug"].split(separator) if "plug" in options else [None]:
        own = options if plug is None else options | {"plug": plug.strip()}
        if plug and "," in plug:
            own["plug_separator"] = separator  # or the agent would take it for two plugs
        plain_login = secret.keys() <= {"username", "password"}
        native = _as_own_driver(where, agent, dict(own), findings) if plain_login else None
        address, own = native or (f"fence-agent://{agent}", own)
        found.append(Device(where=where, node=node, address=address, options=own, secret=secret))
    return found


def _as_own_driver(
    where: str,
    agent: str,
    rest: dict[str, str],
    findings: Findings,
) -> tuple[str, dict[str, str]] | None:
    if agent not in HAVE_OWN_DRIVER:
        return None
    plug, ip = rest.pop("plug", ""), rest.pop("ip", "")
    if _flag(rest, "port_as_ip") and plug:
        if ip not in ("", plug):
            findings.warn(where, f"not imported, since with port_as_ip fence_{agent} ignores it: ip")
        ip = plug
    elif plug and ip:
        findings.warn(where, f"not imported, since fence_{agent} ignores it: plug")
    if not ip:
        raise Unclear("has no parameter ip, so the BMC's address is not known")
    address, options = _address(where, agent, ip, rest, findings)
    if agent == "redfish":
        options |= addresses.certificate_options(address, _flag(rest, "ssl_insecure"))
        rest = {name: value for name, value in rest.items() if name not in ("ssl", "ssl_secure")}
        if address.count("/") > 2 or rest.get("redfish_uri", "").rstrip("/") == "/redfish/v1":
            rest.pop("redfish_uri", "")
        return None if rest else (address, options)
    lanplus = _flag(rest, "lanplus")
    if rest.get("cipher") in ("3", "17"):
        options["cipher"] = rest.pop("cipher")
    if rest.get("privlvl", "").lower() in ("administrator", "operator"):
        options["privilege"] = rest.pop("privlvl").lower()
    if not rest and not lanplus and agent in ("ipmilan", "idrac", "imm"):
        findings.warn(where, "has no lanplus, but the IPMI driver speaks only IPMI 2.0. Test it with: fencing check")
    return None if rest else (address, options)


def _address(where: str, agent: str, ip: str, rest: dict[str, str], findings: Findings) -> tuple[str, dict[str, str]]:
    """Takes the port and the system's path out of `rest`. People also write a whole address in the place of `ip`."""
    driver = "redfish" if agent == "redfish" else "ipmi"
    scheme, location = addresses.split_scheme(ip)
    scheme = addresses.web_driver_for(scheme) or addresses.driver_for(scheme) or scheme or driver
    if scheme.partition("+")[0] != driver:
        raise Unclear(f"the parameter ip has an address that is not for fence_{agent}. Give the host alone")
    if driver == "redfish" and (system := rest.pop("systems_uri", "").strip("/")):
        host, _, path = location.partition("/")
        if path.strip("/") not in ("", "redfish/v1", system):
            raise Unclear("the parameters ip and systems_uri name different systems. Keep one")
        location = f"{host}/{system}"
    return addresses.of_bmc(where, scheme, location, findings, rest.pop("ipport", ""))


def _flag(parameters: dict[str, str], name: str) -> bool:
    return values.boolean(parameters.pop(name, "0"), f"the parameter {name}")
