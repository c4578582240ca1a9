"""uninstall leaves Nodes and pods as they were, resets nobody, and stops rather than release without proof."""

import json

import pytest

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node, Pod
from fencing.api.policy import FencingPolicy
from fencing.install import manifests, names
from tests.support.cli import OFF_SENT, PROOF, Stage, condition, run_on_terminal
from tests.support.decided import wait_decided
from tests.support.wait import wait_for

CLUSTER_WIDE = "crds,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"


def portrait(plane):
    """All that is said of the Nodes and the users' pods, but for what a kubelet changes by itself."""
    items = json.loads(plane.kubectl("get", "nodes,pods", "-o", "json").stdout)["items"]
    return {
        item["metadata"]["uid"]: {
            **{part: item["metadata"].get(part) for part in ("name", "labels", "annotations", "finalizers")},
            "spec": item["spec"],
            "conditions": {each["type"]: each["status"] for each in item["status"]["conditions"]},
        }
        for item in items
    }


def remains(plane):
    listed = plane.kubectl(
        "get", f"{CLUSTER_WIDE},roles,rolebindings,daemonsets,deployments", "-A", "-o", "name"
    ).stdout
    return [name for name in listed.split() if "fencing" in name]


def living_namespaces(plane):
    listed = plane.client.request("GET", "/api/v1/namespaces")["items"]
    return {each["metadata"]["name"] for each in listed if each["status"]["phase"] == "Active"}


def test_after_a_busy_life_the_nodes_and_pods_are_as_before(private_lab):
    lab, plane, stage = private_lab, private_lab.plane, Stage(private_lab.plane)
    machines = [lab.add_machine(name, agent=True, heartbeat=2) for name in ("fenced", "maintained", "waiting")]
    lab.add_machine("admins", heartbeat=2)
    for pod in lab.client.list(Pod, namespace=names.APP):
        lab.client.patch(Pod, pod.key, {"metadata": {"labels": names.labels()}})
    lab.add_pod("everywhere", "fenced", tolerations=[{"operator": "Exists"}])
    lab.add_pod("web", "waiting", terminationGracePeriodSeconds=0)
    plane.kubectl("cordon", "admins")
    plane.kubectl("taint", "node", "admins", f"{keys.OUT_OF_SERVICE}=theirs:NoExecute")
    before = portrait(plane)

    plane.apply(*manifests.objects())
    lab.add_policy(retireOnDelete=True)
    lab.start_controller()
    wait_for(lambda: all(machine.watchdog_armed for machine in machines), "the agents to arm")
    assert stage.run("node", "fenced", "--wait").code == 0
    wait_for(lambda: stage.fences()[0].finished, "the node to rejoin")
    for name in ("maintained", "admins"):
        stage.resource(NodeMaintenance, name, {"nodeName": name, "stage": "Cordon"})
        wait_for(lambda name=name: lab.client.get(Node, name).holds(keys.MAINTENANCE_IN_PROGRESS), "the maintenance")
    stage.lease(keys.MEDIK8S_LEASES, "node-waiting", seconds=3600)
    plane.kubectl("taint", "node", "waiting", f"{keys.REQUIRED_TAINT}:NoSchedule")
    wait_for(lambda: "MaintenanceLease" in [fence.status.reason for fence in stage.fences()], "the fence to wait")
    wait_decided(lab)  # The Nodes are marked by later steps than those that were waited for.
    busy = portrait(plane)
    assert sum(busy[uid] != before[uid] for uid in before) >= 4

    plan = stage.run("uninstall", "--dry-run").out
    assert "End NodeMaintenance maintained" in plan
    assert "of waiting is Pending" in plan
    assert portrait(plane) == busy
    result = stage.run("uninstall")
    assert (result.code, result.err) == (0, "")
    assert portrait(plane) == before
    assert remains(plane) == []
    assert living_namespaces(plane).isdisjoint({names.APP, keys.MAINTENANCE_LEASES}), result.out
    assert [(each.watchdog_armed, each.watchdog_resets) for each in machines] == [(False, 0)] * 3
    assert [each.bmc.power_commands for each in machines] == [["off", "on"], [], []]

    assert stage.run("uninstall").code == 0
    for words in (["status"], ["check"], ["history"], ["why", "fenced"], ["node", "fenced"]):
        assert "fencing manifests --crds | kubectl apply" in stage.run(*words).error


