"""Taking and releasing a maintenance lease from a command. Each write is a compare-and-swap, so one taker wins."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING

from fencing.api import keys, locks, times
from fencing.api.objects import Lease, Node
from fencing.cli import cluster, output
from fencing.errors import FencingError
from fencing.kube.errors import ApiError

if TYPE_CHECKING:
    from fencing.kube.client import Client

POLL = 1.0
_ATTEMPTS = 20


def now(client: Client) -> float:
    """The time on the API server's clock."""
    return time.time() + cluster.clock_offset(client)


def held(lease: Lease) -> str:
    expiry = locks.expiry(lease)
    until = "until it is released" if expiry == math.inf else f"until {times.stamp(expiry)}"
    return f"{(lease.spec.holder_identity or '')[:200]} holds the maintenance lease {lease.key} {until}"


def medik8s_lease(client: Client, node_name: str) -> Lease | None:
    """None also for a user who may not read it, and while the controller holds it for the maintenance lease's sake."""
    try:
        lease = client.get(Lease, locks.medik8s_key_of(node_name))
        return None if lease and lease.spec.holder_identity == locks.OUR_HOLDER else lease
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def other_holder(client: Client, node_name: str, wall: float) -> str:
    """Says which other tool holds a maintenance lease of the node, or is empty if none does."""
    for lease in (client.get(Lease, locks.key_of(node_name)), medik8s_lease(client, node_name)):
        if lease and locks.holder(lease, wall) not in ("", locks.OUR_HOLDER):
            return held(lease)
    return ""


def take(client: Client, node: Node, holder: str, seconds: int, *, wait_up_to: float, renew: bool = False) -> Lease:
    """Without `renew`, a held lease is refused even to the same holder name, since two scripts may share a name."""
    offset, deadline = cluster.clock_offset(client), time.monotonic() + wait_up_to
    conflicts, told = 0, False
    while conflicts < _ATTEMPTS:
        lease, wall = client.get(Lease, locks.key_of(node.name)), time.time() + offset
        if renew and locks.holder(lease, wall) != holder:
            raise FencingError(f"{holder} does not hold the lease of {node.name}. See: fencing lease show {node.name}")
        rivals = () if renew else (lease, medik8s_lease(client, node.name))
        if rival := next((each for each in rivals if each and locks.holder(each, wall)), None):
            if time.monotonic() >= deadline:
                raise FencingError(f"{held(rival)}. " + ("Stopped waiting" if wait_up_to else "To wait, pass --wait"))
            if not told:
                output.note(f"Waiting, since {held(rival)}.")
            conflicts, told = 0, True
            time.sleep(max(0.0, min(POLL, deadline - time.monotonic())))
        elif taken := _store(client, locks.taken(lease or locks.blank(node), holder, seconds, wall)):
            return taken
        else:
            conflicts += 1
    raise FencingError(f"the maintenance lease of {node.name} keeps changing. Try again")


def _store(client: Client, lease: Lease) -> Lease | None:
    """None if someone else wrote first."""
    try:
        return client.update(lease) if lease.uid else client.create(lease)
    except ApiError as error:
        if error.status == 409 or (error.status == 404 and lease.uid):
            return None
        if error.status == 404:
            raise FencingError(
                f"there is no namespace {keys.MAINTENANCE_LEASES}. Install fencing. See: fencing manifests --help"
            ) from None
        raise


def still_held(lease: Lease | None, taken: Lease) -> bool:
    """Whether nobody has released, deleted or taken the lease since."""
    spec = taken.spec
    return lease is not None and (lease.uid, lease.spec.holder_identity, lease.spec.acquire_time) == (
        taken.uid,
        spec.holder_identity,
        spec.acquire_time,
    )


def release(client: Client, taken: Lease) -> bool:
    """False if someone else has taken the lease since. It is then left as it is."""
    for _ in range(_ATTEMPTS):
        lease = client.get(Lease, taken.key)
        if lease is None or not still_held(lease, taken):
            return False
        if _store(client, locks.released(lease)):
            return True
    raise FencingError(f"the maintenance lease of {taken.name} keeps changing. Try again")
