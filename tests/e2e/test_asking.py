"""An admin's request, in each of its forms, from the hang to the rejoin."""

import json

import pytest

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.api.objects import Node, VolumeAttachment
from tests.support.decided import wait_decided
from tests.support.fences import (
    ask,
    assert_off_release_on,
    fences_of,
    metric,
    record_switching,
    set_condition,
    steps,
    unmarked,
    wait_phase,
    wait_reason,
)
from tests.support.wait import wait_for

JOURNAL = [
    "Requested",
    "Fencing",
    "PoweringOff",
    "Fenced",
    "Released",
    "PoweringOn",
    "PoweredOn",
    "Rejoining",
    "Recovered",
]


def by_condition(lab, node):
    patch = json.dumps({"status": {"conditions": [{"type": keys.REQUIRED, "status": "True"}]}})
    lab.plane.kubectl("patch", "node", node, "--subresource=status", "-p", patch)


def by_taint(lab, node):
    lab.plane.kubectl("taint", "node", node, f"{keys.REQUIRED_TAINT}:NoSchedule")


def by_command(lab, node):
    done = lab.fencing("node", node, "--wait")
    assert done.returncode == 0, done.stderr


def attached_to(lab, volume):
    attachments = lab.client.list(VolumeAttachment)
    return [each.spec.node_name for each in attachments if each.spec.source.persistent_volume_name == volume]


@pytest.mark.parametrize(
    ("way", "source", "device"),
    [
        (by_condition, "Condition", "ipmi"),
        (by_taint, "Taint", "redfish"),
        (ask, "Admin", "ssh"),
        (by_command, "Admin", "redfish"),
    ],
)
def test_each_way_to_ask_moves_a_stateful_pod_and_its_volume(running_lab, add_node, way, source, device):
    lab = running_lab
    hung, spare = add_node(device=device), add_node()
    name, pod = hung.name, f"db-{hung.name}-0"
    lab.add_stateful_set(f"db-{name}", prefer=name)
    assert lab.truth.running(pod) == attached_to(lab, f"default-data-{pod}") == [name]
    record = record_switching(lab, hung)
    hung.hang_kubelet()

    way(lab, name)

    fence = wait_phase(lab, name, "Recovered")
    assert_off_release_on(record, pod)
    assert record[1].node.holds(keys.COMPLETE) and record[1].node.tainted(keys.OUT_OF_SERVICE, "NoExecute")
    assert steps(fence) == JOURNAL
    assert (fence.spec.source, fence.status.proof.kind) == (source, "PowerOff")
    assert (fence.spec.node_uid, fence.spec.boot_id) == (record[0].node.uid, record[0].node.boot_id)
    wait_for(lambda: lab.truth.running(pod) == [spare.name], "the pod to move")
    assert attached_to(lab, f"default-data-{pod}") == [spare.name]
    assert lab.truth.two_writers() == []
    assert unmarked(lab, name)
    wait_decided(lab)
    assert len(fences_of(lab, name)) == 1
    assert hung.bmc.power_commands == ["off", "on"] and spare.bmc.power_commands == []
    lab.client.request("DELETE", f"/apis/apps/v1/namespaces/default/statefulsets/db-{name}")


def test_every_step_is_an_event_a_log_line_and_a_metric(running_lab, add_node):
    lab, name = running_lab, add_node().name
    (controller,) = lab.controllers
    before = {step: metric(controller, "fencing_steps_total", step=step) for step in JOURNAL[1:]}

    ask(lab, name)

    fence = wait_phase(lab, name, "Recovered")
    for entry in fence.status.steps[1:]:

        def announced(entry=entry):
            query = {"fieldSelector": f"involvedObject.name={fence.name},reason={entry.name}"}
            events = lab.client.request("GET", "/api/v1/events", query=query)["items"]
            counted = metric(controller, "fencing_steps_total", step=entry.name) > before[entry.name]
            logged = entry.message in controller.log()
            return counted and logged and [event["message"] for event in events] == [entry.message]

        wait_for(announced, f"the announcements of {entry.name}")


@pytest.mark.parametrize("status", ["True", "true"])
def test_a_condition_with_null_times_is_understood_in_either_case(running_lab, add_node, status):
    machine = add_node()
    set_condition(running_lab, machine.name, keys.REQUIRED, status, lastTransitionTime=None, message="smoke in rack 7")
    assert wait_phase(running_lab, machine.name, "Recovered").spec.reason == "smoke in rack 7"
    assert machine.bmc.power_commands == ["off", "on"] and unmarked(running_lab, machine.name)


def test_a_second_request_is_cancelled_as_a_duplicate(running_lab, add_node):
    lab, machine = running_lab, add_node(policy={"rejoin": "Manual"})
    first = ask(lab, machine.name)
    wait_reason(lab, machine.name, "AwaitingAdmin")

    second = ask(lab, machine.name)

    cancelled = wait_phase(lab, machine.name, "Cancelled")
    assert cancelled.name == second.name and first.name in cancelled.status.message
    assert machine.bmc.power_commands == ["off", "on"]


def cancel(lab, machine, fence):
    assert lab.fencing("cancel", machine.name).returncode == 0


def delete(lab, machine, fence):
    lab.client.delete(fence)


def reboot(lab, machine, fence):
    machine.reboot()


def replace_the_node(lab, machine, fence):
    machine.panic()
    lab.client.delete(lab.client.get(Node, machine.name))
    machine.reboot()
    wait_for(lambda: lab.client.get(Node, machine.name), "a new Node")


@pytest.mark.parametrize("end", [cancel, delete, reboot, replace_the_node])
def test_a_fence_that_has_not_acted_ends_without_a_command(running_lab, add_node, end):
    lab, machine = running_lab, add_node()
    machine.bmc.set_faults(refuse_login=True)
    ask(lab, machine.name)
    fence = wait_reason(lab, machine.name, "LoginRefused")

    end(lab, machine, fence)

    wait_for(lambda: all(each.status.phase == "Cancelled" for each in fences_of(lab, machine.name)), "its end")
    machine.bmc.clear_faults()
    wait_for(lambda: unmarked(lab, machine.name), "our marks to go")
    wait_decided(lab, after=1)
    assert machine.bmc.power_commands == []


def test_a_deleted_fence_that_has_acted_runs_to_its_end(running_lab, add_node):
    lab, machine = running_lab, add_node()
    record = record_switching(lab, machine)
    machine.bmc.on_power_change(lambda on: on or lab.client.delete(fences_of(lab, machine.name)[0]))

    fence = ask(lab, machine.name)

    wait_for(lambda: lab.client.get(NodeFence, fence.name) is None, "the record to go")
    assert_off_release_on(record, f"{machine.name}-app")
    assert record[1].fence.deleting and unmarked(lab, machine.name)


def test_a_request_for_a_node_that_does_not_exist_is_cancelled(running_lab):
    ask(running_lab, "no-such-node")
    assert "does not exist" in wait_phase(running_lab, "no-such-node", "Cancelled").status.message
