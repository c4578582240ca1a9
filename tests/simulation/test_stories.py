"""Each safety rule as a story. The simulation's own checks run throughout, beside what each story asserts."""

import pytest

from fencing.api import keys, locks
from fencing.api.changes import Scope, pods_on
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import Hook, Hooks
from fencing.api.objects import Lease, Meta, Node, Pod, RoleBinding
from fencing.api.policy import ConditionTrigger, Limits, PolicySpec, RepeatLimit, SelfFence, Triggers
from simulation.model.admin import FOREIGN_TAINT, OUT_OF_SERVICE_BY_HAND, REQUEST_TAINT
from simulation.model.network import API, OUTSIDE
from simulation.model.setup import BRISK, SELF_FENCE
from simulation.story import Story
from tests.support.manual import blocks


def policy(**fields):
    return PolicySpec(**{"triggers": BRISK, "self_fence": SELF_FENCE, **fields})


def fences(story):
    return list(story.api.all(NodeFence).values())


def test_the_story_in_the_manual():
    exec(blocks("docs/simulation.md", "python")[0].text, {})


# Rule 1: no release without proof


@pytest.mark.parametrize("fault", ["dead", "locked", "deaf", "slow", "mute", "says on"])
def test_only_an_off_that_is_read_back_is_proof(fault):
    story = Story()
    story.devices["n2-bmc"].fail(fault, lateness=500)
    if fault == "mute":
        story.commanded.append(lambda *_: story.clock.after(0, story.devices["n2-bmc"].fail, "dead"))
    story.admin.set_condition("n2", keys.COMPLETE)
    story.admin.fence("n2")
    story.run(120)
    assert story.trace.shows("No proof yet")
    assert not story.trace.shows("out-of-service")


def test_a_lie_is_judged_by_where_the_address_led_when_the_device_was_read():
    story = Story()
    bmc = story.devices["n2-bmc"]
    bmc.fail("says off")
    story.was_read.append(lambda *_: story.clock.after(0, bmc.miswire, story.machines["n1"]))
    story.admin.fence("n2")
    story.until("Fenced/")
    assert story.reached["deceived by a false Off under the right UUID"]


def test_one_outlet_of_two_is_no_proof():
    story = Story(wiring="pdus")
    story.devices["n2-pdu-b"].fail("deaf")
    story.machines["n2"].hang()
    story.run(120)
    assert not story.machines["n2"].switches["a"]
    assert not story.trace.shows("Fenced/")
    story.devices["n2-pdu-b"].fail("")
    story.recover()
    assert story.trace.shows("n2           is off", "Pod db-n2: gone", "Recovered")


def test_a_proof_is_void_once_the_fenced_boot_is_seen_alive():
    story = Story(wiring="bmc, then pdus")
    story.devices["n2-bmc"].fail("feigns off")
    story.admin.fence("n2", action="PowerOff")
    story.until("LeftOff")
    story.until("ProofVoid")
    story.until("n2           is off")
    assert fences(story)[0].holds(keys.PROOF_VOID)
    assert story.trace.shows("ProofVoid", "sends Off to n2-pdu")
    story.run(1)
    assert story.trace.shows("ProofVoid", "-out-of-service")


def test_a_rejoin_is_no_licence_to_cut_a_machine_that_never_was_off():
    story = Story()
    story.devices["n2-bmc"].fail("says off")
    story.machines["n2"].stop_kubelet()
    story.until("LeftOff")
    story.devices["n2-bmc"].fail("")
    story.admin.amend("n2", rejoin=True)
    story.until("AwaitingBoot")
    story.machines["n2"].start_kubelet()
    story.until("ProofVoid")
    story.admin.edit_device("n2-bmc")
    story.recover()
    assert not story.trace.shows("sends Off")


def test_an_isolated_node_resets_before_anything_is_released():
    story = Story(agents=True, wiring="none", pods=("db", "abrupt"))
    story.network.isolate("n2")
    story.until("Released")
    assert story.trace.shows("reset by its watchdog", "Fenced/Fenced: The watchdog", "Pod abrupt-n2: gone")


