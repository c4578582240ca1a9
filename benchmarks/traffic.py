"""What real agents and the controller ask of the API server in a healthy cluster, under the fast policy."""

import time
from collections import Counter
from collections.abc import Iterable

from benchmarks.rig import deaths
from benchmarks.rig.audit import audited_plane, other_writes
from benchmarks.table import Row, at_most
from fencing.errors import FencingError
from fencing_simulator.lab.install import AGENT_ACCOUNT

READ_PERIOD = 5


def run(quick: bool) -> Iterable[Row]:
    seconds, size = (10, deaths.GROUP) if quick else (60, 2 * deaths.GROUP)
    with audited_plane() as (plane, audit), deaths.cluster(size, plane, triggers=deaths.FAST):
        audit.wait_for_quiet(READ_PERIOD, 60)
        time.sleep(seconds)
        calls = audit.calls()
    yield at_most(f"Writes in {seconds} s but the leader's Lease, {size} real agents", [other_writes(calls)], 0, "")
    reads = Counter(call.name for call in calls if call.account == AGENT_ACCOUNT and not call.writes)
    if len(reads) != size:
        raise FencingError(f"{size} agents should each have read one Lease, but they read: {', '.join(reads)}")
    yield at_most(f"Reads by one agent in {seconds} s", list(reads.values()), seconds / READ_PERIOD, "")
