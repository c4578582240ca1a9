"""Cutting the power, level by level, until one level reads back Off. Once all have failed, each is retried."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fencing.api import keys, readiness
from fencing.api.device import FenceDevice
from fencing.api.fence import Command, NodeFence, Proof
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.health import devices
from fencing.controller.core.methods import journal
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.method import Attempt, Method, Way
from fencing.controller.core.methods.power import head_start, levels, restore
from fencing.controller.core.policy import limits
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import NOTHING, At, Result
from fencing.controller.core.runtime.steps import Step

LONGEST_RETRY = 10.0


@dataclass
class _Failures:
    """Each is by the level's number."""

    last: dict[int, WaitReason] = field(default_factory=dict)
    retry_at: dict[int, float] = field(default_factory=dict)
    count: Counter[int] = field(default_factory=Counter)


class PowerDevices(Method):
    name = "Device"
    proof_kinds = ("PowerOff",)
    settle, undo = staticmethod(restore.settle), staticmethod(restore.restore)

    def available(self, ctx: ReconcileContext, node: Node) -> Sequence[Way]:
        fences, found = ctx.cache.fences_of(node.name), devices.levels_of(ctx, node.name).values()
        return [Way(devices.names(level), readiness.level_works(level, node, fences)) for level in found]

    def has_acted(self, resource: NodeFence) -> bool:
        return bool(resource.status.commands)

    def attempt(self, fence: FenceContext, node: Node) -> Attempt:
        state, found = fence.progress.part(_Failures), devices.levels_of(fence.ctx, fence.name)
        only = fence.spec.through if fence.spec.source == "Drill" else ""
        found = {number: level for number, level in found.items() if only in ("", str(number))}
        state.last = {number: why for number, why in state.last.items() if number in found}
        tried = self._try_levels(fence, node, found, state)
        failure = None if found else WaitReason("", f"{fence.name} has no FenceDevice{only and f' at level {only}'}.")
        if failures := list(state.last.values()):
            failure = WaitReason(failures[-1].reason, " ".join(why.message for why in failures))
        untried = next((level for number, level in found.items() if number not in state.last), None)
        until = head_start.until(fence, untried) if untried else fence.ctx.now
        result = Result(tried.result, At(until))
        return tried._replace(result=result, failure=failure, stalled=not untried, holds_back=fence.ctx.now < until)

    def _try_levels(
        self, fence: FenceContext, node: Node, found: dict[int, list[FenceDevice]], state: _Failures
    ) -> Attempt:
        now, admitted = fence.ctx.now, fence.progress.admitted or fence.ctx.now
        all_failed, result, waiting = len(state.last) == len(found), NOTHING, None
        for number, level in found.items():
            if number in state.last and not (all_failed and now >= state.retry_at[number]):
                result = Result(result, At(state.retry_at[number]) if all_failed else None)
                continue
            seen = levels.examine(fence, level, max(admitted, state.retry_at.get(number, admitted)))
            if seen.failure:
                journal.note_failure(fence, self.name, seen.failure)
                state.last[number] = seen.failure
                state.retry_at[number] = now + min(2.0 ** min(state.count[number], 5), LONGEST_RETRY)
                state.count[number] += 1
                result = Result(result, At(min(state.retry_at.values())))
                continue
            if seen.proven:
                return Attempt(result, _proof(fence, level))
            next_ = self._cut(fence, node, seen.live) if seen.live else Attempt(seen.result, waiting=seen.waiting)
            result = Result(result, next_.result, _refute(fence, level) if seen.refuted else None)
            # A level that may not be cut makes way for one that is off already, unless its UUID is this machine's.
            makes_way = seen.live and next_.waiting and not devices.identified(fence.ctx, fence.machine, seen.live)
            if result.step or not (all_failed or makes_way):
                return Attempt(result, waiting=next_.waiting or waiting)
            waiting = waiting or next_.waiting
        if state.last and not all_failed:
            result = Result(result, At(max(min(state.retry_at.values()), now + 0.001)))
        return Attempt(result, waiting=waiting)

    @upholds("3: store before the Off")
    def _cut(self, fence: FenceContext, node: Node, live: Sequence[FenceDevice]) -> Attempt:
        if blocked := limits.may_cut(fence.ctx, node, fence.resource):
            return Attempt(blocked.result, waiting=blocked.why)
        if deferred := next(filter(None, (method.defers_off(fence, node) for method in fence.methods)), None):
            return deferred
        if step := fence.ctx.read_lately(Node, fence.name):
            return Attempt(Result(step))
        commands = {command.device: command for command in fence.status.commands}
        if unstored := [each for each in live if commands.get(each.name) != Command(each.name, "OffSent")]:
            commands.update({device.name: Command(device.name, "OffSent") for device in unstored})
            message = f"Cutting the power of {fence.name} through {devices.names(unstored)}."
            known = {each.device: each for each in fence.status.trusted}
            known |= {each.name: levels.as_stored(fence, each) for each in live if levels.trusted(fence, node, each)}
            others = {each.device: each for each in fence.status.untrusted}
            others |= {each.name: levels.as_stored(fence, each) for each in unstored}
            stored = {
                "commands": tuple(commands.values()),
                "trusted": tuple(known.values()),
                "untrusted": tuple(each for each in others.values() if each.device not in known),
            }
            return Attempt(fence.act(self, "PoweringOff", message, **stored))
        return Attempt(Result(*(fence.machine.operate(device, "off") for device in live)))

    def attempt_after_boot(self, fence: FenceContext) -> Attempt | None:
        """An Off that we sent may have stopped the next boot."""
        sent = {command.device for command in fence.status.commands}
        if fence.later_node or fence.resource.switched_on:
            return None
        for level in devices.levels_of(fence.ctx, fence.name).values():
            if not sent.isdisjoint(device.name for device in level):
                seen = levels.examine(fence, level, fence.progress.admitted or fence.ctx.now)
                if not (seen.failure or seen.live or seen.refuted):
                    return Attempt(seen.result, _proof(fence, level) if seen.proven else None, seen.waiting)
        return None

    def recheck(self, fence: FenceContext, proof: Proof) -> Attempt:
        """Safety rule 3: no step of a release rests on an old reading, or on one that an earlier leader took."""
        level = _devices_behind(fence, proof)
        if len(level) < len(proof.devices):
            return Attempt(failure=WaitReason("NoDevice", "A device that gave the proof has been deleted."))
        seen = levels.examine(fence, level, fence.progress.admitted or fence.progress.began)
        if seen.live or seen.refuted:
            return Attempt(failure=WaitReason("NotOff", f"{devices.names(level)} no longer reads Off."))
        if seen.failure and seen.failure.reason == "NoIdentity" and fence.status.release == "DeleteNode":
            return Attempt(proof=proof)  # It still reads Off, and the Node's going is the release itself.
        return Attempt(seen.result, proof if seen.proven else None, seen.waiting, seen.failure)

    def void(self, fence: FenceContext, proof: Proof, why: str) -> Step:
        liars = _devices_behind(fence, proof)
        return fence.void(
            f"{why} {devices.names(liars)} is distrusted." if liars else why, **_distrusting(fence, liars)
        )

    def left_undone(self, fence: FenceContext) -> str:
        return restore.NOT_SWITCHED_ON if any(each.state == "OnSent" for each in fence.status.commands) else ""


def _devices_behind(fence: FenceContext, proof: Proof) -> list[FenceDevice]:
    return [device for name in proof.devices if (device := fence.ctx.cache.devices.get(name))]


def _proof(fence: FenceContext, level: list[FenceDevice]) -> Proof:
    stopped, names = fence.node.boot_id if fence.node else "", tuple(device.name for device in level)
    return fence.proof("PowerOff", f"{devices.names(level)} read back Off.", stopped, names)


def _refute(fence: FenceContext, level: list[FenceDevice]) -> Step:
    why = f"{devices.names(level)} reads Off while the kubelet of {fence.name} goes on renewing its Lease."
    return fence.record(
        "ProofVoid", f"{why} It is distrusted.", condition=keys.PROOF_VOID, **_distrusting(fence, level)
    )


def _distrusting(fence: FenceContext, liars: list[FenceDevice]) -> dict[str, Any]:
    """The changes to the fence's status. Any edit of a device ends its distrust, so its trust must go too."""
    names = {device.name for device in liars}
    return {
        "distrusted": (*fence.status.distrusted, *(device.edition for device in liars)),
        "trusted": tuple(each for each in fence.status.trusted if each.device not in names),
    }