def test_without_the_witnesses_word_nothing_is_released():
    story = Story(agents=True, wiring="none")
    story.network.cut(("n2", API), (OUTSIDE, "n1"), (OUTSIDE, "n2"), (OUTSIDE, "n3"))
    story.run(150)
    assert story.trace.shows("revoked n2-boot-1", "AwaitingWitnesses")
    assert story.machines["n2"].boot.id == "n2-boot-1"
    assert not story.trace.shows("Fenced/")


def test_rights_that_came_back_do_not_hide_an_uninstall_that_no_witness_heard():
    story = Story(agents=True, wiring="none")
    for name in ("n1", "n3"):
        story.agents[name].terminate()
    story.run(2)
    story.admin.delete_all(RoleBinding)
    story.agents["n2"].terminate()
    story.run(5)
    story.machines["n2"].hang()
    story.install_agents()
    story.run(150)
    assert story.trace.shows("revoked n2-boot-1", "AwaitingWatchdog", "binding is newer than its Lease")
    assert not story.trace.shows("Fenced/")
    story.recover()


def test_a_new_boot_that_dies_before_the_release_gets_a_fence_of_its_own():
    story = Story(agents=True, wiring="none", wiring_of={"n2": "bmc"})
    story.devices["n2-bmc"].fail("dead")
    story.machines["n2"]._tend_pods = lambda *_: None
    story.admin.fence("n2")
    story.until("Fenced/Fenced: n2 is on a new boot")
    story.machines["n2"].lose_power()
    story.devices["n2-bmc"].fail("")
    story.until("Pod db-n2: gone")
    assert [fence.spec.boot_id for fence in fences(story)] == ["n2-boot-1", "n2-boot-2"]


@pytest.mark.parametrize("release", ["OutOfService", "None"])
def test_pods_that_we_hold_on_a_hung_new_boot_wait_for_an_admin_who_is_told_the_way_out(release):
    story = Story(agents=True, wiring="none", pods=("abrupt",), policy=policy(release=release))
    machine = story.machines["n2"]
    machine._tend_pods = lambda *_: None
    machine.hang()
    story.agents["n2"].installed = False  # or its watchdog might reset the new boot too
    story.until("boot n2-boot-2")
    machine.hang()
    del machine._tend_pods
    story.run(120)
    assert f"remove the finalizer {keys.POD_FINALIZER}" in fences(story)[0].status.message
    story.recover()


# Rule 2: off, release, then on


def test_the_machine_stays_off_until_its_pods_are_gone():
    story = Story(policy=policy(release="None"))
    story.machines["n2"].hang()
    story.until("AwaitingPods")
    story.run(120)
    assert story.machines["n2"].boot is None
    story.recover()
    assert story.trace.shows("sends Off", "Pod db-n2: gone", "sends On", "Recovered")


def test_a_stalled_watch_of_pods_hides_none_from_the_release():
    story = Story()
    story.devices["n2-bmc"].fail("dead")
    story.admin.fence("n2")
    story.run(2)
    story.the_leader.watches[pods_on("n2")].stalled_until = story.now + 300
    old = next(pod for pod in story.api.all(Pod).values() if pod.spec.node_name == "n2")
    unseen = story.api.create(Pod(Meta("unseen", "apps"), old.spec), "scheduler")
    story.kubernetes.bound_to[unseen.uid] = story.node("n2").uid
    story.devices["n2-bmc"].fail("")
    story.until("sends On")
    assert story.trace.shows("c1/1         Pod unseen: gone", "Released/")


def test_a_machine_that_was_found_off_is_left_off():
    story = Story()
    story.machines["n2"].lose_power()
    story.until("LeftOff")
    story.run(120)
    assert not story.trace.shows("sends O")


def test_a_fence_whose_node_has_gone_says_so_if_it_cannot_switch_the_machine_on():
    story = Story()
    story.admin.fence("n2")
    story.until("sends Off")
    story.devices["n2-bmc"].fail("locked")
    story.admin.delete_node("n2")
    story.until("Cancelled/")
    assert "could not be switched on again" in fences(story)[0].status.message


