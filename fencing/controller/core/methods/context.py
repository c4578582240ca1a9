"""One fence as a decision sees it, and its journal. Safety rule 3, write ahead: a step is stored before it is taken."""

from typing import Any

from msgspec.structs import replace

from fencing.api import keys, times
from fencing.api.durations import seconds
from fencing.api.fence import Entry, FenceStatus, NodeFence
from fencing.api.objects import Node
from fencing.api.policy import NO_POLICY
from fencing.api.schema import with_conditions
from fencing.controller.core.health.devices import Machine
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import FenceProgress, WaitReason
from fencing.controller.core.runtime.steps import Announce, Step, UpdateStatus

STEPS_KEPT = 64
_WARNINGS = ("Fencing", "ProofVoid", "ProofWithdrawn", "LeftOff")


class FenceContext:
    def __init__(self, ctx: ReconcileContext, fence: NodeFence) -> None:
        self.ctx = ctx
        self.fence = fence
        self.spec, self.status = fence.spec, fence.status
        self.name = fence.spec.node_name
        known = ctx.memory.progress
        self.progress = known.get(fence.uid) or known.setdefault(fence.uid, FenceProgress(fence.name, ctx.now))
        found = ctx.cache.nodes.get(self.name)
        # Safety rule 4: a later Node of the same name is not this fence's node.
        self.node: Node | None = found if found and fence.spec.node_uid in ("", found.uid) else None
        self.later_node = None if self.node else found
        self.health = ctx.memory.health.get(self.name) if self.node else None
        self.policy = (self.health.policy if self.health else NO_POLICY).spec

    @property
    def machine(self) -> Machine:
        status = self.status
        return Machine.of(self.node) if self.node else Machine(self.name, status.system_uuid, status.provider_id)

    @property
    def heartbeat_late(self) -> float:
        return seconds(self.policy.triggers.heartbeat_late)

    def record(self, step: str, message: str, *, condition: str = "", **changes: Any) -> Step:
        """Stores a step in the journal, with the changes to the status. `condition` turns True for good."""
        entries = [*self.status.steps, Entry(step, times.micro_stamp(self.ctx.wall), message)]
        if not self.status.steps:
            asked = times.micro_stamp(self.progress.began + self.ctx.wall_offset)
            entries.insert(0, Entry("Requested", asked, self.spec.reason or f"Asked for by {self.spec.source}."))
        if len(entries) > STEPS_KEPT:
            del entries[STEPS_KEPT // 4]
        status = replace(self.status, reason=step, message=message, steps=tuple(entries), **changes)
        if condition:
            raised = with_conditions(status.conditions, [(condition, True, step, message)], self.ctx.wall)
            status = replace(status, conditions=raised)
        return self._store(status, warning=step in _WARNINGS)

    def wait(self, hold: WaitReason, *, warning: bool = True, **changes: Any) -> Step | None:
        """Says what the fence waits for, unless it says so already."""
        status = replace(self.status, reason=hold.reason, message=hold.message, **changes)
        unchanged = status == self.status and status.leader == self.ctx.memory.term
        return None if unchanged else self._store(status, warning)

    def _store(self, status: FenceStatus, warning: bool) -> Step:
        proof, finished = status.proof, status.phase in ("Recovered", "Cancelled")
        released = status.phase == "Released" or (finished and self.fence.holds(keys.RELEASED))
        conditions = [
            (keys.FENCED, proof is not None, *((proof.kind, proof.message) if proof else ("NoProof", ""))),
            (keys.RELEASED, released, "Released" if released else "NotReleased", ""),
            (keys.FINISHED, finished, status.reason, status.message),
        ]
        if self.fence.holds(keys.LEFT_OFF) and (status.phase != "Released" or self.spec.rejoin):
            conditions.append((keys.LEFT_OFF, False, status.reason, ""))
        # Naming the term changes the fence, which fails any write that an earlier leader still has on its way.
        status = replace(
            status,
            leader=self.ctx.memory.term,
            conditions=with_conditions(status.conditions, conditions, self.ctx.wall),
        )
        said_before = (status.reason, status.message) == (self.status.reason, self.status.message)
        about = (self.fence, self.node) if self.node else (self.fence,)
        news = None if said_before else Announce(about, status.reason, status.message, warning)
        return UpdateStatus(replace(self.fence, status=status), news=news)
