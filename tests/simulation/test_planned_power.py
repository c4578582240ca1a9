"""Reboots, power-offs and drills: what each may send and when, and what it says when a device or watchdog fails it."""

import pytest

from fencing.api import keys
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Meta
from fencing.api.planned_power import WATCHDOG
from simulation import roll_faults
from simulation.model import pauses, rolls
from simulation.model.network import API, OUTSIDE
from simulation.story import Story


def said(story, name="n2"):
    return story.api.get(NodeLifecycle, name).status


def finish(story, roll, within=300):
    """Runs until the roll has finished or failed, with no operator's help, and says which."""
    for _ in range(within):
        story.run(1)
        rolled = next(
            each for each in story.api.get(NodeMaintenance, roll).status.conditions if each.type == keys.ROLLED
        )
        if rolled.reason in ("Finished", "Failed"):
            break
    return rolled.reason


def boots(story):
    return [int(each.boot.id.rpartition("-")[2]) if each.boot else None for each in story.machines.values()]


def sent(story, words):
    return sum(words in line for line in story.trace.lines())


def most_down_at_once(story):
    counts = []
    story.stopped.append(lambda _: counts.append(sum(not each.well for each in story.machines.values())))
    return lambda: max(counts)


# Reboots


@pytest.mark.parametrize(("limit", "most"), [(None, 1), (2, 2), ("40%", 2)])
def test_a_roll_reboots_each_node_once_and_keeps_to_its_limit_across_leaders(limit, most):
    story = Story(nodes=5)
    down, roll = most_down_at_once(story), rolls.begin(story, "Reboot", max_unavailable=limit)
    story.until("is off")
    story.the_leader.crash()
    story.restart_controllers()
    assert finish(story, roll) == "Finished"
    assert boots(story) == [2] * 5 and down() == most and not story.api.all(NodeFence)


def test_a_node_that_does_not_come_back_keeps_its_place_and_is_not_fenced():
    story = Story()
    story.machines["n1"].fails_to_boot = True
    rolls.begin(story, "Reboot")
    story.run(300)
    assert said(story, "n1").reason == "NotBack" and boots(story) == [2, 1, 1] and not story.api.all(NodeFence)


def test_a_node_whose_heartbeat_went_late_in_its_reboot_is_back_once_it_beats():
    story = Story(monitor_grace=100)
    roll = rolls.begin(story, "Reboot", "n2")
    story.until("is off")
    story.machines["n2"].fails_to_boot = True
    story.run(30)
    story.machines["n2"].fails_to_boot = False
    story.machines["n2"].reset()
    story.machines["n2"].stuck_until = story.now + 15  # so its Node is Ready well before its first heartbeat
    assert finish(story, roll, within=30) == "Finished"


def test_the_power_is_cut_only_after_the_timeout_and_no_on_overtakes_a_late_off():
    story = Story(device_timeout=12)
    story.machines["n2"].ignores_shutdown = True
    story.devices["n2-bmc"].fail("laggy", 9)
    roll = rolls.begin(story, "Reboot", "n2", shutdown_timeout="30s")
    story.until("sends Off")
    assert story.now > 30 and finish(story, roll) == "Finished"
    assert story.trace.shows("CuttingPower", "Settling", "sends On", "its power was cut")
    story.run(60)
    assert boots(story) == [1, 2, 1]


def test_a_new_boot_is_not_cut_for_the_shutdown_that_the_old_one_ignored():
    story = Story()
    story.machines["n2"].ignores_shutdown = True
    roll = rolls.begin(story, "Reboot", "n2", shutdown_timeout="30s")
    story.run(10)
    story.machines["n2"].reset()
    assert finish(story, roll) == "Finished" and boots(story) == [1, 2, 1] and not sent(story, "sends Off")


def test_a_device_of_another_machine_stops_nothing():
    story = Story()
    story.devices["n2-bmc"].miswire(story.machines["n3"])
    rolls.begin(story, "Reboot", "n2")
    story.run(200)
    assert boots(story) == [1, 1, 1] and said(story).power.active


@pytest.mark.parametrize("then", ["Reboot", "Drill"])
def test_the_leaders_own_node_waits_for_a_standby(then):
    story = Story(controllers=("n2",))
    roll = rolls.begin(story, then, "n2")
    story.run(100)
    assert boots(story) == [1, 1, 1] and "The leader runs on n2" in said(story).message
    story.start_controller(OUTSIDE)
    assert finish(story, roll) == "Finished" and boots(story) == [1, 2, 1]


# False Offs


def read_off_falsely(then):
    story = Story()
    story.machines["n2"].ignores_shutdown = True
    story.devices["n2-bmc"].fail("feigns off")
    roll = rolls.begin(story, then, "n2")
    story.until("sends Off")
    return story, roll