@pytest.mark.parametrize("fault", ["locked", ""])
def test_a_deleted_fence_that_deleted_its_node_says_so_if_it_cannot_switch_the_machine_on(fault):
    story = Story(policy=policy(release="DeleteNode"))
    story.admin.fence("n2")
    story.until("Fenced/")
    story.devices["n2-bmc"].fail(fault)
    story.admin.delete_fence("n2")
    story.until("Recovered/")
    assert story.trace.shows("could not be switched on again") == (story.machines["n2"].boot is None) == bool(fault)


def test_a_machine_whose_bmc_lost_its_supply_is_switched_on_once_the_supply_is_back():
    story = Story(wiring="bmc, then pdus")
    story.admin.fence("n2")
    story.until("Fenced/")
    for outlet in "ab":
        story.machines["n2"].switch(outlet, False)
    story.until("n2 could not be switched on yet")
    story.recover()
    assert story.trace.shows("sends On to n2-bmc", "Recovered/")


def test_no_node_rejoins_while_an_off_may_still_take_effect():
    story = Story(device_timeout=30)
    story.devices["n2-bmc"].fail("late", lateness=28)
    story.admin.fence("n2")
    story.until("sends Off")
    story.devices["n2-bmc"].fail("")
    story.machines["n2"].reset()
    story.recover()
    assert story.trace.shows("boot n2-boot-2", "n2           is off", "sends On", "Recovered")


# Rule 3: write ahead


@pytest.mark.parametrize(
    "moment", ["Fencing/Fencing", "PoweringOff", "sends Off", "Fenced/", "db-n2: gone", "PoweringOn"]
)
@pytest.mark.parametrize("mishap", ["crash", "pause"])
def test_a_new_leader_resumes_and_the_machine_goes_off_once_and_on_once(moment, mishap):
    story = Story(controllers=(OUTSIDE, OUTSIDE))
    story.admin.fence("n2")
    story.until(moment)
    story.the_leader.crash() if mishap == "crash" else story.the_leader.pause(12)
    story.recover()
    assert story.trace.shows("c2/1         leads", "Recovered")
    assert (story.trace.count("n2           is off"), story.trace.count("starts n2-boot")) == (1, 1)


def test_a_new_leader_reads_the_power_again_before_it_releases():
    story = Story(controllers=(OUTSIDE, OUTSIDE))
    story.admin.fence("n2")
    story.until("Fenced/")
    story.the_leader.crash()
    story.network.isolate("n2")
    story.machines["n2"].switch_on()
    story.until("Released")
    assert story.trace.shows("ProofWithdrawn", "sends Off", "+out-of-service")


# Rule 4: one fence, one incarnation


@pytest.mark.parametrize("change", ["reboot", "new Node"])
def test_a_waiting_fence_is_cancelled_when_its_incarnation_ends(change):
    story = Story()
    story.admin.take_lease("n2", "upgrader", 30)
    story.admin.fence("n2")
    story.until("MaintenanceLease")
    if change == "reboot":
        story.machines["n2"].reset()
    else:
        story.admin.delete_node("n2")
        story.machines["n2"].start_kubelet()
    story.run(120)
    assert [fence.status.phase for fence in fences(story)] == ["Cancelled"]
    assert not story.trace.shows("sends Off")


def test_a_served_request_never_fires_again():
    story = Story()
    story.admin.taint("n2", REQUEST_TAINT)
    story.until("Rejoining")
    story.the_leader.crash()
    story.restart_controllers()
    story.run(200)
    assert [fence.status.phase for fence in fences(story)] == ["Recovered"]


# Rule 5: the right machine


def test_a_device_of_another_uuid_gets_no_command_and_gives_no_proof():
    story = Story(policy=None)
    story.devices["n2-bmc"].miswire(story.machines["n3"])
    story.admin.fence("n2")
    story.until("WrongMachine")
    assert story.machines["n3"].well
    story.machines["n3"].lose_power()
    story.run(120)
    assert not story.trace.shows("Fenced/")


def test_with_no_uuid_off_is_no_proof_while_the_kubelet_renews():
    story = Story(policy=None, wiring="anonymous bmc")
    story.devices["n2-bmc"].fail("says off")
    story.admin.fence("n2")
    story.run(120)
    assert story.trace.shows("AwaitingSilence", "ProofVoid", "Distrusted")
    assert not story.trace.shows("Fenced/")


