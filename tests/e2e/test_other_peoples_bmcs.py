"""The same fence, through BMCs that we did not write."""

import pytest

from fencing.api.device import FenceDevice
from tests.support import peers
from tests.support.fences import ask, assert_off_release_on, record_switching, unmarked, wait_fence, wait_phase
from tests.support.wait import wait_for


@pytest.mark.parametrize("bmc", [pytest.param(peers.ipmi_sim, marks=pytest.mark.system), peers.sushy_emulator])
def test_off_release_on_rejoin(running_lab, add_node, bmc):
    lab, machine = running_lab, add_node(device=None)
    record = record_switching(lab, machine)

    def follow(on):
        machine.bmc.switch_on() if on else machine.lose_power()

    with bmc(machine.system_uuid, follow) as peer:
        device = bmc.__name__.replace("_", "-")
        lab.add_device(device, machine.name, peer.address, peer.secret, options=peer.options)
        # A first check that the fence has put off would cut the reading of the log short.
        wait_for(lambda: lab.client.get(FenceDevice, device).status.seen_on, f"a check of {device}")
        machine.hang_kubelet()

        ask(lab, machine.name)

        fence = wait_phase(lab, machine.name, "Recovered")
        logged = wait_fence(lab, machine.name, lambda each: each.status.logs_read, "to have asked for the log")
    (read,) = logged.status.logs_read
    assert (read.result, read.message) == (
        ("Read", "") if bmc is peers.ipmi_sim else ("Failed", "the BMC has no event log")
    )
    assert peer.changes == ["off", "on"] and fence.status.proof.kind == "PowerOff"
    assert_off_release_on(record, f"{machine.name}-app")
    assert unmarked(lab, machine.name)
