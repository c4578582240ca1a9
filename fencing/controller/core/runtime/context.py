"""What a decision is given: the snapshot, the leader's memory and one clock reading.

A decision returns its next API step. Asking the ctx about time, or for a watch, also tells the engine when to decide
again, so no decision sleeps or polls.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from fencing.api import times, witness_seal
from fencing.api.changes import Scope, pods_on
from fencing.api.objects import Object, Pod
from fencing.api.witness_keys import KeyPair
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.freshness import NO_HEARTBEATS, Heartbeats, WatchFreshness
from fencing.controller.core.runtime.memory import Memory
from fencing.controller.core.runtime.steps import Operate, Read, Relist, SideStep, Step, Task

WATCH_CAUGHT_UP = "freshness"
LATELY = 2.0


class Settings(NamedTuple):
    namespace: str
    node_name: str = ""  # the node that this controller runs on, if it is known
    startup_taints: tuple[str, ...] = ()  # a node is Joining while it has one of these keys
    new_key: Callable[[], KeyPair] = partial(witness_seal.new_key, signing=True)  # the one source of chance


class ReconcileContext:
    def __init__(
        self,
        settings: Settings,
        cache: ClusterCache,
        freshness: WatchFreshness,
        heartbeats: Mapping[str, Heartbeats],
        memory: Memory,
    ) -> None:
        self.settings = settings
        self.cache = cache
        self.freshness = freshness
        self.memory = memory
        self._heartbeats = heartbeats
        self.now = 0.0
        self.wall_offset = 0.0
        self.begin(("", ""), urgent=False)

    def begin(self, task: Task, urgent: bool) -> None:
        self.task = task
        self.urgent = urgent  # a decision may change it; steps that are not urgent take turns
        self.wake_at = math.inf
        self.needs_echo = False
        self.side_steps: list[SideStep] = []
        self.scopes: list[Scope] = []
        self.topics: list[Hashable] = []
        self.notices: list[Hashable] = []
        self.woken: list[Task] = []

    # Time

    @property
    def wall(self) -> float:
        return self.now + self.wall_offset

    def stamp(self, instant: float) -> str:
        return times.stamp(instant + self.wall_offset)

    def after(self, instant: float) -> bool:
        """Whether the instant has come. If not, the task is decided again then."""
        if self.now >= instant:
            return True
        self.wake_at = min(self.wake_at, instant)
        return False

    def seen_through(self, instant: float) -> bool:
        """Whether our watch was live until the instant, and still is. Every wait for silence goes through here.

        A watch that has stalled since may be hiding the heartbeat that ended the silence.
        """
        if self.freshness.through >= instant and self.freshness.live(self.now):
            return True
        if instant == math.inf or self.after(instant):
            self.needs_echo = True
            self.topics.append(WATCH_CAUGHT_UP)
        return False

    def heartbeats(self, node_name: str) -> Heartbeats:
        return self._heartbeats.get(node_name, NO_HEARTBEATS)

    def silent_since(self, node_name: str) -> float:
        """From when the kubelet's silence counts."""
        return max(self.heartbeats(node_name).seen, self.freshness.since)

    # Fresh facts

    def watch(self, scope: Scope) -> list[Any] | None:
        """The scope's objects, or None until they are listed. The watch lasts while some task keeps asking."""
        self.scopes.append(scope)
        table = self.cache.tables.get(scope)
        return list(table.objects.values()) if table and table.position else None

    def pods(self, node_name: str) -> list[Pod] | None:
        return self.watch(pods_on(node_name))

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

    def saw_removal(self, node_name: str, instant: float) -> bool | None:
        """Whether the watch has shown us remove a pod of the node at the instant or later. None if it soon may.

        It has then shown every change up to the instant, as a consistent list would, which can take far longer.
        """
        removal, table = self.memory.fetched.get((Pod, node_name)), self.cache.tables[pods_on(node_name)]
        if removal is None or removal.started < instant:
            return False
        if any(pod.uid not in table.buried for pod in removal.objects):
            return True
        self.after(self.now + 0.01)
        return None if self.now < removal.finished + LATELY else False

    def fetched(self, kind: type[Object], key: str) -> Any:
        """What the last read found, or None. It serves for kinds that are not watched."""
        return next(iter(self.memory.fetched[kind, key].objects), None)

    def _read(self, kind: type[Object], key: str) -> Read:
        table = self.cache.tables.get(Scope(kind))
        return Read(kind, key, table.objects.get(key) if table else None)

    # Beside the API step

    def also(self, step: SideStep) -> None:
        if isinstance(step, Operate):
            self.memory.devices[step.node][step.device.name].busy = True
        self.side_steps.append(step)

    def wake(self, reconciler: str, key: str) -> None:
        self.woken.append((reconciler, key))

    def wait_for(self, topic: Hashable) -> None:
        """The task is decided again when some other task calls `notify` with this topic."""
        self.topics.append(topic)

    def notify(self, topic: Hashable) -> None:
        self.notices.append(topic)


Concern = Callable[[ClusterCache, Any, Any], Iterable[str]]
"""From an object's old and new version, of which one may be None, the keys to decide again."""


@dataclass(frozen=True)
class Reconciler:
    """One of the controller's jobs. Kubelets' heartbeats are too many to go through `concerns`: see `census`."""

    name: str
    decide: Callable[[ReconcileContext, str], Step | None]
    concerns: Mapping[type[Object], Concern]
    urgent: bool = False


def its_name(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    return ((new or old).name,)


def its_node(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    return ((new or old).spec.node_name,)


def edited(old: Object | None, new: Object | None) -> bool:
    """Whether it was made or deleted, or its spec has changed."""
    return not (old and new and old.uid == new.uid and old.metadata.generation == new.metadata.generation)


def every_node(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    return cache.nodes if edited(old, new) else ()


def nodes_it_serves(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    """For a FenceDevice."""
    if not edited(old, new):
        return ()
    names = [device.spec.node_name for device in (old, new) if device]
    return [*filter(None, names), *(cache.nodes if None in names else ())]
