"""Reads the templates of medik8s Fence Agents Remediation: one fence agent, with shared and per-node parameters."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from fencing.api import keys
from fencing.inventory import agents
from fencing.inventory.model import Device, Findings, Unclear
from fencing.inventory.objects import REMEDIATION, TEMPLATE, Found, Objects, Part, warn_of_unread_fields
from fencing_drivers._agent_input import NO_POWER

# Some releases write this name into every template, whether or not such a Secret exists.
_DEFAULT_SECRET = "fence-agents-credentials-shared"
_NODE_NAME = re.compile(r"\{\{-? *\.NodeName *-?\}\}")
_Value = str | bool | None


class _Spec(Part, frozen=True):
    agent: str
    sharedparameters: dict[str, _Value] | None = None
    nodeparameters: dict[str, dict[str, _Value]] | None = None
    shared_secret_name: str | None = None
    node_secrets: dict[str, str] | None = None


# Its README and its releases spell some fields in different ways, and people copy both.
_FIELDS = {name.lower(): name for name in _Spec.__struct_encode_fields__} | {"nodesecretnames": "nodeSecrets"}


class _Inner(Part, frozen=True):
    spec: dict[str, Any]


class _Outer(Part, frozen=True):
    template: _Inner


class _Template(Part, frozen=True):
    spec: _Outer


def devices(objects: Objects, findings: Findings) -> Iterator[Device]:
    for found in objects.of_kind[TEMPLATE]:
        with findings.at(found.where):
            written = msgspec.convert(found.body, _Template).spec.template.spec
            yield from _of_spec(found, _spec(found, written, findings), None, objects, findings)
    for found in objects.of_kind[REMEDIATION]:
        if objects.of_kind[TEMPLATE]:
            findings.warn(found.where, "not imported: such a request is read only when there is no template")
            continue
        with findings.at(found.where):
            spec = _spec(found, msgspec.convert(found.body, _Inner).spec, findings)
            node = (found.metadata.annotations or {}).get(keys.NHC_NODE_NAME) or found.metadata.name
            yield from _of_spec(found, spec, str(node), objects, findings)


def _spec(found: Found, written: dict[str, Any], findings: Findings) -> _Spec:
    fields: dict[str, Any] = {}
    for name, value in written.items():
        if name.lower() not in _FIELDS and re.search("secret|param", name, re.IGNORECASE):
            raise Unclear(f"the field {name} is not known, and may hold a node's parameters. Check its spelling")
        if value and fields.setdefault(field := _FIELDS.get(name.lower(), name), value) != value:
            raise Unclear(f"the field {field} is given under two spellings, with different values. Keep one")
    warn_of_unread_fields(found.where, fields, _Spec, findings)
    return msgspec.convert(fields, _Spec)


def _of_spec(found: Found, spec: _Spec, own_node: str | None, objects: Objects, findings: Findings) -> Iterator[Device]:
    """`own_node` is the node that a request is for. A template has none."""
    if spec.agent.removeprefix("fence_") in NO_POWER:
        findings.warn(found.where, f"not imported: {spec.agent} does not switch a machine's power")
        return
    nodes: dict[str | None, None] = {node: None for by_node in (spec.nodeparameters or {}).values() for node in by_node}
    if not nodes and own_node:
        nodes[own_node] = None
    elif not nodes and spec.node_secrets:
        findings.warn(
            found.where, "only the nodes that have a Secret of their own get a device. Add any others by hand"
        )
    spec = _with_default_secret(found, spec, objects, findings)
    for node in nodes | dict.fromkeys(spec.node_secrets or {}) or [None]:
        where = f"{found.where}: node {node}" if node else found.where
        with findings.at(where):
            yield from _of_node(where, found, spec, node, objects, findings)


def _with_default_secret(found: Found, spec: _Spec, objects: Objects, findings: Findings) -> _Spec:
    """A template that names no shared Secret gets the default one when it is applied."""
    contents = None if spec.shared_secret_name else objects.secret(_DEFAULT_SECRET, found.metadata.namespace)
    if not contents:
        return spec
    in_template = _named(dict.fromkeys(spec.sharedparameters or {})) | _named(dict.fromkeys(spec.nodeparameters or {}))
    if in_template.keys() & _named(contents).keys():
        findings.warn(found.where, f"the Secret {_DEFAULT_SECRET} is not used: the template sets the same parameters")
        return spec
    findings.warn(found.where, f"names no shared Secret, so the default one is used: {_DEFAULT_SECRET}")
    return msgspec.structs.replace(spec, shared_secret_name=_DEFAULT_SECRET)


def _of_node(
    where: str, found: Found, spec: _Spec, node: str | None, objects: Objects, findings: Findings
) -> list[Device]:
    by_name = spec.nodeparameters or {}
    shared = _named(spec.sharedparameters or {})
    own = _named({name: by_node[node] for name, by_node in by_name.items() if node and node in by_node})
    shared_secret = _secret(found, spec.shared_secret_name, objects, findings)
    hidden = _filled(shared_secret, node) | _secret(found, (spec.node_secrets or {}).get(node or ""), objects, findings)
    if twice := hidden.keys() & (shared | own).keys():
        raise Unclear(f"the parameter {min(twice)} is both in the template and in a Secret")
    if shown := sorted(name for name in hidden if not agents.is_secret(name)):
        findings.warn(found.where, f"these move from a Secret into the FenceDevice: {', '.join(shown)}")
    parameters = _filled(shared, node) | own | hidden
    if missing := _named(dict.fromkeys(by_name)).keys() - parameters.keys():
        raise Unclear(f"has no value for {min(missing)}, which other nodes have, and a default may be another machine")
    if node is None:
        naming = [name for name, value in (shared | shared_secret).items() if _NODE_NAME.search(value)]
        if not naming or any(map(agents.is_secret, naming)):
            raise Unclear("names no node. List them under nodeparameters")
        findings.warn(where, "names no node, so its device serves every node")
    made = agents.devices(where, node, spec.agent.removeprefix("fence_"), parameters, findings)
    return [msgspec.structs.replace(device, level=1) for device in made] if len(made) > 1 else made


def _secret(found: Found, name: str | None, objects: Objects, findings: Findings) -> dict[str, str]:
    contents = objects.secret(name, found.metadata.namespace) if name else {}
    if contents is None and name != _DEFAULT_SECRET:
        raise Unclear(f"its Secret {name} holds parameters, and is not in the input. Import it with the template")
    if contents is None:
        findings.warn(found.where, f"the Secret {name} is not in the input. If it exists, import it with the template")
    return _named(contents or {})


def _named(parameters: Mapping[str, _Value]) -> dict[str, str]:
    """An empty value is a flag on the agent's command line, which its standard input writes as 1."""
    named = agents.named((name, "" if value is None else str(value)) for name, value in parameters.items())
    return {
        name: value or ("" if agents.is_secret(name) or name in ("ip", "ipport", "plug") else "1")
        for name, value in named.items()
    }


def _filled(parameters: dict[str, str], node: str | None) -> dict[str, str]:
    for name, value in parameters.items():
        if "{{" in _NODE_NAME.sub("", value):
            raise Unclear(f"the parameter {name} has a template other than {{{{.NodeName}}}}. Write out its values")
    return {name: _NODE_NAME.sub(lambda _: node or "{node}", value) for name, value in parameters.items()}
