"""Opening a NodeFence, which a policy, a mark on the Node and a retirement all do in the same way."""

import hashlib

from fencing.api import keys
from fencing.api.fence import FenceSpec, NodeFence, Source
from fencing.api.objects import Meta, Node
from fencing.api.policy import Action
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.steps import Announce, Create, Step


def open_fence(ctx: ReconcileContext, node: Node, source: Source, reason: str, action: Action | None = None) -> Step:
    # The same cache gives the same name, so a create whose reply was lost is not made twice.
    earlier = sorted(fence.uid for fence in ctx.cache.fences_of(node.name))
    suffix = hashlib.sha256(" ".join([node.uid, node.boot_id, *earlier]).encode()).hexdigest()[:6]
    meta = Meta(f"{node.name[:246].rstrip('.-')}-{suffix}", finalizers=(keys.FENCE_FINALIZER,))
    request = FenceSpec(node.name, node.uid, node.boot_id, action, reason[:1024], source=source)
    news = Announce((node,), "Requested", f"NodeFence {meta.name} is opened. {request.reason}", warning=True)
    return Create(NodeFence(meta, request), news=news)
