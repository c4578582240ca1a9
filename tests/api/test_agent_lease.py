"""An agent's Lease, which a node writes and so may hold anything."""

import itertools

import pytest

from fencing.api import agent_lease, keys
from fencing.api.agent_lease import AgentLease, Report, endpoint, half
from fencing.api.objects import Lease, Meta


def parsed(text):
    return AgentLease.parse(Lease(Meta("agent-a", annotations={keys.AGENT_REPORT: text})))


def armed(witnesses=()):
    return parsed(agent_lease.encode(Report(1, 1, "boot", True, 20.0, 10.0, witnesses)))


@pytest.mark.parametrize("size", range(1, 9))
def test_acknowledgements_are_enough_exactly_when_the_rest_cannot_make_up_the_half(size):
    names = tuple("abcdefgh"[:size])
    for count in range(size + 1):
        acks = {*names[:count], "a-stranger"}
        proofs = itertools.combinations(names, half(size))
        assert armed(names).enough(acks) == all(acks.intersection(proof) for proof in proofs)


def test_the_wait_is_the_isolation_timeout_three_watchdog_timeouts_and_two_seconds():
    assert armed().armed and armed().wait() == 52


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        "[" * 50000,
        '{"armed": true}',
        '{"version": 2, "armed": true, "bootId": "b", "isolationTimeout": 1, "watchdogTimeout": 1}',
        '{"armed": true, "bootId": "b", "isolationTimeout": -1, "watchdogTimeout": 1}',
        '{"armed": true, "bootId": "b", "isolationTimeout": 1e99, "watchdogTimeout": 1}',
    ],
    ids=["empty", "cut", "deep", "no-times", "newer", "negative", "endless"],
)
def test_a_report_that_cannot_be_read_counts_as_not_armed(text):
    assert not parsed(text).armed and "cannot be read" in parsed(text).refusal


@pytest.mark.parametrize(
    "address",
    ["node.example:1", "0.0.0.0:1", "224.0.0.1:1", "255.255.255.255:1", "169.254.0.1:1", "[::]:1", "192.0.2.1:0", ""],
)
def test_only_one_hosts_address_is_an_endpoint(address):
    assert endpoint(address) is None


def test_both_families_are_endpoints():
    assert endpoint("192.0.2.1:9741") == endpoint("[::ffff:192.0.2.1]:9741") == ("192.0.2.1", 9741)
    assert endpoint("[2001:db8::1]:9741") == ("2001:db8::1", 9741)
