"""Which marks a fence puts on its Node at each point."""

from fencing.api import keys
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.policy import marks
from fencing.controller.core.policy.marks import Marks
from fencing.controller.core.runtime.memory import WaitReason
from fencing.controller.core.runtime.steps import Step


def mark(case: FenceContext, *, held: WaitReason | None = None, complete: bool = False) -> Step | None:
    """`held` is what keeps a fence from starting. `complete` is given only by a release that has checked its proof."""
    node, status, fence = case.node, case.status, case.fence
    if node is None:
        return None
    sentence = f"See NodeFence {fence.name}. {case.spec.reason}".strip()
    proof = status.proof if complete else None
    wanted = Marks(
        triaged=held or WaitReason("WaitIsOver", sentence),
        triaged_effect=case.policy.triaged_taint_effect,
        required="" if held and fence.automatic else sentence,
        no_execute=status.watchdog is not None
        and (case.progress.pods_held or node.tainted(keys.REQUIRED_TAINT, "NoExecute")),
        complete=WaitReason(proof.kind, proof.message) if proof else None,
        out_of_service=proof is not None and status.release != "None",
    )
    return marks.apply(case.ctx, node, wanted)