# Rule 6: blind means idle


@pytest.mark.parametrize("agents", [False, True])
def test_an_api_outage_longer_than_every_trigger_fences_nobody(agents):
    story = Story(agents=agents)
    story.api_outage(90)
    story.run(150)
    assert not fences(story)
    assert all(machine.boot.id.endswith("boot-1") for machine in story.machines.values())
    story.machines["n2"].lose_power()
    story.until("Released")


def test_silence_does_not_count_while_the_watch_is_stalled():
    story = Story(wiring="anonymous bmc")
    story.devices["n2-bmc"].fail("says off")
    story.the_leader.watches[Scope(Lease)].stalled_until = 100
    story.run(150)
    assert not fences(story)


def test_a_silence_that_was_seen_before_the_watch_stalled_is_no_proof():
    story = Story(policy=None, wiring="anonymous bmc")
    mend = story.network.isolate("n2")
    story.devices["n2-bmc"].fail("dead")
    story.admin.fence("n2")
    story.run(30)
    story.the_leader.watches[Scope(Lease)].stalled_until = 200
    mend()
    story.run(60)
    story.devices["n2-bmc"].fail("says off")
    story.run(60)
    assert not story.trace.shows("Fenced/")


@pytest.mark.parametrize(("between", "restarts"), [("False", True), ("Unknown", False)])
def test_a_recovery_restarts_the_wait_even_if_it_is_heard_of_together_with_the_relapse(between, restarts):
    stuck = tuple(ConditionTrigger("Stuck", status, "20s") for status in ("True", "Unknown"))
    story = Story(policy=policy(triggers=Triggers(conditions=stuck)))
    story.admin.set_condition("n2", "Stuck")
    story.run(10)
    story.the_leader.watches[Scope(Node)].stalled_until = story.now + 3
    for status in (between, "True"):
        story.admin.set_condition("n2", "Stuck", status)
        story.run(1)
    relapse = story.now - 1
    story.until("sends Off")
    assert (story.now >= relapse + 20) == restarts


def test_the_clocks_start_again_after_a_storm():
    story = Story()
    story.machines["n1"].hang()
    story.machines["n2"].hang()
    story.until("(Storm)")
    story.run(60)
    story.machines["n1"].reset()
    story.until("Node n1: boot")
    calm = story.now
    story.until("sends Off to n2-bmc")
    assert story.now >= calm + 10


def test_neither_an_upgrade_nor_a_dead_agent_stops_a_node():
    story = Story(agents=True)
    for host in story.agents.values():
        host.terminate(host.start)
        story.run(10)
    story.admin.edit_self_fence(enabled=False)
    story.run(10)
    story.agents["n2"].crash()
    story.run(60)
    assert story.trace.count("its agent exits") == 3
    assert not fences(story)
    assert all(machine.boot.id.endswith("boot-1") for machine in story.machines.values())


# Rule 7: limits hold under concurrency


def test_a_storm_is_triaged_and_only_a_machine_found_off_is_released():
    story = Story(nodes=5)
    story.machines["n1"].hang()
    story.machines["n2"].hang()
    story.machines["n3"].lose_power()
    story.run(200)
    assert [(fence.spec.node_name, fence.status.phase) for fence in fences(story)] == [("n3", "Released")]
    assert story.node("n1").condition(keys.TRIAGED).reason == "Storm"


@pytest.mark.parametrize("pause", [0, 0.3, 1])
def test_two_deaths_just_after_the_controller_was_cut_off_are_a_storm(pause):
    fast = Triggers(machine_silent="3s", heartbeat_late="10m", conditions=())
    spec = policy(triggers=fast, self_fence=SelfFence(isolation_timeout="5s", watchdog_timeout="10m"))
    for seed in range(20):
        story = Story(seed, nodes=4, agents=True, policy=spec)
        links = [(node, place) for node in story.machines for place in (OUTSIDE, API)]
        mend = story.network.cut(*links, *((place, node) for node, place in links))
        story.run(15 + seed * 0.1)
        mend()
        story.run(pause)
        story.machines["n1"].hang()
        story.machines["n2"].hang()
        story.run(15)
        assert story.trace.shows("(Storm)") and not story.trace.shows("sends Off"), story.trace


