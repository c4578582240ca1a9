"""`reboot`, `maintain --power-off` and `drill`, as an admin runs them against real controllers."""

import threading

from fencing.api import keys
from fencing.api.changes import Scope, Seen
from fencing.api.device import FenceDevice
from fencing.api.drain import PodDisruptionBudget
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Node
from fencing.kube.watch import Watch
from tests.support import cli
from tests.support.fences import fences_of, metric, not_ready_for, wait_checked, wait_phase
from tests.support.planned import add_pod, cordoned, lifecycle, wait_lifecycle
from tests.support.self_fencing import start, times
from tests.support.wait import wait_for


def leader_of(lab):
    def leaders():
        return [each for each in lab.controllers if each.returncode is None and metric(each, "fencing_leader")]

    return wait_for(leaders, "a leader")[0]


class Outages:
    """The most nodes that were out at once, cordoned or stopped by us, and the pods that lost their power."""

    def __init__(self, lab):
        self.most, self.cut_short = 0, []
        self._lab, self._lock, self._cordoned, self._off = lab, threading.Lock(), set(), set()
        for machine in lab.machines.values():
            machine.before_power_change = lambda on, name=machine.name: self._switched(name, on)
        self.watch = Watch(lab.client, Scope(Node), self._seen)

    def _seen(self, change):
        if isinstance(change, Seen):
            self._note(self._cordoned, change.obj.name, change.obj.spec.unschedulable)

    def _switched(self, name, on):
        self.cut_short += [run.pod for run in self._lab.truth.runs if run.node == name and run.end is None]
        # The fence of a dead node does not wait for the two that have their turn.
        self._note(self._off, name, not on and self._lab.machines[name].running)

    def _note(self, names, name, out):
        with self._lock:
            (names.add if out else names.discard)(name)
            self.most = max(self.most, len(self._cordoned), len(self._off))


