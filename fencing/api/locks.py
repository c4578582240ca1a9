"""The maintenance lease: its holder has the sole right to disrupt a node."""

import math

from msgspec.structs import replace

from fencing.api import keys, times
from fencing.api.objects import Lease, Meta, Node

OUR_HOLDER = "node-fencing"
ADMIN_PREFIX = "kubeadm"
LONGEST = 3600
CLOCK_DRIFT = 3.0


def key_of(node_name: str) -> str:
    return f"{keys.MAINTENANCE_LEASES}/{node_name}"


def medik8s_key_of(node_name: str) -> str:
    return f"{keys.MEDIK8S_LEASES}/node-{node_name}"


def blank(node: Node) -> Lease:
    return Lease(
        Meta(node.name, keys.MAINTENANCE_LEASES, annotations={keys.FORMAT: "1"}, owner_references=(node.as_owner(),))
    )


def renewed(lease: Lease) -> float | None:
    return times.parse(lease.spec.renew_time) or times.parse(lease.spec.acquire_time)


def expiry(lease: Lease) -> float:
    """The wall-clock time at which the lease is free: -inf if it has no holder, and inf for an admin's."""
    spec = lease.spec
    if not spec.holder_identity:
        return -math.inf
    if spec.holder_identity.startswith(ADMIN_PREFIX):
        return math.inf
    since = renewed(lease)
    if since is None:
        # A holder that gave no time has not said when it is done.
        return math.inf
    return since + (spec.lease_duration_seconds or 0) + CLOCK_DRIFT


def holder(lease: Lease | None, wall: float) -> str:
    """Who holds the lease now, or "" if it is free."""
    return (lease.spec.holder_identity or "") if lease and wall < expiry(lease) else ""


def taken(lease: Lease, name: str, seconds: int, wall: float) -> Lease:
    """The lease as `name` takes or renews it. Store it by compare-and-swap."""
    now = times.micro_stamp(wall)
    spec = replace(lease.spec, holder_identity=name, lease_duration_seconds=seconds, renew_time=now)
    if lease.spec.holder_identity != name:
        spec = replace(spec, acquire_time=now, lease_transitions=(spec.lease_transitions or 0) + 1)
    return replace(lease, spec=spec)


def released(lease: Lease) -> Lease:
    return replace(lease, spec=replace(lease.spec, holder_identity=None))


def released_to_medik8s(lease: Lease) -> Lease:
    """medik8s goes by the times alone, so a Lease that only lacks its holder would still keep it out."""
    return replace(lease, spec=replace(lease.spec, holder_identity=None, renew_time=None))
