"""Fast detection: who is said to be silent, and who never is. `machineSilent` is 3 s."""

import pytest

from fencing.api.witness import HELLO_PERIOD, Sighting, Status
from fencing.controller.core.runtime import events
from fencing.controller.core.runtime.steps import Collect

SILENT = 3.0


@pytest.fixture
def five(leader):
    leader.add("abcde")
    return leader


def longest_silence(leader, name, seconds):
    longest = 0.0
    for _ in range(round(seconds * 20)):
        leader.run(0.05)
        longest = max(longest, leader.silence(name))
    return longest


def test_a_healthy_cluster_costs_one_poll_for_each_agent_in_a_period(five):
    five.polls.clear()
    five.run(6 * HELLO_PERIOD)
    assert 25 <= len(five.polls) <= 30 and not five.events


def test_a_dead_machine_is_silent_from_its_last_answer(five):
    died = five.now
    five.kill("a")
    five.run(SILENT + 0.3)
    assert five.quiet["a"].since == pytest.approx(died) and five.silence("a") >= SILENT
    assert {event.node for event in five.events} == {"a"}


@pytest.mark.parametrize("what", ["agent", "kernel"])
def test_any_answer_ends_the_silence(five, what):
    five.kill("a")
    five.run(2.5)
    assert five.quiet["a"]
    setattr(five.machines["a"], what, True)
    five.run(0.3)
    assert five.events[-1] == events.Answering("a") and longest_silence(five, "a", 20) == 0


def test_a_dead_agent_alone_is_no_silence_but_a_later_death_is(five):
    five.machines["a"].agent = False
    five.run(60)
    assert not five.events
    five.kill("a")
    assert longest_silence(five, "a", 2 * SILENT) >= SILENT


def test_an_agent_that_stopped_cleanly_is_not_missed(five):
    five.report("a", stopped=True)
    five.kill("a")
    five.run(30)
    assert not five.events


def test_an_agent_that_its_witnesses_hear_is_not_silent_though_we_cannot_reach_it(five):
    five.machines["a"].polled = five.machines["a"].probed = False
    five.run(60)
    assert not five.events


def test_one_witness_that_lies_accuses_nobody(five):
    for _ in range(20):
        five.say("b", sighting=Sighting("a", "boot", 100.0, True), echo=five.now)
        five.say("b", sighting=Sighting("a", "boot", 100.0, True))
        five.run(0.5)
    assert not five.events


def test_a_controller_that_is_cut_off_accuses_nobody(five):
    for machine in five.machines.values():
        machine.polled = machine.probed = False
    five.run(60)
    assert not five.events


def test_the_time_for_which_we_were_cut_off_does_not_count_against_a_crashed_agents_machine(five):
    five.machines["a"].agent = False
    five.run(2)
    for machine in five.machines.values():
        machine.polled = machine.probed = False
    five.run(30)
    for name, machine in five.machines.items():
        machine.polled, machine.probed = True, name != "a"
    assert longest_silence(five, "a", 1) < SILENT


def test_a_controller_that_was_starved_looks_again_before_it_accuses(five):
    five.kill("a")
    five.run(2)
    five.now += 30
    assert longest_silence(five, "a", 1) < SILENT <= longest_silence(five, "a", 5)


@pytest.mark.parametrize("blocked", ["from the start", "all later"])
def test_where_probes_do_not_work_the_kubelets_lease_must_be_late_too(leader, blocked):
    leader.add("bcd")
    leader.machines["b"].probed = blocked == "all later"
    leader.restart()
    leader.run(5)
    for machine in leader.machines.values():
        machine.probed = machine.probed and blocked != "all later"
    leader.machines["b"].agent = False
    assert longest_silence(leader, "b", 20) == 0 and leader.quiet["b"].needs_late_heartbeat


def test_a_lone_agent_needs_the_kubelets_lease_to_be_late_too(leader):
    leader.add("a")
    leader.kill("a")
    leader.run(2 * SILENT)
    quiet = leader.quiet["a"]
    assert quiet.needs_late_heartbeat and quiet.through - quiet.since >= SILENT


def test_a_new_leader_learns_of_a_death_from_the_witnesses(five):
    five.kill("a")
    five.elect()
    assert longest_silence(five, "a", SILENT + 0.3) >= SILENT


def test_a_group_that_dies_whole_is_counted_before_anyone_is_due(leader):
    leader.add("abcdefghijkl")
    whole = ("a", *leader.assignment("a").members)
    other = next(name for name in leader.machines if name not in whole)
    leader.kill(*whole, other)
    for _ in range(100):
        if leader.silence(other) >= SILENT:
            break
        leader.run(0.05)
    tally = leader.engine.ctx.memory.policy_health["default"]
    assert tally.storm and tally.unhealthy == 7


def test_an_agent_that_has_lost_the_api_is_silent_if_its_kubelet_is_late(five):
    lost = five.machines["a"].api_lost_at = five.now - 10
    five.run(2)
    quiet = five.quiet["a"]
    assert (quiet.since, quiet.needs_late_heartbeat, quiet.kernel_silent) == (pytest.approx(lost), True, False)
    five.machines["a"].api_lost_at = None
    five.run(1)
    assert five.events[-1] == events.Answering("a")


def test_acknowledgements_are_asked_for_and_passed_on(five):
    polls = five.monitor.collect(five.now, Collect("a", "uid", "boot", ("b", "c")))
    assert [(send.to, send.message.revocation.subject) for send in polls] == [
        (name, ("a", "uid", "boot")) for name in "bc"
    ]
    five.say("b", acknowledged=("a", "uid", "boot"))
    assert five.events == [events.Acknowledged("a", "uid", "boot", "b")]


def test_a_replay_or_a_reply_to_another_controller_is_refused(five):
    status = Status(five.polls[-1].message.session, "boot", 10**9, acknowledged=("a", "uid", "boot"))
    assert five.monitor.received(five.now, "b", status) and five.monitor.received(five.now, "b", status) is None
    five.restart()
    five.run(1)
    assert five.monitor.received(five.now, "c", status) is None


def test_a_standby_finds_a_machine_silent_and_writes_nothing(five):
    five.engine.handle(events.Deposed(), five.now)
    five.written.clear()
    five.kill("a")
    five.set_policy(dry_run=True)
    assert longest_silence(five, "a", 5) >= SILENT and not five.written
