"""The agent's decisions, on a virtual clock."""

import itertools

import pytest
from msgspec.structs import replace

from fencing.agent.effects import Trouble
from fencing.agent.feeder import WatchdogState
from fencing.api.witness import Answer
from tests.support.agents import ISOLATION, TIMEOUT, Group

LONG = 2 * (ISOLATION + TIMEOUT)
TURNED_AWAY = Trouble.REFUSED


def test_an_agent_records_what_holds_and_then_writes_nothing():
    group = Group(3)
    a = group.hosts["a"]
    report = a.lease.report
    assert (report.armed, report.boot_id, report.witnesses) == (True, a.boot_id, ("b", "c"))
    assert (report.isolation_timeout, report.watchdog_timeout) == (ISOLATION, TIMEOUT) and a.timer.running
    writes, reads = a.writes, a.reads
    group.run(LONG)
    assert a.writes == writes and 0 < a.reads - reads <= LONG / (ISOLATION / 4) and not group.reset


def test_the_lease_names_the_time_out_that_the_device_chose():
    group = Group(3, hold="not yet")
    group.hosts["a"].timer.rounds_to = 60
    group.assign("abc")
    group.run(10)
    assert group.hosts["a"].lease.watchdog_timeout == 60


def test_the_lease_never_promises_a_shorter_time_out_than_the_devices():
    group = Group(3)
    a = group.hosts["a"]
    group.assign("abc", watchdog_timeout=60, isolation_timeout=40)
    for _ in range(200):
        group.run(0.05)
        if a.lease.armed:
            assert a.timer.running and a.timer.timeout == a.lease.watchdog_timeout
            assert a.agent.order.until <= group.now + a.lease.isolation_timeout
    assert a.lease.armed and a.lease.watchdog_timeout == 60


@pytest.mark.parametrize(("size", "isolated"), [(3, "a"), (5, "a"), (5, "ab"), (6, "abc")])
def test_the_smaller_side_of_a_partition_resets_in_time(size, isolated):
    group = Group(size)
    cut_at = group.now
    group.cut_off(*(group.hosts[name] for name in isolated))
    group.run(LONG)
    assert group.reset == list(isolated)
    for name in isolated:
        assert cut_at + ISOLATION < group.hosts[name].reset_at <= cut_at + ISOLATION + TIMEOUT


@pytest.mark.parametrize("trouble", [Trouble.UNREACHABLE, Trouble.INVALID, TURNED_AWAY])
def test_an_api_outage_resets_nobody(trouble):
    group = Group(3)
    group.set_api(trouble)
    group.run(LONG)
    assert not group.reset and all(host.timer.running for host in group)


def test_losing_the_witnesses_alone_resets_nobody():
    group = Group(3)
    group.hosts["a"].side = "apart"
    group.run(LONG)
    assert not group.reset


def test_with_no_witnesses_losing_the_api_alone_resets_the_node():
    group = Group(3, vouching=False)
    group.hosts["a"].api = Trouble.UNREACHABLE
    group.run(LONG)
    assert group.reset == ["a"]


def test_proof_counts_from_when_the_question_was_sent():
    group = Group(3)
    a = group.hosts["a"]
    asked = a.agent.wake_at
    while not (questions := [each for each in a.agent.tick(asked) if hasattr(each, "to")]):
        asked = a.agent.wake_at
    a.agent.received(asked + 15, questions[0].to, Answer(questions[0].message, "boot"))
    assert a.agent.order.until == asked + ISOLATION


def test_a_replayed_answer_is_no_proof():
    group = Group(3)
    a = group.hosts["a"]
    answers = [(name, send.message) for name, send in group.sent if send.to == "a" and isinstance(send.message, Answer)]
    group.cut_off(a)
    group.run(5)
    until = a.agent.order.until
    for name, answer in answers:
        a.do(a.agent.received, name, answer)
        a.do(a.agent.received, name, replace(answer, question=replace(answer.question, sent=group.now + 100)))
    group.run(0.1)
    assert a.agent.order.until == until and a.discards == 2 * len(answers) > 0


def test_an_isolated_machine_does_not_reboot_in_a_loop():
    group = Group(3)
    a = group.hosts["a"]
    group.cut_off(a)
    group.run(LONG)
    a.reboot()
    group.run(LONG)
    assert not a.timer.running and not group.reset


def test_an_agent_that_restarts_without_proof_does_not_feed():
    group = Group(3)
    a = group.hosts["a"]
    group.cut_off(a)
    deadline = a.timer.deadline
    for _ in range(4):
        a.start()
        group.run(2)
    assert a.timer.deadline == deadline


