"""The three releases, the two actions, and what a node must show before it rejoins."""

import time

from fencing.api import keys, times
from fencing.api.objects import Node, Pod, VolumeAttachment
from fencing.controller.core.fence.release import HEAD_START
from fencing.kube.client import path_of
from fencing_simulator.lab import manifests, storage
from tests.support.decided import wait_decided
from tests.support.fences import (
    ask,
    assert_off_release_on,
    condition,
    fences_of,
    metric,
    pods_on,
    record_switching,
    taints,
    unmarked,
    wait_heartbeat,
    wait_phase,
    wait_reason,
)
from tests.support.planned import wait_lifecycle
from tests.support.wait import wait_for
from tests.support.webhook import controller_writes

OUT_OF_SERVICE = f"{keys.OUT_OF_SERVICE}:NoExecute"


def test_a_release_deletes_what_does_not_tolerate_it_and_marks_the_rest_not_ready(running_lab, add_node):
    lab, machine, other = running_lab, add_node(), add_node()
    name = machine.name
    lab.add_pod("daemon", name, tolerations=[{"operator": "Exists"}])
    mirror = manifests.pod("static", "default", {}, {"nodeName": name})
    mirror["metadata"]["annotations"] = {keys.MIRROR_POD: "1"}
    lab.client.request("POST", path_of(Pod, namespace="default"), mirror)
    wait_for(lambda: lab.truth.running("static"), "the static pod to run")
    machine.boot_time = None

    ask(lab, name)

    wait_reason(lab, name, "AwaitingBoot")
    assert pods_on(lab, name) == ["daemon", "static"]
    assert not any(lab.client.get(Pod, f"default/{pod}").ready for pod in ("daemon", "static"))
    assert lab.client.get(Pod, f"default/{other.name}-app").ready
    assert {OUT_OF_SERVICE, f"{keys.REQUIRED_TAINT}:NoSchedule", f"{keys.COMPLETE_TAINT}:NoSchedule"} <= taints(
        lab, name
    )
    assert condition(lab, name, keys.READY), "we never write the Node's Ready condition"


def test_the_machine_stays_off_while_a_deleted_pod_could_start_again(running_lab, add_node):
    lab, machine = running_lab, add_node(policy={"release": "None"})
    pod, record = f"{machine.name}-app", record_switching(lab, machine)
    held = lab.client.patch(Pod, f"default/{pod}", {"metadata": {"finalizers": ["example.com/backup"]}})
    ask(lab, machine.name)

    assert pod in wait_reason(lab, machine.name, "AwaitingPods").status.message
    lab.client.delete(held, grace=0)
    wait_decided(lab)
    assert not machine.bmc.on and lab.client.get(Pod, held.key).status.phase == "Running"

    lab.client.patch(Pod, f"default/{pod}", {"metadata": {"finalizers": None}})
    wait_phase(lab, machine.name, "Recovered")
    assert_off_release_on(record, pod)


def test_delete_node_deletes_the_pods_and_then_the_node_and_leaves_its_successor_alone(running_lab, add_node):
    lab, machine = running_lab, add_node(policy={"release": "DeleteNode"})
    record = record_switching(lab, machine)
    (controller,), note = lab.controllers, machine.before_power_change

    def note_while_paused(on):
        # With its Node gone the fence waits for no boot, and could end before the On is recorded.
        controller.pause()
        try:
            note(on)
        finally:
            controller.resume()

    machine.before_power_change = note_while_paused

    ask(lab, machine.name)

    fence = wait_phase(lab, machine.name, "Recovered")
    assert_off_release_on(record, f"{machine.name}-app")
    assert record[1].node is None or record[1].node.uid != fence.spec.node_uid
    assert wait_for(lambda: lab.client.get(Node, machine.name), "the machine to register").uid != fence.spec.node_uid
    wait_lifecycle(lab, machine.name, phase="Healthy")
    wait_decided(lab)
    assert unmarked(lab, machine.name) and len(fences_of(lab, machine.name)) == 1


def test_under_release_none_others_delete_the_pods(running_lab, add_node):
    lab, machine = running_lab, add_node(policy={"release": "None"})
    pod, record = f"{machine.name}-app", record_switching(lab, machine)
    ask(lab, machine.name)

    wait_reason(lab, machine.name, "AwaitingPods")
    wait_for(lambda: f"{keys.COMPLETE_TAINT}:NoSchedule" in taints(lab, machine.name), "the marks of the release")
    wait_decided(lab)
    assert condition(lab, machine.name, keys.COMPLETE) and OUT_OF_SERVICE not in taints(lab, machine.name)
    assert not machine.bmc.on and not lab.client.get(Pod, f"default/{pod}").deleting

    lab.client.delete(lab.client.get(Pod, f"default/{pod}"), grace=0)
    wait_phase(lab, machine.name, "Recovered")
    assert_off_release_on(record, pod)


