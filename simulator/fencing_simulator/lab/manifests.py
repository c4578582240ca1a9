"""The objects that the lab puts in its cluster."""

import hashlib
from collections.abc import Mapping
from typing import Any

from fencing.api import keys
from fencing_simulator.lab import storage
from fencing_simulator.lab.install import NAMESPACE

Json = dict[str, Any]
_CONTAINERS = [{"name": "main", "image": "example.com/simulated"}]


def short_name(node_name: str) -> str:
    """The name itself, or one that stands for it where no more than 63 characters fit."""
    if len(node_name) <= 63:
        return node_name
    return f"{node_name[:40].rstrip('.-')}-{hashlib.sha256(node_name.encode()).hexdigest()[:8]}"


def resource(kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": f"{keys.GROUP}/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def secret(name: str, data: Mapping[str, str]) -> Json:
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": dict(data)}


def pod(name: str, namespace: str, labels: Mapping[str, str], spec: Json) -> Json:
    metadata = {"name": name, "namespace": namespace, "labels": dict(labels)}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": _CONTAINERS, **spec}}


def stateful_set(name: str, replicas: int, pod_spec: Json) -> list[Json]:
    """A StatefulSet in the default namespace, after a volume for each of its pods."""
    claim = {
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }
    spec = {
        "replicas": replicas,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": _CONTAINERS, **pod_spec}},
        "volumeClaimTemplates": [claim],
    }
    volumes = [each for index in range(replicas) for each in storage.bound_volume(f"data-{name}-{index}", "default")]
    return [*volumes, {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec}]


def preferring(node_name: str) -> Json:
    """A pod's affinity for one node, which does not keep it from moving."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}}
