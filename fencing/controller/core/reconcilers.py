"""Every job of the controller. Whenever several are due, they are decided in this order."""

from fencing.controller.core.agents import groups, keys
from fencing.controller.core.fence import history, remediation
from fencing.controller.core.fence import task as fence
from fencing.controller.core.health import device_checks, node_health
from fencing.controller.core.planned import maintenances
from fencing.controller.core.planned import task as planned
from fencing.controller.core.policy import lock, policy_status

RECONCILERS = (
    node_health.RECONCILER,
    lock.RECONCILER,
    fence.RECONCILER,
    remediation.RECONCILER,
    groups.ROSTER,
    keys.RECONCILER,
    groups.GROUPS,
    groups.ASSIGNMENTS,
    planned.RECONCILER,
    maintenances.RECONCILER,
    history.RECONCILER,
    device_checks.NODES,
    device_checks.DEVICES,
    policy_status.RECONCILER,
)
