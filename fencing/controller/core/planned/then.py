"""What follows a node's drain: starting the change that its maintenance asks for, and taking it to its end.

The change is stored in the NodeLifecycle, so it outlives both the leader and the maintenance: a machine that we
switched off gets its On even if the NodeMaintenance is deleted. Read `shutdown` or `drill` next.
"""

from collections.abc import Sequence

from fencing.api import times
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Node
from fencing.api.planned_power import PowerChange
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.planned import drill, shutdown
from fencing.controller.core.planned.change import ChangeContext, Next, Seen, Sightings
from fencing.controller.core.policy import intent, limits, volumes
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import At, Blocked, Result


def advance(
    ctx: ReconcileContext, node: Node, life: NodeLifecycle, draining: Sequence[NodeMaintenance], *, drained: bool
) -> Next:
    """Called while we hold the node's maintenance lease. `drained` is what the NodeLifecycle has stored."""
    change = life.status.power
    due = [each for each in draining if _is_its_turn(each, node) and not life.spec.retire]
    wanted = change is not None and any(each.uid == change.maintenance_uid for each in due)
    if change and change.active:
        current = ChangeContext(ctx, node, change, wanted=wanted, drained=drained)
        return (drill.advance if change.then == "Drill" else shutdown.advance)(current)
    ctx.memory.part(Sightings).by_node.pop(node.name, None)
    if change and wanted:
        # The record stays until its maintenance has stored how it ended.
        return Next(change, WaitReason("Back" if change.state == "Done" else "Failed", change.message))
    if due and drained:
        return _start(ctx, node, life, due[0])
    failed = (place for each in draining if (place := each.place_of(node.name)) and place.state == "Failed")
    return Next(change, next((WaitReason("Failed", place.message) for place in failed), None))


def _is_its_turn(maintenance: NodeMaintenance, node: Node) -> bool:
    place = maintenance.place_of(node.name)
    return place is not None and place.state == "Working" and place.uid == node.uid


@upholds("planned: drills count against quorum")
def _quorum(ctx: ReconcileContext, node: Node) -> Blocked | None:
    """A drill's fence does not know who has been invited to reboot a node, and is not counted until it is admitted.

    Only a change that has yet to start counts drills. One that is under way would wait for a drill that waits for it.
    """
    changes = ((name, intent.power_change(ctx, other)) for name, other in ctx.cache.control_plane.items())
    return limits.planned_quorum(ctx, node, [name for name, change in changes if change and change.state == "Drilling"])


def _start(ctx: ReconcileContext, node: Node, life: NodeLifecycle, maintenance: NodeMaintenance) -> Next:
    spec, old = maintenance.spec, life.status.power
    fresh = PowerChange(
        maintenance.name,
        maintenance.uid,
        spec.then,
        node.boot_id,
        "AwaitingAdmin",
        times.micro_stamp(ctx.wall),
        spec.shutdown_timeout,
    )
    first = (drill.first_step if spec.then == "Drill" else shutdown.first_step)(ctx, node, fresh)
    if first.change and (blocked := _quorum(ctx, node)):
        first = Next(None, blocked.why, blocked.result)
    if first.change is None:
        return Next(old, first.said, Result(first.result, At(ctx.now + 1.0)))
    attached, watching = volumes.left_attached(ctx, node.name, ctx.memory.began)
    if attached is None:
        return Next(old, None, watching)
    if attached:
        why = f"{node.name} is drained, and goes down once its volumes are detached, such as {attached[0]}."
        return Next(old, WaitReason("AwaitingVolumes", f"{why} See: kubectl get volumeattachments"), watching)
    # A new leader's watches may be behind: an earlier leader may have finished this turn already.
    if read := ctx.read_lately(NodeMaintenance, maintenance.name) or ctx.read_lately(Node, node.name):
        return Next(old, None, Result(read, watching))
    ctx.memory.part(Sightings).by_node[node.name] = Seen()
    limits.claim_for_planned_work(ctx, life)
    return first._replace(result=watching)
