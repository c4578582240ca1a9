"""A storage fence: which pods it moves, what counts as proof of a block, and when the block is lifted."""

import pytest
from msgspec.structs import replace

from fencing.api import keys
from fencing.api.changes import Scope
from fencing.api.csi_addons import (
    AddonsNodeStatus,
    ClassSpec,
    ClientDetail,
    ClientStatus,
    CSIAddonsNode,
    NetworkFence,
    NetworkFenceClass,
    NetworkFenceSpec,
)
from fencing.api.fence import NodeFence
from fencing.api.objects import Meta, Node, Pod
from fencing.api.policy import FencingPolicy, PolicySpec
from fencing.controller.core.runtime import events, steps
from simulation import mutants, storage_faults
from simulation.model.api import with_meta
from simulation.model.clock import Violation
from simulation.model.kubernetes import pod_of
from simulation.model.requests import carry_out
from simulation.model.setup import BRISK, SELF_FENCE
from simulation.model.storage import CLASS, SETTINGS, in_use
from simulation.story import Story

POLICY = PolicySpec(triggers=BRISK, self_fence=SELF_FENCE, storage_fence=SETTINGS)
ADDRESS, OTHER_ADDRESS = "10.9.0.2/32", "10.9.1.2/32"


def cluster(policy=POLICY, wiring="none", **setup):
    return Story(policy=policy, wiring=wiring, **setup)


def isolated(**setup):
    """n2 runs on behind a partition, and its covered pods have moved."""
    story = cluster(**setup)
    story.heal = story.network.isolate("n2")
    story.until("Pod db-n2: gone")
    story.run(5)
    return story


def the_fence(story):
    (fence,) = story.api.all(NodeFence).values()
    return fence


def pods_on_n2(story):
    return sorted(pod.name.partition("-")[0] for pod in story.api.all(Pod).values() if pod.spec.node_name == "n2")


def test_only_covered_pods_move_and_the_node_is_not_released():
    others = ["abrupt", "daemon", "local", "nfs", "static", "unwilling", "west"]
    story = isolated(pods=("db", "sudden", *others))
    status, node = the_fence(story).status, story.node("n2")
    assert story.storage.blocklist == {ADDRESS} and pods_on_n2(story) == others
    assert (status.phase, status.proof, status.storage.proof.kind) == ("Fencing", None, "StorageFence")
    assert status.released_pods.names == ("apps/db-n2", "apps/sudden-n2")
    assert "is cut off from its storage" in status.message and not status.failures
    assert not node.holds(keys.COMPLETE) and not node.tainted(keys.OUT_OF_SERVICE)
    staying = ("daemon", "local", "nfs", "unwilling", "west")
    assert set(node.status.volumes_in_use) == {in_use(f"{sort}-n2") for sort in staying}


def test_a_heartbeat_neither_voids_the_proof_nor_lifts_the_block():
    story = isolated()
    story.heal()
    story.admin.amend("n2", cancel=True)
    story.run(120)
    assert story.storage.blocklist == {ADDRESS} and the_fence(story).holds(keys.ISOLATED)
    story.machines["n2"].reset()
    story.until("Recovered")
    assert story.trace.shows("boot n2-boot-2", f"has {ADDRESS} Unfenced", "Rejoining", "Recovered")


def test_it_does_not_wait_for_a_dead_bmc_and_the_power_still_ends_the_fence():
    story = cluster(wiring="bmc", pods=("db", "nfs"), device_timeout=30)
    story.devices["n2-bmc"].fail("dead")
    story.machines["n2"].hang()
    story.until("Pod db-n2: gone")
    assert story.now - story.trace.when("created by Policy") < 2 and pods_on_n2(story) == ["nfs"]
    story.devices["n2-bmc"].fail("")
    story.recover()
    assert story.trace.shows("is off", "Pod nfs-n2: gone", "sends On", "Unfenced", "Recovered")


def test_it_runs_beside_the_watchdog():
    story = isolated(agents=True, pods=("db", "nfs"))
    story.until("Released")
    story.heal()
    story.recover()
    assert set(the_fence(story).status.acted_by) == {"Storage", "Watchdog"}
    assert story.trace.shows("Pod db-n2: gone", "Fenced/", "Pod nfs-n2: gone", "Unfenced", "Recovered")


