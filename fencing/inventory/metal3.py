"""Reads Metal3's BareMetalHosts: one BMC each, with its login in a Secret."""

import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from fencing.inventory import addresses, values
from fencing.inventory.model import Device, Findings, Unclear
from fencing.inventory.objects import HOST, NODE, Found, Objects, Part, warn_of_unread_fields


class _Bmc(Part, frozen=True):
    address: str | None = None
    credentials_name: str | None = None
    disable_certificate_verification: bool | str | None = None


class _Spec(Part, frozen=True):
    bmc: _Bmc | None = None
    provider_id: str | None = msgspec.field(default=None, name="providerID")


class _Hardware(Part, frozen=True):
    hostname: str | None = None


class _Status(Part, frozen=True):
    hardware: _Hardware | None = None


class _HostOrNode(Part, frozen=True):
    spec: _Spec | None = None
    status: _Status | None = None


def devices(objects: Objects, findings: Findings) -> Iterator[Device]:
    nodes_by_host = _nodes_by_host(objects, findings)
    for found in objects.of_kind[HOST]:
        with findings.at(found.where):
            host = msgspec.convert(found.body, _HostOrNode)
            bmc = host.spec.bmc if host.spec else None
            if not bmc or not bmc.address:
                findings.warn(found.where, "not imported: it has no BMC address")
            elif node := _node(found, host, nodes_by_host, findings):
                yield _device(found, node, bmc, objects, findings)


def _nodes_by_host(objects: Objects, findings: Findings) -> dict[str, set[str]]:
    """The Nodes whose providerID names a host, by that host's UID or by its namespace and name."""
    nodes_by_host: dict[str, set[str]] = defaultdict(set)
    for found in objects.of_kind[NODE]:
        with findings.at(found.where):
            spec = msgspec.convert(found.body, _HostOrNode).spec or _Spec()
            if match := re.match(r"(?:metal3://|baremetalhost:///)([^/]+(?:/[^/]+)?)", spec.provider_id or ""):
                nodes_by_host[match[1]].add(found.metadata.name)
    return nodes_by_host


def _node(found: Found, host: _HostOrNode, nodes_by_host: dict[str, set[str]], findings: Findings) -> str | None:
    meta = found.metadata
    if nodes_by_host:
        nodes = nodes_by_host.get(f"{meta.namespace}/{meta.name}", set()) | nodes_by_host.get(meta.uid or "", set())
        if len(nodes) > 1:
            raise Unclear(f"several Nodes have this host as their providerID: {', '.join(sorted(nodes))}")
        if not nodes:
            findings.warn(found.where, "not imported: no Node has this host as its providerID")
        return min(nodes, default=None)
    hostname = (host.status and host.status.hardware and host.status.hardware.hostname) or "localhost"
    if hostname.partition(".")[0] == "localhost" or hostname == meta.name:
        if not meta.name:
            raise Unclear("has no name")
        return meta.name
    findings.warn(found.where, "its inspected host name is taken as the node's name. Import the Nodes too, to be sure")
    return hostname


def _device(found: Found, node: str, bmc: _Bmc, objects: Objects, findings: Findings) -> Device:
    insecure = values.boolean(str(bmc.disable_certificate_verification or False), "disableCertificateVerification")
    scheme, rest = addresses.split_scheme((bmc.address or "").strip())
    address, options = addresses.of_bmc(found.where, scheme or "ipmi", rest, findings)
    warn_of_unread_fields(found.where, found.body["spec"]["bmc"], _Bmc, findings)
    if not bmc.credentials_name:
        raise Unclear("has no credentialsName")
    login = objects.secret(bmc.credentials_name, found.metadata.namespace)
    if login is None:
        findings.warn(found.where, "its Secret is not in the input. Copy it to the controller's namespace")
    elif not login.keys() >= {"username", "password"}:
        raise Unclear(f"the Secret {bmc.credentials_name} needs the keys username and password")
    elif any(login[key].strip() != login[key].rstrip("\r\n") for key in ("username", "password")):
        findings.warn(found.where, "spaces around its login are dropped, as Metal3 drops them")
    return Device(
        where=found.where,
        node=node,
        address=address,
        options=options | addresses.certificate_options(address, insecure),
        # `echo | base64` leaves a line end, which is no part of a BMC's login.
        secret={key: login[key].strip() for key in ("username", "password")} if login else {},
        secret_name="" if login else bmc.credentials_name,
    )
