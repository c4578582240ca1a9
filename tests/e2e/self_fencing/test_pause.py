"""The manual's procedure for shutting a whole cluster down, with real agents, as an admin follows it."""

from fencing.api.fence import NodeFence
from fencing.install import names
from tests.support import cli
from tests.support.fences import metric, wait_triaged
from tests.support.self_fencing import RESET_WITHIN, resets, start, times, wait_armed
from tests.support.wait import stays, wait_for


def test_a_paused_cluster_shuts_down_api_server_first_and_starts_again_with_no_reset_and_no_fence(lab):
    lab.add_policy(triggers={"heartbeatLate": "4s", "machineSilent": "3s"}, selfFence=times())
    *early, late = machines = start(lab, ["a", "b", "c"], device="redfish")
    stage, controller = cli.Stage(lab.plane), lab.controllers[0]
    operator = stage.as_holder_of(names.OPERATOR)

    paused = cli.run("pause", "--for", "72h", "--reason", "power work", "--timeout", "90s", operator)
    assert paused.code == 0 and "Disarmed: No watchdog is armed" in paused.out, paused
    wait_for(lambda: not any(machine.watchdog_armed for machine in machines), "the watchdogs to be closed")
    assert "Fencing of 3 nodes is paused until" in cli.run("status", operator).out
    assert metric(controller, "fencing_paused_nodes") == 3

    lab.plane.stop_api()
    for machine in machines:
        machine.agent.kill()
    stays(lambda: not resets(lab), "no machine is reset as it shuts down", RESET_WITHIN / 2)
    for machine in machines:
        machine.lose_power()
    lab.plane.start_api()
    for machine in early:
        machine.bmc.switch_on()

    assert "(power work)" in wait_triaged(lab, late.name, "Paused").message
    assert "fencing pause --end" in cli.run("why", late.name, operator).out
    late.bmc.switch_on()
    wait_for(lambda: {node["state"] for node in stage.run("status", "-o", "json").json()["nodes"]} == {"Healthy"})
    assert not any(machine.watchdog_armed for machine in machines)
    assert cli.run("pause", "--end", operator).code == 0
    wait_armed(lab)
    assert not (resets(lab) or lab.client.list(NodeFence)) and metric(controller, "fencing_paused_nodes") == 0
