"""Storms, racks, concurrency and quorum: when many nodes fail, fencing must not make it worse."""

import itertools
import threading
import time

import pytest

from fencing.api import keys, locks, times
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease
from fencing.api.policy import FencingPolicy
from tests.support.decided import wait_decided
from tests.support.fences import (
    ask,
    metric,
    not_ready_for,
    pods_on,
    untouched,
    wait_checked,
    wait_phase,
    wait_reason,
    wait_triaged,
)
from tests.support.wait import wait_for

CONTROL_PLANE = {"node-role.kubernetes.io/control-plane": ""}


@pytest.fixture
def add_pool(running_lab):
    """Adds a policy, and a machine that it covers for each set of labels. The controller has seen each Ready and On."""

    def add(name, labels, **policy):
        running_lab.add_policy(name, nodeSelector={"matchLabels": {"pool": name}}, **policy)
        machines = [
            running_lab.add_machine(f"{name}-{index}", labels={"pool": name, **each})
            for index, each in enumerate(labels)
        ]
        wait_checked(running_lab, *(machine.name for machine in machines))
        return machines

    return add


def fail(machines):
    for machine in machines:
        machine.set_ready(False)


def most_off_together(machines):
    changes = sorted(change for machine in machines for change in machine.bmc.power_changes)
    return max(itertools.accumulate(-1 if on else 1 for _, on in changes))


def test_three_of_five_are_triaged_and_the_waits_start_again_when_the_storm_ends(running_lab, add_pool):
    lab, machines = running_lab, add_pool("storm", [{}] * 5, triggers=not_ready_for("3s"))

    fail(machines[:3])

    for machine in machines[:3]:
        assert "storm" in wait_triaged(lab, machine.name, "Storm").message
    wait_decided(lab)
    assert untouched(lab, *machines)
    status = lab.client.get(FencingPolicy, "storm").status
    assert (status.nodes, status.unhealthy, status.holding_back) == (5, 3, True)
    assert metric(lab.controllers[0], "fencing_storm", policy="storm") == 1

    ended = time.time()
    machines[2].set_ready(True)

    for machine in machines[:2]:
        assert times.parse(wait_phase(lab, machine.name, "Recovered").step("Fencing").time) >= ended + 3
    assert untouched(lab, *machines[2:])


def test_a_storm_holds_a_request_but_not_a_forced_one_or_a_machine_found_off(running_lab, add_pool):
    lab, machines = running_lab, add_pool("held", [{}] * 5, triggers={"heartbeatLate": "3s"})
    asked, dark, *others = machines
    lab.add_pod("on-dark", dark.name)
    fail(others)
    wait_for(lambda: lab.client.get(FencingPolicy, "held").status.holding_back, "a storm")

    ask(lab, asked.name)
    dark.lose_power()

    assert "--force" in wait_reason(lab, asked.name, "Storm").status.message
    wait_phase(lab, dark.name, "Released")
    assert pods_on(lab, dark.name) == [] and asked.bmc.power_commands == []

    assert lab.fencing("node", asked.name, "--force", "--wait").returncode == 0
    wait_phase(lab, asked.name, "Recovered")
    assert asked.bmc.power_commands == ["off", "on"] and untouched(lab, *others)


def test_a_whole_rack_is_fenced_and_failures_in_two_racks_are_a_storm(running_lab, add_pool):
    lab, racks = running_lab, [{"rack": each} for each in "aaabc"]
    machines = add_pool("racks", racks, triggers=not_ready_for("3s"), limits={"topologyKey": "rack"})

    fail(machines[:3])

    for machine in machines[:3]:
        wait_phase(lab, machine.name, "Recovered")

    fail(machines[3:])

    for machine in machines[3:]:
        assert "rack" in wait_triaged(lab, machine.name, "Storm").message
    assert untouched(lab, *machines[3:])


def test_no_more_than_max_concurrent_fences_hold_a_place(running_lab, add_pool):
    lab, machines = running_lab, add_pool("queue", [{}] * 5, limits={"maxConcurrent": 2, "maxUnhealthy": "100%"})
    gate = threading.Event()
    for machine in machines:
        machine.bmc.on_power_change(lambda on: gate.wait(60))

    for machine in machines:
        ask(lab, machine.name)

    def two_act():
        reasons = [fence.status.reason for fence in lab.client.list(NodeFence) if fence.name.startswith("queue-")]
        return sorted(reasons) == ["Concurrency"] * 3 + ["PoweringOff"] * 2

    try:
        wait_for(two_act, "two fences to act, and three to wait")
        wait_decided(lab)
        assert two_act()
    finally:
        gate.set()
    for machine in machines:
        wait_phase(lab, machine.name, "Recovered")


def test_two_of_three_control_plane_nodes_are_never_off_together(running_lab, add_pool):
    lab, machines = running_lab, add_pool("members", [CONTROL_PLANE] * 3, limits={"maxUnhealthy": "100%"})
    for machine in machines:
        machine.boot_time = 1.0

    for machine in machines:
        ask(lab, machine.name)

    fences = sorted(
        (wait_phase(lab, machine.name, "Recovered") for machine in machines), key=lambda f: f.step("Fencing").time
    )
    assert most_off_together(machines) == 1
    for earlier, later in itertools.pairwise(fences):
        assert earlier.step("Rejoining").time < later.step("PoweringOff").time


def test_a_control_plane_node_is_not_fenced_while_the_others_are_no_majority(running_lab, add_pool):
    lab, (asked, unwell, _) = running_lab, add_pool("quorum", [CONTROL_PLANE] * 3, limits={"maxUnhealthy": "100%"})
    unwell.set_ready(False)
    wait_triaged(lab, unwell.name, "BadCondition")

    ask(lab, asked.name)

    assert "no majority" in wait_reason(lab, asked.name, "Quorum").status.message
    wait_decided(lab)
    assert asked.bmc.power_commands == []
    unwell.set_ready(True)
    wait_phase(lab, asked.name, "Recovered")


@pytest.mark.parametrize(("namespace", "prefix"), [(keys.MAINTENANCE_LEASES, ""), ("medik8s-leases", "node-")])
def test_a_request_waits_for_another_tools_lease(running_lab, add_node, namespace, prefix):
    lab, machine = running_lab, add_node()

    def hold(holder):
        spec = {"holderIdentity": holder, "leaseDurationSeconds": 3600, "renewTime": times.micro_stamp(time.time())}
        metadata = {"name": prefix + machine.name, "namespace": namespace}
        lab.plane.apply({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})

    lab.plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    hold("firmware-tool")
    if namespace != keys.MAINTENANCE_LEASES:
        # A fence finds medik8s's Lease only on the watch, which has come that far once ours is made again.
        def ours():
            return wait_for(lambda: lab.client.get(Lease, locks.key_of(machine.name)), "the maintenance lease")

        lab.client.delete(ours())
        ours()
    ask(lab, machine.name)

    assert "firmware-tool" in wait_reason(lab, machine.name, "MaintenanceLease").status.message
    assert machine.bmc.power_commands == []
    hold("")
    wait_phase(lab, machine.name, "Recovered")
