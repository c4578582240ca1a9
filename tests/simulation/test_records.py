"""What a fence, a dry run and a reboot leave on record."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from fencing.api import times
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.policy import PolicySpec
from fencing_drivers import EventLog
from simulation.model import inquiries
from simulation.model.setup import BRISK
from simulation.story import Story

DRY_RUN = PolicySpec(triggers=BRISK, dry_run=True)


def status(story):
    (fence,) = story.api.all(NodeFence).values()
    return fence.status


def incidents(story, name="n2"):
    return story.api.all(NodeLifecycle)[name].status.incidents


def test_the_log_is_read_after_the_on_and_only_its_new_entries_are_kept():
    story = Story(speed="ordinary", device_timeout=30)
    machine = story.machines["n2"]
    machine.log.append((story.now, "last week's trouble"))
    story.run(30)
    machine.log.append((story.now, "OS Critical Stop"))
    machine.hang()
    story.until("its log is read")
    assert [each.state for each in status(story).commands] == ["On"]
    story.recover()
    assert [(each.source, each.message) for each in status(story).evidence] == [("n2-bmc", "OS Critical Stop")]
    assert str(story.trace).count("its log is read") == 1


def test_a_bmc_that_died_with_its_machine_is_asked_again_once_the_node_is_back():
    story = Story(wiring="bmc, then pdus")
    machine = story.machines["n2"]
    machine.log.append((story.now, "AC lost"))
    machine.switch("a", False), machine.switch("b", False)
    story.until("Released")
    story.run(60)
    assert {each.device: each.result for each in status(story).logs_read}["n2-bmc"] == "Failed"
    machine.switch_on()
    story.recover()
    story.run(30)
    assert [each.message for each in status(story).evidence] == ["AC lost"]


def test_a_flood_of_events_keeps_its_start_and_its_end():
    story = Story()
    story.machines["n2"].log += [(story.now, f"e{number}") for number in range(100)]
    story.machines["n2"].hang()
    story.until("its log is read")
    story.run(5)
    assert [each.message for each in status(story).evidence] == [f"e{n}" for n in (*range(24), *range(92, 100))]


def test_a_hung_kubelet_and_a_hung_kernel_differ_even_with_no_agent():
    for strike, answer in (("stop_kubelet", "Answered"), ("hang", "Silent")):
        story = Story()
        getattr(story.machines["n2"], strike)()
        story.until("Recovered")
        seen = status(story).symptoms
        assert (seen.kernel, seen.agent, seen.power, seen.heartbeat_late) == (answer, None, "On", True)
        assert [(each.type, each.status) for each in seen.conditions] == [("Ready", "Unknown")]


def test_a_level_that_failed_stays_on_record_once():
    story = Story(wiring="bmc, then pdus")
    story.devices["n2-bmc"].fail("dead")
    story.machines["n2"].hang()
    story.until("Released")
    assert [(each.method, each.reason) for each in status(story).failures] == [("Device", "Unreachable")]
    assert "n2-bmc" in status(story).failures[0].message


def test_the_released_pods_outlive_a_leader_that_dies_just_after_deleting_them():
    story = Story()
    story.machines["n2"].hang()
    story.until("Pod db-n2: gone")
    story.the_leader.crash()
    story.restart_controllers()
    story.recover()
    released = status(story).released_pods
    assert released.count == 1 and released.names[0].endswith("/db-n2")
    assert not incidents(story)


def test_a_dry_run_leaves_one_verdict_for_each_illness_whoever_leads():
    story = Story(policy=DRY_RUN)
    machine = story.machines["n2"]
    machine.stop_kubelet()
    story.run(90)
    story.the_leader.crash()
    story.restart_controllers()
    story.run(90)
    machine.start_kubelet()
    story.run(30)
    (first,) = incidents(story)
    assert first.kind == "WouldFence" and "Ready=Unknown" in first.message and "healthy again" in first.message
    machine.stop_kubelet()
    story.run(90)
    assert len(incidents(story)) == 2 and not story.api.all(NodeFence)


def test_a_node_that_recovers_within_the_wait_leaves_no_verdict():
    story = Story(policy=replace(DRY_RUN, triggers=replace(BRISK, conditions=PolicySpec().triggers.conditions)))
    story.machines["n2"].stop_kubelet()
    story.until("FencingTriaged")
    story.machines["n2"].start_kubelet()
    story.run(400)
    assert not incidents(story)


def test_a_reboot_that_came_before_any_fence_is_explained_by_its_own_part_of_the_log():
    story = Story(policy=PolicySpec())
    machine = story.machines["n2"]
    machine.log.append((story.now, "Memory: correctable error"))
    story.run(60)
    machine.log.append((story.now, "OS Critical Stop"))
    machine.hang()
    story.run(40)
    machine.reset()
    story.run(40)
    machine.log.append((story.now, "Watchdog: hard reset"))
    machine.reset()
    story.run(40)
    story.the_leader.crash()
    story.restart_controllers()
    story.run(40)
    crash, reset = (each.message for each in incidents(story))
    assert 'Its kernel crashed: n2-bmc logged "OS Critical Stop"' in crash and "port did not answer" in crash
    assert reset.endswith('Likely cause: Its watchdog was not fed: n2-bmc logged "Watchdog: hard reset".')
    assert "Memory" not in crash and str(story.trace).count("its log is read") == 2 and not story.api.all(NodeFence)


def test_a_log_that_never_answers_delays_no_step_of_this_fence_or_the_next(monkeypatch):
    def steps_with(log):
        monkeypatch.setattr(inquiries, "read_log", lambda base, device, step: asked.append(step) or log)
        story = Story(speed="ordinary", device_timeout=30)
        for _ in range(2):
            story.machines["n2"].hang()
            story.until("Recovered")
        return [[(x.name, x.time) for x in fence.status.steps] for fence in story.api.all(NodeFence).values()]

    asked = []
    hanging = steps_with((1e6, EventLog(error="no answer")))
    assert asked and len(hanging) == 2
    for slow, quick in zip(hanging, steps_with((0.0, EventLog())), strict=True):
        assert [name for name, _ in slow] == [name for name, _ in quick]
        assert lengths(slow) == pytest.approx(lengths(quick), abs=1)  # the latencies are random


def lengths(steps):
    """How long each step took, but for the machine's boot, whose length is random."""
    taken = {name: times.parse(end) - times.parse(start) for (_, start), (name, end) in pairwise(steps)}
    del taken["Rejoining"]
    return taken


def test_the_newest_twenty_unplanned_reboots_are_kept_even_one_that_no_controller_saw():
    story = Story(policy=None)
    story.the_leader.crash()
    story.machines["n2"].reset()
    story.run(20)
    story.restart_controllers()
    story.run(20)
    (first,) = incidents(story)
    assert first.kind == "UnplannedReboot"
    for _ in range(20):
        story.machines["n2"].reset()
        story.run(15)
    assert len(incidents(story)) == 20 and first not in incidents(story) and not incidents(story, "n1")
