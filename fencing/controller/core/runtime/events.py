"""Everything that the shell tells the engine. Instants are readings of the controller's monotonic clock."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct

from fencing.api.changes import Change, Listed
from fencing.api.objects import Node, Object, Pod
from fencing.controller.core.runtime.steps import Job, PatchNode, SetConditions
from fencing_drivers import EventLog, Outcome


class Elected(Struct, frozen=True):
    """We lead from now on. `term` is never used twice, by any controller."""

    term: str


class Deposed(Struct, frozen=True):
    pass


class Renewed(Struct, frozen=True):
    """Our own Lease was stored as `version`, by a request sent at `sent`."""

    sent: float
    version: int


class Done(Struct, frozen=True):
    """An API step has ended. After a conflict, `seen` or `gone` holds what a fresh read found."""

    job: Job
    seen: Sequence[Object] = ()
    gone: Sequence[Object] = ()
    listed: Listed | None = None
    conflict: bool = False
    error: str = ""
    retry_after: float = 0.0
    removed: Sequence[Object] = ()  # of the pods that are gone, those that this very step removed
    refused: Mapping[str, str] = {}  # by UID, what the server said of each pod that it did not evict

    @property
    def changed_nothing(self) -> bool:
        """A write that the server took and then dropped, as a webhook may, must not be repeated at full speed."""
        sent = getattr(self.job.step, "obj", None)
        if sent is None or not self.seen or isinstance(sent, Pod):
            return False
        return bool(self.seen[0].metadata.resource_version == sent.metadata.resource_version)

    @property
    def went_back(self) -> bool:
        """The server has an older version than the one that the step was decided on, so etcd was restored."""
        known = getattr(self.job.step, "obj", None) or getattr(self.job.step, "cached", None)
        return known is not None and any(obj.older_than(known) for obj in self.seen)

    @property
    def rewritten(self) -> str:
        """An error, if the server took a write of a Node's taints or conditions and stored something else."""
        step, node = self.job.step, self.seen[0] if self.seen and not self.conflict else None
        if isinstance(step, SetConditions) and isinstance(node, Node):
            lost = [each.type for each in step.conditions if node.condition(each.type) != each]
        elif isinstance(step, PatchNode) and isinstance(node, Node) and step.taints is not None:
            old, sent, stored = (
                {(t.key, t.effect) for t in each} for each in (step.obj.spec.taints, step.taints, node.spec.taints)
            )
            lost = sorted({key for key, _ in (old ^ sent) & (sent ^ stored)})
        else:
            lost = []
        return f"the change to {', '.join(lost)} was undone, as a mutating webhook or policy does" if lost else ""

    @classmethod
    def merged(cls, job: Job, results: Sequence["Done"]) -> "Done":
        """The end of a step that sent one request for each of several objects."""
        return cls(
            job,
            seen=[obj for each in results for obj in each.seen],
            gone=[obj for each in results for obj in each.gone],
            removed=[obj for each in results if not each.conflict for obj in each.gone],
            conflict=any(each.conflict and not each.gone for each in results),
            error=next((each.error for each in results if each.error), ""),
            retry_after=max((each.retry_after for each in results), default=0.0),
        )


class Powered(Struct, frozen=True):
    """A power step has ended."""

    job: Job
    outcome: Outcome


class Answered(Struct, frozen=True):
    """A `ReadLog` or a `Knock` has ended. A knock that could not be sent gives None."""

    job: Job
    answer: EventLog | bool | None


class Silent(Struct, frozen=True):
    """Nothing on the machine answered between two instants, though its agent had been answering.

    With `needs_late_heartbeat` the evidence is weaker, so the kubelet's Lease must be late as well. With
    `kernel_silent` the node counts towards a storm even before that. Our probes have failed without a pause
    from `probed_since`.
    """

    node: str
    boot_id: str
    since: float
    through: float
    needs_late_heartbeat: bool = False
    kernel_silent: bool = False
    probed_since: float = math.inf


class Answering(Struct, frozen=True):
    node: str


class AgentReached(Struct, frozen=True):
    """The node's agent has begun, or has ceased, to answer our polls."""

    node: str
    answers: bool


class Acknowledged(Struct, frozen=True):
    """A witness has stored the revocation of this boot. It has not vouched after `vouched`, which release 1 omits."""

    node: str
    lease_uid: str
    boot_id: str
    witness: str
    vouched: float = math.inf


Event = (
    Change | Elected | Deposed | Renewed | Done | Powered | Answered | Silent | Answering | AgentReached | Acknowledged
)
