"""A fence that has not acted: binding it to one incarnation, withdrawing it, and letting it through the limits.

All of it is decided again before every step until the first command is stored.
"""

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.objects import Node
from fencing.controller.core.fence import proof, remediation, triage
from fencing.controller.core.fence.marking import mark
from fencing.controller.core.health import devices
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.policy import intent, limits, lock, marks
from fencing.controller.core.runtime.memory import NodeHealth
from fencing.controller.core.runtime.steps import Step, Update


def next_step(case: FenceContext) -> Step | None:
    ctx, fence, node, health = case.ctx, case.fence, case.node, case.health
    if fence.deleting or case.spec.cancel:
        return _cancel(case, "An admin withdrew it before it acted.")
    if node is None or health is None:
        return _cancel(
            case, f"Node {case.name} " + ("is a later one of that name." if case.later_node else "does not exist.")
        )
    if keys.FENCE_FINALIZER not in fence.metadata.finalizers:
        return _bind(case, node)
    if node.boot_id != case.spec.boot_id:
        return _cancel(case, f"{case.name} is on another boot than the one that was to be fenced.")
    if _request_withdrawn(case, node):
        return _cancel(case, f"The FencingRequired {case.spec.source.lower()} that asked for it was removed.")
    if withdrawn := remediation.withdrawal(ctx, fence, node):
        return _cancel(case, withdrawn) if isinstance(withdrawn, str) else withdrawn
    if case.spec.source == "Retirement" and not intent.due_to_be_switched_off(ctx, node):
        return _cancel(case, f"The retirement of {case.name} was withdrawn, or is held up again.")

    pending = case.status.phase == "Pending"
    if pending and limits.claim_on_its_way(ctx, fence):
        return _claim(case, node, health)
    hold, harmless = None, case.spec.confirmed_off
    if fence.automatic:
        if pending and marks.request_on(node):
            return triage.open_request(ctx, node)
        verdict = triage.judge(ctx, node, health)
        if verdict is None or verdict.barred:
            return _cancel(case, f"{case.name} has recovered, or its policy no longer fences it.")
        hold, harmless = verdict.hold, verdict.found_off
    if hold is None:
        hold = limits.admit(ctx, node, health, fence, harmless=harmless)
        if hold and not harmless and devices.found_off(ctx, node):
            hold = limits.admit(ctx, node, health, fence, harmless=True)
    if hold:
        case.progress.admitted = None
        return case.wait(hold, phase="Pending", all_levels_failed=False) or mark(case, held=hold)
    if pending:
        return _claim(case, node, health)
    if not (case.spec.force or lock.ours(ctx, case.name)):
        return mark(case) or _await_lock(case)
    return proof.seek(case)


def _await_lock(case: FenceContext) -> Step | None:
    hold = lock.cannot_be_taken(case.ctx, case.name)
    return case.wait(hold) if hold else None


def _cancel(case: FenceContext, why: str) -> Step:
    return case.record("Cancelling", why, ending="Cancelled")


def _bind(case: FenceContext, node: Node) -> Step:
    """Safety rule 4: a fence is for one Node UID and one boot ID."""
    meta = replace(case.fence.metadata, finalizers=(*case.fence.metadata.finalizers, keys.FENCE_FINALIZER))
    spec = replace(case.spec, node_uid=node.uid, boot_id=case.spec.boot_id or node.boot_id)
    return Update(replace(case.fence, metadata=meta, spec=spec))


def _request_withdrawn(case: FenceContext, node: Node) -> bool:
    if case.spec.source == "Condition":
        return not node.holds(keys.REQUIRED)
    return case.spec.source == "Taint" and not marks.has_request_taint(node)


def _claim(case: FenceContext, node: Node, health: NodeHealth) -> Step:
    """Takes a place, and fixes the policy's choices, so that editing the policy cannot change a fence half-way."""
    ctx, policy = case.ctx, case.policy
    limits.claim(ctx, case.fence)
    action, release = case.spec.action or policy.action, policy.release
    if intent.retiring(ctx, node):
        # The retirement deletes the Node itself. Until then only a hook's owner can need the machine back.
        action = action if intent.hooks_of(ctx, node) else case.spec.action or "PowerOff"
        release = "OutOfService" if release == "DeleteNode" or case.spec.source == "Retirement" else release
    last = action == "Reboot" and not case.spec.force and limits.is_last_allowed(ctx, node, health)
    way = "on an admin's word that it is off" if case.spec.confirmed_off else triage.means(ctx, node)
    return case.record(
        "Fencing",
        f"{case.name} is being fenced, {way}.",
        phase="Fencing",
        policy=health.policy.name,
        action="PowerOff" if last else action,
        release=release,
        rejoin=policy.rejoin,
        repeat_limit=last,
        system_uuid=node.status.node_info.system_uuid,
        provider_id=node.spec.provider_id,
    )


def cancel_duplicates(case: FenceContext) -> Step | None:
    """A node has one active fence. One that was asked for a later Node of the same name waits for its turn instead."""
    fence, node = case.fence, case.node
    stands = node and keys.FENCE_FINALIZER in fence.metadata.finalizers
    if not stands or not (fence.acted or (node and node.boot_id == case.spec.boot_id)):
        return None
    for other in case.ctx.cache.fences_of(case.name):
        if other is not fence and not other.finished and not other.acted:
            why = f"It is a duplicate: NodeFence {fence.name} is active for {case.name}."
            return FenceContext(case.ctx, other).record("Duplicate", why, phase="Cancelled")
    return None
