"""What the steps of a planned power change share: the stored record, and how to move it on."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from fencing.api import keys, times
from fencing.api.durations import seconds
from fencing.api.objects import Node
from fencing.api.planned_power import DrillResult, PowerChange, State
from fencing.api.waits import WaitReason
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import NOTHING, At, Result


class Next(NamedTuple):
    """`result` has a command only if `change` is the stored one, so each command is stored before it is sent."""

    change: PowerChange | None
    said: WaitReason | None
    result: Result = NOTHING
    drilled: tuple[DrillResult, ...] = ()


@dataclass
class Seen:
    """This leader's view of one node's change."""

    change: PowerChange | None = None
    at: float = 0.0  # since when it has seen that version, so that only later readings count
    first: float = 0.0  # since when it has seen any version
    own: bool = True  # no earlier leader can have sent one of its commands


@dataclass
class Sightings:
    by_node: dict[str, Seen] = field(default_factory=dict)


class ChangeContext:
    """One node's stored change. `wanted` is false once its maintenance has let go of the node."""

    def __init__(self, ctx: ReconcileContext, node: Node, change: PowerChange, *, wanted: bool, drained: bool) -> None:
        self.ctx, self.node, self.name, self.change = ctx, node, node.name, change
        self.wanted, self.drained = wanted, drained
        known = ctx.memory.part(Sightings).by_node
        self.seen = known.setdefault(node.name, Seen(own=change.state not in ("Asking", "Cutting")))
        if self.seen.change != change:
            self.seen.first = self.seen.first if self.seen.change else ctx.now
            self.seen.change, self.seen.at = change, ctx.now

    @property
    def rebooted(self) -> bool:
        return self.node.boot_id != self.change.boot_id

    @property
    def alive(self) -> bool:
        return self.ctx.memory.health[self.name].late_at is None

    @property
    def back(self) -> bool:
        return self.rebooted and self.node.holds(keys.READY) and self.alive

    @property
    def never_stopped(self) -> bool:
        """Whether the boot that was to end has been seen running during the present step."""
        return not self.rebooted and self.ctx.heartbeats(self.name).running_after(self.seen.at)

    @property
    def began(self) -> float:
        """When the present step began."""
        return (times.parse(self.change.since) or self.ctx.wall) - self.ctx.wall_offset

    @property
    def grace(self) -> float:
        return seconds(self.ctx.memory.health[self.name].policy.spec.triggers.planned_grace)

    def stay(self, reason: str, message: str, *parts: Any) -> Next:
        return Next(self.change, WaitReason(reason, message), Result(*parts))

    def move(self, state: State, reason: str, sentence: str, **changes: Any) -> Next:
        since = self.change.since if state == self.change.state else times.micro_stamp(self.ctx.wall)
        return Next(replace(self.change, state=state, since=since, **changes), WaitReason(reason, sentence))

    def await_boot(self, ending: str) -> Next:
        """A node that does not come back keeps its place. Once the work is withdrawn, fencing takes over in time."""
        ctx, name, late = self.ctx, self.name, self.began + self.grace
        if self.back:
            return self.move("Done", "Back", ending, message=ending)
        if not self.wanted and (ctx.now >= late or self.never_stopped):
            return Next(None, None)
        # No watch of this task reports a heartbeat.
        again = At(ctx.now + (0.2 if self.rebooted and self.node.holds(keys.READY) else 5.0))
        if ctx.now >= late:
            why = f"{name} has not come back within plannedGrace. It keeps its place until it does: see its console."
            return self.stay("NotBack", why, again)
        return self.stay("Booting", f"{name} is starting, and is back once it is Ready on a new boot.", again, At(late))
