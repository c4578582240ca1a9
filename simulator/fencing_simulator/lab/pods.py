"""What a kubelet concludes and reports about one pod. No I/O."""

import time
from typing import Any

from fencing.api import times
from fencing.api.objects import Model, Node, Pod, PodSpec

Json = dict[str, Any]


class Container(Model, frozen=True):
    name: str = ""
    image: str = ""


class _Spec(PodSpec, frozen=True):
    containers: tuple[Container, ...] = ()


class KubeletPod(Pod, frozen=True):
    """A pod with its containers, which the product never reads."""

    spec: _Spec = _Spec()


def admitted(pod: Pod, node: Node) -> bool:
    """A kubelet checks NoExecute taints when it first meets a pod, and so again after a boot. Static pods aside."""
    return pod.mirror or all(pod.tolerates(taint) for taint in node.spec.taints if taint.effect == "NoExecute")


def running_status(pod: KubeletPod) -> Json:
    # Without running containers a terminating pod counts as finished, and its volumes are detached at once.
    now = times.stamp(time.time())
    # The address is only ever written down. It cannot be a loopback one, which an EndpointSlice refuses.
    address = "10." + ".".join(str(byte) for byte in bytes.fromhex(pod.uid[:6]))
    return {**_status(pod, "Running", {"running": {"startedAt": now}}), "startTime": now, "podIP": address}


def stopped_status(pod: KubeletPod) -> Json:
    state = {"terminated": {"exitCode": 143, "reason": "Error", "finishedAt": times.stamp(time.time())}}
    return _status(pod, "Failed", state)


def refused_status(pod: KubeletPod) -> Json:
    message = "Pod was rejected: Predicate TaintToleration failed"
    return {**stopped_status(pod), "reason": "TaintToleration", "message": message}


def _status(pod: KubeletPod, phase: str, state: Json) -> Json:
    up, now = phase == "Running", times.stamp(time.time())
    return {
        "phase": phase,
        "conditions": [
            {"type": kind, "status": str(up), "lastTransitionTime": now} for kind in ("Ready", "ContainersReady")
        ],
        "containerStatuses": [
            {"name": each.name, "image": each.image, "ready": up, "started": up, "restartCount": 0, "state": state}
            for each in pod.spec.containers
        ],
    }
