"""Which pods a storage fence may move: those that can change nothing lasting once their node is blocked.

The controller, `fencing check` and `fencing why` all ask here.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

from fencing.api import keys
from fencing.api.csi_addons import CLUSTER_ID
from fencing.api.objects import PersistentVolume, Pod, Taint, Volume
from fencing.api.safety import upholds
from fencing.api.selectors import Selector

_OUT_OF_SERVICE = Taint(keys.OUT_OF_SERVICE, "NoExecute", "nodeshutdown")
Backend = tuple[str, str]
"""A CSI driver, and its clusterID or ""."""
VolumeOf = Callable[[str], PersistentVolume | None]
"""Takes the key of a PersistentVolumeClaim."""


class Coverage(NamedTuple):
    why_not: str = ""  # completes "It is not covered, since ..."
    volumes: tuple[str, ...] = ()  # those behind the block, as a Node's `status.volumesInUse` names them


def ruled_out(pod: Pod, selector: Selector) -> str:
    """Why the pod is not covered whatever its claims are bound to, if that is so."""
    if pod.mirror or pod.tolerates(_OUT_OF_SERVICE):
        return "it is a static pod" if pod.mirror else "it tolerates the out-of-service taint, so no fence moves it"
    if not selector.matches(pod.metadata.labels):
        return "it does not match podSelector"
    for volume in pod.spec.volumes:
        if not (volume.persistent_volume_claim or _ends_with_its_pod(volume)):
            return f"its volume {volume.name} is not a claim, and may outlive it"
    return "" if pod.claims else "it has no PersistentVolumeClaim"


def _ends_with_its_pod(volume: Volume) -> bool:
    """A list of the harmless kinds, so that a kind which we do not know is never taken for one."""
    read_only = volume.config_map or volume.secret or volume.projected or volume.downward_api or volume.image
    return bool(read_only or volume.empty_dir or volume.ephemeral)


@upholds("1: only covered pods")
def judge(pod: Pod, selector: Selector, backends: Collection[Backend], volume_of: VolumeOf) -> Coverage:
    if why := ruled_out(pod, selector):
        return Coverage(why)
    claimed = [volume for volume in pod.spec.volumes if volume.persistent_volume_claim or volume.ephemeral]
    blocked = []
    for volume, claim in zip(claimed, pod.claims, strict=True):
        found = volume_of(claim)
        csi = found.spec.csi if found else None
        if csi and (csi.driver, csi.volume_attributes.get(CLUSTER_ID, "")) in backends:
            blocked.append(name_in_use(found))
        elif not volume.ephemeral:
            return Coverage(f"its volume {volume.name} {_why_not_blocked(found, backends)}")
    return Coverage("" if blocked else "it has no volume of a listed class's driver", tuple(blocked))


def name_in_use(volume: PersistentVolume | None) -> str:
    csi = volume.spec.csi if volume else None
    return f"kubernetes.io/csi/{csi.driver}^{csi.volume_handle}" if csi else ""


def _why_not_blocked(volume: PersistentVolume | None, backends: Collection[Backend]) -> str:
    if volume is None:
        return "is not bound to a PersistentVolume"
    if (csi := volume.spec.csi) is None:
        return "is not a CSI volume"
    if all(driver != csi.driver for driver, _ in backends):
        return f"is of the driver {csi.driver}, which no listed class fences"
    cluster = csi.volume_attributes.get(CLUSTER_ID)
    return f"has the clusterID {cluster[:64]!r}, which no listed class names" if cluster else "names no clusterID"
