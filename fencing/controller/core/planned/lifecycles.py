"""The NodeLifecycle of each Node: making it, binding it to one Node UID, and saying where the node stands."""

from collections.abc import Sequence

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.lifecycle import Hook, LifecycleStatus, NodeLifecycle, Phase, hook_names
from fencing.api.objects import Meta, Node
from fencing.api.schema import with_conditions
from fencing.api.waits import WaitReason
from fencing.controller.core.methods.method import Method
from fencing.controller.core.policy import intent, triggers
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.steps import Create, Delete, Step, Update

_Said = tuple[bool, str, str]  # whether a condition holds, its reason and its message


def provide(ctx: ReconcileContext, name: str, node: Node | None) -> Step | None:
    """For a name whose NodeLifecycle is missing, has no owner yet, or has outlived its Node."""
    life = ctx.cache.all(NodeLifecycle).get(name)
    if life is None:
        return Create(NodeLifecycle(Meta(name, owner_references=(node.as_owner(),)))) if node else None
    meta = life.metadata
    if any(owner.kind == Node.KIND.name for owner in meta.owner_references):
        step = keep_finalizer(life, wanted=False) or (None if life.deleting else Delete(life))
        # Our copy of the Node may be the older one.
        return step and (ctx.read_lately(Node, name) or step)
    if node is None:
        return None
    # Hooks may be applied ahead of a node. A retirement that is older than the Node was meant for an earlier one.
    earlier = (meta.creation_timestamp or "") < (node.metadata.creation_timestamp or "")
    spec = replace(life.spec, retire=None) if earlier else life.spec
    owners = (*meta.owner_references, node.as_owner())
    return Update(replace(life, metadata=replace(meta, owner_references=owners), spec=spec))


def keep_finalizer(life: NodeLifecycle, *, wanted: bool) -> Step | None:
    """Without it, deleting the NodeLifecycle, as a foreground deletion of the Node does, would drop others' hooks."""
    meta = life.metadata
    if wanted == (keys.HOOKS_FINALIZER in meta.finalizers) or (wanted and life.deleting):
        return None
    return Update(replace(life, metadata=replace(meta, finalizers=life.toggled(keys.HOOKS_FINALIZER))))


def held_by_hooks(point: str, hooks: tuple[Hook, ...]) -> WaitReason | None:
    if not hooks:
        return None
    return WaitReason("HookPresent", f"Only its owner removes a {point} hook, and these are left: {hook_names(hooks)}.")


def status_of(
    ctx: ReconcileContext, node: Node, life: NodeLifecycle, in_maintenance: bool, fenceable: _Said, drained: _Said
) -> LifecycleStatus:
    """The status with the phase and our conditions brought up to date. Others' conditions stay as they are."""
    old, hooks = life.status, life.spec.lifecycle_hooks
    was_ready = triggers.ever_ready(ctx, node, ctx.memory.health[node.name])
    joined = old.joined or (was_ready and not any(map(node.tainted, ctx.settings.startup_taints)))
    pre_drain = held_by_hooks("preDrain", hooks.pre_drain)
    pre_terminate = held_by_hooks("preTerminate", hooks.pre_terminate)
    conditions = (
        (keys.FENCEABLE, *fenceable),
        (keys.DRAINABLE, pre_drain is None, *(pre_drain or ("NoHooks", ""))),
        (keys.DRAINED, *drained),
        (keys.TERMINABLE, pre_terminate is None, *(pre_terminate or ("NoHooks", ""))),
    )
    return replace(
        old,
        phase=_fence_phase(ctx, node) or _phase(node, life, in_maintenance, joined),
        was_ready=was_ready,
        joined=joined,
        shutdown_boot=node.boot_id if triggers.announced_shutdown(ctx, node, ctx.memory.health[node.name]) else None,
        conditions=with_conditions(old.conditions, conditions, ctx.wall),
    )


def _fence_phase(ctx: ReconcileContext, node: Node) -> Phase | None:
    fence = ctx.cache.active_fence(node.name)
    if fence is None or fence.spec.node_uid != node.uid or fence.spec.source == "Retirement":
        return None
    status = fence.status
    if status.phase == "Pending":
        return None
    if status.proof is None:
        return "Fencing"
    coming_back = node.boot_id != status.proof.boot_id or fence.switched_on
    return "Rejoining" if status.phase == "Released" and coming_back else "Fenced"


def _phase(node: Node, life: NodeLifecycle, in_maintenance: bool, joined: bool) -> Phase:
    if life.spec.retire:
        return "Retiring"
    if in_maintenance:
        return "Maintenance"
    if not joined:
        return "Joining"
    return "Triaged" if node.holds(keys.TRIAGED) else "Healthy"


def fenceable(ctx: ReconcileContext, node: Node, methods: Sequence[Method]) -> _Said:
    ways = [(method, way) for method in methods for way in method.available(ctx, node)]
    failed = intent.watchdog_failure(ctx, node)
    for method, way in ways:
        if way.works and not (failed and method.name == "Watchdog"):
            return True, method.name, f"It can be fenced through {way.name}."
    lacks = "no level of devices that has passed its check" if ctx.cache.devices_of(node.name) else "no FenceDevice"
    watchdog = "its watchdog failed its last drill" if failed else "no armed watchdog"
    return False, "NoMeans", f"It has {lacks}, and {watchdog}. See: fencing check {node.name}"
