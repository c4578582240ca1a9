"""The election's rules between two installs, with no I/O."""

from msgspec.structs import replace

from fencing.api import keys, locks
from fencing.api.changes import Listed, Seen
from fencing.api.objects import Lease, Meta
from fencing.kube.candidate import DURATION, Candidate, Write


def lease(namespace, created, holder, renewed):
    meta = Meta(keys.LEADER_LEASE, namespace, uid=namespace, resource_version="1", creation_timestamp=created)
    return locks.taken(Lease(meta), holder, DURATION, renewed)


def renew_until(candidate, start, end):
    """Stores each write for that long. Returns when the candidate began to lead, or None."""
    for now in range(start, end):
        for write in (each for each in candidate.tick(now, now) if isinstance(each, Write)):
            stored = replace(write.lease.metadata, resource_version=str(now))
            candidate.stored(replace(write.lease, metadata=stored), now)
        if candidate.term:
            return now
    return None


def test_an_older_install_that_was_cut_off_gives_the_younger_its_full_time_to_stop():
    ours = Candidate("a", "older", "node")
    found = [lease("older", "2030-01-01T00:00:00Z", "a", 0), lease("younger", "2030-01-02T00:00:00Z", "b", 0)]
    ours.watched(Listed(ours.scope, found, 1), 100)
    assert renew_until(ours, 100, 104) is None

    ours.watched(Seen(ours.scope, lease("younger", "2030-01-02T00:00:00Z", "b", 200)), 200)
    assert renew_until(ours, 200, 220) == 200 + DURATION
