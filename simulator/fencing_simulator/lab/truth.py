"""What really ran, where and when, whatever the API says. It is how a test knows that there were never two writers."""

import itertools
import math
import threading
import time
from collections.abc import Callable

import msgspec

from fencing_simulator.lab.storage import DRIVER

Span = tuple[float, float]


class Run(msgspec.Struct, frozen=True):
    """One pod's time on one boot. Times are `time.monotonic()`, and `end` is None while it runs."""

    pod: str
    uid: str
    node: str
    boot_id: str
    start: float
    end: float | None = None
    namespace: str = "default"
    volumes: tuple[str, ...] = ()


class Truth:
    """The record of every run. `on_write`, if set, is called at each `tick` for each pod that can write."""

    def __init__(self) -> None:
        self.on_write: Callable[[Run], object] | None = None
        self._lock = threading.RLock()
        self._ended: list[Run] = []
        self._running: dict[tuple[str, str], Run] = {}
        self._blocks: dict[str, list[Span]] = {}  # by node, when it was cut off from the lab's storage

    @property
    def runs(self) -> list[Run]:
        with self._lock:
            return sorted([*self._ended, *self._running.values()], key=lambda run: run.start)

    def running(self, pod: str) -> list[str]:
        """The nodes on which a pod of this name runs now."""
        with self._lock:
            return [run.node for run in self._running.values() if run.pod == pod]

    def started(self, run: Run) -> None:
        with self._lock:
            self._running[run.boot_id, run.uid] = run

    def stopped(self, boot_id: str, uid: str | None = None) -> None:
        """One pod of this boot has stopped, or all of them."""
        with self._lock:
            for key in [key for key in self._running if key[0] == boot_id and uid in (None, key[1])]:
                self._ended.append(msgspec.structs.replace(self._running.pop(key), end=time.monotonic()))

    def set_blocked(self, node: str, blocked: bool) -> None:
        """Whether the lab's storage refuses this node from now on."""
        with self._lock:
            spans, now = self._blocks.setdefault(node, []), time.monotonic()
            standing = bool(spans) and spans[-1][1] == math.inf
            if blocked and not standing:
                spans.append((now, math.inf))
            elif standing and not blocked:
                spans[-1] = (spans[-1][0], now)

    def tick(self) -> None:
        # The lock is held throughout, so that no pod writes after its machine has been seen to stop.
        with self._lock:
            if self.on_write:
                for run in list(self._running.values()):
                    if any(end == math.inf for _, end in self._could_write(run)):
                        self.on_write(run)

    def two_writers(self) -> list[str]:
        """A sentence for each time that one pod's name, or one volume, was in use on two nodes at once.

        A pod whose volumes are all behind a block may run on, and is no writer while that stands.
        """
        return [
            f"{later.pod} started on {later.node} while {earlier.pod} still ran on {earlier.node}"
            for earlier, later in itertools.combinations(self.runs, 2)
            if earlier.node != later.node
            and (
                (earlier.namespace, earlier.pod) == (later.namespace, later.pod)
                or {*earlier.volumes} & {*later.volumes}
            )
            and any(a < d and c < b for a, b in self._could_write(earlier) for c, d in self._could_write(later))
        ]

    def _could_write(self, run: Run) -> list[Span]:
        fenceable = run.volumes and all(f"/{DRIVER}^" in volume for volume in run.volumes)
        with self._lock:
            edges = [-math.inf, *itertools.chain(*self._blocks.get(run.node, ()) if fenceable else ()), math.inf]
        end = math.inf if run.end is None else run.end
        spans = ((max(a, run.start), min(b, end)) for a, b in zip(edges[::2], edges[1::2], strict=True))
        return [(a, b) for a, b in spans if a < b]
