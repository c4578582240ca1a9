"""Declared maintenance on a real control plane: stages, budgets, plans and overlaps."""

from fencing.api import keys, locks
from fencing.api.drain import PodDisruptionBudget
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Node, Pod
from tests.support.decided import wait_decided
from tests.support.fences import condition, metric, pods_on, taints
from tests.support.planned import (
    HELD,
    add_pod,
    cordoned,
    declare,
    holder,
    let_go,
    move,
    release_lease,
    set_budget,
    take_lease,
    untouched,
    wait_evicted,
    wait_lifecycle,
    wait_maintenance,
)
from tests.support.wait import wait_for

RACK = {"matchLabels": {"rack": "7"}}
CONDITIONS = (keys.MAINTENANCE_PLANNED, keys.MAINTENANCE_IN_PROGRESS, keys.DRAIN_IN_PROGRESS, keys.DRAINED)
OF_A_DAEMON_SET = {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "ds", "uid": "1"}]}


def shown(lab, node):
    return [name for name in CONDITIONS if condition(lab, node, name)]


def refused_evictions(lab):
    """By the API server's own count."""
    lines = lab.plane.kubectl("get", "--raw", "/metrics").stdout.splitlines()
    counts = [line for line in lines if line.startswith('apiserver_request_total{code="429"') and "eviction" in line]
    return sum(float(line.split()[-1]) for line in counts)


def start(lab, *names, **labels):
    controller = lab.start_controller(wait=False)
    for name in names:
        lab.add_machine(name, device=None, labels=labels)
    return controller


def test_each_stage_does_its_part_and_complete_undoes_only_our_own_cordon(lab):
    start(lab, "a", "b", rack="7")
    lab.add_machine("other", device=None)
    add_pod(lab, "web", "a")
    add_pod(lab, "bystander", "other")
    assert lab.plane.kubectl("cordon", "b").returncode == 0

    declare(lab, "rack", "Idle", nodeSelector=RACK)
    assert wait_maintenance(lab, "rack", "NotRequested").status.selected == 2
    assert shown(lab, "a") == [keys.MAINTENANCE_PLANNED] and not cordoned(lab, "a") and not holder(lab, "a")

    move(lab, "rack", "Cordon")
    wait_maintenance(lab, "rack", "NotRequested")
    wait_lifecycle(lab, "a", phase="Maintenance")
    assert shown(lab, "a") == list(CONDITIONS[:2]) and cordoned(lab, "a") and holder(lab, "a") == locks.OUR_HOLDER
    assert untouched(lab, "web")

    move(lab, "rack", "Drain")
    assert wait_maintenance(lab, "rack", "Drained").status.drained == 2
    assert shown(lab, "a") == [*CONDITIONS[:2], keys.DRAINED] and not pods_on(lab, "a")

    move(lab, "rack", "Complete")
    wait_maintenance(lab, "rack", "Completed")
    wait_for(lambda: not (holder(lab, "a") or holder(lab, "b")), "the leases to be released")
    assert not cordoned(lab, "a") and cordoned(lab, "b")
    assert not shown(lab, "a") and not shown(lab, "b")
    wait_lifecycle(lab, "a", phase="Healthy", drain=None)
    assert untouched(lab, "bystander") and len(lab.client.get(Node, "other").status.conditions) == 1


