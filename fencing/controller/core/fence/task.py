"""The task of one node: triage while it has no fence, and then the fence's next step."""

from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node
from fencing.api.remediation import FencingRemediation
from fencing.controller.core.agents.groups import node_of_lease
from fencing.controller.core.fence import admission, proof, rejoin, release, remediation, triage
from fencing.controller.core.health.node_health import LIMITS
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.policy import intent
from fencing.controller.core.runtime.context import ReconcileContext, Reconciler, its_name, its_node, nodes_it_serves
from fencing.controller.core.runtime.memory import WaitReason
from fencing.controller.core.runtime.steps import Step, UpdateStatus


def decide(ctx: ReconcileContext, name: str) -> Step | None:
    fence, node = ctx.cache.active_fence(name), ctx.cache.nodes.get(name)
    _forget_finished(ctx)
    if node and (health := ctx.memory.health.get(name)):
        health.held = ""
    if fence is None:
        return triage.next_step(ctx, node) if node else None
    case = FenceContext(ctx, fence)
    ctx.pods(name)  # so that they are known by the time of the proof
    # The watch may be behind the fence: an earlier leader, or an admin, may have seen a newer Node than we have.
    step = ctx.read_since(Node, name, case.progress.began) or next_step(case)
    _tell_limits(case)
    return _explain_trouble(case, step) or step


def next_step(case: FenceContext) -> Step | None:
    """Act only once admitted, release only after proof, and power on only after release."""
    status = case.status
    if status.ending:
        return rejoin.finish(case)
    if step := admission.cancel_duplicates(case):
        return step
    if not case.fence.acted:
        return admission.next_step(case)
    if status.proof is None:
        return proof.seek(case)
    if step := proof.void_if_alive(case):
        return step
    return release.next_step(case) if status.phase == "Fenced" else rejoin.next_step(case)


def _explain_trouble(case: FenceContext, step: Step | None) -> Step | None:
    """A step that the API server keeps refusing, as a webhook may, is what the fence waits for."""
    failing, error = case.ctx.memory.trouble.get(case.ctx.task, (None, ""))
    if failing is not type(step) or failing is UpdateStatus:
        return None
    return case.wait(WaitReason("ApiError", f"A request failed, and is being repeated: {error[:500]}"))


def _tell_limits(case: FenceContext) -> None:
    standing = (case.status.phase, case.status.all_levels_failed, case.status.leader, case.status.reason == "LeftOff")
    if case.progress.standing != standing:
        case.progress.standing = standing
        case.ctx.notify(LIMITS)


def _forget_finished(ctx: ReconcileContext) -> None:
    memory, unfinished = ctx.memory, ctx.cache.unfinished
    if any(
        progress.fence not in unfinished or unfinished[progress.fence].uid != uid
        for uid, progress in memory.progress.items()
    ):
        uids = {fence.uid for fence in unfinished.values()}
        for uid in [uid for uid in memory.progress if uid not in uids]:
            del memory.progress[uid]
            memory.claims.pop(uid, None)
        ctx.notify(LIMITS)


RECONCILER = Reconciler(
    "fence",
    decide,
    {
        Node: its_name,
        NodeFence: its_node,
        NodeLifecycle: its_name,
        NodeMaintenance: intent.nodes_it_selects,
        Lease: node_of_lease,
        FenceDevice: nodes_it_serves,
        FencingRemediation: remediation.node_it_is_about,
    },
    urgent=True,
)
