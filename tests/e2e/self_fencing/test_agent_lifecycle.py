"""Restarting, upgrading and removing agents resets nobody."""

import pytest

from fencing.api import keys
from fencing.api.objects import RoleBinding, Secret
from fencing_simulator.lab.install import AGENT_ACCOUNT, NAMESPACE
from tests.support.fences import untouched
from tests.support.self_fencing import RESET_WITHIN, agent_of, lease_of, resets, start, times, wait_armed
from tests.support.wait import stays, wait_for


def test_an_upgrade_new_keys_and_a_change_of_policy_reset_nobody(lab):
    lab.add_policy(triggers={"machineSilent": "3s"}, selfFence=times())
    machines = start(lab, "abc", device="ipmi")
    for machine in machines:
        assert machine.agent.stop() == 0
        assert not agent_of(lab, machine.name).armed
        wait_for(lambda machine=machine: not machine.watchdog_armed, "the watchdog to be disarmed")
        machine.start_agent()
        wait_armed(lab)

    before = [agent_of(lab, name).report.keys for name in "abc"]
    lab.client.delete(lab.client.get(Secret, f"{NAMESPACE}/{keys.CONTROLLER_KEYS_SECRET}"))
    for name, old in zip("abc", before, strict=True):
        wait_for(lambda name=name, old=old: agent_of(lab, name).report.keys[0] == old[1], f"{name} to rotate its keys")
    lab.plane.pause_api()
    stays(lambda: not resets(lab), "the new keys give proof", RESET_WITHIN)
    assert all(machine.watchdog_armed for machine in machines)
    lab.plane.resume_api()

    lab.add_policy(dryRun=True)
    wait_for(lambda: not any(machine.watchdog_armed for machine in machines), "a dry run to disarm them")
    assert not resets(lab) and untouched(lab, *machines)


def remove_leases(lab):
    for name in lab.machines:
        if lease := lease_of(lab, name):
            lab.client.delete(lease)


def remove_rights(lab):
    lab.client.delete(lab.client.get(RoleBinding, f"{NAMESPACE}/{AGENT_ACCOUNT}"))
    wait_for(lambda: all("403" in each.agent.log() for each in lab.machines.values()), "the agents to be refused")


def stop_agents(lab):
    *first, last = lab.machines.values()
    for machine in first:
        assert machine.agent.stop() == 0
    if last.watchdog_armed:
        stays(lambda: not resets(lab), "the last agent lives without its witnesses", RESET_WITHIN)
    assert last.agent.stop() == 0


@pytest.mark.parametrize(
    "order",
    [(remove_rights, remove_leases, stop_agents), (remove_leases, remove_rights, stop_agents)],
    ids=["rights-first", "leases-first"],
)
def test_an_uninstall_in_the_wrong_order_resets_nobody(lab, order):
    lab.add_policy(selfFence=times())
    machines = start(lab, "abc")
    lab.controllers[0].stop()
    for step in order:
        step(lab)
        if step is remove_leases and step is order[0]:
            wait_for(lambda: not any(each.watchdog_armed for each in machines), "agents with no Lease to disarm")
    wait_for(lambda: not any(machine.watchdog_armed for machine in machines), "every watchdog to be disarmed")
    assert not resets(lab)
