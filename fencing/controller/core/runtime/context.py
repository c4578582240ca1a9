"""What a reconciler is given: the cache, the leader's memory and one clock reading.

Everything here is a question, and changes nothing. What a reconciler wants done goes into its `Result`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from fencing.api import times, witness_seal
from fencing.api.changes import Scope, pods_on
from fencing.api.objects import Object, Pod
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.api.witness_keys import KeyPair
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.freshness import NO_HEARTBEATS, Heartbeats, WatchFreshness
from fencing.controller.core.runtime.memory import LeaderMemory
from fencing.controller.core.runtime.steps import Read, Relist, Step, Task

WATCH_CAUGHT_UP = "watch caught up"  # the topic that is notified when one of the leader's renewals comes back
LATELY = 2.0
LIST_LASTS = 10.0


class Settings(NamedTuple):
    namespace: str
    node_name: str = ""  # the node that this controller runs on, if it is known
    startup_taints: tuple[str, ...] = ()  # a node is Joining while it has one of these keys
    new_key: Callable[[], KeyPair] = partial(witness_seal.new_key, signing=True)  # the only source of randomness


class ReconcileContext:
    def __init__(
        self, settings: Settings, cache: ClusterCache, freshness: WatchFreshness, memory: LeaderMemory
    ) -> None:
        self.settings, self.cache, self.freshness, self.memory = settings, cache, freshness, memory
        self.now = 0.0  # on the monotonic clock, as every instant in the core is
        self.wall_offset = 0.0

    @property
    def wall(self) -> float:
        return self.now + self.wall_offset

    def stamp(self, instant: float) -> str:
        return times.stamp(instant + self.wall_offset)

    @upholds("6: live watch")
    def seen_through(self, instant: float) -> bool:
        """Whether our watch was live until the instant, and still is. Every wait for silence asks this.

        A watch that has stalled since may be hiding the heartbeat that ended the silence.
        """
        return self.freshness.through >= instant and self.freshness.live(self.now)

    def heartbeats(self, node_name: str) -> Heartbeats:
        return self.freshness.heartbeats.get(node_name, NO_HEARTBEATS)

    def silent_since(self, node_name: str) -> float:
        """From when the kubelet's silence counts."""
        return max(self.heartbeats(node_name).seen, self.freshness.since)

    def watched(self, scope: Scope) -> list[Any] | None:
        """The scope's objects, or None until a result has asked for `Watch(scope)` and they have been listed."""
        table = self.cache.tables.get(scope)
        return list(table.objects.values()) if table and table.position else None

    def pods(self, node_name: str) -> list[Pod] | None:
        return self.watched(pods_on(node_name))

    def read_since(self, kind: type[Object], key: str, instant: float) -> Read | None:
        """The read that is needed, unless a read or write of the object began at the instant or later."""
        fetched = self.memory.fetched.get((kind, key))
        return None if fetched and fetched.started >= instant else self._read(kind, key)

    def read_lately(self, kind: type[Object], key: str) -> Read | None:
        """The read that is needed, unless a read or write of the object has just ended."""
        fetched = self.memory.fetched.get((kind, key))
        return None if fetched and fetched.finished >= self.now - LATELY else self._read(kind, key)

    def list_since(self, scope: Scope, instant: float) -> Relist | None:
        fetched = self.memory.fetched.get(scope)
        return None if fetched and fetched.started >= instant else Relist(scope)

    def list_lately(self, scope: Scope, since: float) -> Relist | None:
        """As `list_since`, and again once that is old. Its age counts from its end, so that a slow list serves."""
        fetched = self.memory.fetched.get(scope)
        return self.list_since(scope, since) if fetched and fetched.finished >= self.now - LIST_LASTS else Relist(scope)

    def fetched(self, kind: type[Object], key: str) -> Any:
        """What the last read found, or None. It serves for kinds that are not watched."""
        return next(iter(self.memory.fetched[kind, key].objects), None)

    def keeps_failing(self, task: Task, step: Step | None) -> WaitReason | None:
        """A step that the API server keeps refusing, as a webhook may, is what the task waits for."""
        failing, error = self.memory.failing.get(task, (None, ""))
        why = f"A request failed, and is being repeated: {error[:500]}"
        return WaitReason("ApiError", why) if failing is type(step) else None

    def _read(self, kind: type[Object], key: str) -> Read:
        table = self.cache.tables.get(Scope(kind))
        return Read(kind, key, table.objects.get(key) if table else None)