@pytest.fixture
def stage(cluster):
    made = Stage(cluster)
    made.resource(FencingPolicy, "all", {})
    made.node("worker-1", conditions=[condition(keys.REQUIRED)])
    return made


def assert_untouched(stage):
    assert stage.client.get(FencingPolicy, "all")
    assert stage.client.get(Node, "worker-1").holds(keys.REQUIRED)


def test_on_a_terminal_it_wants_the_word_typed(stage):
    assert "nothing was changed" in run_on_terminal("uninstall", stage.admin, typed="y\n").out
    assert_untouched(stage)


def test_it_changes_nothing_while_a_machine_is_owed_an_on(stage):
    stage.leader()
    stage.fence("f", "worker-1", phase="Released", proof=PROOF, commands=OFF_SENT, rejoin="Manual")
    assert "fencing why worker-1" in stage.run("uninstall", "--timeout=300ms").error
    assert_untouched(stage)


def test_it_changes_nothing_while_a_deleted_node_retires(stage):
    stage.client.delete(stage.node("worker-2", finalizers=[keys.RETIRE_FINALIZER]))
    assert "worker-2 is retiring" in stage.run("uninstall").err
    assert stage.client.get(Node, "worker-2")
    assert_untouched(stage)


def test_force_abandons_what_is_under_way_but_releases_nothing_without_proof(private_cluster):
    plane, stage = private_cluster, Stage(private_cluster)
    plane.apply(*manifests.objects("fence"))
    stage.node(
        "worker-1",
        conditions=[condition(keys.REQUIRED)],
        spec={"taints": [{"key": keys.REQUIRED_TAINT, "effect": "NoExecute"}]},
    )
    labels, notes = {keys.NO_LOAD_BALANCERS: "true"}, {keys.OWNS_NO_LOAD_BALANCERS: "true", keys.OWNS_CORDON: "true"}
    retiring = stage.node("worker-2", spec={"unschedulable": True}, labels=labels, annotations=notes)
    owner = {"apiVersion": "v1", "kind": "Node", "name": "worker-2", "uid": retiring.uid}
    stage.resource(
        NodeLifecycle, "worker-2", {"retire": True}, ownerReferences=[owner], finalizers=[keys.HOOKS_FINALIZER]
    )
    status = {"phase": "Fencing", "watchdog": {"leaseUID": "x"}}
    stage.resource(NodeFence, "f", {"nodeName": "worker-1"}, status, finalizers=[keys.FENCE_FINALIZER])
    spec = {"nodeName": "worker-1", "containers": [{"name": "c", "image": "c"}]}
    metadata = {"name": "db", "finalizers": [keys.POD_FINALIZER]}
    plane.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    stage.client.delete(stage.client.get(Pod, "default/db"), grace=0)
    stage.lease(keys.MAINTENANCE_LEASES, "worker-1", holder="kubeadm-alice", annotations={keys.FORMAT: "1"})
    plane.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "theirs", "namespace": "fence"}})

    assert "installed in namespace fence" in stage.run("uninstall", "-n", "other").error
    assert "would release pod default/db with no proof" in stage.run("uninstall", "--force").error
    assert stage.client.get(Pod, "default/db")

    assert stage.run("confirm", "worker-1").code == 0
    result = stage.run("uninstall", "--force")
    assert result.code == 0
    assert "worker-1 may be on or off" in result.err
    assert "retirement of worker-2 is abandoned" in result.err
    assert "Namespace fence stays, since it holds Secret/theirs" in result.out
    assert (stage.client.list(Pod), remains(plane)) == ([], [])
    for node in stage.client.list(Node):
        assert (node.metadata.labels, node.metadata.annotations, node.spec) == ({}, {}, Node(node.metadata).spec)
        assert [each.type for each in node.status.conditions] == ["Ready"]
    assert stage.client.get(Lease, f"{keys.MAINTENANCE_LEASES}/worker-1").spec.holder_identity == "kubeadm-alice"
