"""No release without proof: devices that fail, lie or belong to another machine, and levels of them."""

import pytest

from fencing.api import keys, times
from fencing.api.device import FenceDevice
from fencing.api.objects import Lease
from tests.support.decided import wait_decided
from tests.support.fences import (
    ask,
    assert_off_release_on,
    condition,
    fences_of,
    metric,
    pods_on,
    record_switching,
    set_condition,
    steps,
    taints,
    wait_fence,
    wait_phase,
    wait_reason,
)
from tests.support.wait import wait_for

FAULTS = {
    "ignore_off": "NotConfirmed",
    "stuck_powering_off": "NotConfirmed",
    "silent": "Unreachable",
    "refuse_login": "LoginRefused",
    "wrong_identity": "WrongMachine",
}


def edit_device(lab, name, **spec):
    lab.client.patch(FenceDevice, name, {"spec": spec})


def add_supply(lab, machine, **spec):
    """A second power supply, behind the device NAME-psu2, once the controller counts it in the level."""
    supply = lab.bmcs.add_supply(machine.bmc)
    lab.add_device(supply.name, machine.name, supply.address("redfish"), supply.secret("redfish"), **spec)
    wait_for(lambda: lab.client.get(FenceDevice, supply.name).status.seen_on, f"a check of {supply.name}")
    return supply


def unreleased(lab, name):
    complete = condition(lab, name, keys.COMPLETE) or f"{keys.OUT_OF_SERVICE}:NoExecute" in taints(lab, name)
    return not complete and pods_on(lab, name) == [f"{name}-app"]


def test_a_faulty_bmc_releases_nothing_until_it_is_mended(running_lab, add_node):
    lab = running_lab
    cases = [(fault, protocol) for fault in FAULTS for protocol in ("redfish", "ipmi")]
    cases.remove(("stuck_powering_off", "ipmi"))
    machines = {case: add_node("-".join(case).replace("_", "-"), device=case[1]) for case in cases}
    records = {case: record_switching(lab, machine) for case, machine in machines.items()}
    for (fault, _), machine in machines.items():
        edit_device(lab, f"{machine.name}-bmc", timeout="4s")
        machine.bmc.set_faults(**{fault: True})
        machine.hang_kubelet()
        ask(lab, machine.name)

    for (fault, _), machine in machines.items():
        message = wait_reason(lab, machine.name, FAULTS[fault]).status.message
        assert f"{machine.name}-bmc" in message and f"fencing confirm {machine.name}" in message
    wait_decided(lab, after=1)
    assert all(unreleased(lab, machine.name) for machine in machines.values())
    assert all(machines["wrong_identity", each].bmc.power_commands == [] for each in ("redfish", "ipmi"))

    for machine in machines.values():
        machine.bmc.clear_faults()
    for case, machine in machines.items():
        wait_phase(lab, machine.name, "Recovered")
        assert_off_release_on(records[case], f"{machine.name}-app")
        assert set(machine.bmc.power_commands) == {"off", "on"}


def test_a_fencing_complete_that_someone_else_wrote_is_no_proof(running_lab, add_node):
    lab, idle, fenced = running_lab, add_node(), add_node()
    fenced.bmc.set_faults(refuse_login=True)
    ask(lab, fenced.name)
    wait_reason(lab, fenced.name, "LoginRefused")

    for machine in (idle, fenced):
        set_condition(lab, machine.name, keys.COMPLETE, reason="PowerOff")

    for machine in (idle, fenced):
        wait_for(lambda name=machine.name: unreleased(lab, name), "the condition to be put right")
    wait_decided(lab)
    assert unreleased(lab, idle.name) and unreleased(lab, fenced.name)
    assert fences_of(lab, idle.name) == [] and fences_of(lab, fenced.name)[0].status.proof is None
    fenced.bmc.clear_faults()
    assert wait_phase(lab, fenced.name, "Recovered").status.proof.kind == "PowerOff"


def test_an_admins_confirmation_is_proof_for_a_node_with_no_device(running_lab, add_node):
    lab, machine = running_lab, add_node(device=None)
    machine.lose_power()
    ask(lab, machine.name)
    wait_fence(lab, machine.name, lambda fence: "has no FenceDevice" in fence.status.message, "to say what it lacks")
    assert unreleased(lab, machine.name)

    done = lab.fencing("confirm", machine.name, "--wait")

    assert done.returncode == 0, done.stderr
    assert pods_on(lab, machine.name) == []
    machine.bmc.switch_on()
    assert wait_phase(lab, machine.name, "Recovered").status.proof.kind == "Confirmation"


