"""What really ran, where and when, whatever the API says. It is how a test knows that there were never two writers."""

import itertools
import math
import threading
import time
from collections.abc import Callable

import msgspec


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
    """The record of every run. `on_write`, if set, is called for each running pod at each `tick`."""

    def __init__(self) -> None:
        self.on_write: Callable[[Run], object] | None = None
        self._lock = threading.RLock()
        self._ended: list[Run] = []
        self._running: dict[tuple[str, str], Run] = {}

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

    def tick(self) -> None:
        # The lock is held throughout, so that no pod writes after its machine has been seen to stop.
        with self._lock:
            if self.on_write:
                for run in list(self._running.values()):
                    self.on_write(run)

    def two_writers(self) -> list[str]:
        """A sentence for each time that one pod's name, or one volume, was in use on two nodes at once."""
        return [
            f"{later.pod} started on {later.node} while {earlier.pod} still ran on {earlier.node}"
            for earlier, later in itertools.combinations(self.runs, 2)
            if earlier.node != later.node
            and later.start < (math.inf if earlier.end is None else earlier.end)
            and (
                (earlier.namespace, earlier.pod) == (later.namespace, later.pod)
                or {*earlier.volumes} & {*later.volumes}
            )
        ]