@pytest.mark.parametrize(("trouble", "said"), [("silent", "has no answer"), ("failing", "no monitor answers")])
def test_no_pod_moves_on_a_missing_or_failed_result(trouble, said):
    story = cluster()
    story.storage.trouble = trouble
    story.network.isolate("n2")
    story.run(120)
    assert pods_on_n2(story) == ["db"] and said in the_fence(story).status.message
    story.storage.trouble = ""
    story.until("Pod db-n2: gone", within=5)


def test_the_result_of_the_block_does_not_pass_for_that_of_the_unblock():
    story = isolated()
    story.storage.trouble = "silent"
    story.heal()
    story.machines["n2"].reset()
    story.run(120)
    (block,) = story.api.all(NetworkFence).values()
    assert (block.spec.fence_state, block.status.result) == ("Unfenced", "Succeeded")
    assert the_fence(story).status.reason == "AwaitingUnblock" and story.node("n2").tainted(keys.REQUIRED_TAINT)
    story.storage.trouble = ""
    story.recover()


def test_an_admin_who_has_lifted_a_block_by_hand_can_say_so():
    story = isolated()
    story.storage.trouble = "silent"
    story.heal()
    story.machines["n2"].reset()
    story.until("AwaitingUnblock")
    story.storage.blocklist.clear()
    story.api.update(with_meta(the_fence(story), annotations={keys.BLOCK_LIFTED: "true"}), "admin")
    story.until("Recovered")
    story.recover()


def test_every_address_of_the_boot_is_blocked_even_after_its_report_has_gone():
    story = cluster()
    story.storage.report("n2", "10.9.1.2/32")
    story.run(1)
    story.machines["n2"].hang()
    story.run(9)
    story.the_leader.crash()
    story.restart_controllers()
    story.until("Pod db-n2: gone")
    assert story.storage.blocklist == {ADDRESS, "10.9.1.2/32"}


def _shared(story):
    story.storage.report("n3", ADDRESS)


def _missing(story):
    story.storage.report("n2", "")
    story.machines["n2"].reset()
    story.run(15)


def _unfenced_by_another_tool(story):
    story.api.create(NetworkFence(Meta("old"), NetworkFenceSpec(CLASS, (ADDRESS,), "Unfenced")), "admin")


@pytest.mark.parametrize(
    ("obstacle", "said"),
    [(_shared, "n3 also uses"), (_missing, "No CSIAddonsNode has"), (_unfenced_by_another_tool, "old unfences")],
)
def test_an_address_that_can_give_no_proof_is_not_blocked(obstacle, said):
    story = cluster()
    obstacle(story)
    story.run(1)
    story.network.isolate("n2")
    story.run(120)
    fence = the_fence(story)
    assert said in fence.status.message and not fence.acted
    assert not story.storage.blocklist and pods_on_n2(story) == ["db"]


@pytest.mark.parametrize("change", [{"dry_run": True}, {"release": "None"}])
def test_nothing_is_blocked_where_no_pod_may_be_moved(change):
    story = cluster(replace(POLICY, **change))
    story.network.isolate("n2")
    story.run(120)
    assert story.node("n2").holds(keys.TRIAGED) and not story.api.all(NetworkFence)


def test_a_storm_blocks_nobody():
    story = cluster()
    story.machines["n1"].hang()
    story.machines["n2"].hang()
    story.run(120)
    assert story.node("n2").condition(keys.TRIAGED).reason == "Storm" and not story.api.all(NetworkFence)


@pytest.mark.parametrize("moment", ["Blocking", "asks for", "Isolated", "Pod db-n2: gone"])
def test_a_new_leader_goes_on_from_any_step(moment):
    story = cluster()
    story.network.isolate("n2")
    story.until(moment)
    story.the_leader.crash()
    story.restart_controllers()
    story.run(30)
    assert not pods_on_n2(story) and not story.node("n2").status.volumes_in_use
    assert len(story.api.all(NetworkFence)) == 1


def test_an_admins_word_lifts_the_block():
    story = isolated()
    story.machines["n2"].lose_power()
    story.admin.confirm("n2")
    story.until("Unblocked")
    assert story.trace.shows("Released", "Unfenced") and not story.storage.blocklist


def test_a_block_outlasts_its_node_and_is_reported_until_the_machine_is_back_on_a_new_boot():
    story = isolated()
    story.admin.delete_node("n2")
    story.run(60)
    fence = the_fence(story)
    assert fence.finished and fence.holds(keys.BLOCK_LEFT) and story.storage.blocklist == {ADDRESS}
    story.heal()
    story.machines["n2"].start_kubelet()
    story.run(60)
    assert story.storage.blocklist == {ADDRESS}
    story.machines["n2"].reset()
    story.recover()
    assert not the_fence(story).holds(keys.BLOCK_LEFT)


