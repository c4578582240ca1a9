"""Fencing beside planned work: others' leases, our own maintenance, and the phases that a node goes through."""

import time

from fencing.api import keys, locks, times
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node
from tests.support.decided import wait_decided
from tests.support.fences import (
    ask,
    fences_of,
    metric,
    pods_on,
    set_condition,
    unmarked,
    wait_checked,
    wait_phase,
    wait_reason,
    wait_triaged,
)
from tests.support.planned import (
    add_pod,
    cordoned,
    declare,
    holder,
    lifecycle,
    move,
    release_lease,
    set_budget,
    take_lease,
    wait_lifecycle,
    wait_maintenance,
)
from tests.support.wait import wait_for

# A condition that only a test sets, so that a slow machine gets no healthy node fenced.
DEAD = [{"type": "Dead", "status": "True", "for": "1s"}]
NO_STORM = {"maxUnhealthy": "100%"}


def die(lab, name):
    lab.machines[name].panic()
    set_condition(lab, name, "Dead")


def test_a_dead_node_behind_a_lease_stays_triaged_until_it_runs_out_and_an_admins_never_does(lab):
    controller = lab.start_controller(wait=False)
    lab.add_policy(triggers={"conditions": DEAD}, limits=NO_STORM)
    for name in ("tool", "admin", "nhc"):
        lab.add_machine(name).boot_time = None
    take_lease(lab, "tool", "kured")
    take_lease(lab, "admin", "kubeadm-alice", seconds=1)
    spec = {"holderIdentity": "nmo", "leaseDurationSeconds": 3600, "renewTime": times.micro_stamp(time.time())}
    lab.plane.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": keys.MEDIK8S_LEASES}},
        {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": "node-nhc", "namespace": keys.MEDIK8S_LEASES},
            "spec": spec,
        },
    )
    for name in lab.machines:
        die(lab, name)
    for name, other in (("tool", "kured"), ("admin", "kubeadm-alice"), ("nhc", "nmo")):
        assert other in wait_triaged(lab, name, "MaintenanceLease").message
    assert "kured holds" in lab.fencing("why", "tool").stdout
    assert metric(controller, "fencing_held_nodes", reason="MaintenanceLease") == 3
    wait_lifecycle(lab, "tool", phase="Triaged")
    assert not fences_of(lab, "tool")

    expiry = locks.expiry(take_lease(lab, "tool", "kured", seconds=1))
    fence = wait_phase(lab, "tool", "Released")
    assert times.parse(fence.step("Fencing").time) >= expiry - 0.5 and holder(lab, "tool") == locks.OUR_HOLDER
    assert not (fences_of(lab, "admin") or fences_of(lab, "nhc") or lab.machines["admin"].bmc.power_commands)
    release_lease(lab, "admin")
    wait_phase(lab, "admin", "Released")


def test_a_node_that_reboots_or_is_cut_off_in_its_maintenance_is_neither_fenced_nor_reset(lab):
    lab.start_controller(wait=False)
    watchdog = {"isolationTimeout": "10s", "watchdogTimeout": "2s", "witnesses": 0}
    triggers = {"heartbeatLate": "2s", "machineSilent": "1h", "conditions": DEAD, "plannedGrace": "1s"}
    lab.add_policy(triggers=triggers, selfFence=watchdog)
    machine = lab.add_machine("a", agent=True)
    add_pod(lab, "web", "a")
    wait_checked(lab, "a")
    wait_for(lambda: machine.watchdog_armed, "the agent to arm")

    declare(lab, "a")
    wait_maintenance(lab, "a", "Drained")
    wait_for(lambda: not machine.watchdog_armed, "the agent to disarm")
    assert pods_on(lab, "a") == ["fencing-agent-a"]
    machine.partition()
    set_condition(lab, "a", "Dead")
    assert "fencing resume a" in wait_triaged(lab, "a", "Maintenance").message
    # By then the triggers are long due, and an agent that had stayed armed would have reset its machine.
    wait_decided(lab, after=12)
    assert machine.boots == 1 and not machine.watchdog_armed and not fences_of(lab, "a")
    machine.lose_power()
    machine.heal()
    wait_decided(lab, after=3)
    assert not fences_of(lab, "a")
    ask(lab, "a")
    wait_reason(lab, "a", "Maintenance")
    assert lifecycle(lab, "a").status.phase == "Maintenance"

    set_condition(lab, "a", "Dead", "False")
    machine.bmc.switch_on()
    wait_phase(lab, "a", "Cancelled")
    wait_for(lambda: not lab.client.get(Node, "a").holds(keys.TRIAGED), "the node to be back")
    assert not machine.watchdog_armed
    move(lab, "a", "Complete")
    wait_for(lambda: machine.watchdog_armed and not cordoned(lab, "a"), "the agent to arm again")
    assert (machine.boots, machine.watchdog_resets, machine.bmc.power_commands) == (2, 0, [])


