"""The cache: what the watches have shown, brought forward by the replies to our own requests.

An object never goes back to an older version, whichever of the two reports it first, unless a list shows that
etcd was restored.
"""

import math
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from fencing.api import agent_lease, identity, keys
from fencing.api.changes import Bookmark, Gone, Listed, Scope, Seen, pods_on
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence, active_fence
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node, Object, Pod, Secret
from fencing.api.policy import FencingPolicy

T = TypeVar("T", bound=Object)
Listener = Callable[[Scope, Any, Any], None]
"""Called with the scope, the old object and the new one. One of the two may be None."""

LEASES = Scope(Lease)


def version(obj: Object) -> int:
    return int(obj.metadata.resource_version)


class Table:
    """One scope's objects by key. Every change up to `position` is in it; 0 means that it is not listed yet."""

    __slots__ = ("known_gone", "objects", "position")

    def __init__(self) -> None:
        self.objects: dict[str, Any] = {}
        self.position = 0
        # UIDs that a reply showed to be gone, until the watch says so too.
        self.known_gone: set[str] = set()


class ClusterCache:
    def __init__(self, namespace: str, kinds: Iterable[type[Object]], listener: Listener) -> None:
        self.namespace = namespace
        self._listener = listener
        self._scopes = {kind: Scope(kind, namespace if kind is Secret else "") for kind in kinds}
        self.tables = {scope: Table() for scope in self._scopes.values()}
        self.scopes = tuple(self.tables)
        self.nodes: dict[str, Node] = self.all(Node)
        self.leases: dict[str, Lease] = self.all(Lease)
        self.policies: dict[str, FencingPolicy] = self.all(FencingPolicy)
        self.devices: dict[str, FenceDevice] = self.all(FenceDevice)
        self.unfinished: dict[str, NodeFence] = {}
        self.control_plane: dict[str, Node] = {}
        self._lease_namespaces = {keys.KUBELET_LEASES, keys.MAINTENANCE_LEASES, keys.MEDIK8S_LEASES, namespace}
        self._fences: dict[str, dict[str, NodeFence]] = {}
        self._devices: dict[str, dict[str, FenceDevice]] = {}  # by node name; those with a selector are under ""
        self._maintenances: dict[str, dict[str, NodeMaintenance]] = {}  # likewise
        self._logins: dict[str, dict[str, FenceDevice]] = {}  # by the name of their Secret
        self._uuids: dict[bytes | None, int] = {}

    @property
    def synced(self) -> bool:
        return all(self.tables[scope].position for scope in self.scopes)

    def all(self, kind: type[T]) -> dict[str, T]:
        """Every object of a kind that is always watched, by key."""
        return self.tables[self._scopes[kind]].objects

    def fences_of(self, node_name: str) -> Collection[NodeFence]:
        fences = self._fences.get(node_name)
        return fences.values() if fences else ()

    def active_fence(self, node_name: str) -> NodeFence | None:
        fences = self._fences.get(node_name)
        return active_fence(fences.values()) if fences and self.unfinished else None

    def devices_of(self, node_name: str) -> list[FenceDevice]:
        found = list(self._devices.get(node_name, {}).values())
        if (shared := self._devices.get("")) and (node := self.nodes.get(node_name)):
            found += [device for device in shared.values() if device.serves(node)]
        return sorted(found, key=lambda device: (device.spec.level, device.name)) if len(found) > 1 else found

    def devices_using(self, secret_name: str) -> Iterable[FenceDevice]:
        """Under `{node}` are those with a Secret for each node."""
        return self._logins.get(secret_name, {}).values()

    def maintenances_of(self, node: Node) -> list[NodeMaintenance]:
        """Those that select the node, and are not Complete."""
        candidates = (each for group in (node.name, "") for each in self._maintenances.get(group, {}).values())
        return [each for each in candidates if each.stage != "Complete" and each.selects(node)]

    def agent_lease(self, node_name: str) -> Lease | None:
        return self.leases.get(f"{self.namespace}/{agent_lease.lease_name(node_name)}")

    def secret_of(self, device: FenceDevice, node_name: str) -> Secret | None:
        return self.all(Secret).get(f"{self.namespace}/{device.secret_for(node_name)}")

    def uuid_is_shared(self, system_uuid: str) -> bool:
        return self._uuids.get(identity.canonical(system_uuid), 0) > 1

    def follow(self, change: Listed | Seen | Gone | Bookmark) -> None:
        """Takes in what a watch, or a consistent list, reports."""
        scope = change.scope
        table = self.tables.get(scope)
        if table is None:
            return
        if isinstance(change, Listed):
            self._relist(table, change)
            return
        at = change.version if isinstance(change, Bookmark) else version(change.obj)
        if not table.position or at <= table.position:
            return
        table.position = at
        if isinstance(change, Seen):
            self._put(scope, table, change.obj, at)
        elif isinstance(change, Gone):
            table.known_gone.discard(change.obj.uid)
            self._remove(scope, table, change.obj)

    def note_reply(self, obj: Object) -> None:
        """Takes in a reply, unless the watch is past it already."""
        scope = self.scope_of(obj)
        table = self.tables.get(scope)
        if table and 0 < table.position < (at := version(obj)):
            self._put(scope, table, obj, at)

    def note_gone(self, obj: Object) -> None:
        scope = self.scope_of(obj)
        table = self.tables.get(scope)
        if table and self._remove(scope, table, obj):
            table.known_gone.add(obj.uid)

    def scope_of(self, obj: Object) -> Scope:
        if isinstance(obj, Pod):
            return pods_on(obj.spec.node_name)
        return self._scopes.get(type(obj)) or Scope(type(obj))

    def _relist(self, table: Table, listed: Listed) -> None:
        if listed.restored:
            table.position, table.known_gone = 0, set()
        elif listed.version < table.position:
            return
        # Only a reply can have brought a version that is newer than the list.
        newest = math.inf if listed.restored else listed.version
        table.known_gone &= {obj.uid for obj in listed.objects}
        present = {obj.key for obj in listed.objects}
        for key, obj in list(table.objects.items()):
            if key not in present and version(obj) <= newest:
                self._remove(listed.scope, table, obj)
        for obj in listed.objects:
            old = table.objects.get(obj.key)
            differs = old is not None and old is not obj and version(old) <= newest and old != obj
            self._put(listed.scope, table, obj, math.inf if differs else version(obj))
        table.position = listed.version

    def _put(self, scope: Scope, table: Table, obj: Object, at: float) -> None:
        meta = obj.metadata
        key = obj.key
        wanted = scope.kind is not Lease or meta.namespace in self._lease_namespaces or key in keys.CONTROL_PLANE_LEASES
        if meta.uid in table.known_gone or not wanted:
            return
        old = table.objects.get(key)
        if old is None or int(old.metadata.resource_version) < at:
            table.objects[key] = obj
            self._changed(scope, old, obj)

    def _remove(self, scope: Scope, table: Table, obj: Object) -> bool:
        old = table.objects.get(obj.key)
        if old is None or old.uid != obj.uid:
            return False
        del table.objects[obj.key]
        self._changed(scope, old, None)
        return True

    def _changed(self, scope: Scope, old: Any, new: Any) -> None:
        if scope.kind is Node:
            self._index_node(old, new)
        elif scope.kind is NodeFence:
            _regroup(self._fences, old, new)
            self.unfinished.pop((new or old).name, None)
            if new and not new.finished:
                self.unfinished[new.name] = new
        elif scope.kind is FenceDevice:
            _regroup(self._devices, old, new)
            _regroup(self._logins, old, new, by="secret_group")
        elif scope.kind is NodeMaintenance:
            _regroup(self._maintenances, old, new)
        self._listener(scope, old, new)

    def _index_node(self, old: Node | None, new: Node | None) -> None:
        for node, count in ((old, -1), (new, 1)):
            if node and (uuid := identity.canonical(node.status.node_info.system_uuid)):
                self._uuids[uuid] = self._uuids.get(uuid, 0) + count
                if not self._uuids[uuid]:
                    del self._uuids[uuid]
        if new and new.control_plane:
            self.control_plane[new.name] = new
        elif old:
            self.control_plane.pop(old.name, None)


def _regroup(index: dict[str, dict[str, Any]], old: Any, new: Any, by: str = "node_name") -> None:
    if old:
        group = getattr(old.spec, by) or ""
        del index[group][old.name]
        if not index[group]:
            del index[group]
    if new:
        index.setdefault(getattr(new.spec, by) or "", {})[new.name] = new
