"""What the API server itself refuses, or warns of, in a NodeMaintenance and a NodeLifecycle."""

import itertools

import pytest

from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.install import admission
from fencing.kube.client import APPLY, path_of
from fencing.kube.errors import ApiError
from fencing_simulator.lab.manifests import resource
from tests.support.wait import wait_for

STAGES = ("Idle", "Cordon", "Drain", "Complete")


def create(cluster, kind, name, spec, **options):
    return cluster.client.open("POST", path_of(kind), resource(kind.KIND.name, name, spec), **options)


def refusal(action, *args):
    with pytest.raises(ApiError) as caught:
        action(*args)
    assert caught.value.status == 422
    return str(caught.value)


def test_a_stage_moves_only_forward(cluster):
    for before, after in itertools.product(STAGES, STAGES):
        name = f"{before}-{after}".lower()
        create(cluster, NodeMaintenance, name, {"nodeName": "a", "stage": before})
        move = (NodeMaintenance, name, {"spec": {"stage": after}})
        if STAGES.index(after) < STAGES.index(before):
            assert "moves only forward" in refusal(cluster.client.patch, *move)
        else:
            assert cluster.client.patch(*move).spec.stage == after
    assert "only forward" in refusal(cluster.client.patch, NodeMaintenance, "drain-drain", {"spec": {"stage": None}})


def test_a_drain_plan_cannot_be_changed_added_or_removed(cluster):
    plan = [{"podPriority": 10, "podSelector": {"matchLabels": {"app": "db"}}}]
    create(cluster, NodeMaintenance, "with", {"nodeName": "a", "drainPlan": plan})
    create(cluster, NodeMaintenance, "without", {"nodeName": "a"})
    for name, changed in (("with", [{"podPriority": 10}]), ("with", None), ("with", []), ("without", plan)):
        said = refusal(cluster.client.patch, NodeMaintenance, name, {"spec": {"drainPlan": changed}})
        assert "drainPlan" in said and "cannot be changed" in said
    assert cluster.client.patch(NodeMaintenance, "with", {"spec": {"stage": "Drain"}}).spec.drain_plan


def test_a_maintenance_names_its_nodes_in_exactly_one_way(cluster):
    for spec in ({"stage": "Drain"}, {"nodeName": "a", "nodeSelector": {}}):
        assert "exactly one of nodeName and nodeSelector" in refusal(create, cluster, NodeMaintenance, "m", spec)


def test_a_maintenance_that_selects_every_node_warns(cluster):
    def warning(spec):
        return create(cluster, NodeMaintenance, "m", spec, query={"dryRun": "All"}).headers.get("Warning", "")

    cluster.apply(*admission.every_node_warning())
    assert "selects every node" in wait_for(lambda: warning({"nodeSelector": {}}), "the policy to take effect")
    assert not warning({"nodeSelector": {"matchLabels": {"rack": "7"}}})
    assert not warning({"nodeName": "a"})


def test_a_hook_needs_an_owner(cluster):
    for point, owner in itertools.product(("preDrain", "preTerminate"), ({}, {"owner": ""}, {"owner": " "})):
        spec = {"lifecycleHooks": {point: [{"name": "Migrate", **owner}]}}
        assert "owner" in refusal(create, cluster, NodeLifecycle, "a", spec)


def test_each_owner_applies_and_removes_its_own_entry_without_a_conflict(cluster):
    def apply(manager, spec):
        options = {"content_type": APPLY, "query": {"fieldManager": manager}}
        body = resource("NodeLifecycle", "a", spec)
        return cluster.client.typed(NodeLifecycle, "PATCH", path_of(NodeLifecycle, "a"), body, **options).spec

    create(cluster, NodeLifecycle, "a", {})
    for owner in ("one", "two"):
        apply(owner, {"lifecycleHooks": {"preDrain": [{"name": owner.title(), "owner": owner}]}})
    apply("admin", {"retire": True})
    spec = apply("one", {})
    assert spec.retire and [hook.owner for hook in spec.lifecycle_hooks.pre_drain] == ["two"]
