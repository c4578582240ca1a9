"""Finished fences: letting go of their finalizer, and keeping the newest 10 of a node for 90 days."""

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.api.policy import FENCES_KEPT
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.reconciler import Reconciler, its_node
from fencing.controller.core.runtime.result import At, Result
from fencing.controller.core.runtime.steps import Delete, Update

KEPT_FOR = 90 * 86400


def tidy(ctx: ReconcileContext, node_name: str) -> Result:
    finished = [fence for fence in ctx.cache.fences_of(node_name) if fence.finished]
    for fence in finished:
        if keys.FENCE_FINALIZER in fence.metadata.finalizers:
            meta = replace(fence.metadata, finalizers=fence.toggled(keys.FENCE_FINALIZER))
            return Result(Update(replace(fence, metadata=meta)))
    editions = {device.edition for device in ctx.cache.devices_of(node_name)}
    finished.sort(key=lambda fence: (fence.last_step_time, fence.name), reverse=True)
    # Requests that never acted are counted apart, so that they cannot push the real fences out.
    groups = ([fence for fence in finished if fence.acted is acted] for acted in (True, False))
    # The record of a void proof is what keeps its device distrusted. That of a standing block is what reports it.
    expiries = [
        (fence, fence.last_step_time + KEPT_FOR - ctx.wall_offset if place < FENCES_KEPT else ctx.now)
        for group in groups
        for place, fence in enumerate(group)
        if not (fence.deleting or fence.blocks) and editions.isdisjoint(fence.status.distrusted)
    ]
    return Result(*(Delete(fence) if ctx.now >= due else At(due) for fence, due in expiries))


RECONCILER = Reconciler("history", tidy, {NodeFence: its_node})
