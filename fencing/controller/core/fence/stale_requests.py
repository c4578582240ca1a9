"""Deleting a health checker's request that would otherwise keep the checker from asking again, and refusing a repeat.

NodeHealthCheck gives up on a request after 30 minutes, and makes no other for that node while it stands. Cluster API
stops at the first unhealthy Machine that has a request, so the Machines after it get none. Both make a deleted request
again if the node is still unhealthy. That must not fence the node twice for one failure, so the fence is marked first.
"""

from msgspec.structs import replace

from fencing.api import keys, times
from fencing.api.fence import NodeFence
from fencing.api.objects import Condition, Node
from fencing.api.remediation import FencingRemediation
from fencing.api.waits import WaitReason
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import NOTHING, At, Result
from fencing.controller.core.runtime.steps import Announce, Delete, Update

KEPT = 60.0
"""Time for the checker, and for a script, to read the outcome."""
KEPT_WHILE_HELD = 300.0
"""Longer, since the deletion withdraws a fence that has not acted."""
_OUR_CONDITIONS = {entry.name for entry in keys.CATALOG if entry.sort == "condition" and keys.US in entry.set_by}


def remove(ctx: ReconcileContext, request: FencingRemediation, fence: NodeFence | None) -> Result:
    """`fence` is the one that serves the request."""
    outcome = next((each for each in request.status.conditions if each.type == keys.SUCCEEDED), None)
    if outcome is None or (request.status.fence and fence is None):
        return NOTHING  # An admin deleted the record, so only the request shows that it was served.
    answered = fence is not None and (fence.acted or fence.spec.cancel)
    if request.from_cluster_api:
        why = "Cluster API asks for no other Machine while it stands"
    elif request.timed_out and outcome.status == "False" and not answered:
        why = "NodeHealthCheck has given up on it, and makes no other while it stands"
    else:
        return NOTHING
    kept = KEPT if request.settled or answered else KEPT_WHILE_HELD
    due = (times.parse(outcome.last_transition_time) or 0.0) + kept - ctx.wall_offset
    if ctx.now < due:
        return Result(At(due))
    if fence and answered and keys.REQUEST_REMOVED not in fence.metadata.annotations:
        marked = fence.metadata.annotations | {keys.REQUEST_REMOVED: request.key}
        return Result(Update(replace(fence, metadata=replace(fence.metadata, annotations=marked))))
    news = Announce((), "RemediationRemoved", f"FencingRemediation {request.key} is deleted, since {why}.")
    return Result(Delete(request, news=news))


def repeat(ctx: ReconcileContext, request: FencingRemediation, node: Node) -> WaitReason | None:
    """Why the request is refused, if it only stands in for one that we deleted."""
    for fence in ctx.cache.fences_of(node.name) if request.from_cluster_api else ():
        marked = keys.REQUEST_REMOVED in fence.metadata.annotations and fence.spec.node_uid == node.uid
        if marked and fence.finished and not _failed_since(node, fence):
            why = f"NodeFence {fence.name} has answered this request, and {node.name} shows no new failure since."
            return WaitReason("Repeated", f"{why} To fence it all the same: fencing node {node.name}")
    return None


def _failed_since(node: Node, fence: NodeFence) -> bool:
    def is_new_failure(condition: Condition) -> bool:
        if condition.type == keys.READY:
            if condition.status == "Unknown" and node.boot_id != fence.spec.boot_id:
                return True  # A later boot has gone silent, whatever the clocks say.
            bad = condition.status != "True"
        else:
            bad = condition.status != "False" and condition.type not in _OUR_CONDITIONS
        return bad and (times.parse(condition.last_transition_time) or 0.0) > fence.last_step_time

    return any(map(is_new_failure, node.status.conditions))
