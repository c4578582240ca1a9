"""Safety rules 6 and 7 while the cluster itself is failing, as stories."""

import pytest

from fencing.api import keys
from fencing.api.objects import Condition
from fencing.api.policy import ConditionTrigger, Limits, PolicySpec, SelfFence, Triggers
from simulation.model.api_servers import KUBELET_NOTICES_WITHIN
from simulation.model.network import API, OUTSIDE
from simulation.model.requests import with_conditions
from simulation.story import Story


def policy(machine_silent="3s", limits=None, **triggers):
    triggers = Triggers(machine_silent=machine_silent, **triggers)
    return PolicySpec(triggers=triggers, limits=limits or Limits(), self_fence=SelfFence(enabled=False))


def settled(seed=0, **setup):
    story = Story(seed, **{"agents": True, "policy": policy(), **setup})
    story.run(25)
    return story


def seconds_until(story, text):
    began = story.now
    story.until(text)
    return story.now - began


# A standby's own clocks


@pytest.mark.parametrize("seed", range(5))
def test_the_leaders_dead_node_is_fenced_as_soon_as_the_standby_takes_over(seed):
    story = settled(seed, control_plane=3, controllers=("n1", "n2"))
    story.machines["n1"].hang()
    story.until("c2/1")
    assert seconds_until(story, "sends Off to n1") < 1.5
    story.recover()


def test_a_wait_that_the_standby_has_sat_through_is_not_timed_again():
    unready = ConditionTrigger("Ready", "False", "60s")
    story = settled(agents=False, nodes=12, policy=policy(conditions=(unready,)), controllers=(OUTSIDE, OUTSIDE))
    story.machines["n2"].turn_unready()
    story.run(40)
    story.the_leader.crash()
    assert 20 <= seconds_until(story, "sends Off to n2") < 22


def test_what_a_standby_saw_on_a_lagging_watch_does_not_count():
    unready = ConditionTrigger("Ready", "False", "60s")
    story = settled(agents=False, nodes=12, policy=policy(conditions=(unready,)), controllers=(OUTSIDE, OUTSIDE))
    watches = story.controllers[1].watches.values()
    for watch in watches:
        watch.lag = 7.0
    story.machines["n2"].turn_unready()
    story.run(40)
    story.the_leader.crash()
    for watch in watches:
        watch.lag = 0.0
    assert seconds_until(story, "sends Off to n2") > 60


def test_a_standby_does_nothing():
    story = settled(controllers=(OUTSIDE, OUTSIDE))
    deciders = set()
    story.decided.append(lambda controller, job: deciders.add(controller.name))
    story.machines["n2"].hang()
    story.recover()
    assert deciders == {"c1"}


# Silence while our watch is broken


@pytest.mark.parametrize("outage", [6, 12, 30])
def test_silence_is_not_timed_again_after_an_outage(outage):
    story = settled(policy=policy("5s"))
    story.machines["n2"].hang()
    mend = story.network.cut((OUTSIDE, API))
    story.run(outage)
    assert not story.trace.shows("sends Off")
    mend()
    assert seconds_until(story, "sends Off to n2") < 4.5


def test_silence_is_timed_again_if_our_probes_stopped():
    story = settled(policy=policy("10s"))
    story.machines["n2"].hang()
    story.run(2)
    story.the_leader.pause(20)
    assert seconds_until(story, "sends Off to n2") > 30


def test_a_storm_that_began_while_we_were_blind_is_counted_first():
    story = settled(nodes=6, policy=policy("20s"))
    for name in ("n4", "n5", "n6"):
        story.agents[name].installed = False
        story.agents[name].terminate()
    story.run(30)
    mend = story.network.cut((OUTSIDE, API))
    for name in ("n1", "n4", "n5", "n6"):
        story.machines[name].hang()
    story.run(25)
    mend()
    story.run(60)
    assert story.node("n1").condition(keys.TRIAGED).reason == "Storm"
    assert not story.trace.shows("sends Off")


# Kubelets that are silent while their agents answer


def test_a_dead_machine_is_fenced_though_other_kubelets_are_silent():
    story = settled(nodes=6, control_plane=3, monitor_grace=50.0)
    for name in ("n2", "n4", "n5"):
        story.machines[name].stop_kubelet()
    story.run(20)
    story.machines["n1"].hang()
    assert seconds_until(story, "sends Off to n1") < 5


def test_every_kubelet_falling_silent_is_still_a_storm():
    story = settled(nodes=4, policy=policy(conditions=(ConditionTrigger("Ready", "Unknown", "10s"),)))
    for machine in story.machines.values():
        machine.stop_kubelet()
    story.run(120)
    assert {story.node(name).condition(keys.TRIAGED).reason for name in story.machines} == {"Storm"}
    assert not story.trace.shows("sends Off")


