"""Signs that the controller has decided, which a test waits for before it asserts that something did not happen."""

import time

from fencing.api import keys, times
from fencing.api.fence import FenceSpec, NodeFence
from fencing.api.objects import Lease, Meta
from fencing_simulator.lab.install import NAMESPACE
from tests.support.wait import wait_for

# Each request costs the controller two writes. Three outlast the few writes with which it would begin to act.
LATER_REQUESTS = 3


def wait_decided(lab, after=0):
    """Until the leader has decided all that is due `after` seconds from now, and has had its turn to act on it.

    Its renewals show that its own clock has passed that time. It has one queue for all decisions, so serving a later
    request shows that it has been through the earlier ones. That request is for a node that does not exist.
    """
    if after:
        due = time.time() + after
        wait_for(lambda: _last_renewal(lab) >= due, f"the leader to renew its Lease after {after} s", 90 + after)
    for _ in range(LATER_REQUESTS):
        request = lab.client.create(NodeFence(Meta(generate_name="later-request-"), FenceSpec("no-such-node")))
        wait_for(lambda key=request.key: lab.client.get(NodeFence, key).finished, "a later request to be served", 90)
        lab.client.delete(request)


def _last_renewal(lab):
    lease = lab.client.get(Lease, f"{NAMESPACE}/{keys.LEADER_LEASE}")
    return (lease and times.parse(lease.spec.renew_time)) or 0
