"""The list of our resources."""

from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.pause import FencingPause
from fencing.api.policy import FencingPolicy
from fencing.api.remediation import FencingRemediation, FencingRemediationTemplate
from fencing.api.schema import Json, Resource, crd

RESOURCES: tuple[type[Resource], ...] = (
    FenceDevice,
    FencingPolicy,
    NodeFence,
    NodeMaintenance,
    NodeLifecycle,
    FencingPause,
    FencingRemediation,
    FencingRemediationTemplate,
)


def crds() -> list[Json]:
    return [crd(resource) for resource in RESOURCES]
