"""Which volumes are still attached to a node for pods that have left it.

A rejoin and a retirement both wait for these. Pods that stay on the node keep their volumes, so those do not count.
"""

from fencing.api.changes import Scope
from fencing.api.objects import PersistentVolumeClaim, VolumeAttachment
from fencing.api.safety import upholds
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.result import Result, Watch


@upholds("planned: volumes")
def left_attached(ctx: ReconcileContext, node_name: str, since: float) -> tuple[list[str] | None, Result]:
    """The PersistentVolumes' names, or None until they are known, and the result that keeps the answer current.

    The caller watches the node's pods. Their claims are read at `since` or later.
    """
    watch = Result(Watch(Scope(VolumeAttachment)))
    attachments, pods = ctx.watched(Scope(VolumeAttachment)), ctx.pods(node_name)
    if attachments is None or pods is None:
        return None, watch
    volumes = {each.spec.source.persistent_volume_name for each in attachments if each.spec.node_name == node_name}
    for key in sorted({key for pod in pods if volumes and not pod.stopped for key in pod.claims}):
        if step := ctx.read_since(PersistentVolumeClaim, key, since):
            return None, Result(step, watch)
        if claim := ctx.fetched(PersistentVolumeClaim, key):
            volumes.discard(claim.spec.volume_name)
    return sorted(volumes - {""}), watch
