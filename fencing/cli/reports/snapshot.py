"""The cluster as a command sees it: read once, or kept current by watches."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from fencing.api import agent_lease, keys, times
from fencing.api.agent_lease import AgentLease
from fencing.api.changes import Broken, Change, Gone, Listed, Scope, Seen
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence, active_fence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node, Object
from fencing.api.pause import FencingPause
from fencing.api.policy import FencingPolicy, policy_for
from fencing.cli import cluster
from fencing.cli.heartbeat import Heartbeat
from fencing.kube.errors import ApiError

if TYPE_CHECKING:
    from fencing.kube.client import Client

T = TypeVar("T", bound=Object)
HEARTBEATS = Scope(Heartbeat, keys.KUBELET_LEASES)


class Reader:
    """Holds the objects that reports need. With `node`, it leaves out the other Nodes and their heartbeats."""

    def __init__(self, client: Client, namespace: str, node: str = "") -> None:
        self._client = client
        self._offset = cluster.clock_offset(client)
        self._namespace, _ = cluster.find_controller(client, namespace)
        named = f"metadata.name={node}" if node else ""
        self.scopes = [
            Scope(NodeFence),
            Scope(FenceDevice),
            Scope(FencingPolicy),
            Scope(FencingPause),
            Scope(NodeMaintenance),
            Scope(NodeLifecycle, fields=named),
            Scope(Node, fields=named),
            Scope(Lease, self._namespace),
            Scope(Lease, keys.MAINTENANCE_LEASES, named),
            HEARTBEATS._replace(fields=named),
        ]
        self._objects: dict[Scope, dict[str, Object]] = {}
        self._blind_since: float | None = None

    def read(self) -> Snapshot:
        from fencing.kube.watch import list_scope

        for scope in list(self.scopes):
            try:
                self.apply(list_scope(self._client, scope))
            except ApiError as error:
                # A cluster that runs release 1 has no such kind, and a role that was written for it has no such right.
                if scope.kind is not FencingPause or error.status not in (403, 404):
                    raise
                self.scopes.remove(scope)
        return self.snapshot()

    def apply(self, change: Change) -> None:
        # Time stands still while we hear of no heartbeats, or every node would seem to fall silent.
        if change.scope == HEARTBEATS:
            self._blind_since = (self._blind_since or time.time()) if isinstance(change, Broken) else None
        match change:
            case Listed():
                self._objects[change.scope] = {obj.key: obj for obj in change.objects}
            case Seen():
                self._objects[change.scope][change.obj.key] = change.obj
            case Gone():
                self._objects[change.scope].pop(change.obj.key, None)

    def snapshot(self) -> Snapshot:
        objects = (obj for scope in self._objects.values() for obj in scope.values())
        return Snapshot(objects, self._namespace, (self._blind_since or time.time()) + self._offset)


class Snapshot:
    """One moment, with the look-ups that reports need. `now` is the API server's time."""

    def __init__(self, objects: Iterable[Object], namespace: str, now: float) -> None:
        self.namespace, self.now = namespace, now
        self._objects: dict[type[Object], dict[str, Any]] = defaultdict(dict)
        for obj in objects:
            self._objects[type(obj)][obj.key] = obj

    def get(self, kind: type[T], key: str) -> T | None:
        return self._objects[kind].get(key)

    def all(self, kind: type[T]) -> list[T]:
        return [obj for _, obj in sorted(self._objects[kind].items())]

    @property
    def leader(self) -> Lease | None:
        return self.get(Lease, f"{self.namespace}/{keys.LEADER_LEASE}")

    @property
    def controller_trouble(self) -> str:
        return cluster.controller_trouble(self.leader, self.namespace, self.now)

    @cached_property
    def fences(self) -> dict[str, list[NodeFence]]:
        """By the node's name, oldest first."""
        by_node: dict[str, list[NodeFence]] = {}
        for fence in in_order(self.all(NodeFence)):
            by_node.setdefault(fence.spec.node_name, []).append(fence)
        return by_node

    def active_fence(self, name: str) -> NodeFence | None:
        node = self.get(Node, name)
        return active_fence(f for f in self.fences.get(name, ()) if not node or f.spec.node_uid in ("", node.uid))

    @cached_property
    def control_plane(self) -> list[Node]:
        return [node for node in self.all(Node) if node.control_plane]

    @cached_property
    def pauses(self) -> list[FencingPause]:
        return self.all(FencingPause)

    @cached_property
    def maintenances(self) -> list[NodeMaintenance]:
        return self.all(NodeMaintenance)

    @cached_property
    def _devices(self) -> dict[str | None, list[FenceDevice]]:
        by_node: dict[str | None, list[FenceDevice]] = defaultdict(list)
        for device in self.all(FenceDevice):
            by_node[device.spec.node_name].append(device)
        return by_node

    def devices(self, node: Node) -> list[FenceDevice]:
        serving = [*self._devices[node.name], *(device for device in self._devices[None] if device.serves(node))]
        return sorted(serving, key=lambda device: (device.spec.level, device.name))

    def policy(self, node: Node) -> FencingPolicy:
        return policy_for(node, self._objects[FencingPolicy].values())

    def agent(self, name: str) -> AgentLease | None:
        lease = self.get(Lease, f"{self.namespace}/{agent_lease.lease_name(name)}")
        return AgentLease.parse(lease) if lease else None

    def silence(self, name: str) -> float | None:
        """Seconds since the kubelet last renewed its Lease."""
        heartbeat = self.get(Heartbeat, f"{keys.KUBELET_LEASES}/{name}")
        renewed = heartbeat.last if heartbeat else None
        return None if renewed is None else max(0, self.now - renewed)


def began(fence: NodeFence) -> float:
    """A creation time has whole seconds only, and the first step has more."""
    created = times.parse(fence.metadata.creation_timestamp) or 0
    first = times.parse(fence.status.steps[0].time) if fence.status.steps else None
    return first if first is not None and 0 <= first - created < 1 else created


def in_order(fences: Iterable[NodeFence]) -> list[NodeFence]:
    return sorted(fences, key=lambda fence: (began(fence), fence.name))