def test_the_next_level_is_tried_only_when_the_first_has_failed(running_lab, add_node):
    lab, sound, broken = running_lab, add_node(), add_node()
    for machine in (sound, broken):
        lab.add_device(
            f"{machine.name}-next", machine.name, machine.bmc.address("ipmi"), machine.bmc.secret("ipmi"), level=2
        )
    lab.add_device(f"{broken.name}-bmc", broken.name, broken.bmc.address("redfish"), ("admin", "wrong"))

    for machine, device in ((sound, "bmc"), (broken, "next")):
        ask(lab, machine.name)
        assert wait_phase(lab, machine.name, "Recovered").status.proof.devices == (f"{machine.name}-{device}",)
        assert machine.bmc.power_commands == ["off", "on"]


def test_all_devices_of_a_level_must_be_off_together(running_lab, add_node):
    lab, machine = running_lab, add_node()
    supply = add_supply(lab, machine, timeout="3s")
    supply.set_faults(ignore_off=True)
    record = record_switching(lab, machine)
    ask(lab, machine.name)

    assert supply.name in wait_reason(lab, machine.name, "NotConfirmed").status.message
    wait_for(lambda: not machine.bmc.supply_on, "the first supply to be off")
    assert machine.running and unreleased(lab, machine.name)

    supply.clear_faults()
    assert set(wait_phase(lab, machine.name, "Recovered").status.proof.devices) == {f"{machine.name}-bmc", supply.name}
    assert_off_release_on(record, f"{machine.name}-app")
    assert machine.bmc.supply_on and supply.supply_on


def test_without_a_matching_uuid_off_is_proof_only_after_the_kubelets_silence(running_lab, add_node):
    lab, machine = running_lab, add_node(policy={"triggers": {"heartbeatLate": "4s"}}, heartbeat=0.5)
    machine.bmc.set_faults(wrong_identity=True)
    edit_device(lab, f"{machine.name}-bmc", checkIdentity=False)
    renewals = []

    def note_renewal(on):
        renewed = lab.client.get(Lease, f"{keys.KUBELET_LEASES}/{machine.name}").spec.renew_time
        renewals.append(times.parse(renewed))

    machine.bmc.on_power_change(note_renewal)

    ask(lab, machine.name)

    proof = wait_phase(lab, machine.name, "Recovered").status.proof
    assert times.parse(proof.time) - renewals[0] >= 3.5


def test_an_off_that_the_kubelet_outlives_is_no_proof_and_its_device_is_distrusted(running_lab, add_node):
    lab, machine = running_lab, add_node(device=None, heartbeat=0.5)
    stranger = lab.bmcs.add("stranger", on=False)
    address, login = stranger.address("redfish"), stranger.secret("redfish")
    lab.add_device("stale", machine.name, address, login, checkIdentity=False)

    ask(lab, machine.name)

    assert wait_reason(lab, machine.name, "Distrusted").holds(keys.PROOF_VOID)
    assert unreleased(lab, machine.name)
    lab.add_device("stale", machine.name, machine.bmc.address("redfish"), machine.bmc.secret("redfish"))
    wait_phase(lab, machine.name, "Recovered")
    assert machine.bmc.power_commands == ["off", "on"] and stranger.power_commands == []


def test_a_proof_is_void_when_the_fenced_boot_is_seen_alive(running_lab, add_node):
    lab, machine = running_lab, add_node(heartbeat=0.5)
    machine.partition()
    machine.bmc.set_faults(reads_off=True)
    ask(lab, machine.name)
    wait_phase(lab, machine.name, "Released")

    machine.heal()

    fence = wait_reason(lab, machine.name, "Distrusted")
    assert fence.status.proof is None and "ProofVoid" in steps(fence)
    wait_for(lambda: not condition(lab, machine.name, keys.COMPLETE), "FencingComplete to be taken back")
    wait_for(lambda: metric(lab.controllers[0], "fencing_void_proofs") >= 1, "a metric to alert on")


@pytest.mark.parametrize("fault", [{"late": 2}, {"tasks": True}, {"slow": 0.3}], ids=str)
def test_a_bmc_that_takes_its_time_is_waited_for(running_lab, add_node, fault):
    lab, machine = running_lab, add_node()
    machine.bmc.set_faults(**fault)
    record = record_switching(lab, machine)
    ask(lab, machine.name)
    wait_phase(lab, machine.name, "Recovered")
    assert_off_release_on(record, f"{machine.name}-app")
    assert machine.bmc.power_commands == ["off", "on"]
