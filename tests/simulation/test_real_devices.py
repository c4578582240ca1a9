"""Devices that are slow, late, shared or wrongly addressed. The simulation's own checks run throughout."""

import hashlib

import pytest
from msgspec.structs import replace

from fencing.api.device import DeviceStatus, FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.policy import PolicySpec, Triggers
from fencing.controller.core.health import device_checks
from fencing.controller.core.runtime.steps import Operate
from simulation.model import rolls
from simulation.model.network import OUTSIDE
from simulation.story import Story


def device(story, name):
    return story.api.get(FenceDevice, name)


def edit(story, name, **spec):
    story.api.update(replace(device(story, name), spec=replace(device(story, name).spec, **spec)), "admin")


def said(story, name):
    return " ".join(problem.message for problem in device(story, name).status.problems)


def fence_message(story):
    return next(iter(story.api.all(NodeFence).values())).status.message


def operations(story):
    """A list that gains the time and the step of each operation on a device."""
    record = []
    story.decided.append(lambda _, job: isinstance(job.step, Operate) and record.append((story.now, job.step)))
    return record


# Rule 5: a device with no UUID must have read On


def test_an_outlet_that_has_only_ever_read_off_is_no_proof():
    story = Story(wiring="anonymous bmc", unwired=("n2-bmc",))
    assert "no proof until it has read On" in said(story, "n2-bmc")
    story.network.isolate("n2")
    story.run(200)
    assert "has not read On while n2 was alive" in fence_message(story) and "fencing confirm n2" in fence_message(story)
    assert not story.trace.shows("Fenced/")


def test_an_on_that_is_first_read_after_the_node_fell_silent_earns_no_trust():
    story = Story(wiring="anonymous bmc", policy=None)
    story.machines["n2"].hang()
    story.run(30)
    edit(story, "n2-bmc", options={"plug": "7"})
    story.run(5)
    assert "has not read On while n2 was alive" in said(story, "n2-bmc")
    story.admin.fence("n2")
    story.run(100)
    assert story.trace.shows("sends Off", "NeverSeenOn") and not story.trace.shows("Fenced/")
    story.admin.confirm("n2")
    story.until("Recovered")
    story.run(5)
    assert said(story, "n2-bmc") == ""


@pytest.mark.parametrize("change", [{}, {"timeout": "7s", "secret_name": "other"}])
def test_trust_outlives_the_leader_and_edits_that_leave_the_target_as_it_is(change):
    story = Story(wiring="anonymous bmc", policy=None, controllers=(OUTSIDE, OUTSIDE))
    story.machines["n2"].lose_power()
    story.the_leader.crash()
    story.run(40)
    edit(story, "n2-bmc", **change)
    story.admin.fence("n2")
    story.until("Released/")


def test_a_fence_keeps_the_trust_of_what_it_switched_though_the_devices_status_is_lost():
    story = Story(wiring="anonymous bmc", controllers=(OUTSIDE, OUTSIDE))
    story.admin.fence("n2")
    story.until("AwaitingSilence")
    story.the_leader.crash()
    story.api.put(device(story, "n2-bmc"), replace(device(story, "n2-bmc"), status=DeviceStatus()), "")
    story.until("Released/")
    (fence,) = story.api.all(NodeFence).values()
    assert [(each.device, each.address) for each in fence.status.trusted] == [("n2-bmc", "model://n2-bmc")]


def test_what_release_1_saw_of_a_device_still_counts():
    story = Story(wiring="anonymous bmc", policy=None)
    story.the_leader.crash()
    story.machines["n2"].lose_power()
    old = device(story, "n2-bmc")
    seen_on = hashlib.sha256(f"{story.node('n2').uid} {old.uid}/1".encode()).hexdigest()[:10]
    story.api.put(old, replace(old, status=replace(old.status, seen_on=(seen_on,))), "")
    story.run(60)
    story.restart_controllers()
    story.admin.fence("n2")
    story.until("Released/")


# Rule 5: one outlet, two nodes


def test_an_outlet_that_two_nodes_name_is_not_switched_until_one_is_corrected():
    story = Story(wiring="anonymous bmc")
    story.readdress(story.devices["n2-bmc"], story.devices["n1-bmc"])
    story.run(2)
    for name in ("n1-bmc", "n2-bmc"):
        assert "n1-bmc of n1" in said(story, name) and "n2-bmc of n2" in said(story, name)
    story.machines["n1"].hang()
    story.run(100)
    assert story.trace.shows("SharedDevice") and not story.trace.shows("sends Off")
    story.readdress(story.devices["n2-bmc"], story.devices["n2-bmc"])
    story.recover()
    assert said(story, "n1-bmc") == said(story, "n2-bmc") == ""


