"""The reconciler of one node's storage blocks. It runs beside the node's fence, and carries out what that has stored.

`blocking` makes each NetworkFence and judges the answers, `moving` releases the covered pods, and `lifting` unfences.
Lifting goes on after the fence has ended, and even after its NodeFence is gone.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from fencing.api.changes import pods_on
from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing.api.policy import FencingPolicy
from fencing.controller.core.health.storage_clients import CSI_ADDONS, asked_for
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.method import Method
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.reconciler import Reconciler, Watches, edited
from fencing.controller.core.runtime.result import NOTHING, OnTopic, Result, Wake, Watch
from fencing.controller.core.storage import blocking, lifting


def reconcile(methods: Sequence[Method], ctx: ReconcileContext, name: str) -> Result:
    active, result = ctx.cache.active_fence(name), NOTHING
    fence = FenceContext(ctx, active, methods) if active and active.acted and not active.status.ending else None
    if fence and (fence.resource.blocks or fence.policy.storage_fence):
        wanted = lifting.next_step(ctx, fence.resource, fence) or blocking.next_step(fence)
        result = Result(wanted, Watch(pods_on(name)), OnTopic(CSI_ADDONS), Wake("fence", name))
    for other in ctx.cache.fences_of(name):
        if other.status.storage and not (fence and other is active):
            result = Result(result, lifting.next_step(ctx, other, None), OnTopic(CSI_ADDONS) if other.blocks else None)
    return Result(result, lifting.tidy(ctx, name))


def _node_of_fence(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    fence = new or old
    return (fence.spec.node_name,) if fence.status.storage or asked_for(cache) else ()


def _node_that_may_be_blocked(cache: ClusterCache, old: Node | None, new: Node | None) -> Iterable[str]:
    name = (new or old).name  # type: ignore[union-attr]
    rebooted = new is not None and (old is None or old.boot_id != new.boot_id)
    return (name,) if rebooted or any(fence.blocks for fence in cache.fences_of(name)) else ()


def _nodes_being_fenced(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    return [fence.spec.node_name for fence in cache.unfinished.values()] if edited(old, new) else ()


def reconciler(methods: Sequence[Method]) -> Reconciler:
    watches: Watches = {NodeFence: _node_of_fence, Node: _node_that_may_be_blocked, FencingPolicy: _nodes_being_fenced}
    return Reconciler("storage", partial(reconcile, methods), watches, urgent=True)
