"""Methods side by side, and a watchdog's wait that overlaps detection."""

import math

import pytest
from msgspec.structs import replace

from fencing.api.policy import Limits, PolicySpec, SelfFence, Triggers
from simulation import mutants
from simulation.model.clock import Violation
from simulation.model.network import API, OUTSIDE
from simulation.story import Story

DEFAULT = PolicySpec()
TUNED = PolicySpec(
    triggers=Triggers(machine_silent="1s"), self_fence=SelfFence(isolation_timeout="3s", watchdog_timeout="2s")
)
PATIENT = PolicySpec(self_fence=SelfFence(isolation_timeout="8s", watchdog_timeout="4s"))
NODES = ("n1", "n2", "n3")


def cluster(policy, seed=0, **setup):
    story = Story(seed, agents=True, policy=policy, **{"device_timeout": 30, "latency": 0.005, **setup})
    story.run(2)
    return story


def broken(guard):
    return mutants.applied(next(each for each in mutants.MUTANTS if each.guard == guard))


def time_to_release(story):
    story.devices["n2-bmc"].fail("dead")
    story.machines["n2"].lose_power()
    died = story.now
    story.until("Pod db-n2: gone")
    return story.now - died


@pytest.mark.parametrize(("policy", "wait", "goal"), [(DEFAULT, 52, 60), (TUNED, 11, 12)])
def test_a_machine_that_takes_its_bmc_with_it_is_released_one_wait_after_its_death(policy, wait, goal):
    story = cluster(policy)
    assert wait < time_to_release(story) < goal
    assert story.trace.shows("agent-n2: suspended", "created by Policy", "NoExecute", "revoked", "deadline has passed")
    assert not story.trace.shows("Pending/")
    story.devices["n2-bmc"].fail("")
    story.recover()


@pytest.mark.parametrize("old", [("n2",), ("n1",), NODES])
def test_with_an_agent_or_a_needed_witness_of_release_1_the_whole_wait_follows_the_revocation(old):
    story = cluster(TUNED, old_agents=old)
    time_to_release(story)
    assert story.now - story.trace.when("agent-n2: revoked") >= 11
    assert story.trace.shows("suspended") == ("n2" not in old)


def test_a_witness_that_has_restarted_answers_only_for_the_time_since():
    story = cluster(DEFAULT, wiring="none")
    story.machines["n2"].lose_power()
    story.run(15)
    story.agents["n1"].crash()
    story.agents["n1"].start()
    restarted = story.now
    story.until("WatchdogDeadline")
    assert 50 < story.now - restarted < 55


@pytest.mark.parametrize("speed", ["instant", "ordinary", "slow"])
def test_a_live_machine_that_its_bmc_switches_off_is_not_revoked(speed):
    story = cluster(DEFAULT, speed=speed)
    story.run(10)
    story.admin.fence("n2")
    story.until("Recovered")
    assert story.trace.shows("read back Off") and not story.trace.shows("Revoking")


@pytest.mark.parametrize(("fault", "within"), [("dead", 7), ("deaf", 15)])
def test_the_watchdog_starts_long_before_a_failed_bmc_times_out(fault, within):
    story = cluster(DEFAULT, device_timeout=120)
    story.devices["n2-bmc"].fail(fault)
    story.admin.fence("n2")
    story.until("agent-n2: revoked", within)
    story.until("NewBoot", 60)


def survives(seconds, seed, back_to, **setup):
    """n2 is cut off for so long. Then only its witnesses, or only the API server, can be reached for a minute."""
    story = cluster(replace(PATIENT, triggers=Triggers(machine_silent="10m", conditions=())), seed, **setup)
    boot, mend = story.machines["n2"].boot, story.network.isolate("n2")
    story.run(seconds)
    assert story.trace.shows("suspended") == (not setup)
    if back_to == "witnesses":
        story.network.isolate(API)
    else:
        story.network.cut(*(("n2", other) for other in ("n1", "n3", OUTSIDE)))
    mend()
    story.run(30)
    return story.machines["n2"].boot is boot


@pytest.mark.parametrize("back_to", ["witnesses", "api"])
@pytest.mark.parametrize("seconds", [4, 5, 6, 20])
def test_a_node_that_was_cut_off_survives_just_when_it_does_with_no_suspension(seconds, back_to):
    assert (
        survives(seconds, seconds, back_to) == survives(seconds, seconds, back_to, old_agents=NODES) == (seconds < 20)
    )


def test_an_agent_that_could_not_lift_its_suspension_would_be_noticed():
    with broken("6: a live agent lifts its suspension"), pytest.raises(Violation, match="leaves it"):
        survives(4, 0, "api")


