"""How the fence of a drill differs from any other: it keeps to the chosen path, and it can fail.

Its node is drained, so no workload waits for it. It therefore gives up where a real fence would keep trying, and it
takes a watchdog's deadline for no proof: that the machine does reset is what the drill is there to show.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from fencing.api.agent_lease import AgentLease
from fencing.api.objects import Node
from fencing.api.planned_power import REVOKED, WATCHDOG
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.fence import rejoin
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.method import Attempt, Method
from fencing.controller.core.policy import intent, limits
from fencing.controller.core.runtime.result import At, Result

_DEVICE, _WATCHDOG, _CONFIRMATION = "Device", "Watchdog", "Confirmation"
AWAIT_ARMING = 10.0
AWAIT_WITNESSES = 120.0


@dataclass
class _Waits:
    deadline: float | None = None  # when the watchdog's deadline was found to have passed
    stalled: float | None = None  # since when no method has expected proof


def await_drain(fence: FenceContext) -> Result | None:
    """Asked until a drill acts. A pod may have come since the node was stored as drained: the drain sees it first."""
    pods, judged = fence.ctx.pods(fence.name), fence.ctx.memory.drained_with.get(fence.name)
    if fence.spec.source != "Drill" or (pods is not None and judged is not None and judged >= {p.uid for p in pods}):
        return None
    return Result(At(fence.ctx.now + 0.25))


@upholds("planned: a drill's path")
def attempt(fence: FenceContext, method: Method, node: Node) -> Attempt:
    """The method's attempt, as far as this drill, or an earlier one, allows it."""
    ctx, through = fence.ctx, fence.spec.through
    if fence.spec.source != "Drill":
        if method.name == _WATCHDOG and (why := intent.watchdog_failure(ctx, node)):
            return Attempt(failure=WaitReason("NoWatchdog", f"Its watchdog is not used: {why}."), stalled=True)
        return method.attempt(fence, node)
    chosen = (_DEVICE, _WATCHDOG) if not through else (_WATCHDOG,) if through == WATCHDOG else (_DEVICE,)
    if method.name not in (_CONFIRMATION, *chosen):
        return Attempt(stalled=True)
    if method.name == _WATCHDOG and _is_revoked(fence) and not fence.resource.step(REVOKED):
        return Attempt(Result(fence.record(REVOKED, f"From now on, a new boot of {fence.name} passes the drill.")))
    tried = method.attempt(fence, node)
    if tried.proof is None or tried.proof.kind != "WatchdogDeadline":
        return tried
    waits = fence.progress.part(_Waits)
    waits.deadline = waits.deadline or ctx.now
    why = f"The watchdog's deadline has passed. The drill passes once {fence.name} is on a new boot."
    return Attempt(Result(tried.result, At(ctx.now + 1.0)), waiting=WaitReason("AwaitingBoot", why))


def _is_revoked(fence: FenceContext) -> bool:
    lease = fence.ctx.cache.agent_lease(fence.name)
    agent = AgentLease.parse(lease) if lease and fence.status.watchdog else None
    return agent is not None and agent.revoked_boot == fence.spec.boot_id


def judge(fence: FenceContext, node: Node, attempts: Sequence[Attempt]) -> Result | None:
    """Stores that the drill has failed, once it has. Called in each round that brought no proof."""
    if fence.spec.source != "Drill":
        return None
    ctx, waits, grace = fence.ctx, fence.progress.part(_Waits), fence.policy.triggers.planned_grace
    failures = [each.failure.message for each in attempts if each.failure]
    if waits.deadline is not None:
        heartbeats = ctx.heartbeats(fence.name)
        if heartbeats.running_after(waits.deadline):
            failures.append(f"{fence.name} outlived its watchdog's deadline.")
            return Result(ctx.read_since(Node, fence.name, heartbeats.seen), _fail(fence, failures))
        if ctx.seen_through(waits.deadline + fence.planned_grace):
            return _fail(fence, [*failures, f"No new boot followed its watchdog's deadline within {grace}."])
    if not all(each.stalled for each in attempts) or limits.may_cut(ctx, node, fence.resource):
        waits.stalled = None
        return None
    waits.stalled = waits.stalled or ctx.now
    # An agent that was disarmed for other work needs a moment to arm again.
    patience = AWAIT_WITNESSES if fence.status.watchdog else AWAIT_ARMING if fence.spec.through == WATCHDOG else 0.0
    return _fail(fence, failures) if ctx.now >= waits.stalled + patience else Result(At(waits.stalled + patience))


def _fail(fence: FenceContext, failures: Sequence[str]) -> Result:
    why = " ".join(failures)[:4000] or "Nothing gave proof."
    return Result(fence.record("DrillFailed", f"The drill gives up. {why}", drill_failure=why))


def give_up(fence: FenceContext) -> Result:
    """Nothing more is cut, and nothing is released. What was switched off is switched on."""
    if undoing := rejoin.undo(fence, patient=False):
        return undoing
    why = f"The drill failed. {fence.status.drill_failure}{rejoin.left_undone(fence)}"
    return Result(fence.record("Cancelling", why, ending="Cancelled"))
