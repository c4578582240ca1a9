"""Finished fences: letting go of their finalizer, and keeping the newest 10 of a node for 90 days."""

from msgspec.structs import replace

from fencing.api import keys, times
from fencing.api.fence import NodeFence
from fencing.api.policy import FENCES_KEPT
from fencing.controller.core.runtime.context import ReconcileContext, Reconciler, its_node
from fencing.controller.core.runtime.steps import Delete, Step, Update

KEPT_FOR = 90 * 86400


def tidy(ctx: ReconcileContext, node_name: str) -> Step | None:
    finished = [fence for fence in ctx.cache.fences_of(node_name) if fence.finished]
    for fence in finished:
        meta = fence.metadata
        if keys.FENCE_FINALIZER in meta.finalizers:
            others = tuple(each for each in meta.finalizers if each != keys.FENCE_FINALIZER)
            return Update(replace(fence, metadata=replace(meta, finalizers=others)))
    editions = {device.edition for device in ctx.cache.devices_of(node_name)}
    finished.sort(key=lambda fence: (_ended(fence), fence.name), reverse=True)
    for place, fence in enumerate(finished):
        # The record of a void proof is what keeps its device distrusted.
        if fence.deleting or not editions.isdisjoint(fence.status.distrusted):
            continue
        if place >= FENCES_KEPT or ctx.after(_ended(fence) + KEPT_FOR - ctx.wall_offset):
            return Delete(fence)
    return None


def _ended(fence: NodeFence) -> float:
    steps = fence.status.steps
    return times.parse(steps[-1].time if steps else fence.metadata.creation_timestamp) or 0.0


RECONCILER = Reconciler("history", tidy, {NodeFence: its_node})
