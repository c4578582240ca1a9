"""Of the pods whose turn has come: which to evict now, and what holds each of the others."""

from fencing.api import times
from fencing.api.changes import Scope
from fencing.api.drain import PodDisruptionBudget
from fencing.api.maintenance import PodNote
from fencing.api.objects import Node, Pod
from fencing.controller.core.planned.reports import DrainProgress
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import NEVER, Eviction
from fencing.controller.core.runtime.result import At, Result, Watch
from fencing.controller.core.runtime.steps import EvictPods

RETRY = 5.0
OVERDUE = 5.0


def proven_down(ctx: ReconcileContext, node: Node) -> bool:
    fence = ctx.cache.active_fence(node.name)
    proof = fence.status.proof if fence and fence.status.phase == "Released" else None
    return proof is not None and proof.boot_id == node.boot_id


def sort_out(
    ctx: ReconcileContext, node: Node, progress: DrainProgress, due: list[Pod]
) -> tuple[Result, list[PodNote]]:
    """The evictions that are due, and a note for each pod that is held up, those behind a budget first."""
    health, uids = ctx.memory.health[node.name], {pod.uid for pod in due}
    silent = (health.late_at is not None or health.silence is not None) and not proven_down(ctx, node)
    # A heartbeat that ends the silence changes nothing that wakes a drain.
    requeue: list[At | Watch] = [At(ctx.now + 1.0)] if silent else []
    progress.arrived = {uid: progress.arrived.get(uid, ctx.now) for uid in uids - progress.first_pods}
    progress.guards = {uid: seen for uid, seen in progress.guards.items() if uid in uids}
    ready, notes = [], []
    for pod in due:
        last = ctx.memory.evictions.get(pod.uid)
        # A pod with no grace period leaves the API as it is evicted, and its replacement would run beside it.
        if silent and (pod.deleting or pod.spec.termination_grace_period_seconds == 0):
            why = f"{pod.key} cannot be shown to stop while the kubelet is silent. A fence would release it."
            notes.append(PodNote(pod.key, "NodeSilent", why))
        elif pod.deleting:
            overdue = (times.parse(pod.metadata.deletion_timestamp) or 0.0) + OVERDUE - ctx.wall_offset
            notes += _slow_to_go(pod, ctx.now >= overdue)
            requeue.append(At(overdue))
        else:
            # A pod that tolerates the cordon may be put back at once, and must not be chased at full speed.
            again = (last.finished if last else progress.arrived.get(pod.uid, NEVER)) + RETRY
            if last and last.refusal:
                # Budgets are watched only where an eviction has been refused.
                requeue.append(Watch(scope := Scope(PodDisruptionBudget, pod.metadata.namespace)))
                if (found := ctx.watched(scope)) is not None:
                    budgets = sorted((each for each in found if each.guards(pod)), key=lambda budget: budget.name)
                    again = NEVER if _eased(ctx, progress, pod, last, budgets) else again
                    notes.append(_refused(pod, last, budgets))
            ready += [pod] if ctx.now >= again else []
            requeue.append(At(again))
    return Result(EvictPods(ready) if ready else None, *requeue), sorted(notes, key=lambda note: not note.budgets)


def _slow_to_go(pod: Pod, overdue: bool) -> list[PodNote]:
    meta = pod.metadata
    if meta.finalizers and (overdue or pod.stopped):
        return [PodNote(pod.key, "Finalizer", f"{pod.key} is held by the finalizers {', '.join(meta.finalizers[:5])}.")]
    if overdue:
        return [PodNote(pod.key, "Terminating", f"{pod.key} has not stopped, though its grace period is over.")]
    return []


def _eased(
    ctx: ReconcileContext, progress: DrainProgress, pod: Pod, last: Eviction, budgets: list[PodDisruptionBudget]
) -> bool:
    """Whether its budgets have changed since the refusal, and now allow it."""
    versions = tuple(budget.metadata.resource_version for budget in budgets)
    if pod.uid not in progress.guards or progress.guards[pod.uid][0] != versions:
        progress.guards[pod.uid] = (versions, ctx.now)
    return progress.guards[pod.uid][1] > last.started and all(each.status.disruptions_allowed > 0 for each in budgets)


def _refused(pod: Pod, last: Eviction, budgets: list[PodDisruptionBudget]) -> PodNote:
    names = tuple(budget.key for budget in budgets)
    if len(budgets) > 1:
        why = f"Kubernetes evicts no pod that has more than one PodDisruptionBudget, and it has {', '.join(names[:5])}"
    elif budgets and (budgets[0].status.disruptions_allowed <= 0 or "disruption budget" in last.refusal):
        why = budgets[0].standing
    else:
        return PodNote(pod.key, "EvictionRefused", f"{pod.key} was not evicted: {last.refusal[:300].rstrip('.')}.")
    return PodNote(pod.key, "DisruptionBudget", f"{pod.key} cannot be evicted: {why}.", names)
