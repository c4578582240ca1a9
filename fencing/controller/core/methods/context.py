"""One fence, as its lifecycle and its methods see it, and the writes to its journal and to its Node's marks.

Safety rule 3, write ahead: a step is stored here before it is taken.
"""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from fencing.api import keys, times
from fencing.api.durations import seconds
from fencing.api.fence import Entry, FenceStatus, NodeFence, Proof, ProofKind
from fencing.api.objects import Meta
from fencing.api.pause import PAUSED
from fencing.api.policy import NO_POLICY
from fencing.api.safety import upholds
from fencing.api.schema import with_conditions
from fencing.api.waits import WaitReason
from fencing.controller.core.health.devices import Machine, kept_from
from fencing.controller.core.methods import journal
from fencing.controller.core.methods.method import Method
from fencing.controller.core.policy import marks
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import FenceProgress
from fencing.controller.core.runtime.result import Claim, Result
from fencing.controller.core.runtime.steps import Announce, Step, UpdateStatus

STEPS_KEPT = 64
_WARNINGS = ("Fencing", "ProofVoid", "ProofWithdrawn", "LeftOff", "DrillFailed")


class FenceContext:
    @upholds("4: one Node")
    def __init__(self, ctx: ReconcileContext, resource: NodeFence, methods: Sequence[Method]) -> None:
        self.ctx, self.resource, self.methods = ctx, resource, methods
        self.spec, self.status, self.name = resource.spec, resource.status, resource.spec.node_name
        known = ctx.memory.progress
        self.progress = known.get(resource.uid) or known.setdefault(resource.uid, FenceProgress(ctx.now))
        found = ctx.cache.nodes.get(self.name)
        # Safety rule 4: a later Node of the same name is not this fence's node.
        self.node = found if found and self.spec.node_uid in ("", found.uid) else None
        self.later_node = None if self.node else found
        self.health = ctx.memory.health.get(self.name) if self.node else None
        self.policy = (self.health.policy if self.health else NO_POLICY).spec
        self.heartbeat_late = seconds(self.policy.triggers.heartbeat_late)
        self.planned_grace = seconds(self.policy.triggers.planned_grace)
        self.evicts_pods = any(method.evicts_pods and method.has_acted(resource) for method in methods)

    @property
    def machine(self) -> Machine:
        status = self.status
        if self.node:
            return Machine.of(self.node)
        kept = Meta(self.name, labels=status.node_labels, annotations=status.node_annotations)
        return Machine(kept, status.system_uuid, status.provider_id)

    @property
    def eviction_tainted(self) -> bool:
        """Whether the NoExecute taint that one of its methods relies on is stored."""
        return self.evicts_pods and self.node is not None and self.node.tainted(keys.REQUIRED_TAINT, "NoExecute")

    @property
    def release_tainted(self) -> bool:
        """Whether the taint of its release is stored, without which the machine must stay off."""
        taint = (
            (keys.COMPLETE_TAINT, "NoSchedule") if self.status.release == "None" else (keys.OUT_OF_SERVICE, "NoExecute")
        )
        return self.node is not None and self.node.tainted(*taint)

    def unschedulable_since(self) -> float | None:
        """Since when our taint has kept new pods from the Node. A list from before then may lack some."""
        tainted = self.node is not None and self.node.tainted(keys.REQUIRED_TAINT, "NoSchedule")
        self.progress.unschedulable_since = (self.progress.unschedulable_since or self.ctx.now) if tainted else None
        return self.progress.unschedulable_since

    def await_marks(self, what_waits: str) -> Result:
        """For a fence that cannot go on without a write to the Node: stores what is in the way, if anything is."""
        obstacle, again = marks.obstacle(self.ctx, self.name)
        return Result(self.wait(WaitReason("ApiError", f"{what_waits} {obstacle}")) if obstacle else again)

    def proof(self, kind: ProofKind, message: str, boot_id: str = "", devices: tuple[str, ...] = ()) -> Proof:
        return Proof(kind, times.micro_stamp(self.ctx.wall), message, boot_id or self.spec.boot_id, devices)

    def mark(self, *, held: WaitReason | None = None, complete: bool = False, early: bool = False) -> Result | None:
        """The next write to the Node. `held` keeps the fence from starting.

        Only the release gives `complete`. While it is `early`, the out-of-service taint is not added yet.
        """
        sentence = f"See NodeFence {self.resource.name}. {self.spec.reason}".strip()
        proof = self.status.proof if complete else None
        wanted = marks.Marks(
            triaged=held or WaitReason("WaitIsOver", sentence),
            triaged_effect=self.policy.triaged_taint_effect,
            required="" if held and (self.resource.automatic or held.reason == PAUSED) else sentence,
            no_execute=self.progress.may_evict or self.eviction_tainted,
            complete=WaitReason(proof.kind, proof.message) if proof else None,
            out_of_service=proof is not None and self.status.release != "None" and (self.release_tainted or not early),
        )
        return marks.apply(self.ctx, self.node, wanted) if self.node else None

    def act(self, method: Method, step: str, message: str, **changes: Any) -> Result:
        """Stores that the method is about to touch the machine. From then on the fence cannot be withdrawn."""
        acted_by = tuple(dict.fromkeys((*self.status.acted_by, method.name)))
        return Result(self.record(step, message, acted_by=acted_by, **changes), Claim(self.resource))

    def void(self, why: str, **changes: Any) -> Step:
        message = f"{why} Pods that were released may be running twice."
        # The On that a rejoin sent to a machine found off gives no right to cut: such a fence is admitted afresh.
        changes["commands"] = self.status.commands if self.resource.switched_off else ()
        return self.record("ProofVoid", message, condition=keys.PROOF_VOID, phase="Fencing", proof=None, **changes)

    def record(self, step: str, message: str, *, condition: str = "", **changes: Any) -> Step:
        """Stores a step in the journal, with the changes to the status. `condition` turns True for good."""
        entries = [*self.status.steps, Entry(step, times.micro_stamp(self.ctx.wall), message)]
        if not self.status.steps:
            asked = times.micro_stamp(self.progress.began + self.ctx.wall_offset)
            entries.insert(0, Entry("Requested", asked, self.spec.reason or f"Asked for by {self.spec.source}."))
        if len(entries) > STEPS_KEPT:
            del entries[STEPS_KEPT // 4]
        if condition:
            raised = [(condition, True, step, message)]
            changes["conditions"] = with_conditions(self.status.conditions, raised, self.ctx.wall)
        status = replace(self.status, reason=step, message=message, steps=tuple(entries), **changes)
        return self._store(status, warning=step in _WARNINGS)

    def wait(self, why: WaitReason | None, *, warning: bool = True, **changes: Any) -> Step | None:
        """Stores what the fence waits for, unless its status says so already."""
        status = why and replace(self.status, reason=why.reason, message=why.message, **changes)
        unchanged = status == self.status and self.status.leader == self.ctx.memory.term
        return None if status is None or unchanged else self._store(status, warning)

    def _store(self, status: FenceStatus, warning: bool) -> Step:
        status = replace(status, awaits_taint=status.awaits_taint and status.phase == "Released")
        if self.node:
            labels, annotations = kept_from(self.ctx.cache, self.node)
            labels, annotations = status.node_labels | labels, status.node_annotations | annotations
            status = replace(status, node_labels=labels, node_annotations=annotations)
        status = journal.added_to(self, status)
        proof, finished = status.proof, status.phase in ("Recovered", "Cancelled")
        released = status.phase == "Released" or (finished and self.resource.holds(keys.RELEASED))
        conditions = [
            (keys.FENCED, proof is not None, *((proof.kind, proof.message) if proof else ("NoProof", ""))),
            (keys.RELEASED, released, "Released" if released else "NotReleased", ""),
            (keys.FINISHED, finished, status.reason, status.message),
        ]
        if self.resource.holds(keys.LEFT_OFF) and (status.phase != "Released" or self.spec.rejoin):
            conditions.append((keys.LEFT_OFF, False, status.reason, ""))
        # Naming the term changes the fence, which fails any write that an earlier leader still has on its way.
        term, merged = self.ctx.memory.term, with_conditions(status.conditions, conditions, self.ctx.wall)
        said_before = (status.reason, status.message) == (self.status.reason, self.status.message)
        about = (self.resource, self.node) if self.node else (self.resource,)
        news = None if said_before else Announce(about, status.reason, status.message, warning)
        return UpdateStatus(replace(self.resource, status=replace(status, leader=term, conditions=merged)), news=news)
