"""What the controller asks of each agent."""

import pytest
from msgspec.structs import replace

from fencing.api import keys, locks
from fencing.api.objects import Condition
from fencing.api.policy import SelfFence
from fencing.api.selectors import Selector
from fencing.controller.core.agents.groups import AWAY_FOR, LINGER, STOPPED_FOR
from fencing.controller.core.agents.keys import ROTATE_EVERY


def peers(leader, name):
    return "".join(peer.name for peer in leader.assignment(name).peers)


def change_node(leader, name, part, **changes):
    node = leader.engine.cache.nodes[name]
    leader.put(replace(node, **{part: replace(getattr(node, part), **changes)}))


def test_with_no_agent_nothing_is_written(leader):
    leader.run(5)
    assert not leader.written


def test_each_agent_gets_its_times_and_its_group_once(leader):
    leader.set_policy(self_fence=SelfFence(isolation_timeout="7s", watchdog_timeout="4s", witnesses=2))
    leader.add("abcdef")
    for name in "abcdef":
        given = leader.assignment(name)
        assert (given.hold, given.isolation_timeout, given.watchdog_timeout, len(given.witnesses)) == ("", 7, 4, 2)
        assert all(name in leader.assignment(other).witnesses for other in given.witnesses)
        assert [peer.keys for peer in given.peers] == [(f"key-of-{other}",) for other in given.witnesses]
    leader.elect()
    leader.run(30)
    assert len(leader.written) == len(["the keys", *"abcdef"])


def test_fewer_than_three_agents_arm_only_with_no_witnesses(leader):
    leader.add("ab")
    assert "fewer than three agents" in leader.assignment("a").hold
    leader.set_policy(self_fence=SelfFence(witnesses=0))
    leader.run(1)
    assert (leader.assignment("a").hold, leader.assignment("a").witnesses) == ("", ())


def lock(leader):
    leader.put(locks.taken(locks.blank(leader.engine.cache.nodes["a"]), "firmware-script", 600, leader.now))


@pytest.mark.parametrize(
    ("cause", "hold"),
    [
        (lambda leader: leader.set_policy(dry_run=True), "dry run"),
        (lambda leader: leader.set_policy(self_fence=SelfFence(enabled=False)), "enabled: false"),
        (lambda leader: leader.set_policy(node_selector=Selector({"no": "node"})), "no FencingPolicy"),
        (lambda leader: change_node(leader, "a", "metadata", labels={keys.EXCLUDE: "true"}), "excludes"),
        (
            lambda leader: change_node(
                leader, "a", "status", conditions=(Condition(keys.MAINTENANCE_IN_PROGRESS, "True"),)
            ),
            "maintenance",
        ),
        (lock, "maintenance"),
    ],
    ids=["dry-run", "disabled", "no-policy", "excluded", "maintenance", "lease"],
)
def test_an_agent_that_must_not_arm_is_told_why_and_stays_a_witness(leader, cause, hold):
    leader.add("abc")
    cause(leader)
    leader.run(1)
    assert hold in leader.assignment("a").hold and "a" in leader.assignment("b").members


def test_an_agent_arms_again_when_anothers_maintenance_lease_runs_out(leader):
    leader.add("abc")
    lock(leader)
    leader.run(610, step=1)
    assert leader.assignment("a").hold == ""


def test_old_witnesses_go_on_answering_until_the_agent_has_surely_moved(leader):
    leader.add("abcdef")
    leader.report("a", witnesses=tuple("bcdef"))
    leader.set_policy(self_fence=SelfFence(witnesses=2))
    leader.run(2 * LINGER, step=1)
    assert leader.assignment("a").members == ("b", "c") and (peers(leader, "a"), peers(leader, "f")) == ("bcdef", "ade")
    leader.report("a", witnesses=("b", "c"))
    leader.run(LINGER - 2, step=1)
    assert peers(leader, "f") == "ade"
    leader.run(4, step=1)
    assert (peers(leader, "a"), peers(leader, "f")) == ("bc", "de")


def test_a_new_key_or_address_reaches_the_whole_group(leader):
    leader.add("abc")
    leader.report("a", keys=("new",), address="127.0.0.2:1")
    leader.run(1)
    for name in "bc":
        assert (leader.assignment(name).peers[0].keys, leader.assignment(name).peers[0].address) == (
            ("new",),
            "127.0.0.2:1",
        )


def test_an_agent_with_no_usable_address_is_nobodys_witness(leader):
    leader.add("abcd")
    leader.report("a", address="a-name.example:9741")
    leader.run(1)
    assert leader.assignment("b").members == ("c", "d")


@pytest.mark.parametrize("stopped", [True, False])
def test_an_agent_that_stays_away_loses_its_seat_until_it_is_back(leader, stopped):
    leader.add("abcd")
    leader.kill("a")
    leader.report("a", stopped=stopped)
    leader.run((STOPPED_FOR if stopped else AWAY_FOR) - 10, step=1)
    assert "a" in leader.assignment("b").members
    leader.run(20, step=1)
    leader.elect()
    leader.run(20, step=1)
    assert "a" not in leader.assignment("b").members
    assert (leader.assignment("a").hold, leader.assignment("a").members) == ("", ("b", "c", "d"))
    leader.machines["a"].agent = True
    leader.report("a", stopped=False, serial=2)
    leader.run(2)
    assert "a" in leader.assignment("b").members


def test_the_agent_of_a_deleted_node_is_disarmed_and_its_lease_goes_later(leader):
    leader.add("abcd")
    leader.delete(leader.engine.cache.nodes["a"])
    leader.run(1)
    assert leader.assignment("a").hold == "there is no Node a" and leader.assignment("b").members == ("c", "d")
    leader.run(AWAY_FOR + LINGER + 2, step=1)
    assert leader.lease("a") is None and peers(leader, "b") == "cd"


def test_the_keys_rotate_to_the_one_that_was_published(leader):
    leader.add("abc")
    before = leader.assignment("a").controller_keys
    leader.run(ROTATE_EVERY, step=ROTATE_EVERY)
    leader.run(10)
    after = leader.assignment("a").controller_keys
    assert after[0] == before[1] and after[1] not in before


@pytest.mark.parametrize("data", [None, {}, {"keys.json": b"[" * 9999}], ids=["deleted", "empty", "damaged"])
def test_lost_keys_are_made_anew(leader, data):
    leader.add("abc")
    before = leader.assignment("a").controller_keys
    leader.delete(leader.secret()) if data is None else leader.put(replace(leader.secret(), data=data))
    leader.run(1)
    assert set(leader.assignment("a").controller_keys).isdisjoint(before)
