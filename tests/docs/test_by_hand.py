"""The page on fencing by hand, typed into a shell against a running controller."""

import pytest

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing_simulator.lab import Lab
from tests.support import terminal
from tests.support.cli import Stage
from tests.support.manual import blocks
from tests.support.wait import wait_for

LOOK, *ASK, CANCEL, CONFIRM, REJOIN, AFTERWARDS = (
    block.text for block in blocks("docs/by-hand.md", "sh") if block.mark
)


@pytest.fixture(scope="module")
def lab(shared_control_plane):
    with Lab(shared_control_plane) as made:
        made.start_controller()
        yield made
    shared_control_plane.reset()


def typed(lab, machine, script):
    """What the script prints, with the machine in the place of worker-3."""
    return terminal.typed(script.replace("worker-3", machine.name), lab.plane.kubeconfig)


def await_fence(lab, machine, **status):
    def found():
        fences = (fence for fence in lab.client.list(NodeFence) if fence.spec.node_name == machine.name)
        return [{name: getattr(fence.status, name) for name in status} for fence in fences]

    wait_for(lambda: found() == [status], found)


@pytest.mark.parametrize("way", range(len(ASK)))
def test_each_way_to_ask_fences_the_node(lab, way):
    machine = lab.add_machine(f"asked-{way}", heartbeat=5)
    typed(lab, machine, ASK[way])
    await_fence(lab, machine, phase="Recovered")
    assert machine.bmc.power_commands == ["off", "on"]


def test_a_fence_that_is_held_back_is_explained_and_withdrawn(lab):
    machine, stage = lab.add_machine("held", heartbeat=5), Stage(lab.plane)
    stage.lease(keys.MAINTENANCE_LEASES, "held", holder="kubeadm-alice")
    typed(lab, machine, ASK[1])
    await_fence(lab, machine, reason="MaintenanceLease")
    said = typed(lab, machine, LOOK)
    assert "kubeadm-alice holds" in said
    assert "fencing cancel held" in said
    typed(lab, machine, CANCEL)
    await_fence(lab, machine, phase="Cancelled")
    assert not lab.client.get(Node, "held").tainted(keys.REQUIRED_TAINT)
    assert machine.bmc.power_commands == []


def test_a_machine_that_was_left_off_is_brought_back_and_has_a_timeline(lab):
    machine = lab.add_machine("left-off", heartbeat=5)
    assert Stage(lab.plane).run("node", machine.name, "--action=PowerOff", "--wait").code == 0
    await_fence(lab, machine, reason="LeftOff")
    typed(lab, machine, REJOIN)
    assert machine.running
    wait_for(lambda: Stage(lab.plane).run("check").code == 0, "every device to be checked")
    said = typed(lab, machine, AFTERWARDS)
    assert said.index(" Fenced ") < said.index(" Released ") < said.rindex(" Recovered ")


def test_an_admins_word_releases_a_node_whose_bmc_is_dead(lab):
    machine = lab.add_machine("unplugged", heartbeat=5)
    lab.add_pod("web", machine.name)
    machine.bmc.set_faults(refuse_login=True)
    machine.lose_power()
    # So that the command listens for less long than a real kubelet's heartbeat.
    Stage(lab.plane).heartbeat(machine.name, seconds=1)
    typed(lab, machine, ASK[1])
    await_fence(lab, machine, all_levels_failed=True)
    typed(lab, machine, CONFIRM)
    assert not lab.plane.kubectl("get", "pods", "-o", "name").stdout
    machine.bmc.clear_faults()
    machine.bmc.switch_on()
    await_fence(lab, machine, phase="Recovered")
