"""A drill, as planned work sees it: opening its NodeFence, and recording what that has proven.

The fence is a real one. `fence/drill.py` has the ways in which it differs.
"""

import hashlib
from collections.abc import Sequence

from msgspec.structs import replace

from fencing.api import keys, times
from fencing.api.fence import FenceSpec, NodeFence
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Meta, Node
from fencing.api.planned_power import DRILLS_KEPT, REVOKED, WATCHDOG, DrillResult, PowerChange
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.health import devices
from fencing.controller.core.planned.change import ChangeContext, Next
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.steps import Create


def first_step(ctx: ReconcileContext, node: Node, change: PowerChange) -> Next:
    """The result's `change` is None if it may not start yet."""
    if fence := ctx.cache.active_fence(node.name):
        # That fence waits for the maintenance to end, so each would wait for the other.
        if fence.status.reason == "Maintenance" and not (fence.spec.force or fence.spec.confirmed_off):
            why = f"{node.name} was not drilled: NodeFence {fence.name} asks for a real fence, which follows the roll."
            return Next(replace(change, state="Failed", message=why), WaitReason("Failed", why))
        return Next(None, WaitReason("AwaitingFence", f"The drill of {node.name} waits for NodeFence {fence.name}."))
    if ctx.memory.health[node.name].unhealthy or not node.holds(keys.READY):
        why = f"{node.name} is not healthy, and stopping a machine that may be down already would prove nothing."
        return Next(None, WaitReason("NotReady", why))
    suffix = hashlib.sha256(f"{change.maintenance_uid} {node.uid}".encode()).hexdigest()[:6]
    name = f"{node.name[:240].rstrip('.-')}-drill-{suffix}"
    return Next(replace(change, state="Drilling", fence=name), _opening(node, name))


def _opening(node: Node, fence_name: str) -> WaitReason:
    return WaitReason("Drilling", f"{node.name} is being drilled, as NodeFence {fence_name}.")


def advance(it: ChangeContext) -> Next:
    ctx, change = it.ctx, it.change
    if change.state == "Booting":
        return it.await_boot(change.message)
    fence = ctx.cache.all(NodeFence).get(change.fence)
    if fence is None:
        return _open(it)
    if not fence.finished:
        said = _opening(it.node, fence.name)
        if fence.status.message:
            said = said._replace(message=f"NodeFence {fence.name}: {fence.status.message}")
        return it.stay(*said)
    if not (it.wanted or fence.acted):
        return Next(None, None)
    return _passed(it, fence) if _stopped_by_us(fence) and not fence.status.drill_failure else _failed(it, fence)


@upholds("planned: a drill passes only if it stopped the machine")
def _stopped_by_us(fence: NodeFence) -> bool:
    kind = fence.status.proof and fence.status.proof.kind
    return bool(fence.step(REVOKED)) if kind == "NewBoot" else kind == "PowerOff" and fence.switched_off


def _open(it: ChangeContext) -> Next:
    change, node = it.change, it.node
    if not it.wanted:
        return Next(None, None)
    if it.rebooted:
        why = f"The drill of {it.name} proved nothing: it is on a new boot, and NodeFence {change.fence} is missing."
        return it.move("Failed", "Failed", why, message=why)
    through = it.ctx.cache.all(NodeMaintenance)[change.maintenance].spec.through
    reason = f"NodeMaintenance {change.maintenance} drills {it.name}."
    request = FenceSpec(it.name, node.uid, change.boot_id, "Reboot", reason, source="Drill", through=through)
    create = Create(NodeFence(Meta(change.fence, finalizers=(keys.FENCE_FINALIZER,)), request))
    return it.stay(*(it.ctx.keeps_failing(("planned", it.name), create) or _opening(node, change.fence)), create)


def _passed(it: ChangeContext, fence: NodeFence) -> Next:
    proof, start = fence.status.proof, fence.step("Fencing")
    assert proof is not None
    proven_at = times.parse(proof.time) or 0.0
    took = round(max(proven_at - ((start and times.parse(start.time)) or proven_at), 0.0), 2)
    results = [DrillResult(name, times.stamp(proven_at), took) for name in proof.devices or ("",)]
    said = f"{it.name} passed its drill through {' and '.join(proof.devices) or 'its watchdog'}, in {took:g} s."
    if skipped := _tried(it, fence, until=proof.devices):
        why = f"It gave no proof in NodeFence {fence.name}."
        results += [DrillResult(name, failure=why) for name in skipped]
        said += f" That was a fallback: {' and '.join(skipped)} gave no proof. See: fencing history {fence.name}"
    step = it.move("Booting", "FellBack" if skipped else "Passed", said, message=said)
    return step._replace(drilled=tuple(results))


def _failed(it: ChangeContext, fence: NodeFence) -> Next:
    status, name = fence.status, it.name
    cause = status.drill_failure or (f"We did not stop it. {status.proof.message}" if status.proof else status.message)
    blamed = _tried(it, fence, until=()) if status.drill_failure else []
    note = ""
    if status.drill_failure and status.watchdog:
        blamed.append("")
        note = " Its watchdog gives no proof until a drill passes."
        note += "" if it.rebooted else " It may yet fire, so reboot the node before you resume it."
    said = f"The drill of {name} failed. {cause[:2000]} {name} {_state_of(it, fence)}, and stays cordoned.{note}"
    step = it.move("Failed", "Failed", said, message=said)
    return step._replace(drilled=tuple(DrillResult(each, failure=cause[:500]) for each in blamed))


def _state_of(it: ChangeContext, fence: NodeFence) -> str:
    if it.back:
        return "is running on a new boot"
    if it.node.holds(keys.READY) and it.ctx.memory.health[it.name].late_at is None:
        # A device may have obeyed the Off and go on reading On, and one heartbeat may have been on its way.
        unheard = fence.switched_off and not it.ctx.heartbeats(it.name).running_after(it.seen.at)
        when = "last heard from, but may have lost its power since" if unheard else "the drill ended"
        return f"was running on its old boot when {when}"
    on = fence.status.commands and all(each.state == "On" for each in fence.status.commands)
    return "is switched on, but is not Ready" if on else "is not Ready, and may be off or hung"


def _tried(it: ChangeContext, fence: NodeFence, until: tuple[str, ...]) -> list[str]:
    """The devices that the drill was to go through, before the level that holds `until`."""
    through, tried = fence.spec.through, list[str]()
    for number, level in devices.levels_of(it.ctx, it.name).items():
        if any(device.name in until for device in level):
            break
        if through != WATCHDOG and through in ("", str(number)):
            tried += [device.name for device in level]
    return tried


def with_results(
    ctx: ReconcileContext, node: Node, old: Sequence[DrillResult], new: Sequence[DrillResult]
) -> tuple[DrillResult, ...]:
    """A failure keeps the time of the last proof. A device that no longer serves the node is forgotten."""
    if not old and not new:
        return ()
    merged = {each.device: each for each in old}
    for each in new:
        before = merged.get(each.device)
        merged[each.device] = replace(before, failure=each.failure) if before and each.failure else each
    present = {"", *(device.name for device in ctx.cache.devices_of(node.name))} if new else merged.keys()
    return tuple(merged[name] for name in sorted(merged) if name in present)[:DRILLS_KEPT]
