"""A retirement on a real control plane, with a workload that comes back and a volume that is slow to detach."""

from fencing.api import keys
from fencing.api.objects import Pod, VolumeAttachment
from fencing_simulator.lab import manifests
from tests.support.planned import HELD, retire, wait_gone, wait_lifecycle
from tests.support.wait import wait_for


def test_a_retirement_evicts_a_returning_workload_once_and_waits_for_the_detach(lab):
    lab.start_controller(wait=False)
    machine = lab.add_machine("a")
    lab.add_stateful_set("db")
    template = manifests.pod("sticky", "default", {"app": "sticky"}, {"tolerations": [{"operator": "Exists"}]})
    spec = {
        "selector": {"matchLabels": {"app": "sticky"}},
        "template": {"metadata": {"labels": {"app": "sticky"}}, "spec": template["spec"]},
    }
    metadata = {"name": "sticky", "namespace": "default"}
    lab.plane.apply({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec})

    def sticky():
        return {pod.name for pod in lab.client.list(Pod, labels="app=sticky") if pod.ready and not pod.deleting}

    first = wait_for(sticky, "the ReplicaSet's pod")
    [attachment] = lab.client.list(VolumeAttachment)
    lab.client.patch(VolumeAttachment, attachment.name, {"metadata": {"finalizers": [HELD]}})

    retire(lab, "a")
    wait_for(lambda: sticky() - first, "the pod to come back")
    wait_for(lambda: "ReplicaSet default/sticky" in wait_lifecycle(lab, "a").condition(keys.DRAINED).message)
    waiting = wait_lifecycle(lab, "a", reason="AwaitingVolumes")
    assert attachment.spec.source.persistent_volume_name in waiting.status.message and machine.running
    lab.client.patch(VolumeAttachment, attachment.name, {"metadata": {"finalizers": None}})
    wait_gone(lab, "a")
    assert not machine.running
