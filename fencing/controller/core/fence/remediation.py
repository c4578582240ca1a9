"""External remediation: a health checker's FencingRemediation becomes one NodeFence, and is told what came of it.

The request is bound to a Node's UID and boot before its fence is made, and its fence is named after its own UID. So
it fires once, whoever leads (safety rule 4).
"""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.fence import FenceSpec, NodeFence
from fencing.api.objects import Meta, Node
from fencing.api.remediation import FencingRemediation
from fencing.api.schema import with_conditions
from fencing.api.waits import WaitReason
from fencing.controller.core.fence import stale_requests
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.reconciler import Reconciler, Watches
from fencing.controller.core.runtime.result import NOTHING, Result
from fencing.controller.core.runtime.steps import Announce, Create, Step, UpdateStatus


def reconcile(ctx: ReconcileContext, key: str) -> Result:
    request = ctx.cache.all(FencingRemediation).get(key)
    if request is None or request.deleting:
        return NOTHING
    if step := None if request.settled else _serve(ctx, request):
        return Result(step)
    fences = ctx.cache.fences_of(request.status.node_name)
    return stale_requests.remove(ctx, request, next((f for f in fences if f.name == request.status.fence), None))


def _serve(ctx: ReconcileContext, request: FencingRemediation) -> Step | None:
    if not request.status.node_name:
        return _bind(ctx, request)
    if fence := _its_fence(ctx, request):
        return _follow(ctx, request, fence)
    if request.status.fence:
        return _report(ctx, request, False, WaitReason("Cancelled", f"NodeFence {request.status.fence} was deleted."))
    return _open_fence(ctx, request)


def withdrawal(ctx: ReconcileContext, fence: NodeFence, node: Node) -> Step | str | None:
    """For a fence that has not acted: why the health checker's request no longer stands, or the read that will tell."""
    key = fence.metadata.annotations.get(keys.REMEDIATION, "")
    if not all(key.partition("/")) or fence.spec.force or fence.spec.confirmed_off:
        return None
    request = ctx.cache.all(FencingRemediation).get(key)
    if request is None or request.deleting or request.fence_name != fence.name:
        # The watch may be behind the fence, if an earlier leader made that.
        return ctx.read_lately(FencingRemediation, key) or f"FencingRemediation {key}, which asked for it, is gone."
    objection = _objection(request, node)
    return objection and objection.message


def _objection(request: FencingRemediation, node: Node) -> WaitReason | None:
    if request.timed_out:
        return WaitReason("TimedOut", "NodeHealthCheck has given up on it.")
    if node.excluded:
        return WaitReason("Excluded", f"The label of {node.name} excludes it from automatic fencing.")
    return None


def _bind(ctx: ReconcileContext, request: FencingRemediation) -> Step | None:
    node = _its_node(ctx, request)
    if isinstance(node, WaitReason):
        return _report(ctx, request, False, node)
    accepted = WaitReason("Accepted", f"{node.name} is to be fenced.")
    return ctx.read_lately(Node, node.name) or _report(
        ctx, request, None, accepted, node_name=node.name, node_uid=node.uid, boot_id=node.boot_id
    )


def _its_node(ctx: ReconcileContext, request: FencingRemediation) -> Node | WaitReason:
    """The right to create a request in just any namespace must not be the right to switch off just any node."""
    meta, ours, machine = request.metadata, ctx.settings.namespace, request.owner("Machine")
    named = meta.annotations.get(keys.NHC_NODE_NAME, "")
    if meta.namespace == ours and (named or not machine):
        name = named or meta.name
        return ctx.cache.nodes.get(name) or WaitReason("NoNode", f"There is no Node {name[:253]!r}.")
    if not machine:
        why = f"A request that no Machine owns is served only in namespace {ours}. Put its template there."
        return WaitReason("WrongNamespace", why)
    # Never by its name: a management cluster also holds the Machines of other clusters' nodes.
    key = f"{meta.namespace}/{machine[:253]}"
    nodes = [node for node in ctx.cache.nodes.values() if key in node.machines]
    if len(nodes) > 1:
        return WaitReason("Ambiguous", f"Both {nodes[0].name} and {nodes[1].name} are annotated with Machine {key}.")
    return nodes[0] if nodes else WaitReason("NoNode", f"No Node of this cluster is annotated with Machine {key}.")


