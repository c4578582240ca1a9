"""Reads Pacemaker's stonith resources as devices in levels.

Invariant: a level is imported whole or not at all. With half of one, a single power supply's Off would be
taken as proof that the machine is off.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from fencing.errors import FencingError
from fencing.inventory import agents, values
from fencing.inventory.cib import Cib
from fencing.inventory.model import Device, Findings, Unclear
from fencing_drivers._agent_input import NO_POWER
from fencing_drivers._agent_kinds import ONE_MACHINE

MAX_PARTS = 2000
_TARGETING = ("pcmk_host_list", "pcmk_host_map", "pcmk_host_check", "pcmk_host_argument")
_HOST = ("ip", "ipport", "multicast_address", "region", "zone", "serial_device")
_GLUE_IPMI = {"hostname": "pcmk_host_list", "userid": "username", "priv": "privlvl"}


class _Resource(NamedTuple):
    where: str
    agent: str
    parameters: dict[str, str]
    plugs: dict[str, str]  # by node; empty if the resource does not list its nodes
    plug_parameter: str
    stopped: bool

    @property
    def switches_power(self) -> bool:
        return self.agent not in NO_POWER

    @property
    def switches_one_machine(self) -> bool:
        """Whether it switches the same machine whichever node it is asked to fence."""
        fixed = {name for name, value in self.parameters.items() if value != "dynamic"}
        by_address = self.agent in ONE_MACHINE or self.plug_parameter == "none"
        return by_address or not fixed.isdisjoint(("plug", "uuid", self.plug_parameter))


def devices(path: str, text: str, findings: Findings) -> Iterator[Device]:
    cib, resources, known_errors = Cib(text), {}, len(findings.errors)
    for name in cib.resources:
        with findings.at(where := f"{path}: resource {name}"):
            resources[name] = _resource(where, cib, name, findings)
    if len(resources) < len(cib.resources):
        return
    listed = [node for resource in resources.values() for node in resource.plugs]
    targets = [level["target"] for level in cib.levels if "target" in level]
    nodes = dict.fromkeys(name.lower() for name in (*cib.nodes, *listed, *targets))
    if max(len(nodes), len(resources), len(cib.levels)) > MAX_PARTS:
        raise FencingError(f"has more than {MAX_PARTS} nodes, stonith resources or levels, which is the limit")
    used = set()
    for node in nodes:
        with findings.at(where := f"{path}: node {node}"):
            levels = _topology(where, cib, node, resources, findings)
            if levels is None:
                levels = _levels_without_topology(node, resources)
            if not levels:
                findings.warn(where, "has no device that switches its power")
            for number, names in enumerate(levels, 1):
                used.update(names)
                for name in names:
                    for device in _for_node(resources[name], node, findings):
                        yield msgspec.structs.replace(device, level=number)
    for name, resource in resources.items():
        if name not in used and len(findings.errors) == known_errors:
            findings.warn(resource.where, f"not imported: {_why_unused(resource)}")


def _why_unused(resource: _Resource) -> str:
    if not resource.switches_power:
        return "its agent does not switch a machine's power"
    return "it is stopped" if resource.stopped else "no node's levels use it"


def _resource(where: str, cib: Cib, name: str, findings: Findings) -> _Resource:
    kind, written, stopped = cib.stonith(name)
    if kind == "external/ipmi":
        kind, written = "fence_ipmilan", {_GLUE_IPMI.get(name, name): value for name, value in written.items()}
        written["lanplus"] = str(written.pop("interface", "") == "lanplus")
    if not kind.startswith("fence_") and kind != "external/sbd" and not stopped:
        raise Unclear(f"{kind} is no ClusterLabs fence agent. Write this device by hand, and take it out of the file")
    if dropped := sorted(name for name in written if _is_pacemakers(name) and name not in _TARGETING):
        findings.warn(where, f"not imported, since fencing decides these itself: {', '.join(dropped)}")
    aliases = {"domain": "plug"} if kind in ("fence_xvm", "fence_virt") else {}
    own = ((aliases.get(name, name), value) for name, value in written.items() if not _is_pacemakers(name))
    parameters = agents.named(own)
    plugs = {node.lower(): node for node in re.findall(r"[^\s,;]+", written.get("pcmk_host_list", ""))}
    for mapping in re.findall(r"(?:\\.|[^\s;])+", written.get("pcmk_host_map", "")):
        if not (match := re.fullmatch(r"([^:=]+)[:=](.+)", mapping)) or re.search(r",[^,]*(?<!\\)[:=]", match[2]):
            raise Unclear("its pcmk_host_map is not NODE:PLUG;NODE:PLUG")
        plugs[match[1].lower()] = re.sub(r"\\(.)", r"\1", match[2])
    argument = written.get("pcmk_host_argument") or "plug"
    plug_parameter = next(iter(agents.named([(aliases.get(argument, argument), "")])))
    return _Resource(
        where, kind.removeprefix("fence_").removeprefix("external/"), parameters, plugs, plug_parameter, stopped
    )


def _is_pacemakers(name: str) -> bool:
    return name.startswith("pcmk_") or name in ("priority", "stonith-timeout", "provides")


def _levels_without_topology(node: str, resources: dict[str, _Resource]) -> list[list[str]]:
    """With no topology, one device that succeeds is enough: each is a level."""
    usable = {name: one for name, one in resources.items() if one.switches_power and not one.stopped}
    by_host: dict[tuple[str, ...], str] = {}
    for name, resource in usable.items():
        if resource.plugs:
            continue
        if resource.switches_one_machine:
            raise Unclear(f"the resource {name} switches one machine, and does not say which. Give it a pcmk_host_list")
        # Two resources for one hypervisor or PDU may each choose a machine, by a parameter that we do not know.
        other = by_host.setdefault((resource.agent, *(resource.parameters.get(each, "") for each in _HOST)), name)
        if usable[other].parameters != resource.parameters:
            raise Unclear(
                f"the resources {other} and {name} reach the same host with different parameters, and do not say "
                "which nodes they are for. Give each a pcmk_host_list"
            )
    return [[name] for name, resource in usable.items() if node in resource.plugs or not resource.plugs]


def _topology(
    where: str, cib: Cib, node: str, resources: dict[str, _Resource], findings: Findings
) -> list[list[str]] | None:
    matching = [level for level in cib.levels if level.get("target", "").lower() == node]
    matching = matching or [level for level in cib.levels if "target" not in level and _covers(cib, level, node)]
    if not matching:
        return None
    if len({(level.get("target-pattern"), level.get("target-attribute")) for level in matching}) > 1:
        raise Unclear("the levels of several patterns or attributes apply to it. Give it levels of its own")
    by_index: dict[int, list[str]] = defaultdict(list)
    for level in matching:
        index = values.whole_number(level.get("index", ""), "a fencing level's index", 100)
        by_index[index] += re.findall(r"[^\s,]+", level.get("devices", ""))
    levels = []
    for index, names in sorted(by_index.items()):
        for name in names:
            if name not in resources or (resources[name].plugs and node not in resources[name].plugs):
                raise Unclear(f"its level {index} names {name}, which is no stonith resource for this node")
        power = [name for name in names if resources[name].switches_power]
        if any(resources[name].stopped for name in power):
            findings.warn(where, f"its level {index} is not imported, since one of its resources is stopped")
        elif power:
            levels.append(power)
    return levels


def _covers(cib: Cib, level: dict[str, str], node: str) -> bool:
    name = next((name for name in cib.nodes if name.lower() == node), node)
    if "target-pattern" not in level:
        attributes = cib.pairs(cib.nodes[name]) if name in cib.nodes else {}
        return attributes.get(level.get("target-attribute", "")) == level.get("target-value", "")
    pattern = level["target-pattern"]
    # Python has no POSIX classes, and can take for ever over many repeats, or a repeated group.
    if (
        "[:" in pattern
        or "\\d" in pattern
        or re.search(r"\)[*+{]", pattern)
        or len(re.findall(r"[*+{?|]", pattern)) > 6
    ):
        raise Unclear("a level's target-pattern is too intricate to carry over. Name its nodes one by one")
    try:
        return bool(re.search(pattern, name))
    except (re.error, OverflowError, RecursionError):
        raise Unclear("a level's target-pattern is no regular expression") from None


def _for_node(resource: _Resource, node: str, findings: Findings) -> list[Device]:
    where, parameters = f"{resource.where}: node {node}", dict(resource.parameters)
    with findings.at(where):
        if hidden := [name for name, value in parameters.items() if value == "lrm://"]:
            raise Unclear(f"its {hidden[0]} is kept outside the CIB. Put the value from `cibsecret get` in the file")
        name = resource.plug_parameter
        wanted = name != "plug" or resource.agent not in agents.HAVE_OWN_DRIVER or "port_as_ip" in parameters
        plug, by_uuid = resource.plugs.get(node, node), name == "plug" and "uuid" in parameters
        if name != "none" and wanted and parameters.get(name, "dynamic") == "dynamic" and not by_uuid:
            parameters[name] = plug
        elif plug.lower() != node and parameters.get(name) != plug:
            findings.warn(resource.where, "the plugs in pcmk_host_map are not imported: a parameter names the machine")
        if not resource.plugs:
            findings.warn(resource.where, "lists no nodes, so each node's name is taken as its name on the device")
        return agents.devices(where, node, resource.agent, parameters, findings)
    return []
