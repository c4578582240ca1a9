"""What a reconciler returns: one API step, the other effects, and when to look again.

Work leaves a reconciler in no other way, so a decision that raises sends nothing. The engine carries a Result out.
"""

from collections.abc import Hashable
from typing import NamedTuple

from msgspec import Struct

from fencing.api.changes import Scope
from fencing.api.fence import NodeFence
from fencing.api.waits import WaitReason
from fencing.controller.core.runtime.steps import Announce, Collect, HandOver, Knock, Operate, ReadLog, Request, Step


class Wake(Struct, frozen=True):
    reconciler: str
    key: str


class Notify(Struct, frozen=True):
    """Wakes the tasks that asked for `OnTopic(topic)`."""

    topic: Hashable


class Claim(Struct, frozen=True):
    """Counts the fence against the limits from now on, since its write may be stored though the reply is lost."""

    fence: NodeFence


class RestartWaits(Struct, frozen=True):
    node: str


class Mark(Struct, frozen=True):
    """A fence's write to its Node. It runs beside the task's step, since a webhook may refuse it or keep it waiting.

    It is dropped while another is under way or backing off, and the task is decided again when that ends.
    """

    step: Step
    urgent: bool = True


class At(Struct, frozen=True):
    """Look again at this instant, unless it has passed."""

    instant: float


class SeenThrough(Struct, frozen=True):
    """Look again when `ctx.seen_through(instant)` turns true, unless it is true already."""

    instant: float


class OnTopic(Struct, frozen=True):
    topic: Hashable


class Watch(Struct, frozen=True):
    """Look again when the scope changes. The watch lasts while each result of some task asks for it."""

    scope: Scope


Effect = Operate | ReadLog | Knock | Collect | Announce | HandOver | Wake | Notify | Claim | RestartWaits | Mark
Requeue = At | SeenThrough | OnTopic | Watch


class Result:
    """Made from its parts, which may be other Results or None. Only the first API step among them is kept.

    Steps that are not `urgent` take turns. None leaves that to the reconciler's default.
    """

    __slots__ = ("effects", "requeue", "step", "urgent")

    def __init__(self, *parts: "Result | Step | Effect | Requeue | None", urgent: bool | None = None) -> None:
        self.step: Step | None = None
        self.effects: tuple[Effect, ...] = ()
        self.requeue: tuple[Requeue, ...] = ()
        self.urgent = urgent
        for part in filter(None, parts):
            if isinstance(part, Result):
                self.step = self.step or part.step
                self.effects += part.effects
                self.requeue += part.requeue
                self.urgent = self.urgent if part.urgent is None else part.urgent
            elif isinstance(part, Request):
                self.step = self.step or part
            elif isinstance(part, Requeue):
                self.requeue += (part,)
            else:
                self.effects += (part,)


NOTHING = Result()


class Blocked(NamedTuple):
    """Why something may not go ahead, and the result that will have it looked at again."""

    why: WaitReason
    result: Result = NOTHING