@pytest.mark.parametrize(("watched", "storm"), [(1, False), (5, True)])
def test_a_retiring_node_counts_towards_a_storm_once_this_controller_has_found_it_silent(watched, storm):
    story = Story(nodes=2, controllers=(OUTSIDE, OUTSIDE))
    story.run(20)  # the standby hears the kubelet
    story.devices["n2-bmc"].fail("says on")
    story.admin.edit_lifecycle("n2", retire=True)
    story.until("n2           is off")
    story.run(story.machines["n2"].heartbeats[-1] + 12 - story.now)
    story.the_leader.stop()
    story.run(watched)
    story.admin.fence("n1")
    story.run(1)
    assert story.trace.shows("Pending/Storm") == storm
    assert story.trace.shows("sends Off to n1-bmc") != storm


def test_a_level_that_reads_off_lets_no_other_level_cut_in_a_storm():
    story = Story(wiring="bmc, then pdus")
    story.machines["n1"].hang()
    story.machines["n2"].hang()
    story.devices["n2-pdu-a"].fail("says off")
    story.devices["n2-pdu-b"].fail("says off")
    story.run(200)
    assert story.node("n1").condition(keys.TRIAGED).reason == "Storm"
    assert not story.trace.shows("sends Off")


def test_a_machine_found_off_in_a_storm_is_not_cut_when_its_power_returns():
    story = Story()
    story.machines["n1"].hang()
    story.machines["n2"].lose_power()
    story.until("Fenced/")
    story.the_leader.crash()
    story.network.isolate("n2")
    story.machines["n2"].switch_on()
    story.restart_controllers()
    story.run(100)
    assert story.trace.shows("ProofWithdrawn", "Pending/Storm")
    assert not story.trace.shows("sends Off")


@pytest.mark.parametrize("seed", range(10))
def test_two_fences_that_come_to_their_first_cut_together_keep_to_max_concurrent(seed):
    story = Story(seed, policy=policy(limits=Limits(max_unhealthy="100%", max_concurrent=1)), wiring="anonymous bmc")
    story.devices["n1-bmc"].fail("says off")
    story.machines["n1"].hang()
    story.run(story.machines["n1"].heartbeats[-1] + 13 - story.now)  # its BMC has been read ahead, as Off
    story.admin.fence("n3")
    story.admin.fence("n1")
    story.until("n1 is being fenced")
    story.devices["n1-bmc"].fail("")
    story.recover()
    assert story.trace.shows("sends Off to n1-bmc") and story.trace.shows("sends Off to n3-bmc")


@pytest.mark.parametrize("seed", range(10))
def test_a_revocation_whose_record_is_on_its_way_counts_against_max_concurrent(seed):
    spec = policy(limits=Limits(max_unhealthy="100%", max_concurrent=1))
    story = Story(seed, nodes=5, policy=spec, agents=True, wiring="anonymous bmc", wiring_of={"n3": "none"})
    story.agents["n1"].terminate()
    story.run(5)
    story.devices["n1-bmc"].fail("says off")
    story.machines["n1"].hang()
    story.run(story.machines["n1"].heartbeats[-1] + 13 - story.now)  # its BMC has been read ahead, as Off
    story.admin.fence("n3")
    story.admin.fence("n1")
    story.until("n1 is being fenced")
    story.devices["n1-bmc"].fail("")
    story.recover()
    assert story.trace.shows("sends Off to n1-bmc") and story.trace.shows("revoked n3-boot-1")


def test_control_plane_nodes_are_fenced_one_at_a_time():
    story = Story(control_plane=3, policy=policy(limits=Limits(max_unhealthy="100%")))
    story.run(15)
    story.admin.fence("n1")
    story.admin.fence("n2")
    story.run(100)
    first, second = sorted(("n1", "n2"), key=lambda name: story.trace.when(f"sends Off to {name}"))
    assert story.trace.shows(f"Node {first}: boot", f"sends Off to {second}")


