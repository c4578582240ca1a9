"""When things happened, as a watch on the API shows them. Nothing is polled, and no time is the controller's own."""

import time
from collections import defaultdict

from benchmarks.rig.waiting import until
from fencing.api.changes import Change, Gone, Listed, Scope, Seen
from fencing.api.fence import NodeFence
from fencing.api.objects import Node, Object
from fencing.kube.client import Client
from fencing.kube.watch import Watch


class Observer:
    """Keeps when each object came, last changed and went, when each step of a fence appeared, and each uncordon."""

    def __init__(self, client: Client, *scopes: Scope) -> None:
        self.first_seen: dict[str, float] = {}
        self.changed: dict[str, float] = {}
        self.gone: dict[str, float] = {}
        self.fences: dict[str, NodeFence] = {}
        self.steps: defaultdict[str, dict[str, float]] = defaultdict(dict)  # by node
        self.uncordoned: dict[str, float] = {}  # in order
        self._cordoned: set[str] = set()
        self._listed: set[Scope] = set()
        self._watches = [Watch(client, scope, self._take) for scope in scopes]
        until(lambda: len(self._listed) == len(scopes), "the observer's lists")

    def close(self) -> None:
        for watch in self._watches:
            watch.stop()

    def reached(self, node: str, step: str, timeout: float = 180) -> float:
        """When the node's fence first stored this step."""
        return until(lambda: self.steps[node].get(step), f"the fence of {node} to reach {step}", timeout)

    def next_change(self, key: str) -> float:
        after = time.monotonic()
        until(lambda: self.changed.get(key, 0.0) > after, f"{key} to change", pause=0.02)
        return self.changed[key]

    def _take(self, change: Change) -> None:
        now = time.monotonic()
        match change:
            case Listed(scope, objects):
                for each in objects:
                    self._see(each, now)
                self._listed.add(scope)
            case Seen(obj=obj):
                self._see(obj, now)
            case Gone(obj=obj):
                self.gone[obj.key] = now

    def _see(self, obj: Object, now: float) -> None:
        self.first_seen.setdefault(obj.key, now)
        self.changed[obj.key] = now
        if isinstance(obj, Node) and obj.spec.unschedulable:
            self._cordoned.add(obj.name)
        elif isinstance(obj, Node) and obj.name in self._cordoned:
            self.uncordoned.setdefault(obj.name, now)
        if isinstance(obj, NodeFence):
            self.fences[obj.name] = obj
            for entry in obj.status.steps:
                self.steps[obj.spec.node_name].setdefault(entry.name, now)
