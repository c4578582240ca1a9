"""Workloads that put a new pod on a draining node for each one that leaves it.

Evicting their pods would never end. So the pods that were there go, and a pod that comes in their place stays and is
named. Such workloads are stored with the drain, so a new leader does not take a drained node for one that is not.
"""

from collections.abc import Sequence

from fencing.api import keys
from fencing.api.lifecycle import ReturningWorkload
from fencing.api.maintenance import PodNote
from fencing.api.objects import Node, Pod, Taint
from fencing.controller.core.planned.reports import DrainProgress

MOST_KEPT = 256
_CORDON = Taint(keys.UNSCHEDULABLE_TAINT, "NoSchedule")
_ROUNDS = 3
"""A pod that a cordon should have kept away may have slipped past a lifted one, so its workload gets more chances."""


def workload_of(pod: Pod) -> str:
    meta = pod.metadata
    owner = next((each for each in meta.owner_references if each.controller), None)
    kind, name = (owner.kind, owner.name) if owner else ("Pod", meta.generate_name or meta.name)
    return f"{kind[:63]} {meta.namespace}/{name[:253]}"


def begin(pods: Sequence[Pod], stored: Sequence[ReturningWorkload]) -> DrainProgress:
    """For a drain that this leader has not seen before."""
    since = {each.name: each.since for each in stored}
    first = (pod for pod in pods if (name := workload_of(pod)) not in since or _created(pod) < since[name])
    return DrainProgress(frozenset(pod.uid for pod in first), returning=since)


def find(node: Node, progress: DrainProgress, pods: Sequence[Pod]) -> dict[str, PodNote]:
    """Of the pods that the drain names, those that have come back, by UID. It notes in `progress` what it learns."""
    present = {pod.uid for pod in pods if not pod.deleting}
    for uid in progress.seen.keys() - present:
        workload, earlier = progress.seen.pop(uid)
        progress.rounds[workload] = max(progress.rounds.get(workload, 0), earlier + 1)
    notes = {}
    for pod in (pod for pod in pods if not pod.deleting):
        workload, late = workload_of(pod), pod.uid not in progress.first_pods
        _, earlier = progress.seen.setdefault(pod.uid, (workload, progress.rounds.get(workload, 0) if late else 0))
        if earlier >= (1 if _ignores_cordon(node, pod) else _ROUNDS) and len(progress.returning) < MOST_KEPT:
            progress.returning.setdefault(workload, _created(pod))
        if late and workload in progress.returning:
            why = f"{pod.key} stays, since {workload} puts a new pod on {node.name} for each one that is evicted."
            notes[pod.uid] = PodNote(pod.key, "ComesBack", why)
    return notes


def record(progress: DrainProgress) -> tuple[ReturningWorkload, ...]:
    return tuple(ReturningWorkload(*pair) for pair in sorted(progress.returning.items()))


def _created(pod: Pod) -> str:
    return pod.metadata.creation_timestamp or ""


def _ignores_cordon(node: Node, pod: Pod) -> bool:
    # The scheduler sets a condition as it binds a pod, so one that has none named its node itself.
    if not pod.status.conditions:
        return True
    # A retirement has a taint in place of the cordon. Any other drain's cordon counts even while someone has it lifted.
    cordoned = node.spec.unschedulable or not node.tainted(keys.RETIRING_TAINT)
    taints = (*node.spec.taints, *([_CORDON] if cordoned else []))
    return all(pod.tolerates(taint) for taint in taints if taint.effect == "NoSchedule")