def test_a_dead_node_waits_for_the_holder_of_its_lease():
    story = Story()
    story.admin.take_lease("n2", "upgrader", 100)
    story.machines["n2"].hang()
    story.until("Recovered")
    assert story.trace.shows("(MaintenanceLease)")
    assert story.trace.when("sends Off") > 100


def test_a_new_leader_writes_the_lease_before_it_relies_on_it():
    story = Story()
    story.admin.fence("n2")
    story.until("Lease n2: held by node-fencing")
    before = story.api.get(Lease, locks.key_of("n2"))
    story.the_leader.crash()
    story.restart_controllers()
    story.until("sends Off")
    assert story.api.get(Lease, locks.key_of("n2")).spec.renew_time > before.spec.renew_time


def test_the_last_fence_allowed_leaves_the_machine_off():
    story = Story(policy=policy(limits=Limits(max_fences_per_node=RepeatLimit(2))))
    story.machines["n2"].hang()
    story.until("Recovered/")
    story.machines["n2"].hang()
    story.until("LeftOff")
    story.run(100)
    assert (story.trace.count("sends Off"), story.trace.count("sends On")) == (2, 1)


# Rule 8: never our own node


def test_a_leader_hands_over_before_its_own_node_is_fenced():
    story = Story(controllers=("n1", "n2"))
    story.admin.fence("n1", force=True)
    story.until("Recovered")
    assert story.trace.shows("hands over to c2", "c2/1         sends Off to n1-bmc")


# Rule 9: only our own marks


def test_other_peoples_taints_and_cordon_outlast_a_fence():
    story = Story()
    story.admin.cordon("n2")
    story.admin.taint("n2", FOREIGN_TAINT)
    story.admin.taint("n2", OUT_OF_SERVICE_BY_HAND)
    before = story.node("n2").spec
    story.admin.fence("n2")
    story.until("Recovered/")
    assert story.node("n2").spec == before


@pytest.mark.parametrize("cordoned_before", [False, True])
def test_a_cordon_that_is_set_again_during_a_maintenance_keeps_its_owner(cordoned_before):
    story = Story()
    story.admin.cordon("n2", cordoned_before)
    work = story.admin.maintain("n2")
    story.until("Drained=True")
    story.admin.cordon("n2", False)
    story.admin.cordon("n2")
    story.admin.advance(work, "Complete")
    story.run(5)
    assert story.node("n2").spec.unschedulable == cordoned_before


# Planned work


def test_a_node_that_reboots_in_its_maintenance_is_neither_fenced_nor_reset():
    story = Story(agents=True)
    work = story.admin.maintain("n2")
    story.until("Drained=True")
    story.machines["n2"].hang()
    story.run(100)
    story.machines["n2"].reset()
    story.run(20)
    story.admin.advance(work, "Complete")
    story.recover()
    assert not fences(story)
    assert not story.trace.shows("reset by its watchdog")


def test_a_node_that_dies_while_it_retires_is_fenced_and_the_retirement_ends():
    story = Story()
    story.admin.forbid_evictions()
    story.admin.edit_lifecycle("n2", retire=True, lifecycle_hooks=Hooks(pre_terminate=(Hook("Quorum", "etcd"),)))
    story.until("DisruptionBudget")
    story.machines["n2"].hang()
    story.until("HookPresent")
    story.run(60)
    story.admin.edit_lifecycle("n2", lifecycle_hooks=Hooks())
    story.until("Node n2: gone")
    assert story.trace.shows("sends Off", "Pod db-n2: gone", "sets on NodeLifecycle", "Node n2: gone")
    assert story.machines["n2"].boot is None


@pytest.mark.parametrize("seed", range(6))
def test_a_kubelet_that_registers_anew_finishes_the_deletions_that_it_finds(seed):
    story = Story(seed, policy=None)
    pod = story.api.all(Pod)["apps/db-n2"]
    story.api.delete(story.node("n2"), "admin")
    story.machines["n2"].reset()
    story.api.delete(pod, "admin")
    story.until("Node n2: created")
    story.run(3)
    assert pod.uid not in {each.uid for each in story.api.all(Pod).values()}
