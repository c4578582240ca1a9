"""Reads OpenShift's install-config.yaml: its bare-metal hosts, and the fencing credentials of a two-node cluster."""

from collections.abc import Iterator
from typing import Any

import msgspec

from fencing.inventory import addresses, values
from fencing.inventory.model import Device, Findings, Unclear
from fencing.inventory.objects import INSTALL_CONFIG, Objects, Part, warn_of_unread_fields
from fencing_drivers.targets import target_of


class _Bmc(Part, frozen=True):
    address: str | None = None
    username: str | None = None
    password: str | None = None
    disable_certificate_verification: bool | str | None = None


class _Host(Part, frozen=True):
    name: str | None = None
    bmc: dict[str, Any] | None = None


class _Credential(Part, frozen=True):
    hostname: str | None = None
    address: str | None = None
    username: str | None = None
    password: str | None = None
    certificate_verification: str | None = None


def devices(objects: Objects, findings: Findings) -> Iterator[Device]:
    for found in objects.of_kind[INSTALL_CONFIG]:
        fenced: list[Device] = []
        with findings.at(found.where):
            for number, entry in enumerate(_list_at(found.body, "controlPlane", "fencing", "credentials"), 1):
                with findings.at(where := f"{found.where}: fencing credential {number}"):
                    fenced.append(_of_credential(where, entry, findings))
            yield from fenced
            # A credential has the Node's own name, where a host's name may be a shorter one.
            taken = {target_of(device.address, device.options) for device in fenced}
            for number, entry in enumerate(_list_at(found.body, "platform", "baremetal", "hosts"), 1):
                with findings.at(where := f"{found.where}: host {number}"):
                    device = _of_host(where, entry, findings)
                    if device and target_of(device.address, device.options) in taken:
                        findings.warn(where, "not imported: a fencing credential has the same BMC")
                    elif device:
                        yield device


def _list_at(body: Any, *path: str) -> list[Any]:
    for name in path:
        if not isinstance(body, dict):
            raise Unclear(f"{'.'.join(path)} is not laid out as in an install-config.yaml")
        if not (body := body.get(name)):
            return []
    if not isinstance(body, list):
        raise Unclear(f"{'.'.join(path)} must be a list")
    return body


def _of_host(where: str, entry: object, findings: Findings) -> Device | None:
    host = msgspec.convert(entry, _Host)
    bmc = msgspec.convert(host.bmc or {}, _Bmc)
    if not bmc.address:
        findings.warn(where, "not imported: it has no BMC address")
        return None
    if not host.name:
        raise Unclear("has no name")
    warn_of_unread_fields(where, host.bmc or {}, _Bmc, findings)
    insecure = values.boolean(str(bmc.disable_certificate_verification or False), "disableCertificateVerification")
    return _device(where, host.name, bmc, insecure, findings)


def _of_credential(where: str, entry: Any, findings: Findings) -> Device:
    credential = msgspec.convert(entry, _Credential)
    if not credential.hostname:
        raise Unclear("has no hostname, so its node is not known. Add one")
    if not credential.address:
        raise Unclear("has no address")
    warn_of_unread_fields(where, entry, _Credential, findings)
    verification = (credential.certificate_verification or "Enabled").lower()
    if verification not in ("enabled", "disabled"):
        raise Unclear("certificateVerification must be Enabled or Disabled")
    return _device(where, credential.hostname, credential, verification == "disabled", findings)


def _device(where: str, node: str, bmc: _Bmc | _Credential, insecure: bool, findings: Findings) -> Device:
    scheme, rest = addresses.split_scheme((bmc.address or "").strip())
    address, options = addresses.of_bmc(where, addresses.web_driver_for(scheme) or scheme or "ipmi", rest, findings)
    if not (bmc.username and bmc.password):
        raise Unclear("needs a username and a password. A cluster's own copy of this file has no passwords")
    return Device(
        where=where,
        node=node,
        address=address,
        options=options | addresses.certificate_options(address, insecure),
        secret={"username": bmc.username, "password": bmc.password},
    )
