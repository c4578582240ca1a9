"""Every reconciler, and every method of fencing. The order of both lists matters, for the reasons given here."""

from collections.abc import Sequence

from fencing.controller.core.agents import groups, keys, pause_status
from fencing.controller.core.fence import evidence, history, leader_leases, remediation
from fencing.controller.core.fence import task as fence
from fencing.controller.core.health import device_checks, device_status, node_health, storage_clients
from fencing.controller.core.methods import suspension
from fencing.controller.core.methods.confirmation import Confirmation
from fencing.controller.core.methods.crash.method import CrashKernel
from fencing.controller.core.methods.method import Method
from fencing.controller.core.methods.power.method import PowerDevices
from fencing.controller.core.methods.storage import Storage
from fencing.controller.core.methods.watchdog import Watchdog
from fencing.controller.core.planned import maintenances
from fencing.controller.core.planned import task as planned
from fencing.controller.core.policy import lock, medik8s, policy_status
from fencing.controller.core.runtime.reconciler import Reconciler
from fencing.controller.core.storage import task as storage

METHODS = (Confirmation(), CrashKernel(), PowerDevices(), Storage(), Watchdog())
"""They run side by side. An earlier one has its API step first, and may hold back the later ones: see `Attempt`."""


def reconcilers(methods: Sequence[Method] = METHODS) -> tuple[Reconciler, ...]:
    """The work queue runs a task only when no task of an earlier reconciler is due."""
    return (
        node_health.RECONCILER,  # First: the rest read it, and nodes that fail together are counted before any fence.
        lock.RECONCILER,  # Before the work that waits for the maintenance lease.
        suspension.RECONCILER,  # Before `fence`, which asks when it first saw a suspension.
        storage_clients.WATCHER,  # Before `fence`, which blocks the addresses that it has gathered.
        fence.reconciler(methods),
        storage.reconciler(methods),
        leader_leases.RECONCILER,
        remediation.RECONCILER,
        groups.ROSTER,  # An assignment is made from these three, so it comes after them, and is written once.
        keys.RECONCILER,
        groups.GROUPS,
        groups.ASSIGNMENTS,
        planned.reconciler(methods),
        maintenances.RECONCILER,  # It sums up what the planned work of each node has reported.
        pause_status.RECONCILER,
        medik8s.RECONCILER,
        storage_clients.RECORDER,
        evidence.RECONCILER,
        history.RECONCILER,
        device_checks.RECONCILER,  # After `fence`, so that a routine check never takes a device that a fence needs.
        device_status.RECONCILER,
        policy_status.RECONCILER,
    )