def test_a_suspension_is_cleared_once_the_node_answers_again():
    story = cluster(DEFAULT)
    mend = story.network.isolate("n2")
    story.until("suspended")
    mend()
    story.until("suspension lifted")
    story.recover()
    assert not story.trace.shows("NodeFence")


def fade_away(back_to):
    """n2 is suspended, gets leave again without the controller's knowing, and is then fenced while cut off."""
    story = cluster(replace(PATIENT, triggers=Triggers(machine_silent="10m")), wiring="none")
    mends = {place: story.network.cut(("n2", place), (place, "n2")) for place in ("n1", "n3", API, OUTSIDE)}
    story.until("suspended")
    story.agents["n2"].writes_are_lost = True
    hear_n1 = story.network.cut(("n1", OUTSIDE))
    for place in back_to:
        mends[place]()
    story.run(6)
    story.network.isolate("n2")
    story.admin.fence("n2")
    story.until("agent-n2: revoked")
    hear_n1()
    story.until("WatchdogDeadline")


@pytest.mark.parametrize(
    ("back_to", "guard"), [([API], "1: a suspended Lease is no proof"), (["n1"], "1: the age of the last vouch")]
)
def test_no_leave_that_an_agent_gets_during_its_suspension_goes_uncounted(back_to, guard):
    fade_away(back_to)
    with broken(guard), pytest.raises(Violation, match="must have reset"):
        fade_away(back_to)


def test_a_fence_that_a_limit_holds_back_revokes_nothing_however_old_the_suspension():
    story = cluster(TUNED, wiring="none")
    story.machines["n2"].lose_power()
    story.until("suspended")
    story.admin.take_lease("n2", "another tool")
    story.run(40)
    assert not story.trace.shows("revoked")
    story.admin.release_lease("n2")
    story.until("agent-n2: revoked")
    revoked = story.now
    story.until("WatchdogDeadline")
    assert 8 <= story.now - revoked < 9


def test_a_new_boot_that_starts_its_pods_just_before_the_taint_has_time_to_report_itself():
    """It has reset itself behind a partition, and its kubelet reports the boot only at its next try, seconds later."""
    story = cluster(replace(PATIENT, triggers=Triggers(machine_silent="10m", conditions=())), wiring="none")
    machine, mend = story.machines["n2"], story.network.cut(("n2", API), (API, "n2"))
    story.network.cut(*(link for other in ("n1", "n3", OUTSIDE) for link in (("n2", other), (other, "n2"))))
    story.until("starts n2-boot-2")
    story.agents["n2"].installed = False
    story.run(30)
    machine.stuck_until = math.inf
    mend()
    while not machine.boot.pods:
        story.run(0.1)
    story.clock.after(6, machine.start_kubelet)
    story.admin.fence("n2")
    story.until("Fenced/")
    assert story.admin.active_fence("n2").status.proof.kind == "NewBoot"


@pytest.mark.parametrize(
    "policy",
    [replace(TUNED, dry_run=True), replace(TUNED, self_fence=replace(TUNED.self_fence, witnesses=0))],
    ids=["dry run", "no witnesses"],
)
def test_an_agent_that_is_not_armed_or_has_no_witnesses_is_not_suspended(policy):
    story = cluster(policy, wiring="none")
    story.machines["n2"].lose_power()
    story.until("FencingTriaged=True")
    story.run(20)
    assert not story.trace.shows("suspended")


def test_a_storm_holds_back_nodes_that_were_suspended_before_it():
    story = cluster(replace(PATIENT, limits=Limits(max_unhealthy=1)), nodes=6, wiring="none")
    story.machines["n2"].lose_power()
    story.until("agent-n2: suspended")
    story.machines["n3"].lose_power()
    story.run(60)
    assert story.trace.shows("Storm") and not story.trace.shows("revoked")


@pytest.mark.parametrize("seed", range(3))
def test_at_one_second_lost_datagrams_and_a_dead_agent_fence_nobody_and_a_panic_is_released_in_time(seed):
    story = cluster(replace(DEFAULT, triggers=TUNED.triggers), seed, nodes=6)
    story.network.loss = 0.05
    story.run(10)
    story.agents["n3"].crash()
    story.run(5)
    story.agents["n3"].start()
    story.run(5)
    assert not any(map(story.trace.shows, ("NodeFence", "suspended", "FencingTriaged")))
    story.machines["n2"].hang()
    story.until("Pod db-n2: gone", 1.25)
