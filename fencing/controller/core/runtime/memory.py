"""What one leader remembers beside the API. A new leader starts with only its own `Observations`, so nothing here may
be the only record of something that was done. It holds state only: no work is started by writing here.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from fencing.api.changes import Scope
from fencing.api.objects import Object
from fencing.api.pause import FencingPause
from fencing.api.policy import FencingPolicy
from fencing.api.safety import upholds
from fencing.controller.core.runtime.events import Silent
from fencing.controller.core.runtime.steps import Operate, Operation, Task
from fencing_drivers import Outcome, Power, Unsupported

T = TypeVar("T")
NEVER = -math.inf


@dataclass(slots=True)
class NodeHealth:
    """One Node's health, on our own clock."""

    uid: str
    policy: FencingPolicy
    boot_id: str
    boot_seen: float
    restarted: float  # no wait counts from before this
    ended_boots: tuple[str, ...] = ()  # the last few boot IDs that we saw replaced
    late_at: float | None = None  # when its heartbeat turned late
    bad_since: dict[str, float] = field(default_factory=dict)  # by condition type
    silence: Silent | None = None
    was_ready: bool = False
    shutdown_boot: str | None = None  # the boot that announced a shutdown, "" for none, and None if we cannot tell
    suspect: bool = False  # its heartbeat is overdue, or a witness misses it
    in_hand: bool = False  # it has a fence, or is in maintenance
    pause: FencingPause | None = None
    unhealthy: bool = False
    unanswered: bool = False  # it is unhealthy, and no answer from its agent speaks for it
    domain: str = ""
    term: str | None = None  # in which it was last examined


@dataclass(slots=True)
class StormCount:
    unhealthy: int = 0
    domains: Counter[str] = field(default_factory=Counter)  # of the unhealthy ones
    storm: bool = False
    storm_ended: float = NEVER


@dataclass(slots=True)
class PolicyHealth(StormCount):
    """How many of one policy's nodes are unhealthy. `unanswered` leaves out those whose agents answer."""

    nodes: int = 0
    unanswered: StormCount = field(default_factory=StormCount)


class Reading(NamedTuple):
    """What a device reported at some moment between `started` and `finished`."""

    outcome: Outcome
    operation: Operation
    edition: str
    started: float
    finished: float
    routine: bool = False

    @property
    def fault(self) -> bool:
        """A device that reads as between On and Off has answered, and can still be switched."""
        if self.outcome.cause == Unsupported.cause:
            return False
        return bool(self.outcome.error) and not (self.operation == "read" and self.outcome.cause == "NotConfirmed")


@dataclass(slots=True)
class DeviceState:
    """One device, as it serves one node."""

    reading: Reading | None = None
    busy: bool = False
    off_since: float = math.inf  # when its present run of Off readings began
    off_pending_until: float = NEVER  # an Off that we sent may take effect until then
    offs_pending: int = 0
    off_edition: str = ""  # the device's settings when the last Off was sent
    last_off: tuple[float, float] = (NEVER, NEVER)  # when it began, and until when it may land, whatever is read since
    on_pending_until: float = NEVER
    shutdown: Reading | None = None  # how the last request for a graceful shutdown ended
    interrupt: Outcome | None = None  # how its last NMI ended. Not a reading: a working device may lack NMI
    seen_on: tuple[str, bool] = ("", False)  # a hash as in `status.seenOn`, and what this leader has found of it

    @upholds("1: only a reading is Off")
    def take(self, step: Operate, outcome: Outcome, started: float, now: float) -> None:
        if step.operation == "interrupt":
            self.busy, self.interrupt = False, outcome
            return
        off = outcome.power is Power.OFF and not outcome.error
        same_device = self.reading is not None and self.reading.edition == step.edition
        self.busy = False
        self.reading = Reading(outcome, step.operation, step.edition, started, now, step.routine)
        self.off_since = (min(self.off_since, now) if same_device else now) if off else math.inf
        if step.operation == "shutdown":
            self.shutdown = self.reading
        # A shutdown that got no answer may still be on its way, as any Off may.
        if outcome.sent and (step.operation == "off" or (step.operation == "shutdown" and outcome.error)):
            self.offs_pending = (self.offs_pending if started < self.off_pending_until else 0) + max(outcome.sends, 1)
            self.off_pending_until = now + step.timeout
            self.last_off, self.off_edition = (started, self.off_pending_until), step.edition
        # Safety rule 2: an Off reading accounts for one Off to that address. Any other may still land.
        if off and same_device and step.edition == self.off_edition and self.offs_pending == 1:
            self.offs_pending, self.off_pending_until = 0, NEVER
        if step.operation == "on" and outcome.sent and outcome.error:
            self.on_pending_until = now + step.timeout


class Fetched(NamedTuple):
    """A consistent read or list, or the removal of a node's pods, at some moment between `started` and `finished`."""

    objects: tuple[Any, ...]
    started: float
    finished: float


class Eviction(NamedTuple):
    """The last try to evict a pod. `refusal` is what the server said, if it did not evict it."""

    started: float
    finished: float
    refusal: str


class _Parts:
    def __init__(self, now: float) -> None:
        self.began = now
        self._parts: dict[type, Any] = {}

    def part(self, kind: type[T], *arguments: Any) -> T:
        """The state that one module keeps for itself, made on first use."""
        found: T = self._parts.get(kind) or self._parts.setdefault(kind, kind(*arguments))
        return found


class FenceProgress(_Parts):
    """This leader's work on one fence. Each method of fencing keeps its own state in a `part`."""

    admitted: float | None = None  # since when the limits have let it seek proof
    proof_since: float | None = None  # since when this leader has had the present proof
    unschedulable_since: float | None = None  # since when this leader has seen the Node with its NoSchedule taint
    may_evict = False  # no pod would leave the API at once if the NoExecute taint came


class Observations(_Parts):
    """What this controller has seen of the nodes. A standby gathers it too, and it lasts from term to term."""

    def __init__(self, now: float) -> None:
        super().__init__(now)
        self.health: dict[str, NodeHealth] = {}
        self.policy_health: defaultdict[str, PolicyHealth] = defaultdict(PolicyHealth)
        self.answering: set[str] = set()  # the nodes whose agents answer our polls


class LeaderMemory(_Parts):
    def __init__(self, term: str, now: float, observed: Observations) -> None:
        super().__init__(now)
        self.term = term  # empty on a standby
        self.observed, self.health, self.policy_health = observed, observed.health, observed.policy_health
        self.devices: defaultdict[str, defaultdict[str, DeviceState]] = defaultdict(lambda: defaultdict(DeviceState))
        self.progress: dict[str, FenceProgress] = {}  # by the fence's UID
        self.held: dict[str, str] = {}  # by node: the reason of the limit that holds its fence back
        self.drained_with: dict[str, set[str]] = {}  # by node: the UIDs of its pods when it was last found drained
        # A fence's resourceVersion by its UID. While it still has that version, a write that claims a place for it,
        # or stores a cut, may be on its way: ours, or an earlier leader's.
        self.claims: dict[str, str] = {}
        self.inherited: dict[str, str] = {}
        self.locked: dict[str, str] = {}  # by node: the resourceVersion at which we last took its maintenance lease
        self.switched_before: set[str] = set()  # the fences in which an earlier leader stored a command
        self.fetched: dict[tuple[type[Object], str] | Scope, Fetched] = {}
        self.evictions: dict[str, Eviction] = {}  # by the pod's UID
        self.marking: dict[str, float] = {}  # by node: when the write of its marks that is under way was sent
        self.failing: dict[Task, tuple[type, str]] = {}  # the type of step that keeps failing, and its error
