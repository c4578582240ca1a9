"""What an agent does about a suspension of its Lease, and what a witness says of its last vouch."""

import pytest
from msgspec.structs import replace

from fencing.agent.effects import Trouble
from fencing.api.witness import Ask
from tests.support.agents import ISOLATION, TIMEOUT, Group

LONG = 2 * (ISOLATION + TIMEOUT)


@pytest.fixture
def group():
    return Group(3)


def age_of_last_vouch(group, node, witness):
    assert group.collect(node, witness) == {witness.name}
    return next(status.vouched_ago for _, status in group.statuses if status.acknowledged)


def test_an_agent_that_reaches_only_the_api_lifts_its_suspension_with_one_write_that_changes_no_promise(group):
    a, *_ = group
    before, writes = a.lease.report, a.writes
    a.side = "apart"
    a.change(suspended=True)
    group.run(LONG)
    assert not group.reset and not a.lease.suspended and a.writes == writes + 1
    assert a.lease.report == replace(before, serial=before.serial + 1)


def test_a_suspended_agent_lives_on_its_witnesses_while_the_api_is_away(group):
    a, *_ = group
    a.change(suspended=True)
    group.set_api(Trouble.UNREACHABLE)
    group.run(LONG)
    assert a.lease.suspended and not group.reset


def test_a_read_of_a_suspended_lease_gives_no_leave(group):
    a, *_ = group
    a.side, a.refuses_writes = "apart", True
    a.change(suspended=True)
    suspended, reads = group.now, a.reads
    group.run(LONG)
    assert a.reads > reads and a.reset_at <= suspended + ISOLATION + TIMEOUT


def test_a_suspension_that_is_revoked_is_not_lifted(group):
    a, *_ = group
    a.change(suspended=True, revoked_boot=a.boot_id)
    group.run(LONG)
    assert a.lease.suspended and group.reset == ["a"]


def test_a_witness_acknowledges_with_the_age_of_its_last_vouch(group):
    a, b, _ = group
    group.cut_off(a)
    group.run(7)
    assert 7 <= age_of_last_vouch(group, a, b) <= 8.1


def test_a_witness_that_has_restarted_counts_from_its_start(group):
    a, b, _ = group
    group.cut_off(a)
    group.run(7)
    b.start()
    group.run(2)
    assert age_of_last_vouch(group, a, b) == pytest.approx(2)


def test_a_witness_claims_no_age_for_an_agent_of_release_1(group):
    a, b, _ = group
    group.cut_off(a)
    b.do(b.agent.received, "a", Ask(a.lease.uid, a.boot_id, group.now + 1))
    group.run(7)
    assert age_of_last_vouch(group, a, b) == 0
