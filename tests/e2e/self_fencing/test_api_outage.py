"""Agents when the API server is gone or slow."""

import pytest

from tests.support.fences import untouched
from tests.support.self_fencing import RESET_WITHIN, own_policy, resets, start, times, wait_armed
from tests.support.wait import stays, wait_for


@pytest.mark.parametrize("trouble", ["down", "slow"])
def test_trouble_with_the_api_server_resets_only_a_node_with_no_witnesses(lab, trouble):
    lab.add_policy(triggers={"machineSilent": "3s"}, selfFence=times())
    own_policy(lab, "lone", selfFence=times(witnesses=0))
    own_policy(lab, "crasher", selfFence=times(watchdogTimeout="60s"))
    *others, lone, crasher = start(lab, ["a", "b", "lone", "crasher"])
    uplinks = [lab.controllers[0].proxy, *(machine.uplinks[0] for machine in lab.machines.values())]

    if trouble == "down":
        lab.plane.stop_api()
    else:
        for uplink in uplinks:
            uplink.slow(RESET_WITHIN)
    crasher.agent.kill()
    crasher.start_agent()
    wait_for(lambda: crasher.agent.log().count("INFO    armed") == 2, "the new agent to arm on its witnesses' word")
    wait_for(lambda: lone.watchdog_resets, "the node with no witnesses to reset")
    stays(lambda: resets(lab) == {"lone": 1}, "only that node has reset", RESET_WITHIN / 2)
    assert all(machine.watchdog_armed for machine in others) and not lone.watchdog_armed

    lab.plane.start_api()
    for uplink in uplinks:
        uplink.heal()
    wait_armed(lab)
    assert resets(lab) == {"lone": 1} and untouched(lab, *others, lone, crasher)
