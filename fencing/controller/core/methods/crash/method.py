"""Fencing by crash kernel. It runs only after the fenced boot has stopped, so its notice is proof.

The machine restarts by itself once its dump is written, so the NoExecute taint comes before the proof. If it has not
restarted after `dumpWithin`, its devices switch it off and on.
"""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from fencing.api.fence import CrashRecord, NodeFence, Proof
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.health import devices
from fencing.controller.core.methods import eviction
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.crash import interrupt, notices, waits
from fencing.controller.core.methods.method import Attempt, Method
from fencing.controller.core.methods.power.method import PowerDevices
from fencing.controller.core.policy import marks
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import NEVER
from fencing.controller.core.runtime.result import At, Result, SeenThrough
from fencing.controller.core.runtime.steps import Step

NO_RESTART_WITHIN = 20.0  # of the last heartbeat, no machine has crashed, written its dump and started pods again
TO_STORE_PROOF = 2.0  # how much longer than the next boot's time to report the Off waits


@dataclass
class _State:
    taint_wanted: float | None = None
    tainted: float | None = None  # since when this leader has seen the NoExecute taint
    dump_ended: float | None = None


class CrashKernel(Method):
    name = "CrashKernel"
    proof_kinds = ("CrashKernel",)
    leaves_machine_off = False
    evicts_pods = True

    def has_acted(self, resource: NodeFence) -> bool:
        return resource.status.crash is not None and resource.status.crash.noticed

    def found_stopped(self, ctx: ReconcileContext, node: Node) -> str:
        believed = notices.has_come(ctx, node) and ctx.seen_through(notices.believed_at(ctx, node))
        return "its crash kernel has sent word" if believed else ""

    def proof_at_hand(self, fence: FenceContext) -> str:
        crashed = fence.node and not waits.is_planned(fence) and self.found_stopped(fence.ctx, fence.node)
        return "on the word of its crash kernel" if crashed else ""

    def attempt(self, fence: FenceContext, node: Node) -> Attempt:
        ctx, record = fence.ctx, fence.status.crash or CrashRecord()
        if record.void or waits.is_planned(fence):
            return Attempt(stalled=True)
        if not (notices.has_come(ctx, node) or (record.noticed and notices.still_stands(ctx, node))):
            return Attempt(interrupt.next_step(self, fence, node), stalled=True)
        if not ctx.seen_through(believed := notices.believed_at(ctx, node)):
            return Attempt(Result(SeenThrough(believed)), stalled=True)
        if not record.noticed:
            message = f"The kernel of {fence.name} has crashed, and its crash kernel has sent word."
            noticed = fence.act(self, "Crashed", message, crash=replace(record, noticed=True))
            return Attempt(Result(ctx.read_lately(Node, fence.name) or noticed))
        if waiting := _taint(fence) or _await_next_boot(fence):
            return waiting
        message = f"The crash kernel of {fence.name} has sent word that the fenced boot has stopped."
        return Attempt(proof=fence.proof("CrashKernel", message))

    def defers_off(self, fence: FenceContext, node: Node) -> Attempt | None:
        ctx, due, tainted = fence.ctx, waits.notice_due(fence), fence.progress.part(_State).tainted
        if tainted is not None and due > NEVER:
            due = max(due, tainted + eviction.LONGEST_REPORT + TO_STORE_PROOF)
        if ctx.now >= due:
            return None
        result = Result(At(due), devices.poll(ctx, node, due))
        if self.has_acted(fence.resource):
            return Attempt(result)
        why = f"The Off of {fence.name} waits until {ctx.stamp(due)} for word from its crash kernel."
        if notices.has_come(ctx, node):
            when = "once its kubelet has been silent on a live watch"
            if (believed := notices.believed_at(ctx, node)) < math.inf:
                when = f"at {ctx.stamp(believed)}, if no heartbeat comes"
            why = f"The crash kernel of {fence.name} has sent word. That counts {when}."
        return Attempt(result, waiting=WaitReason("AwaitingCrashKernel", why))

    def void(self, fence: FenceContext, proof: Proof, why: str) -> Step:
        return fence.void(why, crash=replace(fence.status.crash or CrashRecord(), void=True))

    def undo(self, fence: FenceContext, *, patient: bool) -> Result | None:
        """Ends the crash kernel, if it has not restarted the machine in time. The devices then owe the On."""
        ctx, node, proof, record = fence.ctx, fence.node, fence.status.proof, fence.status.crash
        if not (node and proof and record) or proof.kind != "CrashKernel" or node.boot_id != proof.boot_id:
            return None
        if record.over:
            return None
        wanted_back = fence.spec.rejoin
        dumping = not (fence.resource.switched_off or (wanted_back and devices.found_off(ctx, node)))
        if dumping and ctx.now < (due := waits.dump_due(fence, proof)):
            why = f"{fence.name} is left until {ctx.stamp(due)} to write its crash dump and restart."
            polling = devices.poll(ctx, node) if wanted_back else None
            return Result(fence.wait(WaitReason("Dumping", why), warning=False), At(due), polling)
        return _switch_off(fence, node, record) if ctx.cache.devices_of(fence.name) else None


