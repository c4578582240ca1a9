"""Scenarios in which one node fails and is fenced."""

from fencing.api import keys
from fencing.api.objects import Node
from fencing.kube.client import STRATEGIC
from fencing_simulator.lab import Lab, csi_addons
from fencing_simulator.scenarios.stage import (
    NODE,
    POD,
    VICTIM,
    expect_move,
    expect_rejoin,
    expect_release,
    require,
    stage,
)

# The shortest times that leave room for a busy laptop. A real cluster wants longer ones.
QUICK_WATCHDOG = {"isolationTimeout": "8s", "watchdogTimeout": "2s"}


def panic(lab: Lab) -> str:
    policy = {"triggers": {"machineSilent": "3s"}}
    with stage(lab, policy, agents=True, heartbeat=10) as timeline:
        machine = lab.machines[VICTIM]
        machine.panic()
        timeline.say(f"machine {VICTIM}", "hangs in a kernel panic. The policy says machineSilent: 3s")
        summary = expect_release(lab, timeline)
        expect_rejoin(timeline, machine, ["off", "on"])
    return summary


def dead_bmc(lab: Lab) -> str:
    storage, fence = lab.add_csi_addons(), f"NodeFence {VICTIM}"
    policy = {"triggers": {"machineSilent": "3s"}, "storageFence": {"classes": [csi_addons.CLASS], "podSelector": {}}}
    with stage(lab, policy, agents=True) as timeline:
        machine = lab.machines[VICTIM]
        machine.bmc.set_faults(silent=True)
        machine.lose_power()
        timeline.say(f"machine {VICTIM}", "loses power, and its BMC with it. The policy has a storageFence")
        timeline.expect(fence, "Isolated")
        node = expect_move(lab, timeline)
        moved = timeline.expect(POD, f"Running on {node}")
        require(storage.blocklist == {f"{machine.ip}/32"}, f"the storage blocks {sorted(storage.blocklist)}")
        timeline.say(f"machine {VICTIM}", "gets its power back")
        machine.bmc.switch_on()
        timeline.expect(fence, "Unblocked")
        machine.bmc.set_faults(silent=False)
        timeline.expect(fence, "Recovered")
        require(not storage.blocklist, f"{VICTIM} has rejoined, and is still cut off from its storage")
    return f"db-0 ran on {node} after {moved.seconds:.1f} s, with no answer from the BMC of {VICTIM}."


def control_plane(lab: Lab) -> str:
    with stage(lab, {"triggers": {"machineSilent": "3s"}}, nodes=2, agents=True) as timeline:
        (controller,) = lab.controllers
        timeline.until(lambda: controller.api_server, "the controller to choose an API server")
        name = str(controller.api_server)
        lab.plane.move_etcd_leader(name)
        timeline.watch_for(2)
        machine = lab.machines[name]
        machine.panic()
        died = timeline.say(
            f"machine {name}", "panics. It ran etcd's leader, and the API server that the controller uses"
        )
        timeline.until(lambda: controller.api_server != name, "the controller to change its API server")
        timeline.say("controller", f"now uses the API server of {controller.api_server}")
        released = timeline.expect(f"NodeFence {name}", "Released")
        timeline.expect(f"NodeFence {name}", "Recovered")
        timeline.until(lambda: lab.plane.members[name].serving, f"the API server of {name} to come back")
        timeline.say(f"machine {name}", "serves the API again")
        for each in lab.machines.values():
            sent = each.bmc.power_commands
            require(sent == (["off", "on"] if each is machine else []), f"the BMC of {each.name} received {sent}")
            require(each is machine or each.boots == 1, f"{each.name} was reset")
    return f"{name} was released {released.seconds - died:.1f} s after it took a third of the control plane with it."


def manual(lab: Lab) -> str:
    with stage(lab, None, device="ipmi") as timeline:
        machine = lab.machines[VICTIM]
        machine.hang_kubelet()
        timeline.say(f"machine {VICTIM}", "hangs, and db-0 may still be writing")
        timeline.say("admin", f"sets the condition {keys.REQUIRED} on {VICTIM}")
        request = {"status": {"conditions": [{"type": keys.REQUIRED, "status": "True"}]}}
        lab.client.patch(Node, VICTIM, request, "status", STRATEGIC)
        summary = expect_release(lab, timeline)
        expect_rejoin(timeline, machine, ["off", "on"])
    return summary


def hang(lab: Lab) -> str:
    conditions = [{"type": "Ready", "status": "Unknown", "for": "2s"}]
    lab.plane.start_workload_controllers(node_monitor_grace=6)
    with stage(lab, {"triggers": {"heartbeatLate": "4s", "conditions": conditions}}) as timeline:
        machine = lab.machines[VICTIM]
        machine.hang_kubelet()
        timeline.say(f"machine {VICTIM}", "hangs, and db-0 may still be writing. The policy waits 2s for Ready=Unknown")
        timeline.expect(NODE, f"{keys.TRIAGED}=True")
        summary = expect_release(lab, timeline)
        expect_rejoin(timeline, machine, ["off", "on"])
    return summary


def partition(lab: Lab) -> str:
    policy = {"triggers": {"machineSilent": "3s"}, "selfFence": QUICK_WATCHDOG}
    with stage(lab, policy, agents=True, device=None) as timeline:
        machine = lab.machines[VICTIM]
        machine.partition()
        timeline.say(f"machine {VICTIM}", "is cut off from the network, and db-0 goes on writing. It has no BMC")
        timeline.until(lambda: machine.watchdog_resets, f"the watchdog of {VICTIM} to reset it")
        timeline.say(f"machine {VICTIM}", "is reset by its watchdog")
        summary = expect_release(lab, timeline)
        machine.heal()
        timeline.say(f"machine {VICTIM}", "gets its network back")
        expect_rejoin(timeline, machine, [])
        require(machine.watchdog_resets == 1, f"{VICTIM} was reset {machine.watchdog_resets} times")
    return summary