def test_a_revoked_agent_shortens_the_time_out_and_never_disarms():
    group = Group(3)
    a = group.hosts["a"]
    a.timer.rounds_to = 30
    a.change(revoked_boot=a.boot_id)
    group.run(ISOLATION / 4 + 0.2)
    deadline = a.timer.deadline
    a.change(revoked_boot="")
    a.terminate()
    group.run(1)
    a.lease = None
    a.start()
    group.run(LONG)
    assert a.reset_at == deadline


def test_a_revocation_that_is_read_resets_well_before_the_time_out():
    group = Group(3)
    a, revoked_at = group.hosts["a"], group.now
    a.change(revoked_boot=a.boot_id)
    group.run(LONG)
    assert a.reset_at <= revoked_at + ISOLATION / 4 + 1.2 and a.lease.revoked_boot


def test_a_new_boot_neither_arms_nor_resets_until_the_revocation_is_cleared():
    group = Group(3)
    a = group.hosts["a"]
    a.change(revoked_boot=a.boot_id)
    assert group.collect(a, *group) == {"a", "b", "c"}
    a.reboot()
    group.run(LONG)
    assert not a.timer.running and not group.reset and a.lease.revoked_boot
    a.change(revoked_boot="")
    group.run(10)
    assert a.lease.armed and a.lease.boot_id == a.boot_id and a.timer.running


def test_a_witness_passes_on_the_revocation_even_after_a_restart_in_an_outage():
    group = Group(3)
    a, b, c = group
    group.cut_off(a)
    assert group.collect(a, b, c) == {"b", "c"}
    group.set_api(Trouble.UNREACHABLE)
    b.start()
    c.start()
    a.side = 0
    group.run(5)
    assert group.reset == ["a"]


def test_a_witness_acknowledges_only_what_is_on_its_disk():
    group = Group(3)
    a, b, c = group
    b.disk_fails = True
    assert group.collect(a, b, c) == {"c"}


def test_agents_that_crash_in_an_outage_and_restart_reset_nobody():
    group = Group(3)
    group.set_api(Trouble.UNREACHABLE)
    for host in group:
        host.crash()
    group.run(TIMEOUT / 2)
    for host in group:
        host.start()
    group.run(LONG)
    assert not group.reset


@pytest.mark.parametrize("reachable", ["abc", "ade"])
@pytest.mark.parametrize("restart", [False, True])
def test_while_a_group_changes_proof_needs_half_of_both_lists(reachable, restart):
    group = Group(5, hold="not yet")
    group.assign("abc")
    group.run(10)
    a = group.hosts["a"]
    a.loses_replies = True
    group.assign("ade")
    group.run(10)
    assert a.lease.witnesses == ("d", "e") and a.api
    group.run(LONG)
    assert not group.reset
    if restart:
        a.start()
    for name in reachable:
        group.hosts[name].side = "apart"
    group.run(LONG)
    assert group.reset == ["a"]


def test_an_agent_keeps_its_old_witnesses_until_the_new_ones_answer():
    group = Group(5, hold="not yet")
    group.assign("abc")
    group.run(10)
    group.hosts["d"].side = group.hosts["e"].side = "apart"
    group.assign("ade")
    group.run(10)
    assert group.hosts["a"].lease.armed and group.hosts["a"].lease.witnesses == ("b", "c")


def test_a_hold_disarms_only_after_that_is_recorded():
    group = Group(3)
    a = group.hosts["a"]
    group.assign("abc", hold="its node is in maintenance")
    a.loses_replies = True
    group.run(LONG)
    assert a.timer.running
    a.loses_replies, a.api = False, None
    group.run(10)
    assert not a.timer.running and a.lease.refusal == "its node is in maintenance" and not group.reset


def test_a_clean_stop_is_recorded_and_disarms():
    group = Group(3)
    a = group.hosts["a"]
    a.terminate()
    group.run(1)
    assert a.agent is None and not a.timer.running and not a.lease.armed and a.lease.report.stopped


def test_an_agent_that_cannot_record_its_stop_goes_on_feeding():
    group = Group(3)
    a = group.hosts["a"]
    a.api = Trouble.UNREACHABLE
    a.terminate()
    group.run(LONG)
    assert a.agent and a.timer.running and not group.reset
    a.api = None
    group.run(2)
    assert a.agent is None and not a.timer.running


def test_a_stop_does_not_get_a_revoked_agent_off():
    group = Group(3)
    a = group.hosts["a"]
    a.change(revoked_boot=a.boot_id)
    a.terminate()
    group.run(LONG)
    assert group.reset == ["a"]


@pytest.mark.parametrize("order", list(itertools.permutations(["leases", "rights", "agents"])), ids="-".join)
def test_a_slow_uninstall_in_any_order_resets_nobody(order):
    group = Group(3)
    for part, host in itertools.product(order, group):
        if part == "leases":
            host.lease = None
        elif part == "rights":
            host.api = TURNED_AWAY
        else:
            host.terminate()
        group.run(ISOLATION + TIMEOUT + 5)
    assert not group.reset and not any(host.agent or host.timer.running for host in group)


