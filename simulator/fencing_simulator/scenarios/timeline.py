"""Prints what happens in the API as it happens, and lets a scenario wait for it."""

import queue
import shutil
import sys
import textwrap
import time
from collections.abc import Callable
from typing import NamedTuple

from fencing.api.changes import Change, Gone, Listed, Scope, Seen
from fencing.api.fence import NodeFence
from fencing.api.objects import Node, Object, Pod, VolumeAttachment
from fencing.errors import FencingError
from fencing.kube.client import Client
from fencing.kube.watch import Watch
from fencing.text import one_line
from fencing_simulator.scenarios.changes import describe

PATIENCE = 120.0
_SCOPES = (Scope(Node), Scope(NodeFence), Scope(Pod, "default"), Scope(VolumeAttachment))
_SUBJECT_WIDTH = 20

# Each kind has a watch of its own, so lines wait this long and are then put in the order in which they were stored.
_SORTING_DELAY = 0.25


class StepFailed(FencingError):
    pass


class Line(NamedTuple):
    version: int
    seconds: float
    subject: str
    fact: str
    detail: str


class Timeline:
    """Its clock starts when it is made. It prints only while the scenario calls one of its methods."""

    def __init__(self, client: Client) -> None:
        self.lines: list[Line] = []
        self._arrivals: queue.SimpleQueue[tuple[float, Change]] = queue.SimpleQueue()
        self._known: dict[Scope, dict[str, Object]] = {}
        self._held: list[Line] = []
        self._start = time.monotonic()
        self._watches = [Watch(client, scope, self._arrive) for scope in _SCOPES]
        self.until(lambda: len(self._known) == len(_SCOPES), "an answer from the API server")
        self._start = time.monotonic()

    def close(self) -> None:
        self._advance(_SORTING_DELAY)
        self._print_held(everything=True)
        for watch in self._watches:
            watch.stop()

    def say(self, subject: str, text: str) -> float:
        """A line for what the scenario itself does, or knows from outside the API. Returns its time."""
        self._print_held(everything=True)
        self._print(Line(0, time.monotonic() - self._start, subject, text, ""))
        return self.lines[-1].seconds

    def find(self, subject: str, fact: str) -> Line | None:
        return next((line for line in self.lines if line.subject == subject and line.fact.startswith(fact)), None)

    def expect(self, subject: str, fact: str) -> Line:
        """The first line about `subject` that starts with `fact`, once there is one."""
        self.until(lambda: self.find(subject, fact), f"{subject} {fact}")
        line = self.find(subject, fact)
        assert line
        return line

    def until(self, done: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not done():
            if time.monotonic() > deadline:
                raise StepFailed(f"waited {PATIENCE:g} s in vain for: {what}")
            self._advance(0.05)

    def watch_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > deadline, "time to pass")

    def _arrive(self, change: Change) -> None:
        self._arrivals.put((time.monotonic(), change))

    def _advance(self, pause: float) -> None:
        time.sleep(pause)
        while not self._arrivals.empty():
            when, change = self._arrivals.get()
            match change:
                case Listed(scope, objects) if scope not in self._known:
                    self._known[scope] = {obj.uid: obj for obj in objects}
                case Listed(scope, objects, version):
                    listed = {obj.uid: obj for obj in objects}
                    for uid, obj in {**self._known[scope], **listed}.items():
                        self._record(when, version, scope, obj, gone=uid not in listed)
                case Seen(scope, obj) | Gone(scope, obj):
                    self._record(when, int(obj.metadata.resource_version), scope, obj, isinstance(change, Gone))
        self._print_held(everything=False)

    def _record(self, when: float, version: int, scope: Scope, obj: Object, gone: bool) -> None:
        known = self._known[scope]
        before = known.pop(obj.uid, None)
        if not gone:
            known[obj.uid] = obj
        for fact, detail in describe(before, None if gone else obj):
            self._held.append(Line(version, when - self._start, _subject(obj), fact, detail))

    def _print_held(self, everything: bool) -> None:
        self._held.sort(key=lambda line: line.version)
        ripe = time.monotonic() - self._start - _SORTING_DELAY
        while self._held and (everything or self._held[0].seconds < ripe):
            self._print(self._held.pop(0))

    def _print(self, line: Line) -> None:
        line = line._replace(seconds=max([line.seconds, *(last.seconds for last in self.lines[-1:])]))
        self.lines.append(line)
        head = f"{line.seconds:7.2f} s  {line.subject:<{_SUBJECT_WIDTH}} "
        text = one_line(f"{line.fact}: {line.detail}" if line.detail else line.fact)
        if sys.stdout.isatty():
            width = max(shutil.get_terminal_size().columns - len(head), 50)
            text = ("\n" + " " * len(head)).join(textwrap.wrap(text, width, break_on_hyphens=False))
        print(head + text, flush=True)


def _subject(obj: Object) -> str:
    if isinstance(obj, NodeFence):
        return f"NodeFence {obj.spec.node_name}"
    return "VolumeAttachment" if isinstance(obj, VolumeAttachment) else f"{obj.KIND.name} {obj.name}"
