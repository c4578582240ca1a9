"""The API calls of a fence from a bare client: no watch, no decision, no BMC, no Event, and its connections open."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.rig.bare import Bare
from benchmarks.rig.fleet import Member
from benchmarks.rig.objects import Json
from fencing.api import keys, locks, times
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node, Pod
from fencing.kube.client import MERGE, STRATEGIC, path_of
from fencing_simulator.lab import ControlPlane, install, manifests

AT_ONCE = 16


def proof_to_release(plane: ControlPlane, members: list[Member]) -> float:
    """Seconds from the moment before the first proof is stored until the last release is."""
    api = Bare(plane, plane.token(install.NAMESPACE, install.CONTROLLER_ACCOUNT))
    pods = plane.client.list(Pod)
    with ThreadPoolExecutor(AT_ONCE) as nodes, ThreadPoolExecutor(AT_ONCE) as deleters:
        together = threading.Barrier(AT_ONCE)
        for pool in (nodes, deleters):
            list(pool.map(lambda _: (api.send("GET", "/version"), together.wait()), range(AT_ONCE)))
        fences = [_Fence(api, each, [pod for pod in pods if pod.spec.node_name == each.name]) for each in members]
        proofs: list[float] = list(nodes.map(lambda fence: fence.run(deleters), fences))
        return time.monotonic() - min(proofs)


class _Fence:
    def __init__(self, api: Bare, member: Member, pods: list[Pod]) -> None:
        self._api, self._member, self._pods = api, member, pods
        self._node = path_of(Node, member.name)
        self._lease_path = path_of(Lease, locks.key_of(member.name))
        self._lease = api.json("GET", self._lease_path)
        self._record: Json = {}
        self._taints: list[Json] = []

    def run(self, deleters: ThreadPoolExecutor) -> float:
        """The moment of its proof."""
        api, name = self._api, self._member.name
        spec = {"nodeName": name, "nodeUID": self._member.uid, "bootID": self._member.boot_id}
        self._record = api.json("POST", path_of(NodeFence), manifests.resource("NodeFence", name, spec))
        self._store("Fencing")
        api.send("PUT", self._lease_path, self._lease | {"spec": {"holderIdentity": locks.OUR_HOLDER}})
        self._mark(keys.REQUIRED, {"key": keys.REQUIRED_TAINT, "effect": "NoSchedule"})
        proof = time.monotonic()
        self._store("Fenced")
        self._mark(keys.COMPLETE, {"key": keys.OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"})
        list(deleters.map(self._delete, self._pods))
        self._store("Released")
        return proof

    def _store(self, phase: str) -> None:
        earlier = self._record.get("status", {}).get("steps", [])
        status = {"phase": phase, "steps": [*earlier, {"name": phase, "time": times.micro_stamp(time.time())}]}
        path = path_of(NodeFence, self._member.name) + "/status"
        self._record = self._api.json("PUT", path, self._record | {"status": status})

    def _mark(self, condition: str, taint: Json) -> None:
        holds = {"type": condition, "status": "True", "lastTransitionTime": times.stamp(time.time())}
        self._api.send("PATCH", f"{self._node}/status", {"status": {"conditions": [holds]}}, STRATEGIC)
        self._taints.append(taint)
        self._api.send("PATCH", self._node, {"spec": {"taints": self._taints}}, MERGE)

    def _delete(self, pod: Pod) -> None:
        self._api.send("DELETE", path_of(Pod, pod.key), {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}})