# Quorum

SERVER, ETCD, ARBITER = (keys.API_SERVER_LABELS[0],), (keys.ETCD_LABEL,), (keys.ARBITER_LABEL,)


@pytest.mark.parametrize(
    ("roles", "dead", "asked", "fenced"),
    [
        ((ETCD, ETCD, ETCD, SERVER, SERVER, SERVER), "n1", "n2", False),
        ((ETCD, ETCD, ETCD, SERVER, SERVER), "n1", "n4", True),
        ((ETCD, ETCD, ETCD, SERVER, SERVER), "n4", "n5", False),
        ((SERVER, SERVER, ARBITER), "n1", "n1", True),
        ((SERVER, SERVER, ARBITER), "n1", "n3", False),
    ],
)
def test_etcd_and_the_api_servers_are_counted_apart(roles, dead, asked, fenced):
    by_name = {f"n{number}": labels for number, labels in enumerate(roles, 1)}
    story = Story(nodes=len(roles) + 2, control_plane=len(roles), roles=by_name, policy=None)
    story.machines[dead].hang()
    story.run(70)
    story.admin.fence(asked)
    story.run(5)
    assert story.trace.shows(f"sends Off to {asked}") == fenced
    assert story.trace.shows("Pending/Quorum") != fenced


# A graceful shutdown


@pytest.mark.parametrize("then", ["nothing", "a new leader", "it is Ready again"])
def test_an_announced_shutdown_keeps_its_grace_when_the_message_is_overwritten(then):
    unknown = ConditionTrigger("Ready", "Unknown", "10s")
    story = Story(policy=policy(conditions=(unknown,), planned_grace="100s"))

    def report(*ready):
        story.api.edit_node("n2", "kubelet", lambda node: with_conditions(node, [Condition(keys.READY, *ready)]))

    report("False", "KubeletNotReady", "node is shutting down")
    story.machines["n2"].hang()
    story.run(1)
    if then == "it is Ready again":
        report("True")
    story.run(22)
    assert story.node("n2").condition(keys.READY).status == "Unknown"
    if then == "a new leader":
        story.the_leader.stop()
        story.restart_controllers()
    assert (seconds_until(story, "sends Off to n2") > 70) == (then != "it is Ready again")


def test_a_standby_that_missed_the_announcement_goes_by_what_the_leader_stored():
    unknown = ConditionTrigger("Ready", "Unknown", "10s")
    story = Story(policy=policy(conditions=(unknown,), planned_grace="100s"), controllers=(OUTSIDE, "n3"))
    story.run(5)
    mend = story.network.cut(("n3", API))
    for watch in story.controllers[1].watches.values():
        watch.interrupt(expired=True)
    announcement = Condition(keys.READY, "False", "KubeletNotReady", "node is shutting down")
    story.api.edit_node("n2", "kubelet", lambda node: with_conditions(node, [announcement]))
    story.machines["n2"].hang()
    story.run(22)
    assert story.node("n2").condition(keys.READY).status == "Unknown"
    mend()
    story.run(5)
    story.the_leader.stop()
    assert seconds_until(story, "sends Off to n2") > 70


# A restore


def test_fencing_goes_on_after_a_restore():
    story = Story(controllers=(OUTSIDE, OUTSIDE))
    backup = story.servers.back_up()
    story.run(30)
    story.servers.restore(backup)
    story.until("from a snapshot")
    story.admin.fence("n2")
    assert seconds_until(story, "sends Off to n2") < 20


def _restored_to_the_middle_of_a_fence():
    story = Story()
    story.admin.fence("n2")
    story.until("PoweringOff")
    node, fence = story.node("n2"), story.admin.active_fence("n2")
    story.recover()
    story.servers.restore(story.servers.back_up())
    story.run(1)
    story.machines["n2"].stuck_until = story.now + KUBELET_NOTICES_WITHIN
    for old in (node, fence):
        story.api.put(story.api.get(type(old), old.key), old, "")
    return story


def test_a_fence_that_a_restore_brings_back_does_not_switch_off_the_boot_that_followed_it():
    story = _restored_to_the_middle_of_a_fence()
    story.until("Recovered")
    assert story.trace.count("sends Off") == 1
    story.admin.fence("n2")
    assert seconds_until(story, "sends Off to n2") < 1


def test_a_node_that_dies_before_it_has_corrected_its_restored_boot_id_is_still_fenced():
    story = _restored_to_the_middle_of_a_fence()
    story.machines["n2"].hang()
    assert 60 < seconds_until(story, "sends Off to n2") < 100