def test_a_deleted_network_fence_is_made_again_so_that_it_can_be_lifted():
    story = isolated()
    storage_faults.network_fences_are_deleted(story, "n2")
    story.heal()
    story.machines["n2"].reset()
    story.recover()
    assert story.trace.shows("deletes NetworkFence", f"has {ADDRESS} Unfenced", "Recovered")


def test_an_earlier_address_of_the_boot_is_blocked_even_after_its_node_was_made_again():
    story = cluster()
    story.storage.report("n2", OTHER_ADDRESS)
    story.run(1)
    story.admin.delete_node("n2")
    story.run(5)
    story.machines["n2"].start_kubelet()
    story.run(15)
    story.the_leader.crash()
    story.restart_controllers()
    story.network.isolate("n2")
    story.until("Pod db-n2: gone")
    assert story.storage.blocklist == {ADDRESS, OTHER_ADDRESS}


def test_an_address_that_a_stalled_watch_hides_is_blocked_before_a_pod_moves():
    story = cluster()
    story.the_leader.watches[Scope(CSIAddonsNode)].stalled_until = story.now + 300
    story.storage.report("n2", OTHER_ADDRESS)
    story.network.isolate("n2")
    story.until("Pod db-n2: gone")
    assert story.storage.blocklist == {ADDRESS, OTHER_ADDRESS}


def test_an_address_that_a_stalled_watch_shows_as_one_nodes_own_is_not_blocked_if_another_has_it_too():
    story = cluster()
    story.the_leader.watches[Scope(CSIAddonsNode)].stalled_until = story.now + 300
    story.storage.report("n3", ADDRESS)
    story.network.isolate("n2")
    story.until("n3 also uses the address", within=60)
    story.run(30)
    assert not story.storage.blocklist and pods_on_n2(story) == ["db"]


def test_the_address_of_a_node_that_a_stalled_watch_of_nodes_hides_is_not_blocked():
    story = cluster(nodes=5)
    story.admin.delete_node("n3")
    story.run(1)
    story.the_leader.watches[Scope(Node)].stalled_until = story.now + 300
    story.machines["n3"].reset()
    story.run(15)
    assert "n3" in story.api.all(Node) and "n3" not in story.the_leader.engine.cache.nodes
    story.storage.report("n3", ADDRESS)
    story.network.isolate("n2")
    story.admin.fence("n2")
    story.run(30)
    assert not story.storage.blocklist


def tamper_with_lists(story, scope, *, takes=0.02, error=""):
    """Each list of the scope by the leader takes this long, or is refused. Returns the instants at which they began."""
    leader, began = story.the_leader, []
    real = leader._request

    def request(job):
        if not (isinstance(job.step, steps.Relist) and job.step.scope == scope):
            return real(job)
        began.append(story.now)
        return leader._reply(takes, events.Done(job, error=error) if error else carry_out(story.api, job))

    leader._request = request
    return began


@pytest.mark.parametrize("kind", [CSIAddonsNode, NetworkFence])
def test_a_list_that_takes_longer_than_it_lasts_still_lets_the_pods_move(kind):
    story = cluster()
    lists = tamper_with_lists(story, Scope(kind), takes=11)
    story.network.isolate("n2")
    story.run(120)
    assert story.storage.blocklist == {ADDRESS} and pods_on_n2(story) == [] and len(lists) == 1


@pytest.mark.parametrize("kind", [CSIAddonsNode, NetworkFence])
def test_a_list_that_is_refused_moves_no_pod_and_is_named(kind):
    story = cluster()
    tamper_with_lists(story, Scope(kind), error="the list is forbidden")
    story.network.isolate("n2")
    story.run(60)
    status = the_fence(story).status
    assert pods_on_n2(story) == ["db"]
    assert any("the list is forbidden" in each.message for each in (*status.steps, *status.conditions))


def edit_policy(story, **changes):
    (policy,) = story.api.all(FencingPolicy).values()
    story.api.update(replace(policy, spec=replace(policy.spec, **changes)), "admin")


