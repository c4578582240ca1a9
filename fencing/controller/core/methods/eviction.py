"""The NoExecute taint, for a method after which the machine starts again by itself.

The taint keeps the new kubelet from running the old pods. It also evicts them, and an evicted pod with no grace period
would leave the API while it still runs. So such pods first get our finalizer, which the release takes off.
"""

from fencing.api import keys
from fencing.api.changes import pods_on
from fencing.api.objects import Pod
from fencing.api.safety import upholds
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.runtime.result import SeenThrough
from fencing.controller.core.runtime.steps import SetPodFinalizer, Step

SHORTEST_REPORT, LONGEST_REPORT = 3.0, 8.0  # the wait for a kubelet to report its new boot
QUICKEST_BOOT = 3.0


@upholds("1: hold abrupt pods")
def taint(fence: FenceContext, since: float) -> Step | None:
    """The next step before the taint may come with the fence's marks. The pods are listed afresh after `since`."""
    pods, closed = fence.ctx.pods(fence.name), fence.unschedulable_since()
    fence.progress.may_evict = False
    if pods is None or closed is None:
        return None
    if relist := fence.ctx.list_since(pods_on(fence.name), max(since, closed)):
        return relist
    abrupt = [pod for pod in pods if pod.spec.termination_grace_period_seconds == 0]
    exposed = [pod for pod in abrupt if not (pod.mirror or pod.deleting or _held(pod))]
    fence.progress.may_evict = not exposed
    return SetPodFinalizer(exposed, True) if exposed else None


def time_to_report(silent_for: float) -> float:
    """The machine may have restarted in its silence, and its new kubelet started the pods just before our taint.

    A kubelet that cannot register tries again after about as long as it has been trying, and at most 7 s later.
    """
    return min(max(silent_for - QUICKEST_BOOT, SHORTEST_REPORT), LONGEST_REPORT)


def new_boot_is_lost(fence: FenceContext) -> tuple[bool, SeenThrough | None]:
    """Whether the boot after the reset has gone silent too. The fence then ends, so that this boot gets its own.

    Ending lets go of the pods that we hold, so it waits while one of those may be running.
    """
    ctx, pods = fence.ctx, fence.ctx.pods(fence.name)
    if fence.health is None or pods is None or holds_running(pods):
        return False, None
    lost_at = max(ctx.silent_since(fence.name), fence.health.boot_seen) + fence.heartbeat_late
    return ctx.seen_through(lost_at), SeenThrough(lost_at)


def holds_running(pods: list[Pod]) -> bool:
    return any(_held(pod) and not pod.stopped for pod in pods)


def let_go_of(pods: list[Pod]) -> Step | None:
    return SetPodFinalizer(held, False) if (held := list(filter(_held, pods))) else None


def _held(pod: Pod) -> bool:
    return keys.POD_FINALIZER in pod.metadata.finalizers