def test_a_node_that_dies_while_it_drains_is_fenced_after_planned_grace_and_the_drain_ends(lab):
    lab.start_controller(wait=False)
    lab.add_policy(triggers={"conditions": DEAD, "plannedGrace": "4s"}, limits=NO_STORM)
    for name in ("dies", "asked"):
        lab.add_machine(name).boot_time = None
        add_pod(lab, name, name)
        set_budget(lab, name, name, allowed=0)
        declare(lab, name)
        wait_maintenance(lab, name, "DisruptionBudget")

    began = time.time()
    die(lab, "dies")
    ask(lab, "asked")
    for name in lab.machines:
        assert times.parse(wait_phase(lab, name, "Released").step("Fencing").time) > began + 3.5
        wait_maintenance(lab, name, "Drained")
        assert cordoned(lab, name) and not pods_on(lab, name)


def test_a_node_joins_once_goes_through_the_phases_of_a_fence_and_then_costs_no_writes(lab):
    lab.plane.apply(
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "never-ready"}},
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": "a"},
            "spec": {"taints": [{"key": "example.com/no-network", "effect": "NoSchedule"}]},
        },
    )
    lab.start_controller("--startup-taints=other,example.com/no-network", wait=False)
    machine = lab.add_machine("a")
    assert not wait_lifecycle(lab, "never-ready", phase="Joining").holds(keys.FENCEABLE)
    wait_lifecycle(lab, "a", phase="Joining", was_ready=True)
    lab.client.patch(Node, "a", {"spec": {"taints": None}})
    wait_lifecycle(lab, "a", phase="Healthy")
    wait_for(lambda: lifecycle(lab, "a").holds(keys.FENCEABLE), "its device to pass the check")

    machine.boot_time = None
    machine.bmc.set_faults(ignore_off=True)
    lab.add_device("a-bmc", "a", machine.bmc.address("redfish"), machine.bmc.secret("redfish"), timeout="2s")
    ask(lab, "a", action="PowerOff")
    wait_lifecycle(lab, "a", phase="Fencing")
    machine.bmc.clear_faults()
    wait_lifecycle(lab, "a", phase="Fenced")
    assert lab.fencing("rejoin", "a").returncode == 0
    wait_lifecycle(lab, "a", phase="Rejoining")
    machine.boot_time = 0.1
    machine.reboot()
    wait_phase(lab, "a", "Recovered")
    wait_for(lambda: unmarked(lab, "a") and not holder(lab, "a"), "the fence to let go")
    lab.plane.kubectl("taint", "node", "a", "other:NoSchedule")

    for kind, key in ((NodeLifecycle, "never-ready"), (Lease, locks.key_of("never-ready"))):
        lab.client.delete(lab.client.get(kind, key))
        again = wait_for(lambda kind=kind, key=key: lab.client.get(kind, key), f"another {kind.KIND.name}")
        assert again.metadata.owner_references[0].uid == lab.client.get(Node, "never-ready").uid
    declare(lab, "never-ready")
    wait_maintenance(lab, "never-ready", "Drained")
    wait_for(lambda: (life := lifecycle(lab, "a")).holds(keys.FENCEABLE) and life.status.phase == "Healthy")

    def versions():
        found = [each for kind in (Node, NodeLifecycle, NodeMaintenance) for each in lab.client.list(kind)]
        return [each.metadata.resource_version for each in (*found, lab.client.get(Lease, locks.key_of("a")))]

    def renewed():
        return lab.client.get(Lease, locks.key_of("never-ready")).spec.renew_time

    before, first = versions(), renewed()
    lab.controllers[0].stop()
    successor = lab.start_controller("--startup-taints=other")
    wait_for(lambda: metric(successor, "fencing_leader"), "a new leader")
    second = wait_for(lambda: renewed() != first and renewed(), "it to renew the lease that it inherits")
    wait_decided(lab, after=1)
    assert (versions(), renewed()) == (before, second)
