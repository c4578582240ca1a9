"""What a device really switches, so that one outlet or machine given to two nodes can be noticed.

Only the text of the address and the options is used: nothing is looked up or loaded. So a host's name and its IP
address count as two targets, and so do a virtual machine's name and its UUID. The results are for comparing with each
other. Their form may change between releases, so do not store them.
"""

import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import unquote

from fencing_drivers import _agent_kinds

__all__ = ["target_of", "targets_of"]

# A device answers on several of these at once, so they do not tell two devices apart. Any other port does.
_USUAL_PORTS = {"", "22", "23", "80", "161", "443", "623", "8006"}
# What vendors call the only system of a BMC. An address with no path reaches the same one.
_ONLY_SYSTEM = re.compile(r"(/redfish/v1(/systems(/(1|self|system|system\.embedded\.1))?)?)?")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_HOST_PORT = re.compile(r"\[(?P<v6>[^\]]*)\](?::(?P<v6port>.*))?|(?P<name>[^:]*):(?P<port>[^:]*)", re.DOTALL)
# Beside the host and the plug, these options of an agent choose what it switches.
_SELECTORS = ("managed", "namespace", "partition", "suborg", "switch", "target", "vmware_datacenter")
_NOT_SELECTORS = re.compile(r".*(timeout|wait|sleep|sleep_range)|delay|method|quiet|retry_on|verbose.*|ssl.*|plug.*")


def target_of(address: str, options: Mapping[str, str]) -> str:
    """Equal for two devices that switch the same outlet, system or machine, however they spell it. Never raises."""
    return ", ".join(sorted(targets_of(address, options)))


def targets_of(address: str, options: Mapping[str, str]) -> frozenset[str]:
    """Like `target_of`, with one entry for each outlet: a fence agent's `plug` may list several."""
    scheme, separator, rest = address.strip().partition("://")
    scheme = scheme.lower()
    if not separator:
        return frozenset([address])
    if scheme == "fence-agent":
        return _of_agent(rest.strip("/").lower().removeprefix("fence_"), _agent_kinds.current_names(options))
    authority, _, path = rest.partition("/")
    return frozenset([_of_driver(scheme, authority.rpartition("@")[2], _path(path), options)])


def _of_driver(scheme: str, authority: str, path: str, options: Mapping[str, str]) -> str:
    match scheme:
        case "ipmi":
            return _host(authority, protocol="udp")
        case "redfish" | "redfish+http":
            return _host(authority) + _system(path)
        case "ssh":
            return _of_ssh(_host(authority), options)
        case "aws":
            return f"aws:{path.rpartition('/')[2].lower()}"
        case "gce" | "azure":
            return f"{scheme}:{authority}{path}".lower()
        case _:
            return f"{scheme}://{_host(authority, usual=False)}{path}{_listed(options)}"


def _of_ssh(host: str, options: Mapping[str, str]) -> str:
    target = options.get("target", "")
    if "preset" not in options:
        command = " ".join(map(_plug, options.get("off", "").replace("{target}", target).split()))
        if not (known := re.fullmatch(r"(?:sudo )?(?:virsh destroy|qm stop) (\S+)", command)):
            return f"{host} command {command}"
        target = known[1]
    # A libvirt URI may lead on to another host, or to another set of domains on this one.
    uri = options.get("uri", "qemu:///system")
    if remote := re.fullmatch(r"qemu(?:\+\w+)?://(?:[^/@]*@)?([^/@]+)/system", uri):
        host = host if _host(remote[1]) == "127.0.0.1" else _host(remote[1])
    elif not re.fullmatch(r"qemu(\+unix)?:///system/?", uri):
        host += f" {uri}"
    return f"{host} plug {_plug(target)}"


def _of_agent(agent: str, options: dict[str, str]) -> frozenset[str]:
    if agent in _agent_kinds.ONE_MACHINE:
        # These agents take `plug` as the BMC's address with `port_as_ip` or no `ip`, and otherwise ignore it.
        plug = options.pop("plug", "")
        options["ip"] = (plug if "port_as_ip" in options else "") or options.get("ip") or plug
    plugs = (options.get("uuid") or options.get("plug", "")).split(options.get("plug_separator") or ",")
    return frozenset(_of_plug(agent, plug.strip(), options) for plug in plugs)


def _of_plug(agent: str, plug: str, options: Mapping[str, str]) -> str:
    if agent == "aws":
        return f"aws:{plug.lower()}"
    if agent == "gce":
        return f"gce:{options.get('project', '')}/{options.get('zone', '')}/{plug}".lower()
    if agent == "azure_arm":
        group = f"/subscriptions/{options.get('subscriptionid', '')}/resourceGroups/{options.get('resourcegroup', '')}"
        return f"azure:{group}/providers/Microsoft.Compute/virtualMachines/{plug}".lower()
    if not options.get("ip"):
        rest = {name: value for name, value in options.items() if not _NOT_SELECTORS.fullmatch(name)}
        return f"fence_{agent} plug {_plug(plug)}{_listed(rest)}"
    host = _host(options["ip"], options.get("ipport", ""), "udp" if agent in _agent_kinds.IPMI else "tcp")
    selectors = {name: options[name] for name in _SELECTORS if options.get(name)}
    if chained := re.fullmatch(r"([0-9]+):([0-9]+)", plug):
        selectors["switch"], plug = chained.groups()
    if _plug(selectors.get("switch", "")) == "1":
        del selectors["switch"]  # the first of a chain of PDUs is the default
    system = _system(_path(options.get("systems_uri", "")))
    return f"{host}{system}{f' plug {_plug(plug)}' if plug else ''}{_listed(selectors)}"


def _host(text: str, port: str = "", protocol: str = "tcp", usual: bool = True) -> str:
    host = re.sub(r"^(udp|tcp)6?:(?![0-9]+$)", "", text.strip().lower())  # as SNMP's tools may write it
    if match := _HOST_PORT.fullmatch(host):
        host, port = match["v6"] or match["name"] or "", match["v6port"] or match["port"] or port
    host = host.replace("%25", "%").rstrip(".")
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
        host = str(getattr(address, "ipv4_mapped", None) or address)
    except ValueError:
        pass
    port = _plug(port)
    return host if port in (_USUAL_PORTS if usual else {""}) else f"{host} {protocol} port {port}"


def _path(text: str) -> str:
    return "".join(f"/{unquote(part)}" for part in text.split("/") if part)


def _system(path: str) -> str:
    if _ONLY_SYSTEM.fullmatch(path.lower()):
        return ""
    # The ID keeps its case: it may be the name of a virtual machine.
    prefix = re.match(r"(/redfish/v1(/systems\b)?)?", path, re.IGNORECASE)
    length = prefix.end() if prefix else 0
    return path[:length].lower() + _UUID.sub(lambda found: found[0].lower(), path[length:])


def _plug(text: str) -> str:
    text = text.strip().strip("'\"")
    if text.isascii() and text.isdigit():
        return text.lstrip("0") or "0"
    return text.lower() if _UUID.fullmatch(text) else text


def _listed(options: Mapping[str, str]) -> str:
    return "".join(f" {name}={_plug(value)!r}" for name, value in sorted(options.items()))