@pytest.mark.parametrize("guarded_again", [False, True])
def test_witnesses_acknowledge_nothing_of_an_agent_while_it_is_disarmed_without_a_record(guarded_again):
    group = Group(3)
    a, b, c = group
    a.api = TURNED_AWAY
    a.terminate()
    group.run(2)
    assert a.lease.armed and not a.timer.running
    b.start()
    if guarded_again:
        a.start()
    group.run(10)
    assert a.timer.running == guarded_again
    assert group.collect(a, b, c) == ({"b", "c"} if guarded_again else set())


def test_an_agent_disarms_without_a_record_only_once_its_disk_says_so():
    group = Group(3)
    a = group.hosts["a"]
    a.api, a.disk_fails = TURNED_AWAY, True
    a.terminate()
    group.run(LONG)
    assert a.agent and a.timer.running and not group.reset
    a.disk_fails = False
    group.run(2)
    assert a.agent is None and not a.timer.running and a.disk.unguarded_boot == a.boot_id


@pytest.mark.parametrize("disk_fails", [False, True])
def test_a_revoked_agent_that_was_turned_away_resets_after_its_restart(disk_fails):
    group = Group(3)
    a = group.hosts["a"]
    a.api, a.disk_fails = TURNED_AWAY, disk_fails
    a.terminate()
    group.run(5)
    a.change(revoked_boot=a.boot_id)
    a.api = None
    a.start()
    group.run(TIMEOUT + 1)
    assert group.reset == ["a"]


def test_a_watchdog_that_opens_as_its_agent_leaves_is_still_noted_as_disarmed():
    group = Group(3)
    a = group.hosts["a"]
    a.api = TURNED_AWAY
    a.terminate()
    a.disk_fails = True
    group.run(1)
    a.do(a.agent.watchdog_changed, WatchdogState(a.agent.order.epoch, True, TIMEOUT, "hardware"))
    a.disk_fails = False
    group.run(2)
    assert not a.timer.running and a.disk.unguarded_boot == a.boot_id


@pytest.mark.parametrize("asked_again", [False, True])
def test_a_witness_that_vouched_in_advance_acknowledges_only_once_that_is_given_up(asked_again):
    group = Group(3)
    a, b, _ = group
    b.api = TURNED_AWAY
    b.terminate()
    group.run(2)
    b.side = a.side if asked_again else "apart"
    b.start()
    group.run(5)
    assert group.collect(a, b) == ({"b"} if asked_again else set())


def test_an_agent_that_refuses_its_device_says_why_and_serves_as_a_witness():
    group = Group(3, hold="not yet")
    a, b, c = group
    a.timer.refusal = b.timer.refusal = "it has nowayout set"
    group.assign("abc")
    group.run(10)
    assert (a.lease.armed, a.lease.refusal, c.lease.armed) == (False, "it has nowayout set", True)
    group.set_api(Trouble.UNREACHABLE)
    group.run(LONG)
    assert not group.reset


def test_an_agent_whose_disk_fails_does_not_arm():
    group = Group(3, hold="not yet")
    a = group.hosts["a"]
    a.disk_fails = True
    group.assign("abc")
    group.run(10)
    assert (a.lease.armed, a.lease.refusal, a.timer.running) == (False, "its disk is full", False)


def test_keys_rotate_to_the_one_that_was_published_when_the_controllers_do():
    group = Group(3)
    a = group.hosts["a"]
    before = a.lease.report.keys
    group.assign("abc", controller_keys=("two",))
    group.run(10)
    assert a.lease.report.keys[0] == before[1] and a.lease.report.keys[1] not in before and a.lease.armed


def test_witnesses_tell_the_controller_of_a_member_that_goes_quiet_but_not_of_an_outage():
    group = Group(3)
    a, b, c = group
    for host in group:
        group.poll(host)
    group.statuses.clear()
    group.set_api(Trouble.UNREACHABLE)
    group.run(ISOLATION)
    assert not group.statuses
    a.crash()
    group.run(1.5)
    told = {(name, status.sighting.node, status.sighting.missing) for name, status in group.statuses}
    assert told == {(b.name, "a", True), (c.name, "a", True)}


def test_witnesses_tell_the_controller_of_a_member_that_has_lost_the_api():
    group = Group(3)
    a, b, _ = group
    group.poll(b)
    a.api = Trouble.UNREACHABLE
    group.run(ISOLATION)
    sighting = group.statuses[-1][1].sighting
    assert (sighting.node, sighting.missing) == ("a", False) and sighting.api_lost_for > ISOLATION / 2
