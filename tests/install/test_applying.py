"""Each way to install that the manual gives works on an empty API server, with no error and no warning."""

import functools
import json
import shutil
from pathlib import Path

import pytest

from fencing.api import keys
from fencing.api.objects import Meta, Node
from fencing.api.policy import FencingPolicy, policy_for
from fencing.install import manifests, names
from fencing_simulator.lab import ControlPlane
from tests.support.clone import example, follow_in

DAEMONSET = Path(__file__).parents[2] / "daemonset"
IMAGE = "registry.example.com/node-fencing"


@pytest.fixture(scope="module")
def empty_control_plane():
    with ControlPlane() as plane:
        plane.checkpoint()
        yield plane


@pytest.fixture
def empty(empty_control_plane):
    yield empty_control_plane
    # Through the API, so that the server has stopped serving them before the next test.
    empty_control_plane.kubectl("delete", "crds", "--all")
    empty_control_plane.reset()


@pytest.fixture
def follow(empty, tmp_path):
    """Runs commands as in a clone, and returns what they print on standard error."""
    shutil.copytree(DAEMONSET, tmp_path / "daemonset")
    return functools.partial(follow_in, tmp_path, empty)


def images(plane):
    """Of the controller and the agent."""
    each = "jsonpath={.items[*].spec.template.spec.containers[*].image}"
    return plane.kubectl("get", "deployments,daemonsets", "-n", names.APP, "-o", each).stdout.split()


def dry_run(plane):
    return policy_for(Node(Meta("worker-1")), plane.client.list(FencingPolicy)).spec.dry_run


def test_the_manifests_apply_and_an_upgrade_leaves_fencing_on(empty, follow):
    assert follow(example("fencing manifests --image")) == ""
    assert images(empty) == [f"{IMAGE}:0.2.0"] * 2
    assert dry_run(empty)

    empty.client.create(FencingPolicy(Meta("workers")))
    assert follow(example("fencing manifests --image")) == ""
    assert not dry_run(empty)


def test_the_kustomization_applies(empty, follow):
    assert follow(example("kubectl apply -k")) == ""
    assert images(empty) == [f"{IMAGE}:0.2.0"] * 2
    assert dry_run(empty)


def test_the_chart_installs_upgrades_and_is_removed(empty, follow):
    assert "one of its own" in follow("! helm install node-fencing daemonset/chart --namespace kube-system")

    assert follow(example("helm install")) == ""
    assert follow("helm uninstall node-fencing --namespace node-fencing") == ""
    assert not empty.kubectl("get", "daemonsets,roles,clusterroles", "-A", "-l", "app.kubernetes.io/name").stdout

    assert follow(example("helm install")) == ""
    assert follow(example("kubectl label namespace")) == ""
    assert images(empty) == [f"{IMAGE}:0.2.0"] * 2
    assert dry_run(empty)

    assert follow(example("helm upgrade")) == ""
    assert images(empty) == [f"{IMAGE}:0.3.0"] * 2
    shared = empty.client.request("GET", f"/api/v1/namespaces/{keys.MAINTENANCE_LEASES}")
    assert shared["status"]["phase"] == "Active"

    follow(example("helm uninstall", "docs/uninstall.md"))
    kinds = "crds,daemonsets,secrets,roles,clusterroles,validatingadmissionpolicies"
    assert "fencing" not in empty.kubectl("get", kinds, "-A", "-o", "name").stdout


def test_the_controller_is_restricted_and_our_namespace_admits_the_agent(installed):
    strict = {"name": "strict", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    installed.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": strict})

    def refusal(part, namespace):
        spec = manifests.parts()[part][0]["spec"]["template"]["spec"]
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": namespace}, "spec": spec}
        return installed.kubectl("create", "--dry-run=server", "-f-", stdin=json.dumps(pod), check=False).stderr

    assert refusal("controller", "strict") == ""
    assert "violates PodSecurity" in refusal("agent", "strict")
    assert refusal("agent", "node-fencing") == ""