def _its_fence(ctx: ReconcileContext, request: FencingRemediation) -> NodeFence | None:
    """Its own, or else the one that was under way already: a node is not fenced twice for one failure."""
    status = request.status
    fences = {fence.name: fence for fence in ctx.cache.fences_of(status.node_name)}
    own = fences.get(status.fence or request.fence_name)
    if (own and own.status.reason != "Duplicate") or (status.fence and not own):
        return own
    active = ctx.cache.active_fence(status.node_name)
    if active is None or active.spec.node_uid != status.node_uid:
        return own
    # A policy's fence may wait for long, and gives way to a request. One that is being withdrawn serves nobody.
    gives_way = (active.automatic and active.status.phase == "Pending") or active.status.ending == "Cancelled"
    return own if gives_way else active


def _open_fence(ctx: ReconcileContext, request: FencingRemediation) -> Step | None:
    status = request.status
    node = ctx.cache.nodes.get(status.node_name)
    if node is None or (node.uid, node.boot_id) != (status.node_uid, status.boot_id):
        return _report(ctx, request, False, WaitReason("Cancelled", f"{status.node_name} has rebooted or gone since."))
    if objection := _objection(request, node) or stale_requests.repeat(ctx, request, node):
        return _report(ctx, request, False, objection)
    if (last := ctx.cache.active_fence(node.name)) and last.status.ending:
        return None  # Until that has ended, a new fence would be cancelled as its duplicate.
    meta = Meta(request.fence_name, annotations={keys.REMEDIATION: request.key}, finalizers=(keys.FENCE_FINALIZER,))
    reason = f"FencingRemediation {request.key} asks for it."
    spec = FenceSpec(node.name, node.uid, node.boot_id, request.spec.action, reason, source=request.source)
    news = Announce((node,), "Requested", f"NodeFence {meta.name} is opened. {reason}", warning=True)
    return ctx.read_lately(FencingRemediation, request.key) or Create(NodeFence(meta, spec), news=news)


def _follow(ctx: ReconcileContext, request: FencingRemediation, fence: NodeFence) -> Step | None:
    status = fence.status
    if status.phase in ("Released", "Recovered"):
        outcome: tuple[bool | None, WaitReason] = (
            True,
            WaitReason("Released", f"{fence.spec.node_name} is fenced and released."),
        )
    else:
        outcome = False if fence.finished else None, WaitReason(status.phase, status.message)
    return _report(ctx, request, *outcome, fence=fence.name)


def _report(
    ctx: ReconcileContext, request: FencingRemediation, succeeded: bool | None, why: WaitReason, **changes: Any
) -> Step | None:
    """Succeeded is Unknown until the end, since NodeHealthCheck takes False for a failure and escalates at once."""
    conditions = [(keys.PROCESSING, succeeded is None, *why), (keys.SUCCEEDED, succeeded, *why)]
    status = replace(
        request.status, conditions=with_conditions(request.status.conditions, conditions, ctx.wall), **changes
    )
    news = Announce((), "RemediationFailed", f"FencingRemediation {request.key}: {why.message}", warning=True)
    if status == request.status:
        return None
    return UpdateStatus(replace(request, status=status), news=news if succeeded is False else None)


def _its_key(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    return ((new or old).key,)


def _requests_for_its_node(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    name = (new or old).spec.node_name
    return [key for key, request in cache.all(FencingRemediation).items() if request.status.node_name == name]


def node_it_is_about(cache: ClusterCache, old: Any, new: Any) -> Iterable[str]:
    return {request.status.node_name for request in (old, new) if request} - {""}


_WATCHES: Watches = {FencingRemediation: _its_key, NodeFence: _requests_for_its_node}
RECONCILER = Reconciler("remediation", reconcile, _WATCHES, urgent=True)