def test_a_reboot_after_a_false_off_says_so_and_waits_for_an_admin():
    story, roll = read_off_falsely("Reboot")
    story.until("NotStopped", within=60)
    story.run(5)
    assert said(story).reason == "AwaitingReboot"
    story.machines["n2"].reset()
    assert finish(story, roll) == "Finished"


def test_a_reboot_that_is_withdrawn_after_a_false_off_lets_its_node_go():
    story, roll = read_off_falsely("Reboot")
    story.until("Booting")
    story.admin.advance(roll, "Complete")
    story.run(30)
    assert not story.node("n2").spec.unschedulable and boots(story) == [1, 1, 1]


def test_a_new_leader_switches_on_the_machine_of_a_reboot_that_was_withdrawn_long_ago():
    story = Story()
    roll = rolls.begin(story, "Reboot", "n2")
    story.until("power=ShuttingDown")
    story.the_leader.crash()
    story.admin.advance(roll, "Complete")
    story.run(60)
    story.restart_controllers()
    story.run(60)
    assert boots(story) == [1, 2, 1] and not story.node("n2").spec.unschedulable


@pytest.mark.parametrize("obeys", [True, False])
def test_a_withdrawn_reboot_whose_device_is_silent_ends_once_the_machine_is_known_to_run(obeys):
    story = Story()
    story.machines["n2"].ignores_shutdown = not obeys
    roll = rolls.begin(story, "Reboot", "n2")
    story.until("power=ShuttingDown")
    story.devices["n2-bmc"].fail("dead")
    story.admin.advance(roll, "Complete")
    story.run(60)
    assert story.node("n2").spec.unschedulable == obeys
    story.devices["n2-bmc"].fail("")
    story.run(60)
    assert boots(story) == [1, 2 if obeys else 1, 1] and not story.node("n2").spec.unschedulable


@pytest.mark.parametrize(("then", "step"), [("PowerOff", "power=Off"), ("Reboot", "power=ShuttingDown")])
def test_the_on_of_planned_work_stays_owed_while_its_device_reads_on_at_another_address(then, step):
    story = Story(nodes=5, wiring="anonymous bmc")
    roll = rolls.begin(story, then, "n2")
    story.until(step)
    story.readdress(story.devices["n1-bmc"], story.devices["n3-bmc"])
    story.readdress(story.devices["n2-bmc"], story.devices["n1-bmc"])
    story.admin.advance(roll, "Complete")
    story.run(120)
    assert boots(story) == [1, None, 1, 1, 1] and "another address" in said(story).message
    story.readdress(story.devices["n2-bmc"], story.devices["n2-bmc"])
    story.run(60)
    assert boots(story) == [1, 2, 1, 1, 1] and not story.node("n2").spec.unschedulable


@pytest.mark.parametrize(("then", "step"), [("PowerOff", "power=Off"), ("Reboot", "power=ShuttingDown")])
def test_the_on_of_planned_work_stays_owed_while_its_device_is_deleted(then, step):
    story = Story()
    roll = rolls.begin(story, then, "n2")
    story.until(step)
    spec = story.api.get(FenceDevice, "n2-bmc").spec
    story.admin.delete_all(FenceDevice, "n2-bmc")
    story.run(1)
    story.admin.advance(roll, "Complete")
    story.run(120)
    assert said(story).reason == "NoDevice"
    story.api.create(FenceDevice(Meta("n2-bmc"), spec), "admin")
    story.run(60)
    assert boots(story) == [1, 2, 1] and not story.node("n2").spec.unschedulable


def test_a_device_that_is_given_another_address_as_its_node_shuts_down_cuts_nothing():
    story = Story(nodes=5, wiring="anonymous bmc")
    rolls.begin(story, "Reboot", "n2", shutdown_timeout="10m")
    story.until("power=ShuttingDown")
    story.readdress(story.devices["n1-bmc"], story.devices["n3-bmc"])
    story.readdress(story.devices["n2-bmc"], story.devices["n1-bmc"])
    story.run(700)
    assert boots(story) == [1, None, 1, 1, 1] and "another address" in said(story).message
    story.readdress(story.devices["n2-bmc"], story.devices["n2-bmc"])
    story.run(60)
    assert boots(story) == [1, 2, 1, 1, 1]


def test_a_cut_that_is_withdrawn_lets_a_running_node_go_though_its_device_is_silent():
    story = Story()
    story.machines["n2"].ignores_shutdown = True
    roll = rolls.begin(story, "Reboot", "n2")
    story.until("power=ShuttingDown")
    story.devices["n2-bmc"].fail("dead")
    story.until("power=Cutting")
    story.admin.advance(roll, "Complete")
    story.run(600)
    assert boots(story) == [1, 1, 1] and not story.node("n2").spec.unschedulable


