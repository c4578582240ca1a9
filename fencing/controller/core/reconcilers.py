"""Every job of the controller. Whenever several are due, they are decided in this order."""

from fencing.controller.core import census, checks, history, lock, policies, remediation
from fencing.controller.core.agents import groups, keys
from fencing.controller.core.fence import task as fence
from fencing.controller.core.planned import maintenances
from fencing.controller.core.planned import task as planned

RECONCILERS = (
    census.RECONCILER,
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
    checks.NODES,
    checks.DEVICES,
    policies.RECONCILER,
)
