"""The NMI that makes a hung kernel panic. Safety rule 2: it is stored first, and bound to the fenced boot.

A second one would panic the crash kernel. So only the leader that stored it sends it, and it tries another device only
if nothing has left for the one before. None is sent once a notice has come.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from fencing.api.device import FenceDevice
from fencing.api.fence import CrashRecord
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.controller.core.health import devices
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.crash import waits
from fencing.controller.core.methods.method import Method
from fencing.controller.core.policy import limits
from fencing.controller.core.runtime.result import NOTHING, Result
from fencing.controller.core.runtime.steps import Step
from fencing_drivers import Power


@dataclass
class _State:
    ours: bool = False  # this leader has stored it, and has not finished sending it
    tried: list[FenceDevice] = field(default_factory=list)


def next_step(method: Method, fence: FenceContext, node: Node) -> Result:
    ctx, state, wanted = fence.ctx, fence.progress.part(_State), fence.policy.crash_dump
    if not (wanted and wanted.interrupt) or ctx.now >= waits.notice_due(fence) or waits.was_noticed(fence):
        return NOTHING
    stored = bool(fence.status.crash and fence.status.crash.interrupted)
    if stored and not _is_ours(state):
        return NOTHING
    if state.tried:
        last = devices.state_of(ctx, fence.machine, state.tried[-1])
        if last.interrupt is None or last.interrupt.sent:
            return NOTHING
    untried = [each for each in ctx.cache.devices_of(node.name) if all(each.name != one.name for one in state.tried)]
    device = next((each for each in untried if _reaches(fence, node, each)), None)
    if device is None:
        return Result(_give_up(fence, state)) if state.tried else NOTHING
    if blocked := limits.may_cut(ctx, node, fence.resource):
        return blocked.result
    if read := ctx.read_lately(Node, node.name):
        return Result(read)
    if storing := _store(method, fence, stored):
        state.ours = True
        return storing
    if (known := devices.state_of(ctx, fence.machine, device)).busy:
        return NOTHING
    known.interrupt = None
    state.tried.append(device)
    return Result(fence.machine.operate(device, "interrupt"))


@upholds("2: one NMI")
def _is_ours(state: _State) -> bool:
    return state.ours


@upholds("3: store before the NMI")
def _store(method: Method, fence: FenceContext, stored: bool) -> Result | None:
    record = replace(fence.status.crash or CrashRecord(), interrupted=True)
    message = f"Sending {fence.name} an NMI, so that a kernel that hangs writes a crash dump."
    return None if stored else fence.act(method, "Interrupting", message, crash=record)


def _reaches(fence: FenceContext, node: Node, device: FenceDevice) -> bool:
    """Safety rule 5: it has read On, and is known to be this machine's."""
    ctx, machine = fence.ctx, fence.machine
    reading = devices.reading_of(ctx, machine, device)
    if reading is None or reading.outcome.power is not Power.ON or devices.fault_in(ctx, machine, device, reading):
        return False
    known = devices.identified(ctx, machine, [device]) or devices.was_seen_on(ctx, node, device)
    return known and not devices.distrust(ctx, node.name, device)


def _give_up(fence: FenceContext, state: _State) -> Step | None:
    outcomes = ((each.name, devices.state_of(fence.ctx, fence.machine, each).interrupt) for each in state.tried)
    why = " ".join(f"{name}: {outcome.error.rstrip('.') or 'it is off'}." for name, outcome in outcomes if outcome)
    said = fence.resource.step("NotInterrupted")
    return None if said else fence.record("NotInterrupted", f"No NMI was sent to {fence.name}. {why[:500]}")
