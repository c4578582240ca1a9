"""Every job of the controller. Whenever several are due, they are decided in this order."""

from fencing.controller.core import census, checks, history, lock, policies, remediation
from fencing.controller.core.fence import task as fence

RECONCILERS = (
    census.RECONCILER,
    lock.RECONCILER,
    fence.RECONCILER,
    remediation.RECONCILER,
    history.RECONCILER,
    checks.NODES,
    checks.DEVICES,
    policies.RECONCILER,
)