def test_a_drain_never_breaks_a_budget_names_it_and_goes_on_when_it_is_lifted(lab):
    lab.plane.start_workload_controllers()
    controller = start(lab, "a")
    for name in ("db-0", "db-1"):
        lab.add_pod(name, "a", labels={"app": "db"})
    add_pod(lab, "web", "a")
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    metadata = {"name": "keep-one", "namespace": "default"}
    lab.plane.apply({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})

    declare(lab, "a")
    (last,) = wait_for(lambda: len(left := pods_on(lab, "a")) == 1 and left, "all but one pod to go")

    def blocked():
        found = lab.client.get(NodeMaintenance, "a").status.nodes
        return found and found[0].pods_left == len(found[0].blockers) == 1 and found[0]

    (blocker,) = wait_for(blocked, "the blocker to be named").blockers
    assert (blocker.pod, blocker.budgets) == (f"default/{last}", ("default/keep-one",))
    assert "PodDisruptionBudget default/keep-one needs 1 healthy" in blocker.message
    assert "default/keep-one" in wait_lifecycle(lab, "a", reason="DisruptionBudget").status.message
    refused = refused_evictions(lab)
    wait_for(lambda: metric(controller, "fencing_oldest_drain_seconds") > 5, "the drain's age to be measured")
    wait_for(lambda: refused_evictions(lab) > refused, "the eviction to be tried and refused again")
    wait_decided(lab)
    assert untouched(lab, last)
    assert keys.DRAIN_IN_PROGRESS in shown(lab, "a")

    lab.client.patch(PodDisruptionBudget, "default/keep-one", {"spec": {"minAvailable": 0}})
    wait_maintenance(lab, "a", "Drained")
    assert not pods_on(lab, "a") and metric(controller, "fencing_oldest_drain_seconds") == 0


def test_an_entry_is_gone_from_all_the_nodes_before_the_next_starts_and_low_priority_goes_first(lab):
    start(lab, "a", "b", rack="7")
    add_pod(lab, "first", "a", priority=500, held=True)
    add_pod(lab, "low", "b", held=True)
    add_pod(lab, "high", "a", priority=100)

    declare(lab, "rack", nodeSelector=RACK, drainPlan=[{"podSelector": {"matchLabels": {"app": "first"}}}])
    (blocker,) = wait_maintenance(lab, "rack", "Finalizer").status.nodes[0].blockers
    assert blocker.pod == "default/first" and HELD in blocker.message
    assert "NodeMaintenance rack" in wait_lifecycle(lab, "b", reason="AwaitingTurn").status.message
    assert untouched(lab, "low", "high")

    let_go(lab, "first")
    wait_lifecycle(lab, "b", reason="Finalizer")
    wait_lifecycle(lab, "a", reason="AwaitingTurn")
    assert untouched(lab, "high")
    let_go(lab, "low")
    wait_maintenance(lab, "rack", "Drained")


def test_overlapping_plans_give_way_to_the_least_advanced_but_never_go_backwards(lab):
    controller = start(lab, "shared", "slow", rack="7")
    add_pod(lab, "low", "slow", held=True)
    add_pod(lab, "middle", "shared", priority=100)
    add_pod(lab, "high", "shared", priority=200)
    set_budget(lab, "guard", "middle", allowed=0)
    declare(lab, "shared", drainPlan=[{"podPriority": 100}])
    wait_maintenance(lab, "shared", "DisruptionBudget")

    declare(lab, "rack", nodeSelector=RACK)
    wait_lifecycle(lab, "slow", reason="Finalizer")
    controller.stop()
    lab.start_controller()
    set_budget(lab, "guard", "middle", allowed=1)
    wait_evicted(lab, "middle")
    assert "NodeMaintenance rack" in wait_maintenance(lab, "shared", "AwaitingTurn").status.nodes[0].message
    assert untouched(lab, "high")

    let_go(lab, "low")
    wait_maintenance(lab, "rack", "Drained")
    lab.client.delete(lab.client.get(NodeMaintenance, "rack"))
    wait_for(lambda: not cordoned(lab, "slow"), "the node of one maintenance alone to be uncordoned")
    wait_for(lambda: "rack" not in condition(lab, "shared", keys.MAINTENANCE_IN_PROGRESS).message)
    assert cordoned(lab, "shared") and holder(lab, "shared") == locks.OUR_HOLDER
    move(lab, "shared", "Complete")
    wait_for(lambda: not cordoned(lab, "shared"), "the last maintenance to uncordon the shared node")