def test_an_on_that_is_owed_is_sent_to_a_device_that_has_become_shared():
    story = Story()
    story.admin.fence("n1")
    story.until("Released/Released")
    story.readdress(story.devices["n2-bmc"], story.devices["n1-bmc"])
    story.until("Recovered")


def test_two_nodes_that_have_each_others_bmc_are_told_so():
    story = Story()
    story.devices["n1-bmc"].miswire(story.machines["n2"])
    story.devices["n3-bmc"].miswire(story.machines["n2"])
    story.devices["n2-bmc"].miswire(story.machines["n1"])
    story.run(device_checks.PERIOD + 30)
    assert "n1 and n2 have each other's BMC" in said(story, "n1-bmc")
    assert "It is the BMC of n2" in said(story, "n3-bmc")


# Rule 2: several Offs in flight


def test_the_on_waits_for_every_off_that_was_sent():
    story = Story(device_timeout=20)
    story.devices["n2-bmc"].fail("laggy", lateness=15)
    story.admin.fence("n2")
    story.until("Recovered")
    story.run(30)
    assert story.reached["several Offs in flight"] and story.machines["n2"].well
    assert story.trace.count("n2           is off") == 1


def test_deleting_a_device_does_not_settle_the_offs_that_it_was_sent():
    story = Story(device_timeout=30)
    story.devices["n2-bmc"].fail("laggy", lateness=25)
    story.admin.fence("n2")
    story.until("Released/")
    story.admin.delete_all(FenceDevice, "n2-bmc")
    story.machines["n2"].switch_on()
    story.run(100)
    assert story.trace.count("n2           is off") == 2 and story.admin.active_fence("n2")


@pytest.mark.parametrize("change", ["boot", "address"])
def test_an_off_that_waits_for_its_device_is_not_sent_once_the_boot_or_the_address_is_another(change):
    story = Story(device_timeout=120)
    story.machines["n2"].hang()
    story.until("PoweringOff")
    story.devices["n2-bmc"].fail("dead")
    story.run(2)
    if change == "boot":
        story.machines["n2"].reset()
    else:
        story.readdress(story.devices["n2-bmc"], story.devices["n1-bmc"])
    story.run(60)
    story.devices["n2-bmc"].fail("")
    story.run(90)
    assert not story.trace.shows("sends Off")


# Slow devices


def test_two_supplies_of_very_different_speed_give_proof():
    story = Story(wiring="pdus", speed="uneven", device_timeout=45)
    story.run(20)
    story.machines["n2"].hang()
    story.until("Released/", within=200)


def test_a_routine_check_gets_the_whole_of_the_devices_time_out():
    story = Story(device_timeout=60)
    story.devices["n2-bmc"].reply_time = 20
    story.admin.edit_device("n2-bmc")
    story.run(25)
    assert device(story, "n2-bmc").status.observed_generation == 2 and said(story, "n2-bmc") == ""


@pytest.mark.parametrize("seed", range(6))
def test_a_suspect_is_read_ahead_so_that_the_off_follows_the_decision_at_once(seed):
    story = Story(seed, speed="slow", device_timeout=30, agents=True, policy=PolicySpec())
    story.run(20 + 1.7 * seed)
    record, died = operations(story), story.now
    story.machines["n2"].hang()
    story.agents["n2"].watchdog.disarm()
    story.until("sends Off")
    assert record[0][0] < died + 12 and record[0][1].operation == "read"
    assert story.now - story.trace.when("created by Policy") < 0.5


def test_only_so_many_suspects_are_logged_in_to_early(monkeypatch):
    monkeypatch.setattr(device_checks, "EARLY_LOGINS", 2)
    story = Story(nodes=5, policy=PolicySpec(triggers=Triggers(heartbeat_late="60s", conditions=())))
    story.run(12)
    record = operations(story)
    for machine in story.machines.values():
        machine.stop_kubelet()
    story.run(40)
    assert len({step.node for _, step in record}) == 2


# At 3 a.m.