@upholds("1: the taint before a crash kernel's proof")
def _taint(fence: FenceContext) -> Attempt | None:
    if fence.eviction_tainted:
        return None
    state = fence.progress.part(_State)
    state.taint_wanted, state.tainted = state.taint_wanted or fence.ctx.now, None
    obstacle, again = marks.obstacle(fence.ctx, fence.name)
    why = WaitReason("ApiError", f"Its crash kernel's word is no proof until the Node has its taint. {obstacle}")
    result = Result(eviction.taint(fence, state.taint_wanted), again)
    return Attempt(result, failure=why if obstacle else None, stalled=bool(obstacle))


def _await_next_boot(fence: FenceContext) -> Attempt | None:
    """If the taint came late, the next boot may have started pods before it. Its kubelet gets time to report."""
    ctx, state = fence.ctx, fence.progress.part(_State)
    state.tainted = state.tainted or ctx.now
    silent_for = state.tainted - ctx.heartbeats(fence.name).stored_after
    if silent_for < NO_RESTART_WITHIN:
        return None
    if ctx.now < (reported := state.tainted + eviction.time_to_report(silent_for)):
        return Attempt(Result(At(reported)))
    return Attempt(Result(read)) if (read := ctx.read_since(Node, fence.name, reported)) else None


def _switch_off(fence: FenceContext, node: Node, record: CrashRecord) -> Result:
    state = fence.progress.part(_State)
    # Only what the devices say from now on counts.
    fence.progress.admitted = state.dump_ended = state.dump_ended or fence.ctx.now
    cut = PowerDevices().attempt(fence, node)
    # The fence has its proof, so devices that read Off need no trust. Waiting for it would leave the machine off.
    untrusted = cut.stalled and fence.resource.switched_off and cut.failure and cut.failure.reason == "NeverSeenOn"
    if cut.proof or untrusted:
        found = cut.proof.message if cut.proof else "Its devices read back Off, though not all are known to be its own."
        message = f"{fence.name} had not restarted after its crash. {found}"
        return Result(cut.result, fence.record("DumpEnded", message, crash=replace(record, over=True)))
    # An Off that is never confirmed is repeated for ever, and would stop the machine that an admin starts by hand.
    unconfirmed = cut.stalled and fence.resource.switched_off
    if unconfirmed and fence.spec.rejoin:
        message = f"{fence.name} had not restarted after its crash. Its Off is unconfirmed, and an admin wants it back."
        return Result(fence.record("DumpEnded", message, crash=replace(record, over=True)))
    why = cut.waiting or cut.failure
    advice = f" To stop the Offs, and switch it on: fencing rejoin {fence.name}" if unconfirmed else ""
    said = why and WaitReason(why.reason, f"{fence.name} has not restarted after its crash. {why.message}{advice}")
    return Result(cut.result, fence.wait(said))
