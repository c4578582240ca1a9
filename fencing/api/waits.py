"""Why a fence waits, as far as stored objects tell. The controller and the command line both ask here."""

import math
from typing import NamedTuple

from fencing.api import locks, times
from fencing.api.objects import Lease, Node
from fencing.api.policy import FencingPolicy

SKIPPED_BY_FORCE = ("Storm", "Quorum", "Concurrency", "MaintenanceLease", "Maintenance")
"""The reasons that hold an admin's request back too, unless it has --force."""


class WaitReason(NamedTuple):
    """Why we wait: one word, and the sentence that reaches the condition, the Event, the log and `fencing why`."""

    reason: str
    message: str


def only_on_request(node: Node, policy: FencingPolicy) -> WaitReason | None:
    """Why nothing fences the node automatically, its own watchdog included. The message is a clause."""
    if not policy.name:
        return WaitReason("NoPolicy", "no FencingPolicy covers it")
    if node.excluded:
        return WaitReason("Excluded", "its label excludes it from automatic fencing")
    return WaitReason("DryRun", f"policy {policy.name} is a dry run") if policy.spec.dry_run else None


def held_by_another(lease: Lease | None, wall: float) -> WaitReason | None:
    """For a node's maintenance lease."""
    holder = locks.holder(lease, wall)
    if lease is None or holder in ("", locks.OUR_HOLDER):
        return None
    expiry = locks.expiry(lease)
    until = "it releases it" if expiry == math.inf else f"{times.stamp(expiry)}, unless it renews it"
    return WaitReason("MaintenanceLease", f"{holder[:200]} holds the maintenance lease {lease.key} until {until}.")
