"""A real controller, and devices that are wrongly addressed, shared, late or failing."""

import json

import pytest

from fencing.api.device import FenceDevice
from tests.support import peers
from tests.support.decided import wait_decided
from tests.support.fences import ask, fences_of, pods_on, wait_checked, wait_phase, wait_reason
from tests.support.wait import wait_for


def wait_problem(lab, device, text):
    def problems():
        return " ".join(each.message for each in lab.client.get(FenceDevice, device).status.problems)

    wait_for(lambda: text in problems(), lambda: f"{device} to say {text!r}, not {problems()!r}", 90)


@pytest.mark.system
def test_a_mistyped_outlet_of_a_real_pdu_is_no_proof(running_lab, add_node):
    lab, machine = running_lab, add_node(device=None)
    with peers.snmp_pdu() as outlets:
        pdu = outlets[1]
        lab.add_device("mistyped", machine.name, pdu.address, pdu.secret, options=pdu.options | {"plug": "9"})
        wait_problem(lab, "mistyped", "no proof until it has read On")
        assert "no proof until it has read On" in lab.fencing("check", machine.name).stdout
        machine.partition()
        ask(lab, machine.name)

        assert f"fencing confirm {machine.name}" in wait_reason(lab, machine.name, "NeverSeenOn").status.message
        wait_decided(lab)
    assert pods_on(lab, machine.name) == [f"{machine.name}-app"]
    machine.lose_power()
    assert lab.fencing("confirm", machine.name, "--wait").returncode == 0


@pytest.mark.system
def test_one_outlet_of_a_real_pdu_under_two_spellings_is_not_switched(running_lab, add_node):
    lab, first, second = running_lab, add_node(device=None), add_node(device=None)
    with peers.snmp_pdu() as outlets:
        pdu = outlets[1]
        other = {"ipaddr" if key == "ip" else key: value for key, value in pdu.options.items()} | {"plug": "01"}
        lab.add_device("first-outlet", first.name, pdu.address, pdu.secret, options=pdu.options)
        lab.add_device("second-outlet", second.name, pdu.address, pdu.secret, options=other)
        wait_problem(lab, "first-outlet", f"second-outlet of {second.name}")
        wait_problem(lab, "second-outlet", f"first-outlet of {first.name}")
        checked = lab.fencing("check", first.name)
        assert checked.returncode == 1 and second.name in checked.stdout

        ask(lab, first.name)

        wait_reason(lab, first.name, "SharedDevice")
        wait_decided(lab)
        assert pdu.changes == []
    assert lab.fencing("cancel", first.name).returncode == 0


def test_two_nodes_with_each_others_bmc_are_named(running_lab, add_node):
    lab, first, second = running_lab, add_node(device=None), add_node(device=None)
    for machine, bmc in ((first, second.bmc), (second, first.bmc)):
        lab.add_device(f"{machine.name}-bmc", machine.name, bmc.address("ipmi"), bmc.secret("ipmi"))
    wait_problem(lab, f"{first.name}-bmc", f"{first.name} and {second.name} have each other's BMC")


def test_why_shows_the_device_that_the_fence_is_failing_on(running_lab, add_node):
    lab, machine = running_lab, add_node()
    lab.client.patch(FenceDevice, f"{machine.name}-bmc", {"spec": {"timeout": "3s"}})
    wait_for(lambda: lab.client.get(FenceDevice, f"{machine.name}-bmc").status.observed_generation == 2)
    wait_checked(lab, machine.name)
    machine.bmc.set_faults(ignore_off=True)
    ask(lab, machine.name)
    wait_problem(lab, f"{machine.name}-bmc", "still reads On")

    (shown,) = json.loads(lab.fencing("why", machine.name, "-o", "json").stdout)["node"]["devices"]

    assert shown["state"] == "failing"
    machine.bmc.clear_faults()
    wait_phase(lab, machine.name, "Recovered")


def test_a_bmc_that_answers_late_and_obeys_late_gets_one_off(running_lab, add_node):
    lab, machine = running_lab, add_node(device="ipmi")
    wait_checked(lab, machine.name)
    machine.bmc.set_faults(late_replies=2, obey_after=[3, 0])
    ask(lab, machine.name)
    wait_phase(lab, machine.name, "Recovered")
    assert machine.bmc.power_commands == ["off", "on"] and len(fences_of(lab, machine.name)) == 1
