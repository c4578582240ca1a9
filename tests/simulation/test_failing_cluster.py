"""Stories of a release in a cluster that is itself in trouble. The simulation's own checks run throughout."""

import pytest
from msgspec.structs import replace

from fencing.api import keys
from fencing.api.objects import Lease, LeaseSpec, Meta
from fencing.api.policy import PolicySpec
from simulation.model.api import with_meta
from simulation.model.setup import BRISK, SELF_FENCE
from simulation.story import Story


def policy(**fields):
    return PolicySpec(**{"triggers": BRISK, "self_fence": SELF_FENCE, **fields})


def add_scheduler(story, holder):
    story.api.create(Lease(Meta("kube-scheduler", "kube-system"), LeaseSpec(holder)), "kubernetes")


def scheduler(story):
    return story.api.all(Lease)["kube-system/kube-scheduler"]


def test_the_leases_of_a_stopped_leader_are_freed_after_the_proof():
    story = Story(policy=policy(expire_leader_leases=True))
    add_scheduler(story, "n1_7d0e")
    story.machines["n1"].hang()
    story.run(3)
    story.admin.fence("n1")
    story.run(8)
    assert story.trace.shows("Fenced/Fenced", "kube-controller-manager: held by nobody", "held by n2_")
    assert story.trace.when("kube-scheduler: held by nobody") < story.trace.when("Fenced/Fenced") + 0.5
    story.recover()


@pytest.mark.parametrize(
    ("holder", "enabled", "freed"),
    [
        ("n2_7d0e", True, True),
        ("Rack-7_7d0e", True, True),
        ("n2_7d0e", False, False),
        ("n2", True, False),
        ("n20_7d0e", True, False),
        ("n2_b_7d0e", True, False),
        ("n3_7d0e", True, False),
    ],
)
def test_a_lease_is_freed_only_if_exactly_that_host_holds_it(holder, enabled, freed):
    story = Story(policy=policy(expire_leader_leases=enabled))
    story.api.edit_node("n2", "admin", lambda node: with_meta(node, labels={keys.HOSTNAME: "rack-7"}))
    add_scheduler(story, holder)
    story.admin.fence("n2", action="PowerOff")
    story.run(20)
    assert story.trace.shows("Released")
    assert scheduler(story).spec.holder_identity == ("" if freed else holder)


def test_a_host_name_that_two_nodes_go_by_frees_nothing():
    story = Story(policy=policy(expire_leader_leases=True))
    story.api.edit_node("n3", "admin", lambda node: with_meta(node, labels={keys.HOSTNAME: "n2"}))
    add_scheduler(story, "n2_7d0e")
    story.admin.fence("n2", action="PowerOff")
    story.run(20)
    assert story.trace.shows("Released") and scheduler(story).spec.holder_identity == "n2_7d0e"


def test_a_lease_that_is_renewed_after_the_proof_is_left_alone():
    story = Story(policy=policy(expire_leader_leases=True))
    add_scheduler(story, "n2_7d0e")
    story.admin.fence("n2", action="PowerOff")
    for _ in range(4):
        story.run(2)
        lease = scheduler(story)
        story.api.update(replace(lease, spec=replace(lease.spec, renew_time=story.clock.stamp())), "kubernetes")
    story.run(20)
    assert story.trace.shows("Released") and scheduler(story).spec.holder_identity == "n2_7d0e"
