"""Stories of a release in a cluster that is itself in trouble. The simulation's own checks run throughout."""

import pytest
from msgspec.structs import replace

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, LeaseSpec, Meta, Pod, Taint
from fencing.api.policy import Limits, PolicySpec
from fencing.controller.core.agents.roster import Roster
from fencing.controller.core.runtime.steps import MARKS, DeletePods, FailPods
from simulation.model import webhooks
from simulation.model.admin import FOREIGN_FINALIZER, OUT_OF_SERVICE_BY_HAND
from simulation.model.api import with_meta
from simulation.model.network import API, OUTSIDE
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


@pytest.mark.parametrize("reported", [True, False])
def test_a_lease_that_the_next_boot_holds_is_left_alone_after_an_outage(reported):
    story = Story(policy=policy(expire_leader_leases=True, rejoin="Manual"))
    story.admin.fence("n2")
    story.until("starts n2-boot-2")
    if not reported:
        story.network.cut(("n2", API))
    story.run(15)
    renewed = LeaseSpec("n2_next", renew_time=story.clock.stamp())
    story.api.create(Lease(Meta("kube-scheduler", "kube-system"), renewed), "kubernetes")
    story.run(1)
    story.api_outage(8)
    story.run(30)
    assert scheduler(story).spec.holder_identity == "n2_next"


# Webhooks on Nodes

OBSTACLES = [
    pytest.param(webhooks.down, 0, "nodes.example.com", id="down"),
    pytest.param(webhooks.down, 30, "as when a webhook hangs", id="hanging"),
    pytest.param(webhooks.keeps_the_taints, 0, "was undone", id="rewriting"),
]


@pytest.mark.parametrize(("review", "delay", "named"), OBSTACLES)
def test_a_webhook_holds_up_the_on_but_neither_the_off_nor_the_release(review, delay, named):
    story = Story()
    remove = story.admin.add_webhook(review, delay)
    story.admin.fence("n2")
    story.until("Pod db-n2: gone", within=0.5)
    story.run(10)
    status = story.admin.active_fence("n2").status
    assert (status.phase, status.reason) == ("Released", "ApiError") and named in status.message
    writes = []
    story.decided.append(lambda _, job: writes.append(job) if job.task == (MARKS, "n2") else None)
    story.run(100)
    assert not story.trace.shows("sends On") and len(writes) < 30
    remove()
    story.recover()
    assert story.trace.shows("sends Off", "+out-of-service", "sends On")


def test_a_hanging_triage_mark_does_not_delay_an_automatic_fence():
    def until_off(hang):
        story = Story()
        story.admin.add_webhook(webhooks.lets_all_pass, hang)
        story.machines["n2"].hang()
        story.until("sends Off")
        return story.now

    assert until_off(30) < until_off(0) + 0.5


@pytest.mark.parametrize("review", [webhooks.down_for_status, webhooks.rewords_conditions])
def test_a_webhook_that_spoils_only_the_conditions_keeps_no_machine_off(review):
    story = Story()
    story.admin.add_webhook(review)
    story.admin.fence("n2")
    story.until("sends On", within=30)


def test_a_fence_that_awaits_its_taint_gives_its_place_to_the_next():
    story = Story(nodes=5, policy=policy(limits=Limits(max_concurrent=1)))
    story.admin.add_webhook(webhooks.down)
    for name in ("n1", "n2"):
        story.admin.fence(name)
    story.run(5)
    assert story.trace.shows("Pod db-n1: gone") and story.trace.shows("Pod db-n2: gone")


def test_a_pod_that_lands_on_the_untainted_node_is_released_too_but_not_in_a_tight_loop():
    story = Story()
    remove = story.admin.add_webhook(webhooks.down)
    story.admin.fence("n2")
    story.run(30)
    # The model's scheduler chooses n2 for as long as that is Ready and has no taint.
    assert 2 < story.trace.count("Pod db-n2: gone") < 10 and "apps/db-n2" not in story.api.all(Pod)
    remove()
    story.recover()


def test_a_machine_that_is_switched_on_by_hand_meanwhile_keeps_its_new_pods():
    story = Story()
    remove = story.admin.add_webhook(webhooks.down)
    story.admin.fence("n2")
    story.run(10)
    story.the_leader.pause(10)
    story.machines["n2"].switch_on()
    story.until("Node n2: boot n2-boot-2")
    remove()
    story.recover()
    assert not story.trace.shows("+out-of-service")


@pytest.mark.parametrize(("review", "delay", "named"), OBSTACLES)
def test_a_fence_by_watchdog_waits_for_its_taint_and_says_why(review, delay, named):
    story = Story(agents=True, wiring="none")
    remove = story.admin.add_webhook(review, delay)
    story.admin.fence("n2")
    story.run(20)
    assert named in story.admin.active_fence("n2").status.message
    story.run(40)
    assert not story.trace.shows("revoked n2") and not story.trace.shows("Fenced/")
    remove()
    story.until("Recovered")
    assert story.trace.shows("+fencingrequired:NoExecute", "revoked n2", "Pod db-n2: gone")


