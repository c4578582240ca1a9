"""Metal3's BareMetalHosts: one BMC each, with its login in a Secret."""

import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import parse_qsl

import msgspec

from fencing.inventory import values
from fencing.inventory.model import Device, Findings, Unclear
from fencing.inventory.objects import HOST, NODE, Found, Objects, Part

_REDFISH = re.compile(r"(redfish(-\w+)?|(idrac|ilo5)-(redfish|virtualmedia))(\+https?)?")
_QUERY_OPTIONS = {"privilegelevel": "privilege", "cipher_suite": "cipher"}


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
    claims = _claims(objects, findings)
    for found in objects.of_kind[HOST]:
        with findings.at(found.where):
            host = msgspec.convert(found.body, _HostOrNode)
            bmc = host.spec.bmc if host.spec else None
            if not bmc or not bmc.address:
                findings.warn(found.where, "not imported: it has no BMC address")
            elif node := _node(found, host, claims, findings):
                yield _device(found, node, bmc, objects, findings)


def _claims(objects: Objects, findings: Findings) -> dict[str, set[str]]:
    """The Nodes whose providerID names a host, by that host's UID or by its namespace and name."""
    claims: dict[str, set[str]] = defaultdict(set)
    for found in objects.of_kind[NODE]:
        with findings.at(found.where):
            spec = msgspec.convert(found.body, _HostOrNode).spec or _Spec()
            if match := re.match(r"(?:metal3://|baremetalhost:///)([^/]+(?:/[^/]+)?)", spec.provider_id or ""):
                claims[match[1]].add(found.metadata.name)
    return claims


def _node(found: Found, host: _HostOrNode, claims: dict[str, set[str]], findings: Findings) -> str | None:
    meta = found.metadata
    if claims:
        nodes = claims.get(f"{meta.namespace}/{meta.name}", set()) | claims.get(meta.uid or "", set())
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
    address, options = _address((bmc.address or "").strip(), insecure)
    if not bmc.credentials_name:
        raise Unclear("has no credentialsName")
    login = objects.secret(bmc.credentials_name, found.metadata.namespace)
    if login is None:
        findings.warn(found.where, "its Secret is not in the input. Copy it to the controller's namespace")
    elif not login.keys() >= {"username", "password"}:
        raise Unclear(f"the Secret {bmc.credentials_name} needs the keys username and password")
    return Device(
        where=found.where,
        node=node,
        address=address,
        options=options,
        # `echo | base64` leaves a line end, which is no part of a BMC's login.
        secret={key: login[key].strip() for key in ("username", "password")} if login else {},
        secret_name="" if login else bmc.credentials_name,
    )


def _address(written: str, insecure: bool) -> tuple[str, dict[str, str]]:
    # Metal3 takes `host`, `host:port` and `ipmi:host` too.
    match = re.fullmatch(r"(?:([\w+-]+)://|(ipmi):(?![0-9]+$))?([^/?]*)([^?]*)(?:\?(.*))?", written, re.DOTALL)
    assert match
    scheme, place, path, query = (match[1] or "ipmi").lower(), values.authority(match[3]), match[4], match[5] or ""
    if scheme in ("ipmi", "libvirt"):
        asked = {name: value.lower() for name, value in parse_qsl(query)}
        if not asked.keys() <= _QUERY_OPTIONS.keys():
            raise Unclear(f"the BMC address's query may hold only {' and '.join(_QUERY_OPTIONS)}")
        return f"ipmi://{place}{path.rstrip('/')}", {_QUERY_OPTIONS[name]: value for name, value in asked.items()}
    if not _REDFISH.fullmatch(scheme):
        raise Unclear(f"no driver speaks the protocol of {scheme}://. Give this host a redfish:// or ipmi:// address")
    if query:
        raise Unclear("a Redfish address takes no query")
    if scheme.endswith("+http"):
        return f"redfish+http://{place}{path}", {}
    return f"redfish://{place}{path}", {"insecure": "true"} if insecure else {}
