"""Writes imported devices as the FenceDevices and Secrets that `kubectl apply` takes."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import yaml

from fencing.api.device import FenceDevice
from fencing.inventory.model import Device


def objects(devices: Iterable[Device], namespace: str) -> list[dict[str, Any]]:
    """Each Secret comes before its device, so that no device is checked without it."""
    made: list[dict[str, Any]] = []
    taken: Counter[str] = Counter()
    for device in devices:
        name = _name(device, taken)
        if device.secret:
            metadata = {"name": f"{name}-login", "namespace": namespace}
            made.append({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": device.secret})
        kind = {"apiVersion": FenceDevice.KIND.api_version, "kind": FenceDevice.KIND.name}
        made.append(kind | {"metadata": {"name": name}, "spec": _spec(device, name)})
    return made


def _name(device: Device, taken: Counter[str]) -> str:
    driver = re.findall(r"[a-z][a-z0-9]*", re.sub(r"^fence-agent://(fence_)?(?=[a-z])", "", device.address))[0]
    stem = f"{(device.node or 'all')[:170].rstrip('.-')}-{'cloud' if driver == 'provider' else driver}"
    taken[stem] += 1
    # A stem's last word starts with a letter, so no numbered name is another device's stem.
    return stem if taken[stem] == 1 else f"{stem}-{taken[stem]}"


def _spec(device: Device, name: str) -> dict[str, Any]:
    spec: dict[str, Any] = {"nodeSelector": {}} if device.node is None else {"nodeName": device.node}
    optional = {
        "secretName": f"{name}-login" if device.secret else device.secret_name,
        "level": device.level,
        "timeout": device.timeout,
        "options": dict(sorted(device.options.items())),
    }
    spec |= {"address": device.address} | {field: value for field, value in optional.items() if value}
    return spec if device.check_identity else spec | {"checkIdentity": False}


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: Any, text: str) -> Any:
    """PyYAML leaves `1e3`, `0o7` and `y` bare, which Kubernetes reads as numbers and a boolean."""
    bare = re.fullmatch(r"[A-Za-z][\w./:+-]+", text, re.ASCII)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if bare else '"')


_Dumper.add_representer(str, _text)


def as_yaml(made: list[dict[str, Any]]) -> str:
    return str(yaml.dump_all(made, Dumper=_Dumper, sort_keys=False, width=1_000_000))