# Other people's finalizers


@pytest.mark.parametrize("setup", [{}, {"agents": True, "wiring": "none"}], ids=["device", "watchdog"])
def test_a_pod_that_a_finalizer_keeps_ends_as_failed_and_holds_up_nothing(setup):
    story = Story(pods=("db", "abrupt"), **setup)
    story.admin.hold_pods("n2")
    story.machines["n2"].hang()
    story.until("Recovered")
    for pod in (story.api.all(Pod)[f"apps/{sort}-n2"] for sort in ("db", "abrupt")):
        assert (pod.status.phase, pod.metadata.finalizers) == ("Failed", (FOREIGN_FINALIZER,))
    assert story.trace.shows("These have ended")


def test_only_the_pods_that_stay_get_a_second_write_and_only_after_every_deletion():
    story, sent = Story(pods=("db", "abrupt")), []
    db = story.api.all(Pod)["apps/db-n2"]
    story.api.put(db, with_meta(db, finalizers=(FOREIGN_FINALIZER,)), "admin")
    story.decided.append(lambda _, job: sent.extend((type(job.step), p.name) for p in getattr(job.step, "pods", ())))
    story.admin.fence("n2")
    story.until("Recovered")
    assert sent == [(DeletePods, "db-n2"), (DeletePods, "abrupt-n2"), (FailPods, "db-n2")]


def test_under_release_none_no_pod_is_set_failed_and_one_that_could_start_keeps_the_machine_off():
    story = Story(policy=policy(release="None"))
    story.admin.hold_pods("n2")
    story.admin.fence("n2")
    story.until("AwaitingPods")
    story.api.delete(story.api.all(Pod)["apps/db-n2"], "another tool", force=True)
    story.run(60)
    assert story.api.all(Pod)["apps/db-n2"].status.phase == "Running" and not story.trace.shows("sends On")


def test_many_duplicates_delay_no_fence_and_push_no_real_one_out_of_the_history():
    story = Story(policy=policy(limits=Limits(max_unhealthy="100%")))
    story.admin.fence("n1")
    story.recover()
    (real,) = story.api.all(NodeFence)
    for name in ["n1"] * 100 + ["n2"]:
        story.admin.fence(name)
    for _ in range(2):
        story.until(": gone")
    assert (story.trace.count("Pod db-n1: gone"), story.trace.count("Pod db-n2: gone")) == (2, 1)
    assert sum(not fence.finished for fence in story.api.all(NodeFence).values()) > 50
    story.recover()
    kept = [fence for fence in story.api.all(NodeFence).values() if fence.spec.node_name == "n1"]
    assert real in {fence.name for fence in kept}
    assert (sum(fence.acted for fence in kept), len(kept)) == (2, 12)


def test_a_taint_that_a_webhook_put_back_is_still_ours_to_remove():
    story = Story()
    story.admin.fence("n2")
    story.until("sends On")
    remove = story.admin.add_webhook(webhooks.keeps_the_taints, 0)
    story.run(40)
    assert story.node("n2").tainted(keys.OUT_OF_SERVICE)
    remove()
    story.recover()
    assert not story.node("n2").spec.taints and keys.OWNS_OUT_OF_SERVICE not in story.node("n2").metadata.annotations


def test_an_admins_taint_that_comes_just_as_ours_goes_is_left_alone():
    story = Story()
    story.admin.fence("n2")
    story.until("-out-of-service:NoExecute")
    story.admin.taint("n2", Taint(keys.OUT_OF_SERVICE, "NoExecute", "nodeshutdown"))
    story.run(10)
    node = story.node("n2")
    assert node.tainted(keys.OUT_OF_SERVICE) and keys.OWNS_OUT_OF_SERVICE not in node.metadata.annotations


def test_an_admins_taint_that_stands_in_for_the_one_that_a_webhook_drops_is_left_alone():
    story = Story()
    remove = story.admin.add_webhook(webhooks.keeps_the_taints, 0)
    story.admin.fence("n2")
    story.until("until its taint is stored")
    story.run(10)
    assert keys.OWNS_OUT_OF_SERVICE in story.node("n2").metadata.annotations
    story.admin.taint("n2", OUT_OF_SERVICE_BY_HAND)
    story.until("sends On")
    remove()
    story.until("Recovered")
    assert story.node("n2").spec.taints == (OUT_OF_SERVICE_BY_HAND,)


def test_a_node_and_an_agent_that_go_while_a_standby_takes_over_are_forgotten():
    story = Story(nodes=4, agents=True, controllers=(OUTSIDE, OUTSIDE), latency=0.1)
    story.the_leader.crash()
    story.until("leads")
    story.machines["n4"].lose_power()
    story.admin.delete_node("n4")
    story.api.delete(story.the_leader.engine.cache.agent_lease("n4"), "admin")
    story.run(5)
    observed = story.the_leader.engine.ctx.memory.observed
    assert "n4" not in observed.health and "n4" not in observed.part(Roster).entries
