"""Safety rule 1, no release without proof: asking the methods for it, and voiding it if the boot is seen alive.

All methods run side by side, and the first proof that the boot has stopped wins.
"""

from dataclasses import dataclass

from fencing.api.fence import Proof
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.fence import drill, rejoin
from fencing.controller.core.methods import journal
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.method import Attempt, method_of
from fencing.controller.core.runtime.result import Result
from fencing.controller.core.runtime.steps import Step


@dataclass
class _SignOfLife:
    since: float | None = None  # when a heartbeat first followed the present proof


@upholds("4: one boot")
def seek(fence: FenceContext) -> Result:
    node, progress = fence.node, fence.progress
    progress.proof_since = progress.part(_SignOfLife).since = None
    progress.admitted = progress.admitted or fence.ctx.now
    if fence.status.drill_failure:
        return drill.give_up(fence)
    if node is None or node.boot_id != fence.spec.boot_id:
        progress.may_evict = False
        return Result(fence.mark(), _after_the_boot(fence))
    attempts, held_back = list[Attempt](), False
    for method in fence.methods:
        stops = method.strength == "Stopped"
        if held_back and stops and not method.has_acted(fence.resource):
            continue
        attempt = drill.attempt(fence, method, node)
        if attempt.failure and (method.has_acted(fence.resource) or method.available(fence.ctx, node)):
            journal.note_failure(fence, method.name, attempt.failure)
        if attempt.proof and stops:
            return Result(attempt.result, _store(fence, attempt.proof), fence.mark())
        attempts.append(attempt)
        held_back = held_back or attempt.holds_back
    result = _merge(fence, [attempt.result for attempt in attempts])
    result = Result(drill.judge(fence, node, attempts), result)
    return Result(result, fence.mark(), None if result.step else _explain(fence, attempts))


def _merge(fence: FenceContext, results: list[Result]) -> Result:
    """One API step goes at a time. The first method has it, unless the API server keeps refusing that step."""
    asking = [result for result in results if result.step]
    chosen = min(asking, key=lambda each: bool(fence.ctx.keeps_failing(("fence", fence.name), each.step)), default=None)
    return Result(chosen, *(result for result in results if result is not chosen))


def _store(fence: FenceContext, proof: Proof) -> Step:
    return fence.record("Fenced", proof.message, phase="Fenced", proof=proof)


def _explain(fence: FenceContext, attempts: list[Attempt]) -> Step | None:
    """Stores what has failed so far, and what the fence is waiting for."""
    going = [index for index, attempt in enumerate(attempts) if not (attempt.stalled or attempt.proof)]
    if not going:
        failures = [attempt.failure for attempt in attempts if attempt.failure]
        said = " ".join(failure.message for failure in failures)
        advice = f"It keeps trying. If you know that the machine is off: fencing confirm {fence.name}"
        reason = next((failure.reason for failure in failures if failure.reason), "NoProof")
        waiting = next((attempt.waiting for attempt in attempts if attempt.waiting), None)
        return fence.wait(waiting or WaitReason(reason, f"No proof yet. {said} {advice}"), all_levels_failed=True)
    speaker = max((index for index in going if attempts[index].waiting or attempts[index].failure), default=going[-1])
    why, failure = attempts[speaker].waiting, attempts[speaker].failure
    earlier = [each.failure.message for each in attempts[:speaker] if each.failure and each.failure.reason]
    if why is None and failure:
        why = WaitReason(failure.reason, f"{failure.message} The next level is being tried.")
    return fence.wait(why and WaitReason(why.reason, " ".join([*earlier, why.message])), warning=bool(failure))


def _after_the_boot(fence: FenceContext) -> Result:
    """We have acted, and the boot or the Node has gone without proof. What runs now is not touched by this fence."""
    for method in reversed(fence.methods):
        if method.strength == "Stopped" and (attempt := method.attempt_after_boot(fence)):
            return Result(
                attempt.result, _store(fence, attempt.proof) if attempt.proof else fence.wait(attempt.waiting)
            )
    if undoing := rejoin.undo(fence, patient=False):
        return undoing
    if fence.node is None:
        # Waiting longer would hold a place for ever where a cloud has deleted the machine along with its Node.
        why = f"Node {fence.name} went away before there was proof.{rejoin.left_undone(fence)}"
        return Result(fence.record("Cancelling", why, ending="Cancelled"))
    moved = "Only the covered pods were moved: the others" if fence.resource.step("Isolated") else ""
    pods = f"{moved or 'Nothing is released: its pods'} start again where they are."
    why = f"{fence.name} rebooted before there was proof. {pods}"
    return Result(fence.record("Rejoining", why, ending="Recovered"))


@upholds("1: void if alive")
def void_if_alive(fence: FenceContext, proof: Proof) -> Step | None:
    """If the fenced boot is seen alive, stop releasing, distrust what gave the proof, and seek another."""
    ctx, progress, method = fence.ctx, fence.progress, method_of(fence.methods, proof)
    progress.proof_since = progress.proof_since or ctx.now
    if fence.node is None or fence.node.boot_id != proof.boot_id:
        return None
    if not (why := method.retracted(fence)):
        heartbeats, alive = ctx.heartbeats(fence.name), progress.part(_SignOfLife)
        if not heartbeats.renewed_after(progress.proof_since):
            return None
        alive.since = alive.since or heartbeats.seen
        # A new boot's kubelet may renew its Lease before it reports its boot ID, so it is given time to do that.
        restarting = fence.evicts_pods or fence.resource.switched_on
        if heartbeats.seen < alive.since + min(fence.heartbeat_late, 9.0 if restarting else 2.0):
            return None
        if read := ctx.read_since(Node, fence.name, heartbeats.seen - 1.0):
            return read
    progress.admitted = None
    why = why or f"The proof was false: the fenced boot of {fence.name} goes on renewing its Lease."
    return method.void(fence, proof, why)
