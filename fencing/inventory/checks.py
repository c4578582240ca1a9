"""Validates imported devices: the API server and their driver must accept them, and they must not conflict."""

import re
from collections.abc import Iterable

import msgspec

from fencing.api import durations
from fencing.errors import FencingError
from fencing.inventory.model import Device, Findings, Unclear
from fencing.inventory.sharing import SeenDevices
from fencing_drivers import ConfigError, _agent_input
from fencing_drivers.switch import Switch

MAX_DEVICES = 20_000
_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_NAME = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")
_CLOUDS = ("aws://", "gce://", "azure://", "{providerID}")


def checked(devices: Iterable[Device], findings: Findings) -> list[Device]:
    kept: list[Device] = []
    seen = SeenDevices(findings)
    first_of_node: dict[str | None, Device] = {}
    for count, written in enumerate(devices):
        if count >= MAX_DEVICES:
            raise FencingError(f"{written.where}: one import takes {MAX_DEVICES} devices at most")
        with findings.at(written.where):
            device = _validated(written, findings)
            if not seen.add(device):
                continue
            other = first_of_node.setdefault(device.node, device)
            if other is not device and None in (other.level, device.level):
                raise Unclear(
                    f"is a second device for the node of {other.where}, and both need a level: "
                    "the same if both must be off, different ones if either is enough"
                )
            kept.append(device)
    seen.check_devices_for_every_node()
    return kept


def is_name(text: str) -> bool:
    return len(text) <= 253 and bool(_NAME.fullmatch(text))


def _validated(device: Device, findings: Findings) -> Device:
    if device.node is not None and device.node != device.node.lower():
        findings.warn(device.where, "the node's name is put in lower case, as Kubernetes has it")
        device = msgspec.structs.replace(device, node=device.node.lower())
    if device.node is not None and not is_name(device.node):
        raise Unclear("the node's name is not a Kubernetes name: letters, digits, '-' and '.'")
    if device.secret_name and not is_name(device.secret_name):
        raise Unclear("the secret must be the name of a Secret: lower-case letters, digits, '-' and '.'")
    if device.timeout and not _is_timeout(device.timeout):
        raise Unclear("the timeout must be a duration from 1s to 1h, such as 30s")
    if len(device.address) > 1024 or len(device.options) > 64 or any(len(v) > 4096 for v in device.options.values()):
        raise Unclear("the address or the options are too long for a FenceDevice")
    if re.search("[\ud800-\udfff]", "".join([*device.options, *device.options.values(), *device.secret.values()])):
        raise Unclear("a value is not valid Unicode")
    for key, value in device.secret.items():
        if re.search(r"[\x00-\x1f\x7f]", value):
            raise Unclear(f"the {key} holds a line break or a control character. Remove it")
    try:
        _validate_with_driver(device)
    except ConfigError as error:
        raise Unclear(str(error).replace("the secret has no key", "has no value for")) from None
    return device


def _is_timeout(text: str) -> bool:
    try:
        return 1 <= durations.seconds(text) <= 3600
    except ValueError:
        return False


def _validate_with_driver(device: Device) -> None:
    """No device is contacted, and neither the clouds' libraries nor the fence agents need be installed."""
    address, options = device.resolved()
    if address.startswith(_CLOUDS):
        if not re.fullmatch(r"\{providerID\}|[a-z]+://[^\s@]+", address):
            raise Unclear("the address must be a cloud machine's providerID")
    elif agent := re.fullmatch(r"fence-agent://(?:fence_)?([a-z0-9][a-z0-9_-]{0,63})", address):
        _agent_input.settings(agent[1], options, device.secret)
    elif address.startswith("ssh://"):
        if not device.secret_name:
            raise Unclear("an SSH device needs a Secret with known_hosts. Name it in a column secret")
        Switch(address, options, _placeholder_ssh_secret(address))
    else:
        Switch(address, options, {"username": "a", "password": "b"} if device.secret_name else device.secret)


def _placeholder_ssh_secret(address: str) -> dict[str, str]:
    """The driver checks the address and the options only together with a host key for that address."""
    host, port = re.findall(r"^ssh://(\[[^\]]*\]|[^:/]*):?([0-9]*)", address)[0]
    name = host.strip("[]") if port in ("", "22") else f"[{host.strip('[]')}]:{port}"
    return {"username": "a", "password": "b", "known_hosts": f"{name} ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{'A' * 43}"}
