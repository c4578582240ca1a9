"""The reconciler of one node's fence: triage while the node has none, and then the fence's next step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from fencing.api.changes import pods_on
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node
from fencing.api.remediation import FencingRemediation
from fencing.controller.core.fence import admission, proof, rejoin, release, remediation, triage
from fencing.controller.core.health import symptoms
from fencing.controller.core.health.node_health import LIMITS
from fencing.controller.core.methods import journal
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.method import Method
from fencing.controller.core.policy import incidents, intent, lock
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.reconciler import Reconciler, Watches, nodes_it_serves
from fencing.controller.core.runtime.result import Notify, Result, Watch
from fencing.controller.core.runtime.steps import UpdateStatus


@dataclass
class _Counted:
    """The parts of the fence's status that the limits count, as they were when the waiting fences were last woken."""

    status: object = None


def reconcile(methods: Sequence[Method], ctx: ReconcileContext, name: str) -> Result:
    resource, node, ended = ctx.cache.active_fence(name), ctx.cache.nodes.get(name), _forget_finished(ctx)
    ctx.memory.held.pop(name, None)
    noted = None
    if node and name in ctx.memory.health and not (resource and resource.acted):
        noted = Result(symptoms.knock(ctx, node), incidents.note_health(ctx, node))
    if resource is None:
        return Result(ended, noted, triage.next_step(ctx, node, methods) if node else None)
    fence = FenceContext(ctx, resource, methods)
    journal.note_pods(fence, fence.status)
    # The watch may be behind the fence: an earlier leader, or an admin, may have seen a newer Node than we have.
    wanted = Result(ctx.read_since(Node, name, fence.progress.began) or _next_step(fence))
    refusal = None if isinstance(wanted.step, UpdateStatus) else ctx.keeps_failing(("fence", name), wanted.step)
    # The pods are watched from the start, so that they are known by the time of the proof.
    return Result(ended, noted, Watch(pods_on(name)), fence.wait(refusal), wanted, _tell_limits(fence))


def _next_step(fence: FenceContext) -> Result:
    """Duplicates are cancelled while the fence has nothing else to write, and all before it ends."""
    if fence.status.ending:
        return rejoin.finish(fence)
    wanted = _own_step(fence)
    written = wanted.step.obj if isinstance(wanted.step, UpdateStatus) else None
    ends = isinstance(written, NodeFence) and (written.status.ending or written.finished)
    if (ends or wanted.step is None) and (duplicate := admission.cancel_duplicates(fence)):
        return Result(duplicate, wanted, urgent=False)
    return wanted


def _own_step(fence: FenceContext) -> Result:
    """Act only once admitted, release only after proof, and power on only after release."""
    status = fence.status
    if not fence.resource.acted:
        return admission.next_step(fence)
    if status.proof is None:
        return proof.seek(fence)
    if step := proof.void_if_alive(fence, status.proof):
        return Result(step)
    releasing = status.phase == "Fenced" or status.awaits_taint
    return (release.next_step if releasing else rejoin.next_step)(fence, status.proof)


def _tell_limits(fence: FenceContext) -> Notify | None:
    status, counted = fence.status, fence.progress.part(_Counted)
    before = counted.status
    counted.status = (status.phase, status.all_levels_failed, status.leader, status.reason == "LeftOff")
    return None if before == counted.status else Notify(LIMITS)


def _forget_finished(ctx: ReconcileContext) -> Notify | None:
    memory = ctx.memory
    finished = memory.progress and memory.progress.keys() - {fence.uid for fence in ctx.cache.unfinished.values()}
    for uid in finished:
        del memory.progress[uid]
        memory.claims.pop(uid, None)
    return Notify(LIMITS) if finished else None


def reconciler(methods: Sequence[Method]) -> Reconciler:
    watches: Watches = intent.NODE_WORK | {Lease: lock.node_of_lease, FenceDevice: nodes_it_serves}
    watches[FencingRemediation] = remediation.node_it_is_about
    return Reconciler("fence", partial(reconcile, methods), watches, urgent=True)
