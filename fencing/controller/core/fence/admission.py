"""A fence that has not acted: binding it to one Node and boot, withdrawing it, and letting it through the limits.

All of this is decided again before every step, until a method has stored that it acts.
"""

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.objects import Node
from fencing.api.planned_power import WATCHDOG
from fencing.api.requests import has_request_taint, request_on
from fencing.api.safety import upholds
from fencing.controller.core.fence import drill, proof, remediation, triage
from fencing.controller.core.health import devices
from fencing.controller.core.health.node_health import LIMITS
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.policy import intent, limits, lock, pause
from fencing.controller.core.runtime.result import At, Claim, OnTopic, Result
from fencing.controller.core.runtime.steps import Step, Update


def next_step(fence: FenceContext) -> Result:
    ctx, resource, node = fence.ctx, fence.resource, fence.node
    if (ending := _bind_or_withdraw(fence)) or node is None:
        return Result(_cancel(fence, ending) if isinstance(ending, str) else ending)
    pending = fence.status.phase == "Pending"
    if pending and limits.claim_on_its_way(ctx, resource):
        return _claim(fence, node)
    why, harmless, result = None, bool(_proof_at_hand(fence)), Result(OnTopic(LIMITS))
    if resource.gives_way and pending and request_on(node):
        return Result(triage.open_request(ctx, node))
    if resource.automatic:
        verdict = triage.judge(ctx, node, fence.methods)
        if verdict is None or verdict.barred:
            return Result(_cancel(fence, f"{fence.name} has recovered, or its policy no longer fences it."))
        why, harmless, result = verdict.waiting, verdict.found_off, Result(result, verdict.result)
    why = why or pause.holds_fence(ctx, node.name, resource)
    blocked = None if why else limits.admit(ctx, node, resource, harmless=harmless)
    polling = devices.poll(ctx, node) if blocked and not harmless else None
    if polling and devices.found_off(ctx, node):
        blocked = limits.admit(ctx, node, resource, harmless=True)
    result = Result(result, blocked and blocked.result, polling)
    if blocked:
        why, ctx.memory.held[node.name] = blocked.why, blocked.why.reason
    if why:
        fence.progress.admitted = None
        return Result(result, fence.wait(why, phase="Pending", all_levels_failed=False), fence.mark(held=why))
    if pending:
        return Result(result, _claim(fence, node))
    if not (fence.spec.force or lock.ours(ctx, fence.name)):
        return Result(result, fence.mark(), fence.wait(lock.refusal(ctx, fence.name)), At(ctx.now + 1.0))
    return Result(result, drill.await_drain(fence) or proof.seek(fence))


@upholds("4: withdrawal")
def _bind_or_withdraw(fence: FenceContext) -> Step | str | None:
    """A step that must come first, or why the fence is to be cancelled."""
    resource, node, spec = fence.resource, fence.node, fence.spec
    if resource.deleting or spec.cancel:
        return "An admin withdrew it before it acted."
    if node is None or fence.health is None:
        return f"Node {fence.name} " + ("is a later one of that name." if fence.later_node else "does not exist.")
    if keys.FENCE_FINALIZER not in resource.metadata.finalizers:
        # Safety rule 4: a fence is for one Node UID and one boot ID.
        meta = replace(resource.metadata, finalizers=resource.toggled(keys.FENCE_FINALIZER))
        bound = replace(spec, node_uid=node.uid, boot_id=spec.boot_id or node.boot_id)
        return Update(replace(resource, metadata=meta, spec=bound))
    if node.boot_id != spec.boot_id:
        return f"{fence.name} is on another boot than the one that was to be fenced."
    if not {"Condition": node.holds(keys.REQUIRED), "Taint": has_request_taint(node)}.get(spec.source, True):
        return f"The FencingRequired {spec.source.lower()} that asked for it was removed."
    if spec.source == "Retirement" and not intent.due_to_be_switched_off(fence.ctx, node):
        return f"The retirement of {fence.name} was withdrawn, or is held up again."
    if fence.status.drill_failure:
        return f"The drill failed. {fence.status.drill_failure}"
    if spec.source == "Drill" and not intent.due_for_drill(fence.ctx, node, resource):
        return f"No NodeMaintenance wants {fence.name} drilled now, or it is not drained."
    return remediation.withdrawal(fence.ctx, resource, node)


def _cancel(fence: FenceContext, why: str) -> Step:
    return fence.record("Cancelling", why, ending="Cancelled")


def _proof_at_hand(fence: FenceContext) -> str:
    return next(filter(None, (method.proof_at_hand(fence) for method in fence.methods)), "")


def _claim(fence: FenceContext, node: Node) -> Result:
    """Takes a place, and fixes the policy's choices, so that editing the policy cannot change a fence half-way."""
    ctx, policy = fence.ctx, fence.policy
    action, release = fence.spec.action or policy.action, policy.release
    if intent.retiring(ctx, node):
        # The retirement deletes the Node itself. Until then only a hook's owner can need the machine back.
        action = action if intent.hooks_of(ctx, node) else fence.spec.action or "PowerOff"
        release = "OutOfService" if release == "DeleteNode" or fence.spec.source == "Retirement" else release
    if is_drill := fence.spec.source == "Drill":
        release = "OutOfService" if release == "DeleteNode" else release
    last = action == "Reboot" and not (fence.spec.force or is_drill) and limits.is_last_allowed(ctx, node)
    through = fence.spec.through if is_drill else ""
    chosen = through and ("through its watchdog" if through == WATCHDOG else f"through its devices of level {through}")
    step = fence.record(
        "Fencing",
        f"{fence.name} is being fenced, {_proof_at_hand(fence) or chosen or triage.means(ctx, node, fence.methods)}.",
        phase="Fencing",
        policy=ctx.memory.health[node.name].policy.name,
        action="PowerOff" if last else action,
        release=release,
        rejoin="Automatic" if is_drill else policy.rejoin,
        repeat_limit=last,
        system_uuid=node.status.node_info.system_uuid,
        provider_id=node.spec.provider_id,
    )
    return Result(step, Claim(fence.resource))


def cancel_duplicates(fence: FenceContext) -> Step | None:
    """A node has one active fence. One that was asked for a later Node of the same name waits for its turn instead."""
    resource, node = fence.resource, fence.node
    bound = keys.FENCE_FINALIZER in resource.metadata.finalizers
    if not (node and bound and (resource.acted or node.boot_id == fence.spec.boot_id)):
        return None
    for other in fence.ctx.cache.fences_of(fence.name):
        if other is not resource and not other.finished and not other.acted:
            why = f"It is a duplicate: NodeFence {resource.name} is active for {fence.name}."
            return FenceContext(fence.ctx, other, fence.methods).record("Duplicate", why, phase="Cancelled")
    return None
