"""The parts of a fence's status that only tell its story: the symptoms, the failed attempts and the released pods.

They are gathered in memory, and travel with the next write that the fence makes anyway, so they delay nothing.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fencing.api import out_of_service, times
from fencing.api.fence import FenceStatus
from fencing.api.objects import Pod
from fencing.api.records import Failure, ReleasedPods, Symptoms
from fencing.api.waits import WaitReason
from fencing.controller.core.health.symptoms import symptoms_of
from fencing.controller.core.policy import marks
from fencing.text import shortened

if TYPE_CHECKING:
    from fencing.controller.core.methods.context import FenceContext

FAILURES_KEPT = 16
PODS_NAMED = 20
_LONGEST = 600


@dataclass
class _Notes:
    failures: tuple[Failure, ...] = ()
    pods: dict[str, str] = field(default_factory=dict)  # their keys, by UID


def note_failure(fence: "FenceContext", method: str, why: WaitReason | None) -> None:
    """A failure with no reason only says that the method is not available."""
    if why and why.reason:
        notes = fence.progress.part(_Notes)
        # A method may sum up in one message the failures that it has noted one by one.
        if not any(each.method == method and why.message.endswith(each.message) for each in notes.failures):
            failure = Failure(method, times.micro_stamp(fence.ctx.wall), why.reason, shortened(why.message, _LONGEST))
            notes.failures = _with(notes.failures, [failure])


def note_released(fence: "FenceContext", pods: Iterable[Pod]) -> None:
    fence.progress.part(_Notes).pods.update({pod.uid: pod.key for pod in pods})


def note_pods(fence: "FenceContext", status: FenceStatus) -> None:
    """While the release runs, every pod that it will not leave in place is being released."""
    if status.proof and (status.phase == "Fenced" or status.awaits_taint) and not fence.later_node:
        rebooted = fence.node is not None and fence.node.boot_id != status.proof.boot_id
        spared = (out_of_service.TAINT, marks.NO_EXECUTE) if rebooted else (out_of_service.TAINT,)
        pods = fence.ctx.pods(fence.name) or ()
        note_released(fence, (pod for pod in pods if not (pod.mirror or any(map(pod.tolerates, spared)))))


def added_to(fence: "FenceContext", status: FenceStatus) -> FenceStatus:
    note_pods(fence, status)
    notes = fence.progress.part(_Notes)
    return replace(
        status,
        symptoms=_symptoms(fence),
        failures=_with(status.failures, notes.failures),
        released_pods=_released(fence, status, notes),
    )


def _with(known: tuple[Failure, ...], new: Iterable[Failure]) -> tuple[Failure, ...]:
    """The first ones tell what was tried first, and the last ones what went wrong in the end."""
    merged: dict[tuple[str, str], Failure] = {}
    for each in sorted((*known, *new), key=lambda failure: failure.time):
        merged.setdefault((each.method, each.message), each)
    failures, half = tuple(merged.values()), FAILURES_KEPT // 2
    return failures if len(failures) <= FAILURES_KEPT else failures[:half] + failures[-half:]


def _symptoms(fence: "FenceContext") -> Symptoms | None:
    node, health, old = fence.node, fence.health, fence.status.symptoms
    if node is None or health is None or node.boot_id != fence.spec.boot_id or fence.status.ending:
        return old
    if not fence.resource.acted:
        new = symptoms_of(fence.ctx, node, health)
        # A new leader has not seen all that the last one did, and a node that has recovered shows nothing.
        return new if old is None else replace(new, kernel=new.kernel or old.kernel) if health.unhealthy else old
    if old and old.power is None and not (fence.status.commands or fence.status.proof):
        return replace(old, power=symptoms_of(fence.ctx, node, health).power)
    return old


def _released(fence: "FenceContext", status: FenceStatus, notes: _Notes) -> ReleasedPods | None:
    old = status.released_pods or ReleasedPods(0)
    count, names = old.count, {*old.names, *notes.pods.values()}
    if fence.status.proof and not status.proof:
        # The release has stopped, so the pods that are still there were not released.
        left = {pod.uid: pod.key for pod in fence.ctx.pods(fence.name) or () if pod.uid in notes.pods}
        notes.pods = {uid: key for uid, key in notes.pods.items() if uid not in left}
        count, names = count - len(left), names - set(left.values())
    count = max(count, len(names))
    return ReleasedPods(count, tuple(sorted(names)[:PODS_NAMED])) if count or status.proof else None
