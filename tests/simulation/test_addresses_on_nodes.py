"""Devices whose address comes from a Node's label or annotation. The simulation's own checks run throughout."""

import pytest

from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.policy import PolicySpec
from fencing.controller.core.runtime.memory import DeviceState
from fencing.controller.core.runtime.steps import Operate
from fencing_drivers import Outcome, Power
from simulation.model import power
from simulation.model.setup import BRISK
from simulation.story import Story


def said(story, name):
    return " ".join(problem.message for problem in story.api.get(FenceDevice, name).status.problems)


def story_with(source, device="n2-bmc", **setup):
    story = Story(**setup)
    story.admin.address_through_node(device, "n2", device, source)
    story.run(5)
    assert said(story, device) == ""
    return story


@pytest.mark.parametrize("source", ["label", "annotation"])
def test_a_node_is_fenced_through_the_address_on_its_node(source):
    story = story_with(source, wiring="anonymous bmc")
    story.machines["n2"].hang()
    story.until("Recovered")
    assert story.trace.shows("sends Off to n2-bmc", "Pod db-n2: gone", "sends On to n2-bmc")


@pytest.mark.parametrize("source", ["label", "annotation"])
def test_the_machine_is_switched_on_again_after_its_node_has_gone_with_the_address(source):
    story = story_with(source, policy=PolicySpec(triggers=BRISK, release="DeleteNode"))
    story.machines["n2"].hang()
    story.until("Node n2: gone")
    story.the_leader.crash()
    story.restart_controllers()
    story.until("sends On to n2-bmc")
    story.run(60)
    assert story.machines["n2"].up


@pytest.mark.parametrize("host", [power.KUBELETS_CHOICE, "n3-bmc"])
def test_a_kubelet_that_edits_its_annotation_breaks_only_its_own_device(host):
    story = story_with("annotation", nodes=5, wiring="anonymous bmc", policy=None)
    story.machines["n2"].annotate_itself("example.com/n2-bmc", host)
    story.admin.fence("n2")
    story.run(60)
    assert "does not match" in said(story, "n2-bmc") and host not in said(story, "n2-bmc")
    assert not story.trace.shows("sends Off") and said(story, "n3-bmc") == ""
    story.admin.fence("n3")
    story.until("Pod db-n3: gone")


def test_trust_does_not_follow_a_label_to_another_outlet():
    story = story_with("label", wiring="anonymous bmc")
    story.network.isolate("n2")
    story.admin.address_through_node("n2-bmc", "n2", power.EMPTY + "n2-bmc")
    story.run(200)
    [fence] = story.api.all(NodeFence).values()
    assert fence.status.reason == "NeverSeenOn" and not story.trace.shows("Fenced/")


def test_a_label_that_names_another_nodes_device_stops_both():
    story = story_with("label", wiring="anonymous bmc", policy=None)
    story.admin.address_through_node("n2-bmc", "n2", "n3-bmc")
    story.admin.fence("n2")
    story.run(60)
    assert all("switch the same thing" in said(story, name) for name in ("n2-bmc", "n3-bmc"))
    assert not story.trace.shows("sends Off")


def test_an_outlet_whose_address_is_missing_still_counts_towards_its_level():
    story = story_with("annotation", "n2-pdu-b", wiring="pdus")
    story.machines["n2"].annotate_itself("example.com/n2-pdu-b", "")
    story.network.isolate("n2")
    story.run(200)
    assert "has no annotation" in said(story, "n2-pdu-b") and not story.trace.shows("Fenced/")


def test_an_off_that_is_still_being_tried_is_withdrawn_when_the_label_changes():
    story = story_with("label", policy=None, speed="slow", device_timeout=20)
    story.admin.fence("n2")
    story.until("PoweringOff")
    story.devices["n2-bmc"].fail("dead")
    story.run(2)
    story.admin.address_through_node("n2-bmc", "n2", power.EMPTY + "n2-bmc")
    story.run(2)
    story.devices["n2-bmc"].fail("")
    story.run(60)
    assert not story.trace.shows("sends Off")


def test_an_off_is_not_settled_by_readings_of_another_address():
    story = story_with("label")
    operations = []
    story.decided.append(lambda _, job: operations.append(job.step) if isinstance(job.step, Operate) else None)
    story.admin.fence("n2")
    story.until("Recovered")
    off = next(each for each in operations if each.operation == "off")
    story.admin.address_through_node("n2-bmc", "n2", "beside-n2-bmc")
    story.run(5)
    elsewhere = [each for each in operations if each.node == "n2"][-1]
    assert elsewhere.edition != off.edition

    state = DeviceState()
    state.take(off, Outcome(Power.ON, sent=True, error="no answer"), 0, 1)
    for now in (2, 3):
        state.take(elsewhere, Outcome(Power.OFF), now, now)
    assert state.off_pending_until == 1 + off.timeout
