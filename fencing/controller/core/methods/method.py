"""The interface between a fence's lifecycle and one way of fencing. docs/contributing.md says how to add a method.

A method object has no state of its own. What must outlive a leader goes into the NodeFence, and the rest into
`fence.progress.part(ItsOwnClass)`. Like a reconciler, it only returns what it wants done.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from fencing.api.fence import NodeFence, Proof
from fencing.api.objects import Node
from fencing.api.waits import WaitReason
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import NOTHING, Result
from fencing.controller.core.runtime.steps import Step

if TYPE_CHECKING:
    from fencing.controller.core.methods.context import FenceContext


class Way(NamedTuple):
    """One way in which a method can reach a node. `name` completes "through ..."."""

    name: str
    works: bool = True  # as far as its last check tells


class Attempt(NamedTuple):
    """Where a method stands, and what it wants done next."""

    result: Result = NOTHING
    proof: Proof | None = None
    waiting: WaitReason | None = None
    failure: WaitReason | None = None  # what has gone wrong so far; with no reason, that it is not available
    stalled: bool = False  # it may keep trying, but expects no proof. Once all are, the fence gives up its place
    # The later methods that would stop the machine are not started yet. Those that only isolate it, or have acted,
    # go on. Whoever sets this must bound it in time, and ask to be looked at again then.
    holds_back: bool = False


class Method(ABC):
    name: str  # one word, as it is stored in `status.actedBy`
    proof_kinds: tuple[str, ...]
    strength: Literal["Stopped", "Isolated"] = "Stopped"  # only proof that the boot has stopped releases the node
    leaves_machine_off = True  # False if the machine starts again by itself
    evicts_pods = False  # it relies on the NoExecute taint: see `eviction`

    def available(self, ctx: ReconcileContext, node: Node) -> Sequence[Way]:
        return ()

    def proof_at_hand(self, fence: "FenceContext") -> str:
        """If it has proof without touching the machine, so that no limit applies, completes "is being fenced, ..."."""
        return ""

    def found_stopped(self, ctx: ReconcileContext, node: Node) -> str:
        """If it knows that a node with a late heartbeat has stopped, so that its fence is due, says how."""
        return ""

    def defers_off(self, fence: "FenceContext", node: Node) -> Attempt | None:
        """Asked before each Off. None lets it go; a wait must end by itself."""
        return None

    def has_acted(self, resource: NodeFence) -> bool:
        return self.name in resource.status.acted_by

    @abstractmethod
    def attempt(self, fence: "FenceContext", node: Node) -> Attempt:
        """Called while the Node is on the fenced boot. To act, it asks `limits.may_cut`, then stores `fence.act`."""

    def attempt_after_boot(self, fence: "FenceContext") -> Attempt | None:
        """Called instead once the boot or the Node has gone, so it must not act. None if it can give no proof."""
        return None

    def recheck(self, fence: "FenceContext", proof: Proof) -> Attempt:
        """Called before each step of a release. It returns the proof if that still holds, and a failure if not."""
        return Attempt(proof=proof)

    def retracted(self, fence: "FenceContext") -> str:
        """Why its proof is void though the boot has not been seen alive, if it is."""
        return ""

    def void(self, fence: "FenceContext", proof: Proof, why: str) -> Step:
        """Its proof was false. It must not give the same one again."""
        return fence.void(why)

    def settle(self, fence: "FenceContext") -> Result | None:
        """None once nothing that it sent can still take effect."""
        return None

    def undo(self, fence: "FenceContext", *, patient: bool) -> Result | None:
        """None once it has put back what it changed. Unless `patient`, it gives up on what keeps failing."""
        return None

    def left_undone(self, fence: "FenceContext") -> str:
        """A sentence for the admin, if `undo` gave up."""
        return ""

    def clean_up(self, ctx: ReconcileContext, node: Node) -> Step | None:
        """Removes what an earlier fence left behind, from a node that has none under way."""
        return None


def method_of(methods: Sequence[Method], proof: Proof) -> Method:
    return next(method for method in methods if proof.kind in method.proof_kinds)


def stays_off(methods: Sequence[Method], fence: NodeFence, node: Node) -> bool:
    """Whether the fence has shown that the machine is off, and will not switch it on."""
    status, proof = fence.status, fence.status.proof
    if proof is None or not method_of(methods, proof).leaves_machine_off or proof.boot_id != node.boot_id:
        return False
    owed_an_on = fence.switched_on or (fence.switched_off and status.action == "Reboot")
    return status.phase == "Released" and not (owed_an_on or fence.spec.rejoin or status.ending)
