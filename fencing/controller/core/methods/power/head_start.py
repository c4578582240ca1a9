"""How long a level of devices has the machine to itself, so that one that is being switched off is not reset as well.

A device keeps its head start for as long as it answers about as fast as it did before. One that has died with its
machine loses it in seconds, long before its `timeout`. It also ends in time for the deadline of an agent that has been
silent all along, whose watchdog has by then run out whatever we do.
"""

from dataclasses import dataclass

from fencing.api.device import FenceDevice
from fencing.controller.core.health import devices
from fencing.controller.core.methods import suspension
from fencing.controller.core.methods.context import FenceContext

TO_ANSWER = 3.0  # beyond twice the time of its last answer
TO_CUT = 12.0  # the same for an Off, which ends only when the power has gone
NEVER_READ = 5.0  # stands in for the time of the last answer, if this leader has had none
TO_REVOKE = 5.0  # the watchdog's method needs this long before its deadline


@dataclass
class _Turn:
    of: object = None  # the admission and the level
    began: float = 0.0


def until(fence: FenceContext, level: list[FenceDevice]) -> float:
    ctx, turn = fence.ctx, fence.progress.part(_Turn)
    if turn.of != (now_of := (fence.progress.admitted, devices.names(level))):
        turn.of, turn.began = now_of, ctx.now
    busy = [device for device in level if devices.state_of(ctx, fence.machine, device).busy]
    # While none is busy, all have just answered: the Off is being stored, or they read Off and the kubelet is awaited.
    idle = ctx.now + TO_ANSWER
    overdue = min((_overdue_at(fence, device, turn.began) for device in busy), default=idle)
    return min(overdue, suspension.earliest_deadline(ctx, fence.name) - TO_REVOKE)


def _overdue_at(fence: FenceContext, device: FenceDevice, began: float) -> float:
    reading = devices.reading_of(fence.ctx, fence.machine, device)
    if reading is None:
        return began + 2 * NEVER_READ + TO_ANSWER
    if reading.fault:
        return began + TO_ANSWER
    cutting = any(command.device == device.name for command in fence.status.commands)
    return max(began, reading.finished) + 2 * (reading.finished - reading.started) + (TO_CUT if cutting else TO_ANSWER)
