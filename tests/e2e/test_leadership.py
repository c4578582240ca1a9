"""Two controllers: whatever happens to the leader in mid-fence, the machine goes off once and on once."""

import pytest

from fencing.api import keys, times
from fencing.api.device import FenceDevice
from fencing.api.objects import Lease
from fencing_simulator.lab.install import NAMESPACE
from tests.support.decided import wait_decided
from tests.support.fences import (
    ask,
    assert_off_release_on,
    metric,
    record_switching,
    unmarked,
    wait_checked,
    wait_phase,
    wait_reason,
)
from tests.support.wait import stays, wait_for

DEVICE_TIMEOUT = 5


def leads(controller):
    return metric(controller, "fencing_leader") == 1


def term_began(lab):
    return times.parse(lab.client.get(Lease, f"{NAMESPACE}/{keys.LEADER_LEASE}").spec.acquire_time)


def start_leader(lab, node_name=None):
    leader = lab.start_controller(node_name=node_name)
    wait_for(lambda: leads(leader), "a leader")
    return leader


@pytest.fixture
def machine(lab):
    made = lab.add_machine("a")
    lab.add_pod("app", "a")
    lab.client.patch(FenceDevice, "a-bmc", {"spec": {"timeout": f"{DEVICE_TIMEOUT}s"}})
    return made


@pytest.mark.parametrize("fate", ["kill", "pause"])
def test_a_standby_finishes_the_fence_of_a_leader_that_stopped_as_the_power_went(lab, machine, fate):
    leader, standby = start_leader(lab), lab.start_controller()
    record = record_switching(lab, machine)
    machine.bmc.on_power_change(lambda on: on or getattr(leader, fate)())

    ask(lab, "a")

    fence = wait_phase(lab, "a", "Recovered")
    assert leads(standby)
    took_over = term_began(lab)
    if fate == "pause":
        leader.resume()
        wait_for(lambda: "no longer leads" in leader.log(), "the old leader to notice")
        # Whatever it had left to do comes before its first decision as the next leader.
        standby.stop()
        wait_decided(lab)
        assert machine.running and unmarked(lab, "a")
    assert_off_release_on(record, "app")
    assert machine.bmc.power_commands == ["off", "on"]
    assert times.parse(fence.step("PoweringOn").time) >= took_over + DEVICE_TIMEOUT - 0.5


def test_a_leader_that_is_cut_off_from_the_api_sends_no_command(lab, machine):
    leader = start_leader(lab)
    machine.bmc.set_faults(ignore_off=True)
    ask(lab, "a")
    wait_for(lambda: machine.bmc.power_commands, "a first Off")

    leader.proxy.cut()

    wait_for(lambda: not leads(leader), "the leader to step down")
    assert leader.ready()  # until it has been blind for 15 s
    machine.bmc.clear_faults()
    stays(lambda: machine.running, "no Off comes from an operation that was under way", DEVICE_TIMEOUT)
    assert not leads(leader)
    leader.proxy.heal()
    wait_phase(lab, "a", "Recovered")


def test_a_leader_hands_over_before_its_own_node_is_fenced(lab, machine):
    lab.add_machine("b")
    leader, record = start_leader(lab, "a"), record_switching(lab, machine)
    ask(lab, "a", force=True)
    wait_reason(lab, "a", "OwnNode")
    assert machine.bmc.power_commands == []

    successor = lab.start_controller(node_name="b")

    wait_phase(lab, "a", "Recovered")
    assert "hands over" in leader.log() and "Cutting the power" not in leader.log() and leads(successor)
    assert_off_release_on(record, "app")


def test_the_standby_fences_the_node_on_which_the_leader_died(lab, machine):
    lab.add_machine("b")
    lab.add_policy(triggers={"heartbeatLate": "3s"})
    start_leader(lab, "a")
    lab.start_controller(node_name="b")
    wait_checked(lab, "a")

    machine.lose_power()

    assert wait_phase(lab, "a", "Released").spec.source == "Policy"


def test_a_clean_stop_gives_the_lease_up(lab):
    leader = start_leader(lab)
    assert leader.stop() == 0
    assert not lab.client.get(Lease, f"{NAMESPACE}/{keys.LEADER_LEASE}").spec.holder_identity