def test_a_roll_of_ten_nodes_keeps_its_limit_through_a_new_leader_an_ignored_shutdown_and_a_death(lab, tmp_path):
    lab.add_policy(triggers=not_ready_for("1s"))
    machines = [lab.add_machine(f"n{n}", device=("ipmi", "redfish")[n % 2], labels={"rack": "7"}) for n in range(10)]
    for machine in machines:
        # A new leader waits one time-out before an On.
        lab.client.patch(FenceDevice, f"{machine.name}-bmc", {"spec": {"timeout": "5s"}})
    stubborn, dying = machines[2], machines[9]
    stubborn.bmc.set_faults(hung=True)
    lab.start_controller(wait=False)
    lab.start_controller(wait=False)
    lab.plane.start_workload_controllers(node_monitor_grace=8)
    lab.add_stateful_set("db", replicas=3)
    lab.add_stateful_set("queue", prefer=dying.name)
    budget = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    metadata = {"name": "db", "namespace": "default"}
    lab.plane.apply({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": budget})
    wait_for(lambda: lab.client.get(PodDisruptionBudget, "default/db").status.disruptions_allowed, "the budget")
    wait_checked(lab, *lab.machines)
    assert lab.truth.running("queue-0") == [dying.name]
    outages, stage = Outages(lab), cli.Stage(lab.plane)

    words = ("reboot", "-l", "rack=7", "--max-unavailable", "2", "--shutdown-timeout", "3s", "--wait", stage.admin)
    with cli.started(tmp_path, *words) as (process, printed):
        wait_for(lambda: stubborn.bmc.power_commands, printed, 120)
        assert "waits for its turn" in stage.run("why", dying.name).out
        leader_of(lab).stop()
        wait_for(lambda: machines[4].boots == 2, printed, 120)
        dying.panic()
        assert wait_phase(lab, dying.name, "Recovered").spec.source == "Policy"
        assert process.wait(180) == 0, printed()
    outages.watch.stop()

    assert outages.most == 2 and not outages.cut_short and not lab.truth.two_writers()
    assert "10 of 10 nodes are back" in printed() and "n2 is back on a new boot. It did not shut down" in printed()
    commands = {machine.name: machine.bmc.power_commands for machine in machines}
    assert commands.pop(dying.name) == ["off", "on", "shutdown", "on"]
    assert commands.pop(stubborn.name)[-3:] == ["shutdown", "off", "on"]
    assert all(each[-2:] == ["shutdown", "on"] for each in commands.values()), commands
    assert [machine.boots for machine in machines] == [2] * 9 + [3]
    assert not any(cordoned(lab, name) or fences_of(lab, name) for name in commands)
    (roll,) = lab.client.list(NodeMaintenance)
    assert [each.reason for each in roll.status.nodes] == ["Back"] * 10 and roll.stage == "Complete"


def test_a_power_off_lasts_until_resume_and_a_node_that_stays_down_stops_a_roll(lab):
    lab.add_policy(triggers={"plannedGrace": "2s"})
    controller = lab.start_controller(wait=False)
    a, b = lab.add_machine("a", device="ipmi"), lab.add_machine("b")
    manual, stage = lab.add_machine("manual", device=None), cli.Stage(lab.plane)
    add_pod(lab, "web", "a")
    wait_checked(lab, "a", "b")
    assert "no node 'c'" in stage.run("reboot", "a", "c").error
    assert stage.run("reboot", "a", "--max-unavailable", "0").code == stage.run("reboot").code == 2
    assert "did not agree" in cli.run_on_terminal("reboot", "a", "b", stage.admin, typed="n\n").out
    assert not lab.client.list(NodeMaintenance)

    assert stage.run("maintain", "a", "--wait").code == 0 and a.bmc.on
    assert "a is off" in stage.run("maintain", "a", "--power-off", "--wait").out and not a.bmc.on
    assert "may leave a off" in stage.run("uninstall", "--dry-run").out
    resumed = stage.run("resume", "a", "--wait")
    assert "a is uncordoned" in resumed.out and not resumed.err and a.boots == 2
    assert a.bmc.power_commands == ["shutdown", "on"]

    a.boot_time = None
    assert stage.run("reboot", "a", "b", "manual").code == 0
    wait_lifecycle(lab, "a", reason="NotBack")
    assert metric(controller, "fencing_node_roll_stuck", node="a", reason="NotBack") == 1
    assert "has not come back" in stage.run("why", "a").out and not (b.bmc.power_commands or fences_of(lab, "a"))
    a.boot_time = 0.1
    a.reboot()
    wait_lifecycle(lab, "manual", reason="AwaitingReboot")
    assert b.boots == 2 and not metric(controller, "fencing_node_roll_stuck", reason="NotBack")
    manual.reboot()
    wait_for(lambda: all(each.stage == "Complete" for each in lab.client.list(NodeMaintenance)), "the roll to end")
    assert not any(cordoned(lab, name) for name in lab.machines)


def test_drills_record_what_they_prove_and_one_that_fails_stops_the_roll(lab):
    lab.add_policy(selfFence=times(witnesses=0, isolationTimeout="3s", watchdogTimeout="2s"))
    (a,) = start(lab, ["a"], device="redfish")
    b, c = lab.add_machine("b"), lab.add_machine("c")
    stage, controller = cli.Stage(lab.plane), leader_of(lab)
    b.bmc.set_faults(ignore_off=True)
    lab.client.patch(FenceDevice, "b-bmc", {"spec": {"timeout": "1s"}})
    wait_checked(lab, "a", "b", "c")
    assert "no FenceDevice of level 2 serves a" in stage.run("drill", "a", "--through", "2").error

    assert "a passed its drill through its watchdog" in stage.run("drill", "a", "--through", "watchdog", "--wait").out
    assert a.watchdog_resets == 1 and not a.bmc.power_commands

    rolled = stage.run("drill", "a", "b", "c", "--wait")
    assert "a passed its drill through a-bmc" in rolled.out and a.bmc.power_commands == ["off", "on"]
    assert "The drill of b failed" in rolled.error and "was running on its old boot" in rolled.error
    assert cordoned(lab, "b") and not (cordoned(lab, "a") or c.bmc.power_commands)
    assert not lab.client.get(Node, "b").holds(keys.COMPLETE) and lifecycle(lab, "b").status.drills[0].failure

    checked = stage.run("check").out
    for said in (
        "a: a-bmc was proven",
        "a: its watchdog was proven",
        "Never proven: b-bmc and c-bmc",
        "b-bmc failed its",
    ):
        assert said in checked
    assert stage.run("check", "a", "-o", "json").json()["nodes"][0]["drills"][0]["seconds"] > 0
    assert metric(controller, "fencing_oldest_drill_seconds", path="watchdog") > 0
    assert metric(controller, "fencing_node_roll_stuck", node="b", reason="Failed") == 1
    states = [metric(controller, "fencing_drilled_paths", result=each) for each in ("passed", "failed", "never")]
    assert states == [2, 1, 1]
    assert stage.run("resume", rolled.error.split()[-1], "--wait").code == 0 and not cordoned(lab, "b")
