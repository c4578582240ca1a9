"""A simulated kubelet, for the length of one boot. It does what fencing can observe of a real one, and no more."""

import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from fencing.api import keys, times
from fencing.api.objects import Lease, Node, PersistentVolumeClaim
from fencing.kube.client import APPLY, STRATEGIC, Client, path_of
from fencing.kube.errors import ApiError
from fencing_simulator.lab import pods
from fencing_simulator.lab.manifests import short_name
from fencing_simulator.lab.pods import Json, KubeletPod
from fencing_simulator.lab.truth import Run, Truth
from fencing_simulator.lab.view import View

_RETRY = 0.5
_CAPACITY = {"cpu": "64", "memory": "256Gi", "pods": "250"}


class Host(NamedTuple):
    """What a kubelet knows of its machine."""

    name: str
    ip: str
    port: int
    system_uuid: str
    labels: Mapping[str, str]
    heartbeat: float


class Kubelet:
    """While `hung` or not `connected` it says and learns nothing, and its pods run on."""

    def __init__(self, host: Host, boot_id: str, client: Client, view: View, truth: Truth, connected: bool) -> None:
        self._host, self._boot_id, self._client, self._view, self._truth = host, boot_id, client, view, truth
        self.hung, self.connected = False, connected
        self.ready = (True, "kubelet is posting ready status")
        self.registered = threading.Event()
        self.wake = view.wakers[host.name] = threading.Event()
        self._dead = False
        self._speaking = threading.RLock()
        self._next_beat = 0.0
        self._node: Node | None = None
        self._reported: object = None
        self._volumes: dict[str, tuple[str, ...]] = {}
        self._running: set[str] = set()
        self._written: dict[str, int] = {}
        self._restores = view.restores
        threading.Thread(target=self._run, name=f"kubelet-{host.name}", daemon=True).start()

    def settle(self) -> None:
        """Let a request that is on its way arrive, so that none does after the fault that the caller has just set."""
        if self._speaking.acquire(timeout=5):
            self._speaking.release()

    def die(self) -> None:
        self._dead = True
        self.wake.set()
        self.settle()
        self._truth.stopped(self._boot_id)

    def _run(self) -> None:
        while not self._dead:
            self.wake.clear()
            try:
                if not self.registered.is_set():
                    self._register()
                self._beat()
                self._sync()
                pause = self._next_beat - time.monotonic()
            except ApiError:
                pause = _RETRY
            self.wake.wait(pause)

    def _call(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        with self._speaking:
            if self._dead or self.hung or not self.connected:
                raise ApiError(0, "the kubelet is silent")
            return self._client.request(method, path, body, **options)

    def _register(self) -> None:
        host = self._host
        metadata = {
            "name": host.name,
            "labels": {"kubernetes.io/hostname": short_name(host.name), "kubernetes.io/os": "linux", **host.labels},
            "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        }
        try:
            self._call("POST", path_of(Node), {"metadata": metadata, "status": self._node_status()})
        except ApiError as error:
            if error.status != 409:
                raise
        self._report()
        self._beat()
        self.registered.set()

    def _beat(self) -> None:
        if (now := time.monotonic()) < self._next_beat:
            return
        assert self._node
        name = self._host.name
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": self._node.uid}
        lease = {
            "apiVersion": Lease.KIND.api_version,
            "kind": "Lease",
            "metadata": {"name": name, "ownerReferences": [owner]},
            "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": times.micro_stamp(time.time())},
        }
        path = path_of(Lease, f"{keys.KUBELET_LEASES}/{name}")
        self._call("PATCH", path, lease, content_type=APPLY, query={"fieldManager": "kubelet", "force": "true"})
        self._next_beat = now + self._host.heartbeat

    def _in_use(self) -> list[str]:
        return sorted({volume for volumes in self._volumes.values() for volume in volumes})

    def _node_status(self) -> Json:
        host, (ready, message), now = self._host, self.ready, times.stamp(time.time())
        before = self._node.condition(keys.READY) if self._node else None
        condition = {
            "type": keys.READY,
            "status": str(ready),
            "reason": "KubeletReady" if ready else "KubeletNotReady",
            "message": message,
            "lastHeartbeatTime": now,
            "lastTransitionTime": before.last_transition_time if before and before.status == str(ready) else now,
        }
        return {
            "conditions": [condition],
            "nodeInfo": {"bootID": self._boot_id, "systemUUID": host.system_uuid, "kubeletVersion": "simulated"},
            "addresses": [{"type": "InternalIP", "address": host.ip}, {"type": "Hostname", "address": host.name}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": host.port}},
            "capacity": _CAPACITY,
            "allocatable": _CAPACITY,
            "volumesInUse": self._in_use(),
        }

    def _report(self) -> None:
        said = (self.ready, self._in_use())
        path = path_of(Node, self._host.name) + "/status"
        reply = self._call("PATCH", path, {"status": self._node_status()}, content_type=STRATEGIC)
        self._node, self._reported = msgspec.convert(reply, Node), said

    def _report_changes(self) -> None:
        assert self._node
        seen = self._view.nodes.get(self._host.name)
        if seen and int(seen.metadata.resource_version) > int(self._node.metadata.resource_version):
            self._node = seen
        ready = self._node.condition(keys.READY)
        overwritten = not ready or ready.status != str(self.ready[0]) or self._node.boot_id != self._boot_id
        if overwritten or self._reported != (self.ready, self._in_use()):
            self._report()

    def _sync(self) -> None:
        if self.hung or not self.connected:
            return
        if (restores := self._view.restores) != self._restores:
            # The versions that we remember now lie in the future.
            self._written.clear()
            self._register()
            self._restores = restores
        bound = self._view.pods_on(self._host.name)
        for uid in (self._volumes.keys() | self._written.keys()) - bound.keys():
            self._stop(uid)
            self._written.pop(uid, None)
        failure: ApiError | None = None
        for pod in bound.values():
            if int(pod.metadata.resource_version) >= self._written.get(pod.uid, 0):
                self._beat()
                try:
                    self._sync_pod(pod)
                except ApiError as error:
                    failure = error
        self._report_changes()
        if failure:
            raise failure

    def _sync_pod(self, pod: KubeletPod) -> None:
        if pod.deleting or pod.stopped:
            self._stop(pod.uid)
            if not pod.stopped:
                self._set_status(pod, pods.stopped_status(pod))
            elif pod.metadata.deletion_grace_period_seconds:
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
                self._call("DELETE", path_of(KubeletPod, pod.key), options)
        elif pod.uid not in self._running:
            self._start(pod)
        elif not pod.ready:
            self._set_status(pod, pods.running_status(pod))

    def _start(self, pod: KubeletPod) -> None:
        node = self._call("GET", path_of(Node, self._host.name))
        if pod.uid not in self._volumes:
            if not pods.admitted(pod, msgspec.convert(node, Node)):
                self._set_status(pod, pods.refused_status(pod))
                return
            self._volumes[pod.uid] = tuple(volume for claim in pod.claims if (volume := self._csi_volume(claim)))
        volumes = self._volumes[pod.uid]
        attached = {each["name"] for each in node["status"].get("volumesAttached", ())}
        # A volume is reported as in use before it is mounted. The Node's next change brings us back here.
        if not attached.intersection(node["status"].get("volumesInUse", ())).issuperset(volumes):
            return
        with self._speaking:
            self._set_status(pod, pods.running_status(pod))
            self._running.add(pod.uid)
            host, namespace = self._host.name, pod.metadata.namespace
            self._truth.started(Run(pod.name, pod.uid, host, self._boot_id, time.monotonic(), None, namespace, volumes))
        if self._dead:
            self._truth.stopped(self._boot_id)

    def _stop(self, uid: str) -> None:
        self._truth.stopped(self._boot_id, uid)
        self._running.discard(uid)
        self._volumes.pop(uid, None)

    def _csi_volume(self, claim: str) -> str | None:
        volume = self._call("GET", path_of(PersistentVolumeClaim, claim))["spec"].get("volumeName")
        if not volume:
            raise ApiError(0, f"{claim} is not bound yet")
        csi = self._call("GET", f"/api/v1/persistentvolumes/{volume}")["spec"].get("csi")
        return f"kubernetes.io/csi/{csi['driver']}^{csi['volumeHandle']}" if csi else None

    def _set_status(self, pod: KubeletPod, status: Json) -> None:
        patch = {"metadata": {"uid": pod.uid}, "status": status}
        reply = self._call("PATCH", path_of(KubeletPod, pod.key) + "/status", patch, content_type=STRATEGIC)
        self._written[pod.uid] = int(reply["metadata"]["resourceVersion"])
