"""A release while the cluster is itself in trouble: its leader is the dead node, or webhooks and finalizers hold on."""

import threading

import pytest

from fencing.api import keys
from fencing.api.objects import Lease, LeaseSpec, Meta, Pod, find_condition
from tests.support.decided import wait_decided
from tests.support.fences import ask, assert_off_release_on, pods_on, record_switching, wait_fence, wait_phase
from tests.support.wait import wait_for
from tests.support.webhook import controller_writes


def test_the_fenced_hosts_leader_lease_is_freed_and_anothers_is_not(lab):
    lab.add_policy(expireLeaderLeases=True)
    lab.add_machine("a")
    held = {"kube-controller-manager": "a_7d0e", "kube-scheduler": "ab_51c2"}
    ours, theirs = (lab.client.create(Lease(Meta(name, "kube-system"), LeaseSpec(held[name], 15))) for name in held)
    lab.start_controller()

    ask(lab, "a", action="PowerOff")

    wait_for(lambda: not lab.client.get(Lease, ours.key).spec.holder_identity, "the Lease to be freed")
    assert lab.client.get(Lease, theirs.key) == theirs


def test_one_nodes_hanging_pod_deletions_hold_up_no_other_node(lab):
    for name in ("stuck", "other"):
        lab.add_machine(name)
    for number in range(20):
        lab.add_pod(f"stuck-{number}", "stuck")
    lab.add_pod("other-app", "other")
    lab.start_controller()
    hanging, go_on = [], threading.Event()

    def allow(request):
        if request["operation"] == "DELETE" and request["name"].startswith("stuck-"):
            hanging.append(request["name"])
            go_on.wait(30)
        return True

    with controller_writes(lab.plane, allow):
        ask(lab, "stuck", force=True)
        wait_for(lambda: len(hanging) >= 16, "the deletions to hang")
        ask(lab, "other", force=True)
        wait_for(lambda: not pods_on(lab, "other"), "the other node's release")
        # None of them has timed out, or the next would have been sent.
        assert len(hanging) == 16
        go_on.set()
        wait_phase(lab, "stuck", "Recovered")


@pytest.mark.parametrize(
    ("trouble", "named"), [("down", "writes.example.com"), ("hangs", "a webhook hangs"), ("rewrites", "was undone")]
)
def test_a_webhook_on_nodes_holds_up_the_on_but_neither_the_off_nor_the_release(lab, trouble, named):
    machine, mended = lab.add_machine("a"), threading.Event()
    lab.add_pod("app", "a")
    record = record_switching(lab, machine)
    lab.start_controller()

    def review(request):
        if request["kind"]["kind"] != "Node" or mended.is_set():
            return True
        if trouble == "down":
            raise ConnectionError
        if trouble == "hangs":
            return mended.wait(30)
        return [{"op": "add", "path": "/spec", "value": request["oldObject"]["spec"]}]

    with controller_writes(lab.plane, review, mutating=True, failure_policy="Fail"):
        ask(lab, "a")
        wait_fence(lab, "a", lambda fence: fence.status.awaits_taint and named in fence.status.message, "to say why")
        assert named in lab.fencing("why", "a").stdout
        wait_decided(lab)
        assert not machine.bmc.on and not pods_on(lab, "a")
        mended.set()
        wait_phase(lab, "a", "Recovered")
    assert_off_release_on(record, "app")
    assert record[1].node.tainted(keys.OUT_OF_SERVICE)


def test_a_pod_that_a_finalizer_keeps_ends_as_failed_and_holds_up_nothing(lab):
    lab.add_machine("a")
    for name in ("kept", "plain"):
        lab.add_pod(name, "a")
    lab.client.patch(Pod, "default/kept", {"metadata": {"finalizers": ["example.com/backup"]}})
    lab.start_controller()
    writes = []

    with controller_writes(lab.plane, lambda request: writes.append((request["name"], request["operation"])) or True):
        ask(lab, "a")
        fence = wait_phase(lab, "a", "Recovered")

    kept = lab.client.get(Pod, "default/kept")
    assert (kept.status.phase, kept.metadata.finalizers) == ("Failed", ("example.com/backup",))
    assert find_condition(kept.status.conditions, keys.DISRUPTION_TARGET).holds
    assert kept.key in fence.step("Released").message
    assert {operation for name, operation in writes if name == "plain"} == {"DELETE"}


@pytest.mark.system
def test_kubernetes_replaces_a_jobs_pod_without_counting_the_fence_against_it(lab):
    lab.add_machine("a")
    lab.start_controller()
    ignore = {"action": "Ignore", "onPodConditions": [{"type": keys.DISRUPTION_TARGET}]}
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "work", "image": "work"}]}}
    spec = {"podReplacementPolicy": "Failed", "backoffLimit": 0, "podFailurePolicy": {"rules": [ignore]}}
    metadata = {"name": "work", "namespace": "default"}
    lab.plane.apply(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec | {"template": template}}
    )
    # Kubernetes' garbage collector would fail the pod only once the node is NotReady.
    lab.plane.start_workload_controllers(node_monitor_grace=600)
    wait_for(lambda: any(pod.ready for pod in lab.client.list(Pod)), "the Job's pod to run")
    lab.add_machine("b")

    ask(lab, "a", action="PowerOff")

    wait_for(lambda: pods_on(lab, "b"), "the replacement", 60)
