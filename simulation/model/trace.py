"""The story of a run, one line for each thing that a reader would care about.

Writes are kept as they are and put into words only when someone reads them, since almost nobody does.
"""

from collections.abc import Callable, Iterator
from typing import Any

from fencing.api import agent_lease, keys
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node, Object, Pod
from simulation.model.api import Actor
from simulation.model.clock import Clock


class Trace:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._entries: list[tuple[float, Actor, str | tuple[Any, Any]]] = []
        self.on_entry: Callable[[], None] | None = None

    def note(self, who: str, text: str) -> None:
        self._entries.append((self._clock.now, who, text))
        if self.on_entry:
            self.on_entry()

    def stored(self, old: Object | None, new: Object | None, by: Actor) -> None:
        self._entries.append((self._clock.now, by, (old, new)))
        if self.on_entry:
            self.on_entry()

    def lines(self, start: int = 0) -> list[str]:
        lines = []
        for instant, by, what in self._entries[start:]:
            if text := what if isinstance(what, str) else ", ".join(_describe(*what)):
                lines.append(f"{instant:8.3f}  {by if isinstance(by, str) else by.term:<12} {text}")
        return lines

    def __len__(self) -> int:
        return len(self._entries)

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def count(self, text: str) -> int:
        return sum(text in line for line in self.lines())

    def when(self, text: str) -> float:
        """The time of the first line that holds the text."""
        for line in self.lines():
            if text in line:
                return float(line.split()[0])
        raise AssertionError(f"no line holds {text!r}:\n{self}")

    def shows(self, *texts: str) -> bool:
        """Whether lines hold these texts, in this order."""
        lines = iter(self.lines())
        return all(any(text in line for line in lines) for text in texts)


def _describe(old: Any, new: Any) -> Iterator[str]:
    obj = new or old
    if isinstance(obj, Lease):
        changes = list(_lease_changes(old, new)) if old and new else []
    elif isinstance(obj, NodeLifecycle) and not (old and new):
        changes = []
    elif old is None:
        changes = [f"created by {new.spec.source}" if isinstance(new, NodeFence) else "created"]
    elif new is None:
        changes = ["gone"]
    else:
        changes = ["deleting"] if new.deleting and not old.deleting else []
        if isinstance(new, NodeFence):
            changes += _fence_changes(old, new)
        elif isinstance(new, Node):
            changes += _node_changes(old, new)
        elif isinstance(new, NodeLifecycle):
            changes += _lifecycle_changes(old, new)
        elif isinstance(new, NodeMaintenance):
            changes += _roll_changes(old, new)
        elif isinstance(new, Pod):
            changes += _added_and_removed(old.metadata.finalizers, new.metadata.finalizers)
            changes += [new.status.phase] if new.status.phase != old.status.phase else []
    if changes:
        yield f"{obj.KIND.name} {obj.name}: {', '.join(changes)}"


def _fence_changes(old: NodeFence, new: NodeFence) -> Iterator[str]:
    for flag in ("force", "confirmed_off", "cancel", "rejoin"):
        if getattr(old.spec, flag) != getattr(new.spec, flag):
            yield f"{flag}={getattr(new.spec, flag)}"
    status = new.status
    if (old.status.phase, old.status.reason) != (status.phase, status.reason):
        yield f"{status.phase}/{status.reason}: {status.message[:150]}"


def _lifecycle_changes(old: NodeLifecycle, new: NodeLifecycle) -> Iterator[str]:
    before, after = (each.status.power.state if each.status.power else "none" for each in (old, new))
    if before != after:
        yield f"power={after}"
    if new.status.reason != old.status.reason:
        yield f"{new.status.reason}: {new.status.message[:150]}"


def _roll_changes(old: NodeMaintenance, new: NodeMaintenance) -> Iterator[str]:
    rolls = old.status.roll, new.status.roll
    yield from _added_and_removed(*([f"{p.name}:{p.state}" for p in each.places] if each else [] for each in rolls))
    if new.status.roll and new.status.roll.finished and old.under_way:
        yield "finished"


def _node_changes(old: Node, new: Node) -> Iterator[str]:
    if old.boot_id != new.boot_id:
        yield f"boot {new.boot_id}"
    if old.spec.unschedulable != new.spec.unschedulable:
        yield "cordoned" if new.spec.unschedulable else "uncordoned"
    for condition in new.status.conditions:
        before = old.condition(condition.type)
        said = (before.status, before.reason) if before else ("False", condition.reason)
        if said != (condition.status, condition.reason):
            yield f"{condition.type}={condition.status}" + (f" ({condition.reason})" if condition.reason else "")
    taints = ([f"{t.key.rpartition('/')[2]}:{t.effect}" for t in node.spec.taints] for node in (old, new))
    yield from _added_and_removed(*taints)
    yield from _added_and_removed(old.metadata.labels, new.metadata.labels)


def _lease_changes(old: Lease, new: Lease) -> Iterator[str]:
    if old.spec.holder_identity != new.spec.holder_identity:
        yield f"held by {new.spec.holder_identity or 'nobody'}"
    if new.name.startswith(keys.AGENT_LEASE_PREFIX):
        before, after = agent_lease.AgentLease.parse(old), agent_lease.AgentLease.parse(new)
        if before.revoked_boot != after.revoked_boot:
            yield f"revoked {after.revoked_boot}" if after.revoked_boot else "revocation cleared"
        if before.suspended != after.suspended:
            yield "suspended" if after.suspended else "suspension lifted"
        if (before.armed, before.witnesses) != (after.armed, after.witnesses):
            yield f"armed with [{' '.join(after.witnesses)}]" if after.armed else f"not armed: {after.refusal}"


def _added_and_removed(old: Any, new: Any) -> Iterator[str]:
    yield from (f"+{each}" for each in new if each not in old)
    yield from (f"-{each}" for each in old if each not in new)
