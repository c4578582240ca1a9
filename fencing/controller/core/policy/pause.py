"""What a FencingPause holds back: fences that no admin asked for, and the arming of watchdogs.

A node's pause is read from its `NodeHealth`. That is updated before any other decision, and restarts the node's waits
in the same step in which the pause ends.
"""

from fencing.api.fence import NodeFence
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.runtime.context import ReconcileContext


@upholds("pause: no fence starts")
def holds_fence(ctx: ReconcileContext, node_name: str, fence: NodeFence | None = None) -> WaitReason | None:
    """With no fence, it answers for one that the policy would open."""
    pause = ctx.memory.health[node_name].pause
    return pause.why if pause and (fence is None or (fence.unattended and not fence.acted)) else None


@upholds("pause: agents disarm")
def holds_agent(ctx: ReconcileContext, node_name: str) -> str:
    """Why the agent must not be armed, as a clause. A fence that goes ahead in a pause may need the watchdog."""
    health, fence = ctx.memory.health.get(node_name), ctx.cache.active_fence(node_name)
    if health is None or health.pause is None:
        return ""
    needed = fence and fence.status.phase == "Fencing" and not holds_fence(ctx, node_name, fence)
    return "" if needed else "fencing is paused"