@pytest.mark.parametrize(("fault", "text"), [("dead", "no answer"), ("deaf", "reads On")])
def test_a_devices_status_shows_what_the_fence_has_just_met(fault, text):
    story = Story()
    story.devices["n2-bmc"].fail(fault)
    story.admin.fence("n2")
    story.run(7)
    for _ in range(30):
        story.run(1)
        assert text in said(story, "n2-bmc")
    story.devices["n2-bmc"].fail("")
    story.recover()
    story.run(2)
    assert said(story, "n2-bmc") == ""


def test_rejoin_switches_on_a_machine_that_was_fenced_by_its_watchdog_and_is_off():
    story = Story(agents=True)
    story.devices["n2-bmc"].fail("dead")
    story.machines["n2"].lose_power()
    story.until("AwaitingBoot")
    assert "fencing rejoin n2" in fence_message(story)
    story.devices["n2-bmc"].fail("")
    story.admin.amend("n2", rejoin=True)
    story.until("Recovered", within=60)
    assert story.trace.shows("deadline has passed", "sends On")


# Rule 5: what a device has shown against itself


@pytest.mark.parametrize("other_is_off", [True, False])
def test_a_reading_of_another_machine_is_not_reused_when_the_level_is_tried_again(other_is_off):
    story = Story(nodes=5)
    story.admin.exclude("n3")
    if other_is_off:
        story.machines["n3"].lose_power()
    story.devices["n2-bmc"].miswire(story.machines["n3"])
    story.network.isolate("n2")
    story.run(120)
    assert "belongs to another machine" in fence_message(story)
    assert not story.trace.shows("Fenced/") and not story.trace.shows("PoweringOff")


def is_refused_as_proof(story):
    story.admin.fence("n2")
    story.run(100)
    return "has not read On while n2 was alive" in story.admin.active_fence("n2").status.message


def test_trust_ends_once_the_device_names_another_machine():
    story = Story(nodes=5, policy=None)
    story.machines["n3"].lose_power()
    story.devices["n2-bmc"].miswire(story.machines["n3"])
    story.network.isolate("n2")
    story.run(device_checks.PERIOD + 30)
    edit(story, "n2-bmc", check_identity=False)
    assert is_refused_as_proof(story)


def test_trust_ends_once_a_kubelet_outlives_the_off_though_its_node_is_not_ready():
    story = Story(wiring="anonymous bmc", policy=None)
    story.machines["n2"].turn_unready()
    story.devices["n2-bmc"].fail("says off")
    story.run(device_checks.PERIOD + 90)
    story.network.isolate("n2")
    assert is_refused_as_proof(story)


@pytest.mark.parametrize("released", [False, True])
def test_an_edit_that_ends_the_distrust_of_a_device_does_not_bring_its_trust_back(released):
    story = Story(wiring="anonymous bmc", policy=None)
    story.devices["n2-bmc"].fail("feigns off")
    story.admin.fence("n2", action="PowerOff")
    if released:
        mend = story.network.isolate("n2")
        story.until("Released/")
        mend()
    story.until("ProofVoid")
    story.network.isolate("n2")
    story.run(30)
    edit(story, "n2-bmc", timeout="7s")
    story.run(100)
    assert "has not read On while n2 was alive" in fence_message(story)


@pytest.mark.parametrize("new_leader", [False, True])
def test_the_right_uuid_does_not_make_proof_of_an_off_that_the_kubelet_has_outlived(new_leader):
    story = Story(controllers=(OUTSIDE, OUTSIDE))
    story.devices["n2-bmc"].fail("says off")
    story.run(device_checks.PERIOD + 90)
    story.network.isolate("n2")
    if new_leader:
        story.the_leader.crash()
    story.run(120)
    assert "read Off while n2 was running" in fence_message(story) and not story.trace.shows("Fenced/")
    story.devices["n2-bmc"].fail("")
    story.until("Released/", within=30)


def test_an_off_from_before_the_present_boot_does_not_end_the_trust():
    story = Story(wiring="anonymous bmc")
    story.machines["n2"].lose_power()
    story.until("LeftOff")
    story.machines["n2"].switch_on()
    story.until("Recovered")
    story.run(40)
    story.machines["n2"].lose_power()
    story.admin.edit_device("n2-bmc")
    story.until("Released/")


def test_a_node_with_two_ways_to_its_bmc_is_told_when_another_node_names_it():
    story = Story(wiring="bmc, then pdus")
    story.readdress(story.devices["n1-pdu-a"], story.devices["n1-bmc"])
    story.run(2)
    story.readdress(story.devices["n2-bmc"], story.devices["n1-bmc"])
    story.run(2)
    assert "n2-bmc of n2" in said(story, "n1-bmc")