def test_the_block_of_a_class_that_is_taken_out_of_the_policy_moves_no_pod():
    story = cluster()
    story.api.create(NetworkFenceClass(Meta("files"), ClassSpec("files.example.com")), "admin")
    story.storage.trouble = "silent"
    story.network.isolate("n2")
    story.until("asks for")
    edit_policy(story, storage_fence=replace(SETTINGS, classes=("files",)))
    story.run(1)
    story.storage.report("n2", OTHER_ADDRESS)
    report = story.api.get(CSIAddonsNode, "csi/n2")
    clients = (*report.status.network_fence_client_status, ClientStatus("files", (ClientDetail(("10.9.7.2/32",)),)))
    story.api.put(report, replace(report, status=AddonsNodeStatus(clients)), "csi-addons")
    story.storage.trouble = ""
    story.until("Isolated")
    story.run(10)
    assert OTHER_ADDRESS not in story.storage.blocklist and pods_on_n2(story) == ["db"]


def replace_the_board(story):
    """The Node stays, and reports another system UUID with its new boot."""
    story.machines["n2"].uuid = "5eed0000-0000-4000-8000-00000000beef"
    story.heal()
    story.machines["n2"].lose_power()
    story.machines["n2"].switch_on()


def unfence_by_hand(story):
    (block,) = story.api.all(NetworkFence).values()
    story.api.update(replace(block, spec=replace(block.spec, fence_state="Unfenced")), "admin")


def test_a_machine_that_was_proved_off_is_unblocked_though_it_comes_back_with_another_uuid():
    story = cluster(replace(POLICY, action="PowerOff"), wiring="bmc", speed="ordinary")
    story.heal = story.network.isolate("n2")
    story.until("LeftOff")
    assert story.storage.blocklist == {ADDRESS}
    replace_the_board(story)
    story.until("Recovered")
    assert not story.storage.blocklist


@pytest.mark.parametrize("word", [lambda story: story.admin.confirm("n2"), unfence_by_hand])
def test_with_no_proof_another_machines_boot_lifts_nothing_until_an_admin_says_so(word):
    story = isolated()
    replace_the_board(story)
    story.run(60)
    assert story.storage.blocklist == {ADDRESS} and "another system UUID" in the_fence(story).status.message
    word(story)
    story.until("Recovered")
    assert not story.storage.blocklist


def test_an_unfence_by_hand_ends_the_proof_after_the_policy_has_lost_its_storage_fence():
    story = isolated()
    edit_policy(story, storage_fence=None)
    story.machines["n2"].lose_power()
    unfence_by_hand(story)
    story.run(10)
    assert not the_fence(story).holds(keys.ISOLATED) and not story.api.all(NetworkFence)


@pytest.mark.parametrize("record_is_deleted", [False, True])
def test_lifting_one_nodes_block_does_not_revive_another_machine_that_had_the_address(record_is_deleted):
    story = isolated()
    story.admin.delete_node("n2")
    story.admin.delete_all(CSIAddonsNode, "n2")
    story.run(10)
    if record_is_deleted:
        story.admin.delete_all(NodeFence)
    story.storage.report("n3", ADDRESS)
    story.admin.fence("n3")
    story.until("Pod db-n3: gone")
    story.machines["n3"].reset()
    story.run(60)
    assert ADDRESS in story.storage.blocklist
    assert "is also blocked for n2" in story.admin.active_fence("n3").status.message
    story.heal()
    story.machines["n2"].reset()
    story.run(60)
    assert not story.storage.blocklist and not story.unfinished


def test_a_replacement_that_lands_on_the_blocked_node_again_is_not_deleted_without_pause():
    story, made = cluster(), []

    def replace_it(old, new, by):
        if new is None and old.name == "db-n2":
            made.append(story.now)
            story.clock.after(0.05, story.api.create, pod_of("db", "n2"), "scheduler")

    story.api.listeners[Pod].append(replace_it)
    story.network.isolate("n2")
    story.until("Pod db-n2: gone")
    story.run(12)
    assert len(made) == 3


def test_the_rule_catches_an_earlier_address_that_is_left_open():
    broken = next(each for each in mutants.MUTANTS if each.name == "storage: an older address stays open")
    with mutants.applied(broken), pytest.raises(Violation, match=f"can write from {ADDRESS}"):
        story = cluster()
        story.storage.report("n2", OTHER_ADDRESS)
        story.run(1)
        story.admin.fence("n2")
        story.run(10)


def test_the_rule_catches_a_second_writer():
    broken = next(each for each in mutants.MUTANTS if each.name == "storage: a missing result is proof")
    with mutants.applied(broken), pytest.raises(Violation, match="n2-boot-1 can write"):
        story = cluster()
        story.storage.trouble = "silent"
        story.network.isolate("n2")
        story.run(120)
