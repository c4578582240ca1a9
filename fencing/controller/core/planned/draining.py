"""One node's drain: which of its pods are left, whose turn has come, and whether it is drained.

A plan's front is its first turn that has a pod on any of its nodes. The node follows the least advanced front of its
plans. The least advanced plan of all thus leads on each of its nodes, so overlapping plans cannot wait for each other.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fencing.api import drain, keys
from fencing.api.changes import pods_on
from fencing.api.drain import Plan, Turn
from fencing.api.lifecycle import NodeLifecycle, ReturningWorkload
from fencing.api.maintenance import PODS_KEPT, DrainEntry, NodeMaintenance, NodeProgress, PodNote
from fencing.api.objects import Node, Pod
from fencing.api.waits import WaitReason
from fencing.controller.core.methods import watchdog
from fencing.controller.core.planned import evictions, returning
from fencing.controller.core.planned.reports import DrainProgress, DrainReports, front_moved
from fencing.controller.core.policy import intent
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import NOTHING, At, OnTopic, Result

DISARM_WITHIN = 10.0
NAMED = 3


class Drain(NamedTuple):
    """The step of `result` may be taken only once `reached` is stored."""

    progress: NodeProgress
    turns: dict[str, Turn | None]
    reached: tuple[DrainEntry, ...]
    result: Result
    returning: tuple[ReturningWorkload, ...]


def assess(
    ctx: ReconcileContext, node: Node, life: NodeLifecycle, work: Sequence[NodeMaintenance], hold: WaitReason | None
) -> Drain | None:
    """None until the node's pods are known. Under a `hold` they still count, but none is evicted."""
    pods = _pods(ctx, node)
    if pods is None:
        return None
    drains = ctx.memory.part(DrainReports).drains
    stored = life.status.drain.returning if life.status.drain else ()
    state = drains.get(node.name) or drains.setdefault(node.name, returning.begin(pods, stored))
    plans = {each.uid: Plan(each.spec.drain_plan) for each in work} | ({"": Plan()} if life.drains else {})
    named = [pod for pod in pods if any(plan.turn_of(pod) for plan in plans.values())]
    staying = {pod.uid: note for pod in named if (note := drain.why_it_stays(pod))}
    staying |= returning.find(node, state, [pod for pod in named if pod.uid not in staying])
    left = [pod for pod in named if pod.uid not in staying]
    turns = {uid: drain.first(map(plan.turn_of, left)) for uid, plan in plans.items()}
    reached = life.status.drain.reached if life.status.drain else ()

    result = NOTHING
    blockers: list[PodNote] = []
    if not left and life.holds(keys.DRAINED):
        said = None
    elif said := hold or (_fence_under_way(ctx, node) if left else None):
        state.closed = None
    elif not left:
        said, result = _last_checks(
            ctx, node, state, for_maintenance=bool(work) and not intent.drills_watchdog(ctx, node)
        )
    else:
        leader, front = _leading(ctx, work, turns)
        if front and any(drain.covers(front.entry, pod) and not drain.is_due(reached, pod) for pod in left):
            reached = (*(entry for entry in reached if not drain.within(entry, front.entry)), front.entry)
        due = [pod for pod in left if drain.is_due(reached, pod)]
        result, blockers = evictions.sort_out(ctx, node, state, due)
        result = Result(result, *(OnTopic(front_moved(each.uid)) for each in work))
        said = _waiting_for(node, blockers, "" if due else leader)
    if said is None:
        ctx.memory.drained_with[node.name] = {pod.uid for pod in ctx.pods(node.name) or ()}
    progress = NodeProgress(
        node.name,
        *(said or _drained(node, list(staying.values()))),
        drained=said is None,
        pods_left=len(left),
        pods=tuple(pod.key for pod in left[:PODS_KEPT]),
        blockers=tuple(blockers[:PODS_KEPT]),
        staying=tuple(staying.values())[:PODS_KEPT],
    )
    return Drain(progress, turns, reached, result, returning.record(state))


def _pods(ctx: ReconcileContext, node: Node) -> list[Pod] | None:
    """Those that a drain may have to wait for."""
    pods, namespace = ctx.pods(node.name), ctx.settings.namespace
    if pods is None:
        return None
    lease = ctx.cache.agent_lease(node.name)
    # No kubelet will report that these have stopped, but a fence has shown it.
    stopped = evictions.proven_down(ctx, node)
    kept = (pod for pod in pods if not (drain.is_our_agent(pod, namespace, lease) or (stopped and pod.deleting)))
    return sorted(kept, key=lambda pod: pod.key)


def _leading(
    ctx: ReconcileContext, maintenances: Sequence[NodeMaintenance], own: dict[str, Turn | None]
) -> tuple[str, Turn | None]:
    """The maintenance whose plan the node follows, and its front, if that is known.

    The nodes of a roll start at different times, so each follows the plan by itself.
    """
    fronts = ctx.memory.part(DrainReports).fronts
    if any(each.uid not in fronts and not each.rolls for each in maintenances):
        return "", None
    named = [("", own.get("")), *((each.name, (own if each.rolls else fronts)[each.uid]) for each in maintenances)]
    unfinished = [(name, front) for name, front in named if front]
    return min(unfinished, key=lambda pair: (drain.advancement(pair[1].entry), pair[0]), default=("", None))


def _fence_under_way(ctx: ReconcileContext, node: Node) -> WaitReason | None:
    fence = ctx.cache.active_fence(node.name)
    if fence and fence.status.phase in ("Fencing", "Fenced"):
        return WaitReason("AwaitingFence", f"The drain goes on once NodeFence {fence.name} has released {node.name}.")
    return None


def _last_checks(
    ctx: ReconcileContext, node: Node, state: DrainProgress, *, for_maintenance: bool
) -> tuple[WaitReason | None, Result]:
    """Drained tells an admin that the machine may be touched, so it does not rest on a watch that may be behind."""
    state.closed = state.closed or ctx.now
    if step := ctx.list_since(pods_on(node.name), state.closed):
        return _waiting_for(node, [], ""), Result(step)
    # An agent that has crashed never answers, and must not hold the work up for ever.
    if for_maintenance and watchdog.armed(ctx, node) and ctx.now < (given_up := state.closed + DISARM_WITHIN):
        return WaitReason("AwaitingAgent", f"The agent of {node.name} is disarming its watchdog."), Result(At(given_up))
    return None, NOTHING


def _waiting_for(node: Node, blockers: list[PodNote], leader: str) -> WaitReason:
    if blockers:
        more = f" {len(blockers) - NAMED} more pods are held up." if len(blockers) > NAMED else ""
        return WaitReason(blockers[0].reason, " ".join(note.message for note in blockers[:NAMED]) + more)
    if leader:
        why = f"{node.name} waits until earlier pods in the plan of NodeMaintenance {leader} have left all its nodes."
        return WaitReason("AwaitingTurn", why)
    return WaitReason("Draining", f"The pods of {node.name} are being evicted.")


def _drained(node: Node, staying: list[PodNote]) -> WaitReason:
    return WaitReason("Drained", " ".join([f"{node.name} is drained.", *(note.message for note in staying[:NAMED])]))
