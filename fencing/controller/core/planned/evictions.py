"""Of the pods whose turn has come: which to evict now, and what holds each of the others."""

from fencing.api import times
from fencing.api.changes import Scope
from fencing.api.drain import PodDisruptionBudget
from fencing.api.maintenance import PodNote
from fencing.api.objects import Node, Pod
from fencing.controller.core.memory import Eviction
from fencing.controller.core.planned.board import Effort
from fencing.controller.core.view import View

RETRY = 5.0
OVERDUE = 5.0


def proven_down(view: View, node: Node) -> bool:
    fence = view.world.active_fence(node.name)
    proof = fence.status.proof if fence and fence.status.phase == "Released" else None
    return proof is not None and proof.boot_id == node.boot_id


def sort_out(view: View, node: Node, effort: Effort, due: list[Pod]) -> tuple[list[Pod], list[PodNote]]:
    """The pods to evict, and a note for each pod that is held up, those behind a budget first."""
    chart, uids = view.memory.charts[node.name], {pod.uid for pod in due}
    silent = (chart.late_at is not None or chart.quiet is not None) and not proven_down(view, node)
    if silent:
        view.after(view.now + 1.0)  # A heartbeat that ends the silence changes nothing that wakes a drain.
    effort.arrived = {uid: effort.arrived.get(uid, view.now) for uid in uids - effort.first_pods}
    effort.guards = {uid: seen for uid, seen in effort.guards.items() if uid in uids}
    ready, notes = [], []
    for pod in due:
        last = view.memory.evictions.get(pod.uid)
        # A pod with no grace period leaves the API as it is evicted, and its replacement would run beside it.
        if silent and (pod.deleting or pod.spec.termination_grace_period_seconds == 0):
            why = f"{pod.key} cannot be shown to stop while the kubelet is silent. A fence would release it."
            notes.append(PodNote(pod.key, "NodeSilent", why))
        elif pod.deleting:
            notes += _slow_to_go(view, pod)
        elif last is None:
            # A pod that tolerates the cordon may be put back at once, and must not be chased at full speed.
            if pod.uid not in effort.arrived or view.after(effort.arrived[pod.uid] + RETRY):
                ready.append(pod)
        else:
            budgets = _budgets(view, pod) if last.refusal else []
            if _eased(view, effort, pod, last, budgets) or view.after(last.finished + RETRY):
                ready.append(pod)
            if last.refusal and budgets is not None:
                notes.append(_refused(pod, last, budgets))
    return ready, sorted(notes, key=lambda note: not note.budgets)


def _slow_to_go(view: View, pod: Pod) -> list[PodNote]:
    meta = pod.metadata
    overdue = view.after((times.parse(meta.deletion_timestamp) or 0.0) + OVERDUE - view.wall_offset)
    if meta.finalizers and (overdue or pod.stopped):
        return [PodNote(pod.key, "Finalizer", f"{pod.key} is held by the finalizers {', '.join(meta.finalizers[:5])}.")]
    if overdue:
        return [PodNote(pod.key, "Terminating", f"{pod.key} has not stopped, though its grace period is over.")]
    return []


def _budgets(view: View, pod: Pod) -> list[PodDisruptionBudget] | None:
    """Budgets are watched only where an eviction has been refused. None until they are listed."""
    found = view.watch(Scope(PodDisruptionBudget, pod.metadata.namespace))
    return found and sorted((budget for budget in found if budget.guards(pod)), key=lambda budget: budget.name)


def _eased(view: View, effort: Effort, pod: Pod, last: Eviction, budgets: list[PodDisruptionBudget] | None) -> bool:
    """Whether its budgets have changed since the refusal, and now allow it."""
    if budgets is None or not last.refusal:
        return False
    versions = tuple(budget.metadata.resource_version for budget in budgets)
    if pod.uid not in effort.guards or effort.guards[pod.uid][0] != versions:
        effort.guards[pod.uid] = (versions, view.now)
    return effort.guards[pod.uid][1] > last.started and all(each.status.disruptions_allowed > 0 for each in budgets)


def _refused(pod: Pod, last: Eviction, budgets: list[PodDisruptionBudget]) -> PodNote:
    names = tuple(budget.key for budget in budgets)
    if len(budgets) > 1:
        why = f"Kubernetes evicts no pod that has more than one PodDisruptionBudget, and it has {', '.join(names[:5])}"
    elif budgets and (budgets[0].status.disruptions_allowed <= 0 or "disruption budget" in last.refusal):
        why = budgets[0].standing
    else:
        return PodNote(pod.key, "EvictionRefused", f"{pod.key} was not evicted: {last.refusal[:300].rstrip('.')}.")
    return PodNote(pod.key, "DisruptionBudget", f"{pod.key} cannot be evicted: {why}.", names)
