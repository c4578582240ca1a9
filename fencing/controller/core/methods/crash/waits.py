"""How long the Off waits: for the notice of a silent machine, and then for its dump.

No proof rests on these times, so a new leader may take them from the journal, whose clock was another's.
"""

from dataclasses import dataclass

from fencing.api import times
from fencing.api.durations import seconds
from fencing.api.fence import Proof
from fencing.api.safety import upholds
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.crash import notices
from fencing.controller.core.runtime.memory import NEVER

FOR_THE_TAINT = 10.0  # safety rule 3: an Off does not wait for ever for a write to the Node


@dataclass
class _State:
    silent: bool = False
    began: tuple[str | None, float] | None = None  # the time of the step that began the wait, and our instant for it
    noticed: float | None = None


def is_planned(fence: FenceContext) -> bool:
    """A retirement needs the power off, and a drill is there to try another method. Neither is about a crash."""
    return fence.spec.source in ("Retirement", "Drill")


@upholds("2: the Off waits for a notice")
def notice_due(fence: FenceContext) -> float:
    """Until when no Off is sent, in a fence that has no proof."""
    ctx, state, wanted, record = fence.ctx, fence.progress.part(_State), fence.policy.crash_dump, fence.status.crash
    if not (wanted and fence.node) or is_planned(fence) or (record and record.void):
        return NEVER
    if fence.status.proof or fence.resource.switched_off:
        return NEVER
    if state.noticed is None and ((record and record.noticed) or notices.has_come(ctx, fence.node)):
        state.noticed = ctx.now
    # A crash kernel answers our probes, so a machine that was silent once stays so.
    state.silent = state.silent or bool(record or state.noticed) or _is_silent(fence)
    if not state.silent:
        return NEVER
    step = fence.resource.step("Interrupting") or fence.resource.step("Fencing")
    stamp = step.time if step else None
    if state.began is None or state.began[0] != stamp:
        state.began = stamp, _instant(fence, stamp, ctx.now)
    due = state.began[1] + seconds(wanted.notice_within)
    return due if state.noticed is None else max(due, state.noticed + notices.LONGEST_SILENCE + FOR_THE_TAINT)


def was_noticed(fence: FenceContext) -> bool:
    """Whether `notice_due` has ever found a notice, with the witnesses or in the journal."""
    return fence.progress.part(_State).noticed is not None


@upholds("2: the Off waits for the dump")
def dump_due(fence: FenceContext, proof: Proof) -> float:
    wanted, since = fence.policy.crash_dump, fence.progress.proof_since or fence.ctx.now
    return _instant(fence, proof.time, since) + (seconds(wanted.dump_within) if wanted else 0.0)


def _is_silent(fence: FenceContext) -> bool:
    health = fence.health
    if health is None:
        return False
    overdue = health.suspect or health.late_at is not None
    return health.silence is not None or (overdue and fence.name not in fence.ctx.memory.observed.answering)


def _instant(fence: FenceContext, stamp: str | None, latest: float) -> float:
    wall = times.parse(stamp)
    return latest if wall is None else min(wall - fence.ctx.wall_offset, latest)