def test_a_shutdown_that_reaches_a_boot_which_its_node_shows_only_later_is_followed_by_an_on():
    story = Story(pods=())
    story.machines["n2"].longest_shutdown = 8
    mend = story.network.cut(("n2", API))
    story.machines["n2"].reset()
    story.run(6)
    rolls.begin(story, "Reboot", "n2", shutdown_timeout="1m")
    story.until("power=ShuttingDown")
    mend()
    story.run(90)
    assert story.trace.shows("sends a shutdown", "boot n2-boot-2", "n2           is off", "sends On")
    assert boots(story) == [1, 3, 1] and not story.node("n2").spec.unschedulable


def test_a_cut_that_lands_late_is_noticed_while_a_fence_waits_for_the_machine_to_start():
    story = Story()
    story.machines["n2"].ignores_shutdown = True
    rolls.begin(story, "Reboot", "n2")
    story.until("power=ShuttingDown")
    story.devices["n2-bmc"].fail("deaf")
    story.until("could not be cut")
    story.devices["n2-bmc"].fail("")
    story.machines["n2"].lose_power()
    story.admin.confirm("n2")
    story.until("Recovered", within=60)
    assert boots(story) == [1, 2, 1]


def test_a_machine_that_runs_on_after_a_false_off_is_not_called_off():
    story, _ = read_off_falsely("PowerOff")
    story.run(40)
    assert said(story).reason == "NotStopped" and "still runs" in said(story).message
    story.machines["n2"].lose_power()
    story.run(40)
    assert said(story).reason == "Off"


def test_a_machine_that_someone_has_started_again_is_not_called_off():
    story = Story()
    rolls.begin(story, "PowerOff", "n2")
    story.until("n2 is off")
    story.machines["n2"].switch_on()
    story.run(100)
    assert said(story).reason == "StartedAgain" and boots(story) == [1, 2, 1]


def test_a_machine_that_was_switched_off_gets_its_on_though_its_maintenance_and_its_leader_are_gone():
    story = Story()
    roll = rolls.begin(story, "PowerOff", "n2")
    story.run(300)
    assert boots(story) == [1, None, 1] and not story.api.all(NodeFence)
    story.the_leader.crash()
    story.admin.delete_all(NodeMaintenance, roll)
    story.restart_controllers()
    story.run(60)
    assert boots(story) == [1, 2, 1] and not story.node("n2").spec.unschedulable


def test_a_machine_that_an_admin_confirms_off_in_its_maintenance_still_gets_its_on():
    story = Story()
    roll = rolls.begin(story, "PowerOff", "n2")
    story.until("n2 is off")
    story.admin.confirm("n2")
    story.run(60)
    assert boots(story) == [1, None, 1] and story.admin.active_fence("n2").status.phase == "Released"
    story.admin.advance(roll, "Complete")
    story.run(60)
    assert boots(story) == [1, 2, 1] and not story.unfinished and not story.node("n2").spec.unschedulable


# Quorum


@pytest.mark.parametrize("works", [("Reboot",) * 3, ("Drill",) * 3, ("Drill", "Reboot", "Drill")])
def test_separate_maintenances_take_the_control_plane_one_node_at_a_time(works):
    story = Story(control_plane=3)
    story.run(15)
    down = most_down_at_once(story)
    begun = [rolls.begin(story, then, name) for then, name in zip(works, story.machines, strict=True)]
    assert [finish(story, roll) for roll in begun] == ["Finished"] * 3 and down() == 1


def test_a_drill_waits_while_an_admin_is_invited_to_reboot_another_control_plane_node():
    story = Story(control_plane=3, wiring_of={"n1": "none"})
    rolls.begin(story, "Reboot", "n1")
    story.until("AwaitingReboot")
    roll = rolls.begin(story, "Drill", "n2")
    story.run(100)
    assert boots(story) == [1, 1, 1] and said(story).reason == "Quorum"
    story.machines["n1"].reset()
    assert finish(story, roll) == "Finished"


def test_no_admin_is_invited_to_reboot_a_control_plane_node_while_the_drill_of_another_is_about_to_start():
    story = Story(control_plane=3, wiring_of={"n1": "none"}, controllers=("n2",))
    story.run(15)
    rolls.begin(story, "Drill", "n2")
    story.until("The leader runs on n2")
    rolls.begin(story, "Reboot", "n1")
    story.run(60)
    assert said(story, "n1").reason == "Quorum"


