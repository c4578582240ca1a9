"""A FencingPause: what it holds back, what it lets through, how it ends, and shutting a whole cluster down under it."""

import pytest

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.api.pause import FencingPause
from simulation.model import pauses
from simulation.model.admin import REQUEST_TAINT
from simulation.model.network import API
from simulation.story import Story


def paused(seconds=3600, labels=None, **setup):
    story = Story(**setup)
    story.pause = pauses.begin(story, seconds, labels)
    story.run(15)
    return story


def said(story, condition):
    return story.api.get(FencingPause, story.pause).condition(condition)


@pytest.mark.parametrize("failure", ["hang", "lose_power", "turn_unready"])
@pytest.mark.parametrize("ending", ["runs out", "is deleted"])
def test_a_node_that_fails_in_a_pause_is_fenced_a_whole_wait_after_it_ends(failure, ending):
    story = paused(215 if ending == "runs out" else 3600)
    getattr(story.machines["n2"], failure)()
    story.run(199)
    triaged = story.node("n2").condition(keys.TRIAGED)
    assert triaged.reason == "Paused" and story.pause in triaged.message and not story.node("n2").spec.taints
    story.run(1)
    if ending == "is deleted":
        pauses.end(story, story.pause)
    story.run(9)
    assert not story.api.all(NodeFence)
    story.until("Released", within=15)
    assert ending == "is deleted" or said(story, keys.PAUSE_ACTIVE).reason == "Ended"


def test_a_pause_leaves_other_nodes_alone_and_the_last_of_two_counts():
    story = paused(60, {keys.ZONE: "zone-0"}, nodes=6, zones=2)
    pauses.begin(story, 3600, {keys.ZONE: "zone-0"})
    story.machines["n1"].hang()
    story.machines["n2"].hang()
    story.run(300)
    assert [fence.spec.node_name for fence in story.api.all(NodeFence).values()] == ["n1"]


ASKING = {
    "resource": lambda admin: admin.fence("n2"),
    "condition": lambda admin: admin.set_condition("n2", keys.REQUIRED),
    "taint": lambda admin: admin.taint("n2", REQUEST_TAINT),
}


@pytest.mark.parametrize("way", ASKING)
def test_a_health_checkers_request_waits_and_an_admins_takes_its_place(way):
    story = paused()
    story.admin.fence("n2", source="NodeHealthCheck")
    story.run(100)
    assert story.admin.active_fence("n2").status.reason == "Paused" and story.machines["n2"].up
    ASKING[way](story.admin)
    story.until("Recovered", within=60)
    assert sorted(fence.status.phase for fence in story.api.all(NodeFence).values()) == ["Cancelled", "Recovered"]


def test_a_health_checkers_request_goes_ahead_once_the_pause_has_ended():
    story = paused(60)
    story.admin.fence("n2", source="NodeHealthCheck")
    story.until("sends Off")
    assert story.now > 60


def test_an_admins_request_arms_the_watchdog_that_it_needs():
    story = paused(agents=True, wiring="none")
    assert not any(host.agent.armed for host in story.agents.values())
    story.admin.fence("n2")
    story.until("Recovered")
    story.run(15)
    assert said(story, keys.DISARMED).status == "True" and not any(host.agent.armed for host in story.agents.values())


def test_a_fence_that_has_acted_runs_to_its_end():
    story = Story(speed="slow", device_timeout=20)
    story.machines["n2"].hang()
    story.until("sends Off")
    pauses.begin(story, 3600)
    story.until("Recovered")


def test_a_new_leader_whose_watch_is_behind_still_knows_of_the_pause():
    story = Story(controllers=("outside", "outside"))
    story.run(5)
    standby = story.controllers[1]
    next(watch for scope, watch in standby.watches.items() if scope.kind is FencingPause).stalled_until = 1000
    pauses.begin(story, 3600)
    story.run(5)
    story.the_leader.stop()
    story.machines["n2"].hang()
    story.run(200)
    assert story.leader is standby and not story.api.all(NodeFence)


def test_an_agent_that_cannot_record_it_stays_armed_and_is_named():
    story = Story(agents=True, wiring="none")
    mend = story.network.cut(("n2", API))
    story.pause = pauses.begin(story, 3600)
    story.run(60)
    disarmed = said(story, keys.DISARMED)
    assert disarmed.status == "False" and "not disarmed: n2." in disarmed.message and story.agents["n2"].agent.armed
    mend()
    story.run(20)
    assert said(story, keys.DISARMED).status == "True"


def shut_down(story):
    """The API server goes first. Then each agent is stopped, and its machine takes two more minutes."""
    bring_api_back = story.network.isolate(API)
    for host in story.agents.values():
        host.terminate()
    story.run(120)
    for machine in story.machines.values():
        machine.lose_power()
    return bring_api_back


def test_without_a_pause_the_watchdogs_reset_a_cluster_that_shuts_down():
    story = Story(agents=True)
    shut_down(story)
    assert story.trace.shows("is reset by its watchdog")


@pytest.mark.parametrize("seed", range(5))
def test_a_cluster_shuts_down_and_starts_slowly_under_a_pause_and_is_armed_afterwards(seed):
    story = Story(seed, agents=True, nodes=4, controllers=("n1", "n2"))
    story.pause = pauses.begin(story, 7200)
    while not pauses.disarmed(story.api.get(FencingPause, story.pause)):
        assert story.now < 60
        story.run(0.05)
    shut_down(story)()
    for machine in story.machines.values():
        machine.switch_on()
        story.run(150)
    assert not any(host.agent.armed for host in story.agents.values())
    pauses.end(story, story.pause)
    story.run(30)
    assert all(host.agent.armed for host in story.agents.values())
    assert not story.api.all(NodeFence) and not story.trace.shows("is reset")


def test_an_off_reading_does_not_settle_a_new_leaders_off_while_the_old_leaders_may_be_its_cause():
    story = Story(wiring="anonymous bmc", speed="slow", device_timeout=20)
    story.run(15)
    story.admin.fence("n2")
    story.until("sends Off")
    story.run(1)
    story.the_leader.stop()
    story.restart_controllers()
    story.until("sends Off")
    sent = story.now
    story.until("sends On")
    assert story.now >= sent + 20
