"""How a drain and a retirement end: with pods that come back, and with volumes that are slow to detach."""

import pytest
from msgspec.structs import replace

from fencing.api import keys
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import (
    Condition,
    Meta,
    Node,
    OwnerReference,
    Pod,
    PodSpec,
    PodStatus,
    Toleration,
    VolumeAttachment,
)
from simulation.model import webhooks
from simulation.model.api import with_meta
from simulation.story import Story

BOUND = PodStatus("Pending", (Condition("PodScheduled", "True"),))
TOLERANT = PodSpec("n2", tolerations=(Toleration(operator="Exists"),))
WAYS = {"tolerates the cordon": (TOLERANT, BOUND), "names its node": (PodSpec("n2"), PodStatus())}


class ReplicaSet:
    """Puts a new pod on n2 for each one that is evicted, `times` times."""

    def __init__(self, story, spec=TOLERANT, status=BOUND, replicas=1, times=100, name="sticky"):
        self.story, self.spec, self.status, self.times, self.name, self.evicted = story, spec, status, times, name, 0
        story.api.listeners[Pod].append(self._stored)
        for _ in range(replicas):
            self._add()
        story.run(2)

    def _add(self):
        owner = OwnerReference("apps/v1", "ReplicaSet", self.name, self.name, True)
        meta = Meta(f"{self.name}-{self.story.api.version}", "apps", owner_references=(owner,))
        self.story.api.create(Pod(meta, self.spec, self.status), "scheduler")

    def _stored(self, old, new, by):
        if old and new and new.deleting and not old.deleting and new.name.startswith(self.name):
            self.evicted += 1
            if self.evicted <= self.times:
                self.story.clock.after(0.01, self._add)


def life(story):
    return story.api.get(NodeLifecycle, "n2")


@pytest.mark.parametrize("way", WAYS)
def test_a_workload_whose_pods_come_back_is_evicted_once_and_named(way):
    story = Story()
    workload = ReplicaSet(story, *WAYS[way], replicas=2)
    work = story.admin.maintain("n2")
    story.run(120)
    assert story.node("n2").holds(keys.DRAINED) and workload.evicted == 2
    progress = story.api.get(NodeMaintenance, work).status.nodes[0]
    assert [note.reason for note in progress.staying] == ["ComesBack"] * 2
    assert "ReplicaSet apps/sticky" in progress.message


def test_a_new_leader_leaves_the_pod_that_came_back_and_the_node_stays_drained():
    story = Story()
    workload = ReplicaSet(story)
    story.admin.maintain("n2")
    story.run(30)
    drained = life(story).condition(keys.DRAINED)
    story.the_leader.crash()
    story.restart_controllers()
    story.run(60)
    assert workload.evicted == 1 and drained.status == "True" and life(story).condition(keys.DRAINED) == drained


def test_a_pod_that_arrives_during_the_drain_is_evicted_once_too():
    story = Story()
    story.admin.maintain("n2")
    story.run(30)
    workload = ReplicaSet(story)
    story.run(60)
    assert workload.evicted == 1 and story.node("n2").holds(keys.DRAINED)


def test_a_pod_that_slipped_past_the_cordon_is_evicted_again():
    story = Story()
    workload = ReplicaSet(story, PodSpec("n2"), times=1)
    story.admin.maintain("n2")
    story.run(60)
    assert workload.evicted == 2 and life(story).status.message == "n2 is drained."


def test_a_pod_that_comes_while_a_lifted_cordon_cannot_be_put_back_is_evicted_again():
    story = Story()
    work = story.admin.maintain("n2")
    story.run(30)
    story.admin.cordon("n2", False)
    remove = story.admin.add_webhook(webhooks.down)
    story.run(10)
    assert story.api.get(Pod, "apps/db-n2") and not life(story).holds(keys.DRAINED)
    remove()
    story.run(60)
    assert not story.api.get(Pod, "apps/db-n2") and story.api.get(NodeMaintenance, work).status.nodes[0].drained


def test_a_retirement_ends_though_a_workload_comes_back():
    story = Story()
    workload = ReplicaSet(story)
    story.admin.edit_lifecycle("n2", retire=True)
    story.run(60)
    assert not story.api.get(Node, "n2") and workload.evicted == 1


@pytest.mark.parametrize("wiring", ["bmc", "none"])
def test_a_retirement_waits_for_a_detach_but_not_for_the_volume_of_a_pod_that_stays(wiring):
    story = Story(wiring=wiring, pods=("db", "daemon"))
    attachment = story.api.get(VolumeAttachment, "db-n2")
    story.api.put(attachment, with_meta(attachment, finalizers=("attacher",)), "kubernetes")
    story.admin.edit_lifecycle("n2", retire=True)
    story.run(400)
    status = life(story).status
    assert story.machines["n2"].up and status.reason == "AwaitingVolumes" and "detached: db-n2." in status.message

    attachment = story.api.get(VolumeAttachment, "db-n2")
    story.api.put(attachment, replace(attachment, metadata=replace(attachment.metadata, finalizers=())), "kubernetes")
    story.run(30)
    assert not story.api.get(Node, "n2") and story.machines["n2"].up == (wiring == "none")