def test_plans_in_opposite_orders_do_not_wait_for_each_other(lab):
    start(lab, "a")
    entries = []
    for name in ("x", "y"):
        add_pod(lab, name, "a")
        entries.append({"podSelector": {"matchLabels": {"app": name}}})
    take_lease(lab, "a", "kured")
    declare(lab, "forwards", nodeName="a", drainPlan=entries)
    declare(lab, "backwards", nodeName="a", drainPlan=entries[::-1])
    assert "kured holds" in wait_maintenance(lab, "backwards", "MaintenanceLease").status.nodes[0].message
    assert untouched(lab, "x", "y") and not cordoned(lab, "a")
    release_lease(lab, "a")
    wait_maintenance(lab, "forwards", "Drained")
    assert not pods_on(lab, "a")


def test_daemon_set_and_static_pods_stay_unless_named_and_what_cannot_be_stopped_is_reported(lab):
    start(lab, "a")
    add_pod(lab, "daemon", "a", metadata=OF_A_DAEMON_SET)
    add_pod(lab, "tolerant", "a", metadata=OF_A_DAEMON_SET, tolerations=[{"operator": "Exists"}])
    add_pod(lab, "static", "a", metadata={"annotations": {keys.MIRROR_POD: "hash"}})
    lab.add_pod("agent", "a", "node-fencing", {keys.APP_NAME: "node-fencing", keys.APP_COMPONENT: "agent"})
    declare(lab, "a")
    assert not wait_maintenance(lab, "a", "Drained").status.nodes[0].staying
    assert untouched(lab, "daemon", "tolerant", "static") and not taints(lab, "a")

    declare(lab, "all", nodeName="a", drainPlan=[{"podType": "Static"}, {"podType": "DaemonSet"}])
    staying = wait_maintenance(lab, "all", "Drained").status.nodes[0].staying
    assert {note.pod: note.reason for note in staying} == {
        "default/static": "StaticPod",
        "default/tolerant": "ToleratesTaint",
    }
    assert (
        pods_on(lab, "a") == ["agent", "static", "tolerant"] and not lab.client.get(Pod, "node-fencing/agent").deleting
    )
    assert taints(lab, "a") == {f"{keys.DRAINING_TAINT}:NoSchedule"}
    for name in ("a", "all"):
        move(lab, name, "Complete")
    wait_for(lambda: not taints(lab, "a"), "the taint to come off")


def test_nodes_come_and_go_and_a_maintenance_with_no_node_can_be_completed_and_deleted(lab):
    start(lab, "a", "b")
    add_pod(lab, "web", "a")
    declare(lab, "missing")
    declare(lab, "rack", nodeSelector=RACK)
    wait_maintenance(lab, "missing", "NoNode")
    wait_maintenance(lab, "rack", "NoNode")

    def label(name, rack):
        lab.client.patch(Node, name, {"metadata": {"labels": {"rack": rack}}})

    def selects_every_node():
        conditions = lab.client.get(NodeMaintenance, "rack").status.conditions
        return any((each.type, each.status) == (keys.EVERY_NODE, "True") for each in conditions)

    label("a", "7")
    wait_maintenance(lab, "rack", "Drained")
    assert not pods_on(lab, "a") and not selects_every_node()
    label("b", "7")
    wait_for(selects_every_node, "the warning")
    label("a", "8")
    wait_for(lambda: cordoned(lab, "b") and not cordoned(lab, "a"), "the cordon to follow the label")

    lab.machines["b"].lose_power()
    lab.client.delete(lab.client.get(Node, "b"))
    wait_maintenance(lab, "rack", "NoNode")
    move(lab, "missing", "Complete")
    wait_maintenance(lab, "missing", "Completed")
    for each in lab.client.list(NodeMaintenance):
        lab.client.delete(each)
    assert not lab.client.list(NodeMaintenance)