def test_the_on_is_not_owed_to_another_nodes_outlet_that_the_device_has_been_pointed_at():
    story = Story(nodes=5, wiring="anonymous bmc")
    story.admin.fence("n1", action="PowerOff")
    story.until("LeftOff")
    story.admin.fence("n2")
    story.until("PoweringOn")
    story.devices["n2-bmc"].fail("dead")
    story.readdress(story.devices["n2-bmc"], story.devices["n1-bmc"])
    story.run(60)
    assert (
        not story.trace.shows("sends On") and "switch the same thing" in story.admin.active_fence("n2").status.message
    )
    story.devices["n2-bmc"].fail("")
    story.readdress(story.devices["n2-bmc"], story.devices["n2-bmc"])
    story.until("Recovered", within=60)


def readdressed_before_the_on(story=None):
    """n2 is off, and its device now leads to a machine that runs, which no other device names."""
    story = story or Story(nodes=5, wiring="anonymous bmc")
    story.admin.fence("n2")
    story.until("PoweringOn")
    story.readdress(story.devices["n1-bmc"], story.devices["n3-bmc"])
    story.readdress(story.devices["n2-bmc"], story.devices["n1-bmc"])
    story.devices["n2-bmc"].fail("dead")
    story.run(60)
    story.devices["n2-bmc"].fail("")
    assert not story.machines["n2"].boot
    assert "has been given another address since its Off" in story.admin.active_fence("n2").status.message
    return story


def test_the_on_stays_owed_while_the_device_reads_on_at_another_address():
    story = readdressed_before_the_on()
    story.readdress(story.devices["n2-bmc"], story.devices["n2-bmc"])
    story.until("Recovered", within=60)


def test_a_device_that_has_another_address_keeps_no_node_out_that_is_back():
    story = readdressed_before_the_on()
    story.machines["n2"].switch_on()
    story.until("Recovered", within=60)


def test_the_on_of_a_device_that_had_no_trust_is_not_sent_to_another_nodes_outlet():
    story = Story(nodes=5, wiring="anonymous bmc")
    rolls.begin(story, "PowerOff", "n3")
    story.until("n3 is off")
    story.readdress(story.devices["n2-bmc"], story.devices["n1-bmc"])
    story.machines["n2"].hang()
    story.run(60)
    story.readdress(story.devices["n2-bmc"], story.devices["n2-bmc"])
    story.until("sends Off to n2-bmc")
    story.run(30)
    assert not story.admin.active_fence("n2").status.trusted
    story.readdress(story.devices["n2-bmc"], story.devices["n3-bmc"])
    story.admin.confirm("n2")
    story.run(60)
    assert not story.machines["n3"].boot
    story.readdress(story.devices["n2-bmc"], story.devices["n2-bmc"])
    story.until("Recovered", within=60)


def test_the_on_of_a_node_that_is_gone_is_not_sent_to_another_nodes_outlet():
    story = Story(nodes=5, wiring="anonymous bmc", policy=PolicySpec(release="DeleteNode"))
    rolls.begin(story, "PowerOff", "n3")
    story.until("n3 is off")
    story.admin.fence("n2")
    story.until("PoweringOn")
    story.readdress(story.devices["n2-bmc"], story.devices["n3-bmc"])
    story.devices["n2-bmc"].fail("dead")
    story.run(20)
    story.devices["n2-bmc"].fail("")
    story.run(60)
    assert not story.machines["n3"].boot
    story.readdress(story.devices["n2-bmc"], story.devices["n2-bmc"])
    story.until("Recovered", within=60)
    assert story.machines["n2"].boot


def test_a_uuid_that_two_nodes_report_does_not_settle_an_on_at_another_address():
    story = Story(nodes=5)
    story.machines["n1"].uuid = story.machines["n2"].uuid
    story.admin.delete_node("n1")
    story.machines["n1"].reset()
    story.run(30)
    readdressed_before_the_on(story)
    story.readdress(story.devices["n2-bmc"], story.devices["n2-bmc"])
    story.until("Recovered", within=60)


def test_deleting_the_node_as_its_release_does_not_withdraw_a_proof_that_had_no_uuid():
    story = Story(wiring="anonymous bmc", policy=PolicySpec(release="DeleteNode"))
    story.machines["n2"].hang()
    story.until("Node n2: gone")
    story.run(30)
    assert story.trace.shows("Released/Released", "Recovered") and not story.trace.shows("ProofWithdrawn")
