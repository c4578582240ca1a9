"""The API server's store: versions, compare-and-swap, generations, finalizers and graceful deletion.

tests/simulation/test_api_model.py holds it to the real server.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from fencing.api.changes import Listed, Scope
from fencing.api.objects import Node, Object, Pod
from fencing.api.schema import Resource
from fencing.controller.core.runtime.steps import Job
from simulation.model.clock import Clock

T = TypeVar("T", bound=Object)
Actor = str | Job
"""Who writes: a name, or the controller's job."""
Listener = Callable[[Any, Any, Actor], None]
"""Called with the old object, the new one and the writer. One of the two objects may be None."""


class Overtaken(Exception):
    """404 or 409: the object is gone, is there already, or is not the version that the request names."""


class Refused(Exception):
    """A webhook has denied the write, or could not be called."""


class Webhook(NamedTuple):
    """An admission webhook on the controller's writes to Nodes."""

    review: Callable[[Node, Node], Node]  # from the old and the new Node to the one that is stored; it may refuse
    delay: float = 0.0


def covers(scope: Scope, obj: Object) -> bool:
    if scope.namespace and scope.namespace != obj.metadata.namespace:
        return False
    on_node = f"spec.nodeName={obj.spec.node_name}" if isinstance(obj, Pod) else ""
    return scope.fields in ("", on_node, f"metadata.name={obj.name}")


def with_meta(obj: T, **changes: Any) -> T:
    return replace(obj, metadata=replace(obj.metadata, **changes))


class Api:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.version = 1
        self.tables: defaultdict[type[Object], dict[str, Any]] = defaultdict(dict)
        self.listeners: defaultdict[type[Object], list[Listener]] = defaultdict(list)
        self.webhooks: list[Webhook] = []

    def admit(self, old: Node, new: Node) -> Node:
        for webhook in self.webhooks:
            new = webhook.review(old, new)
        return new

    def all(self, kind: type[T]) -> dict[str, T]:
        return self.tables[kind]

    def get(self, kind: type[T], key: str) -> T | None:
        return self.tables[kind].get(key)

    def listed(self, scope: Scope) -> Listed:
        return Listed(scope, [obj for obj in self.tables[scope.kind].values() if covers(scope, obj)], self.version)

    def current(self, obj: T, *, same_version: bool = True) -> T:
        """What is stored under the object's name, if it meets the request's preconditions."""
        found: T | None = self.tables[type(obj)].get(obj.key)
        if found is None or found.metadata.uid != obj.metadata.uid:
            raise Overtaken
        if same_version and found.metadata.resource_version != obj.metadata.resource_version:
            raise Overtaken
        return found

    def create(self, obj: T, by: Actor) -> T:
        if obj.key in self.tables[type(obj)]:
            raise Overtaken
        ours = isinstance(obj, Resource)
        if ours and "status" in obj.__struct_fields__:
            obj = replace(obj, status=type(obj.status)())  # type: ignore[attr-defined]
        uid = f"uid-{self.version + 1}"
        return self._store(
            None, with_meta(obj, uid=uid, generation=int(ours), creation_timestamp=self._clock.stamp()), by
        )

    def update(self, obj: Any, by: Actor) -> Any:
        """Compare-and-swap of all but the status."""
        old = self.current(obj)
        if "status" in obj.__struct_fields__:
            obj = replace(obj, status=old.status)
        if isinstance(obj, Resource) and obj.spec != old.spec:  # type: ignore[attr-defined]
            obj = with_meta(obj, generation=old.metadata.generation + 1)
        return self.put(old, obj, by)

    def put(self, old: T, new: T, by: Actor) -> T:
        """Replaces the stored object. A write that changes nothing makes no version."""
        if new == old:
            return old
        meta = new.metadata
        if meta.deletion_timestamp and not (meta.finalizers or meta.deletion_grace_period_seconds):
            self._remove(old, by)
            return new
        return self._store(old, new, by)

    def delete(self, obj: T, by: Actor, *, force: bool = False) -> T | None:
        """By UID. Returns the object if it stays for now."""
        old = self.current(obj, same_version=False)
        meta, grace = old.metadata, 0
        if isinstance(old, Pod) and old.spec.node_name and not (force or old.stopped):
            grace = old.spec.termination_grace_period_seconds
        if meta.deletion_timestamp:
            grace = min(grace, meta.deletion_grace_period_seconds or 0)
        if not (grace or meta.finalizers):
            self._remove(old, by)
            return None
        marked = with_meta(
            old,
            deletion_timestamp=meta.deletion_timestamp or self._clock.stamp(),
            deletion_grace_period_seconds=grace,
            generation=meta.generation + (meta.generation and not meta.deletion_timestamp),
        )
        return self.put(old, marked, by)

    def half_delete(self, pod: Pod, by: Actor) -> None:
        """A force-delete is two writes to etcd, and a request that fails may have made only the first."""
        old = self.get(Pod, pod.key)
        if old and old.uid == pod.uid and old.metadata.deletion_grace_period_seconds != 0:
            self._store(
                old, with_meta(old, deletion_timestamp=self._clock.stamp(), deletion_grace_period_seconds=0), by
            )

    def edit_node(self, name: str, by: Actor, change: Callable[[Node], Node]) -> None:
        if node := self.get(Node, name):
            self.put(node, change(node), by)

    def _store(self, old: T | None, new: T, by: Actor) -> T:
        self.version += 1
        kind = type(new)
        new = replace(new, metadata=replace(new.metadata, resource_version=str(self.version)))
        self.tables[kind][new.key] = new
        for listener in self.listeners[kind]:
            listener(old, new, by)
        return new

    def _remove(self, old: Object, by: Actor) -> None:
        self.version += 1
        del self.tables[type(old)][old.key]
        gone = with_meta(old, resource_version=str(self.version))
        for listener in self.listeners[type(old)]:
            listener(gone, None, by)
