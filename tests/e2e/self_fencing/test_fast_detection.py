"""`machineSilent`, with nothing else that could lead to a fence."""

import time

import yaml

from fencing.api import keys
from tests.support.decided import wait_decided
from tests.support.fences import condition, pods_on, untouched, wait_phase, wait_triaged
from tests.support.manual import blocks
from tests.support.self_fencing import start, times
from tests.support.wait import stays, wait_for

SILENT = 3
FAST = {
    "triggers": {"machineSilent": f"{SILENT}s", "heartbeatLate": "10m", "conditions": []},
    "selfFence": times(watchdogTimeout="10m"),
}


def test_the_manuals_fast_policy_releases_a_dead_node_and_draws_no_warning(lab):
    (example,) = blocks("docs/self-fencing.md", "yaml")
    lab.plane.apply(yaml.safe_load(example.text))
    victim, *others = start(lab, "abc", device="ipmi", heartbeat=10)
    checked = lab.fencing("check")
    assert "armed" in checked.stdout and "too low" not in checked.stdout + checked.stderr
    lab.add_pod("app", "a")
    victim.boot_time = None
    victim.panic()
    assert wait_phase(lab, "a", "Released").spec.reason == "a answers nobody."
    assert "app" not in pods_on(lab, "a") and untouched(lab, *others)


def test_a_dead_agent_or_a_starved_controller_fences_nobody_and_a_dead_kernel_is_fenced(lab):
    lab.add_policy(**FAST)
    machines = victim, *_ = start(lab, "abc", device="ipmi", heartbeat=60)
    lab.add_pod("app", "a")
    lab.network.loss = 0.05

    victim.agent.kill()
    wait_decided(lab, after=2 * SILENT)
    assert untouched(lab, *machines)
    lab.controllers[0].pause()
    time.sleep(SILENT + 1)  # the length of the pause
    lab.controllers[0].resume()
    wait_decided(lab, after=SILENT)
    assert untouched(lab, *machines)

    victim.panic()
    fence = wait_phase(lab, "a", "Recovered")
    assert (fence.spec.reason, fence.status.proof.kind) == ("a answers nobody.", "PowerOff")
    assert victim.bmc.power_commands == ["off", "on"] and "app" not in pods_on(lab, "a")
    assert untouched(lab, *machines[1:])


def test_a_controller_that_is_cut_off_accuses_nobody_and_a_storm_holds_fences_back(lab):
    lab.add_policy(**FAST)
    machines = start(lab, "abcd", device="ipmi", heartbeat=60)

    def calm():
        return not any(condition(lab, name, keys.TRIAGED) for name in "abcd")

    for machine in machines:
        machine.partition(side="all of them")
    stays(calm, "nobody is accused", 5 * SILENT)
    wait_decided(lab)
    assert calm()
    for machine in machines:
        machine.heal()
    stays(calm, "nobody is accused when the network returns", 2 * SILENT)
    wait_decided(lab)
    assert calm()

    for machine in machines[:2]:
        machine.panic()
    for name in "ab":
        wait_triaged(lab, name, "Storm")
    assert untouched(lab, *machines)


def test_a_node_whose_agent_and_kubelet_have_both_lost_the_api_is_silent(lab):
    lab.add_policy(triggers={"machineSilent": f"{SILENT}s", "heartbeatLate": "5s", "conditions": []}, selfFence=times())
    lost, agent_only, *_ = start(lab, "abcde")
    lost.hang_kubelet()
    for machine in (lost, agent_only):
        machine.uplinks[0].cut()
    wait_for(lambda: lost.watchdog_resets, "its witnesses to pass on the revocation")
    assert wait_phase(lab, "a", "Recovered").spec.reason == "a answers nobody."
    assert untouched(lab, agent_only) and not agent_only.watchdog_resets