# Drills


def test_a_drill_gives_way_to_a_fence_that_waits_for_its_maintenance():
    story = Story()
    holder = story.admin.maintain("n2")
    story.until("is drained")
    story.admin.fence("n2")
    story.run(5)
    roll = rolls.begin(story, "Drill", "n2")
    story.admin.advance(holder, "Complete")
    assert finish(story, roll, within=30) == "Failed" and "asks for a real fence" in said(story).message
    story.admin.advance(roll, "Complete")
    story.until("Recovered")


def test_a_drill_of_one_level_tries_no_other_path_and_stops_the_roll():
    story = Story(wiring="bmc, then pdus", agents=True)
    story.devices["n1-bmc"].fail("deaf")
    assert finish(story, rolls.begin(story, "Drill", through="1")) == "Failed"
    story.run(30)
    assert boots(story) == [1, 1, 1] and story.node("n1").spec.unschedulable
    assert [(each.device, bool(each.failure)) for each in said(story, "n1").drills] == [("n1-bmc", True)]


def test_a_drill_that_falls_back_names_what_failed():
    story = Story(wiring="bmc, then pdus")
    story.devices["n2-bmc"].fail("deaf")
    assert finish(story, rolls.begin(story, "Drill", "n2")) == "Finished"
    assert story.trace.shows("That was a fallback: n2-bmc")
    assert [(each.device, bool(each.proven)) for each in said(story).drills] == [
        ("n2-bmc", False),
        ("n2-pdu-a", True),
        ("n2-pdu-b", True),
    ]


def test_a_drill_does_not_pass_on_a_false_off():
    story = Story()
    story.devices["n2-bmc"].fail("feigns off")
    assert finish(story, rolls.begin(story, "Drill", "n2")) == "Failed"
    assert boots(story) == [1, 1, 1] and not any(each.proven for each in said(story).drills)


def test_a_failed_drill_does_not_vouch_for_a_machine_that_its_off_may_have_stopped():
    story = Story()
    story.devices["n2-bmc"].fail("says on")
    assert finish(story, rolls.begin(story, "Drill", "n2")) == "Failed"
    assert boots(story) == [1, None, 1] and "may have lost its power" in said(story).message


def test_a_watchdog_can_be_drilled_in_a_pause():
    story = Story(agents=True, wiring="none")
    pauses.begin(story, 3600)
    story.run(15)
    assert finish(story, rolls.begin(story, "Drill", "n2", through=WATCHDOG)) == "Finished"
    assert boots(story) == [1, 2, 1]


def failed_watchdog_drill():
    story = Story(agents=True, wiring="none")
    story.agents["n2"].watchdog.stuck = lambda: story.machines["n2"].boot.id == "n2-boot-1"
    roll = rolls.begin(story, "Drill", "n2", through=WATCHDOG)
    assert finish(story, roll) == "Failed" and story.node("n2").spec.unschedulable
    story.machines["n2"].reset()
    story.run(15)
    story.admin.advance(roll, "Complete")
    story.run(15)
    return story


def hang_for_good(story):
    story.machines["n2"].fails_to_boot = True
    story.machines["n2"].hang()
    story.admin.fence("n2")
    story.run(100)
    return story.admin.active_fence("n2").status


def test_a_watchdog_that_failed_its_drill_gives_no_proof():
    status = hang_for_good(failed_watchdog_drill())
    assert status.proof is None and "failed its last drill" in status.message


def test_a_watchdog_gives_proof_again_once_it_has_passed_a_drill():
    story = failed_watchdog_drill()
    assert finish(story, rolls.begin(story, "Drill", "n2", through=WATCHDOG)) == "Finished"
    story.run(15)
    assert hang_for_good(story).proof.kind == "WatchdogDeadline"


def test_a_reboot_before_the_revocation_does_not_pass_the_watchdog():
    story = Story(agents=True, wiring="none")
    roll = rolls.begin(story, "Drill", "n2", through=WATCHDOG)
    story.until("fencingrequired:NoExecute")
    story.the_leader.crash()
    story.machines["n2"].reset()
    story.restart_controllers()
    assert finish(story, roll) == "Failed"
    assert not any(each.proven for each in said(story).drills)


@pytest.mark.parametrize("seed", range(12))
def test_a_drill_does_not_act_on_a_pod_that_the_drain_has_yet_to_judge(seed):
    """The rules fail the story if it does."""
    story = Story(seed, latency=0.1)
    roll = rolls.begin(story, "Drill", "n2")
    story.until("Fencing/Fencing")
    roll_faults.drained_node_is_uncordoned(story, "n2")
    assert finish(story, roll) in ("Finished", "Failed")
