"""Nodes and pods of the size that real clusters have, since size is what a watch costs."""

import hashlib
import time
from typing import Any

from fencing.api import keys, times

Json = dict[str, Any]
IMAGES = 50
RACK = "topology.example.com/rack"
RACK_SIZE = 40
_RESOURCES = {"cpu": "64", "memory": "263856424Ki", "ephemeral-storage": "936145356Ki", "hugepages-2Mi": "0"}
_CONDITIONS = (
    ("NetworkUnavailable", "False", "RouteCreated", "the node's routes are in place"),
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    (keys.READY, "True", "KubeletReady", "kubelet is posting ready status"),
)


def _image(number: int) -> Json:
    name = f"registry.example.com/team-{number % 7}/service-{number}"
    digest = hashlib.sha256(name.encode()).hexdigest()
    return {"names": [f"{name}@sha256:{digest}", f"{name}:v1.{number}.0"], "sizeBytes": 50_000_000 + number}


_IMAGES = [_image(number) for number in range(IMAGES)]


def node(name: str, number: int, kubelet: tuple[str, int], system_uuid: str, boot_id: str) -> Json:
    now = times.stamp(time.time())
    labels = {
        **{f"{prefix}kubernetes.io/arch": "amd64" for prefix in ("", "beta.")},
        **{f"{prefix}kubernetes.io/os": "linux" for prefix in ("", "beta.")},
        "kubernetes.io/hostname": name,
        "node.kubernetes.io/instance-type": "metal-64",
        "node-role.kubernetes.io/worker": "",
        "topology.kubernetes.io/region": "north",
        keys.ZONE: f"north-{number // RACK_SIZE % 3}",
        RACK: str(number // RACK_SIZE),
    }
    annotations = {
        "csi.volume.kubernetes.io/nodeid": f'{{"block.csi.example.com":"{name}","file.csi.example.com":"{name}"}}',
        "node.alpha.kubernetes.io/ttl": "60",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    }
    fields = ("type", "status", "reason", "message", "lastHeartbeatTime", "lastTransitionTime")
    status = {
        "addresses": [{"type": "InternalIP", "address": kubelet[0]}, {"type": "Hostname", "address": name}],
        "capacity": _RESOURCES | {"pods": "110"},
        "allocatable": _RESOURCES | {"pods": "110"},
        "conditions": [dict(zip(fields, (*each, now, now), strict=True)) for each in _CONDITIONS],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet[1]}},
        "images": _IMAGES,
        "nodeInfo": {
            "architecture": "amd64",
            "bootID": boot_id,
            "containerRuntimeVersion": "containerd://2.1.4",
            "kernelVersion": "6.12.48-amd64",
            "kubeletVersion": "simulated",
            "machineID": system_uuid.replace("-", ""),
            "operatingSystem": "linux",
            "osImage": "Debian GNU/Linux 13",
            "systemUUID": system_uuid,
        },
    }
    return {"metadata": {"name": name, "labels": labels, "annotations": annotations}, "status": status}


def pod(name: str, node_name: str) -> Json:
    container = {
        "name": "main",
        "image": _IMAGES[0]["names"][1],
        "env": [{"name": f"SETTING_{number}", "value": f"value-{number}"} for number in range(8)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}},
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/service"}],
    }
    volumes = [{"name": "config", "configMap": {"name": "service"}}]
    return {
        "metadata": {"name": name, "labels": {"app": "service", "pod-template-hash": "7d9c5b6f4d"}},
        "spec": {"nodeName": node_name, "containers": [container], "volumes": volumes},
    }