def test_power_off_leaves_the_machine_off_until_an_admin_lets_it_rejoin(running_lab, add_node):
    lab, machine = running_lab, add_node()
    ask(lab, machine.name, action="PowerOff")

    assert f"fencing rejoin {machine.name}" in wait_reason(lab, machine.name, "LeftOff").status.message
    assert machine.bmc.power_commands == ["off"] and pods_on(lab, machine.name) == []
    wait_for(lambda: metric(lab.controllers[0], "fencing_nodes_left_off", reason="PowerOff") == 1, "its metric")

    assert lab.fencing("rejoin", machine.name, "--wait").returncode == 0
    assert machine.bmc.power_commands == ["off", "on"] and unmarked(lab, machine.name)


def test_a_machine_that_was_found_off_is_left_off_and_rejoins_when_switched_on(running_lab, add_node):
    lab, machine = running_lab, add_node()
    machine.lose_power()
    ask(lab, machine.name)

    wait_reason(lab, machine.name, "LeftOff")
    assert pods_on(lab, machine.name) == []

    machine.bmc.switch_on()
    wait_phase(lab, machine.name, "Recovered")
    assert machine.bmc.power_commands == [] and unmarked(lab, machine.name)


def test_under_manual_rejoin_a_rebooted_node_waits_for_an_admin(running_lab, add_node):
    lab, machine = running_lab, add_node(policy={"rejoin": "Manual"})
    fenced_boot = machine.boot_id
    ask(lab, machine.name)

    wait_for(lambda: lab.client.get(Node, machine.name).boot_id != fenced_boot, "a new boot")
    wait_reason(lab, machine.name, "AwaitingAdmin")
    wait_heartbeat(lab, machine.name)
    wait_decided(lab)
    assert OUT_OF_SERVICE in taints(lab, machine.name)

    assert lab.fencing("rejoin", machine.name, "--wait").returncode == 0
    assert unmarked(lab, machine.name)


def test_a_node_rejoins_only_once_its_old_volumes_are_detached(running_lab, add_node):
    lab, machine = running_lab, add_node()
    spec = {"attacher": storage.DRIVER, "nodeName": machine.name, "source": {"persistentVolumeName": "disk-1"}}
    lab.plane.apply(
        {"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "a"}, "spec": spec}
    )
    ask(lab, machine.name)

    assert "disk-1" in wait_reason(lab, machine.name, "AwaitingVolumes").status.message
    assert OUT_OF_SERVICE in taints(lab, machine.name)

    lab.client.delete(lab.client.get(VolumeAttachment, "a"))
    wait_phase(lab, machine.name, "Recovered")


def test_a_node_that_never_comes_back_stays_released_with_a_metric_to_alert_on(running_lab, add_node):
    lab, machine = running_lab, add_node(policy={"triggers": {"heartbeatLate": "1s"}})
    machine.boot_time = None
    ask(lab, machine.name)

    wait_reason(lab, machine.name, "AwaitingBoot")
    wait_decided(lab, after=2)
    assert [each.status.phase for each in fences_of(lab, machine.name)] == ["Released"]
    assert machine.bmc.power_commands == ["off", "on"] and OUT_OF_SERVICE in taints(lab, machine.name)
    assert metric(lab.controllers[0], "fencing_active_fences", phase="Released") == 1
    assert metric(lab.controllers[0], "fencing_oldest_fence_seconds", phase="Released") >= 2


def test_a_rejoin_leaves_other_peoples_marks(running_lab, add_node):
    lab, machine = running_lab, add_node()
    theirs = [{"key": "gpu", "effect": "NoSchedule"}, {"key": keys.OUT_OF_SERVICE, "value": "x", "effect": "NoExecute"}]
    machine.panic()
    lab.client.patch(Node, machine.name, {"spec": {"taints": theirs, "unschedulable": True}})

    ask(lab, machine.name)

    wait_phase(lab, machine.name, "Recovered")
    assert taints(lab, machine.name) == {"gpu:NoSchedule", OUT_OF_SERVICE}
    assert lab.client.get(Node, machine.name).spec.unschedulable


def test_a_pod_that_may_not_be_deleted_is_named_and_does_not_hold_the_taint_back(running_lab, add_node):
    lab, machine = running_lab, add_node()
    with controller_writes(lab.plane, lambda request: request["kind"]["kind"] != "Pod"):
        ask(lab, machine.name)
        assert "denied the request" in wait_reason(lab, machine.name, "ApiError").status.message
        wait_for(lambda: OUT_OF_SERVICE in taints(lab, machine.name), "the taint")
        assert not machine.bmc.on
    wait_phase(lab, machine.name, "Recovered")


def test_the_pods_go_before_the_taint_that_would_evict_their_replacements(running_lab, add_node):
    lab, machine, writes = running_lab, add_node(), []

    def note(request):
        writes.append((time.time(), request))
        return True

    with controller_writes(lab.plane, note):
        ask(lab, machine.name)
        proof = wait_phase(lab, machine.name, "Recovered").status.proof

    deleted = min(when for when, request in writes if request.get("name") == f"{machine.name}-app")
    tainted = min(
        when for when, request in writes if keys.OUT_OF_SERVICE in str((request.get("object") or {}).get("spec"))
    )
    assert tainted > min(deleted, times.parse(proof.time) + HEAD_START)
