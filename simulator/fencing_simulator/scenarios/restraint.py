"""Scenarios in which nodes look dead, and the right thing is to fence none."""

from fencing.api import keys
from fencing.api.policy import FencingPolicy
from fencing_simulator.lab import Lab
from fencing_simulator.scenarios.failures import QUICK_WATCHDOG
from fencing_simulator.scenarios.stage import NODE, VICTIM, admin_runs, expect_move, require, stage
from fencing_simulator.scenarios.timeline import Timeline


def storm(lab: Lab) -> str:
    conditions = [{"type": "Ready", "status": "False", "for": "3s"}]
    with stage(lab, {"triggers": {"conditions": conditions}}, nodes=5) as timeline:
        failing = list(lab.machines.values())[:3]
        for machine in failing:
            machine.set_ready(False, "the container runtime is down")
        timeline.say("3 of 5 machines", "lose their container runtime. The policy waits 3s for Ready=False")
        for machine in failing:
            timeline.expect(f"Node {machine.name}", f"{keys.TRIAGED}=True")
        timeline.until(lambda: lab.client.list(FencingPolicy)[0].status.holding_back, "the policy to hold back")
        timeline.say("FencingPolicy", "is holding back: so many failures at once are a storm")
        timeline.watch_for(5)
        timeline.say("3 of 5 machines", "recover")
        for machine in failing:
            machine.set_ready(True)
        for machine in failing:
            timeline.expect(f"Node {machine.name}", f"{keys.TRIAGED}=False")
        _require_untouched(lab, timeline)
    return "Three of five nodes failed together. They were triaged, and none was fenced."


def api_outage(lab: Lab) -> str:
    policy = {"triggers": {"heartbeatLate": "8s", "machineSilent": "3s"}, "selfFence": QUICK_WATCHDOG}
    with stage(lab, policy, agents=True) as timeline:
        lab.plane.pause_api()
        timeline.say("API server", "stops answering, for longer than every trigger and every watchdog")
        timeline.watch_for(12)
        lab.plane.resume_api()
        timeline.say("API server", "answers again")
        timeline.watch_for(4)
        _require_untouched(lab, timeline)
        require(all(machine.watchdog_armed for machine in lab.machines.values()), "a watchdog was disarmed")
        timeline.say("all machines", "still run, with their watchdogs armed")
    return "The API server was away for 12 s. The agents vouched for each other, and no node was fenced or reset."


def maintenance(lab: Lab) -> str:
    with stage(lab, {"triggers": {"heartbeatLate": "3s"}}) as timeline:
        machine = lab.machines[VICTIM]
        admin_runs(lab, timeline, "maintain", VICTIM, "--yes")
        timeline.expect(NODE, "Drained=True")
        node = expect_move(lab, timeline)
        machine.lose_power()
        timeline.say("admin", f"switches {VICTIM} off, for longer than the policy's heartbeatLate: 3s")
        timeline.watch_for(5)
        machine.bmc.switch_on()
        timeline.say("admin", f"switches {VICTIM} on")
        timeline.expect(NODE, "new boot ID")
        admin_runs(lab, timeline, "resume", VICTIM)
        timeline.expect(NODE, "uncordoned")
        _require_unfenced(lab, timeline)
    return f"{VICTIM} was drained, switched off and brought back without a fence. db-0 runs on {node}."


def _require_unfenced(lab: Lab, timeline: Timeline) -> None:
    for name, machine in lab.machines.items():
        require(not timeline.find(f"Node {name}", f"{keys.REQUIRED}=True"), f"{name} was to be fenced")
        require(not machine.bmc.power_commands, f"the BMC of {name} received {machine.bmc.power_commands}")


def _require_untouched(lab: Lab, timeline: Timeline) -> None:
    _require_unfenced(lab, timeline)
    for name, machine in lab.machines.items():
        require(machine.running and machine.boots == 1, f"{name} was reset")
