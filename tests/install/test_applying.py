"""Each way to install works on an empty API server, with no error and no warning, and again as an upgrade."""

import json
import subprocess
from pathlib import Path

import pytest

from fencing.api import keys
from fencing.api.objects import Meta, Node
from fencing.api.policy import FencingPolicy, policy_for
from fencing.install import manifests, names
from fencing_simulator.lab import ControlPlane, program

DAEMONSET = Path(__file__).parents[2] / "daemonset"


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


def cleanly(plane, *args, stdin=""):
    assert plane.kubectl(*args, "--warnings-as-errors", stdin=stdin).stderr == ""


def helm(plane, *args):
    command = [program("helm"), "--kubeconfig", plane.kubeconfig, *args]
    environment = {"HOME": str(plane.directory)}
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def assert_installed(plane, namespace):
    found = plane.kubectl("get", "deployments,daemonsets,fencingpolicies", "-n", namespace, "-o", "name").stdout
    assert [line.partition("/")[2] for line in found.split()] == [names.CONTROLLER, names.AGENT, names.DRY_RUN_POLICY]


def test_the_manifests_apply_and_an_upgrade_leaves_fencing_on(empty):
    cleanly(empty, "apply", "-f-", stdin=manifests.to_yaml(manifests.parts()["crds"]))
    empty.kubectl("wait", "crds", "--all", "--for=condition=Established", "--timeout=120s")
    everything = manifests.to_yaml(manifests.objects("fence"))
    cleanly(empty, "apply", "-f-", stdin=everything)
    assert_installed(empty, "fence")
    node = Node(Meta("worker-1"))
    assert policy_for(node, empty.client.list(FencingPolicy)).spec.dry_run

    empty.client.create(FencingPolicy(Meta("workers")))
    cleanly(empty, "apply", "-f-", stdin=everything)
    assert not policy_for(node, empty.client.list(FencingPolicy)).spec.dry_run


def test_the_kustomization_applies(empty):
    cleanly(empty, "apply", "-k", str(DAEMONSET / "crds"))
    empty.kubectl("wait", "crds", "--all", "--for=condition=Established", "--timeout=120s")
    cleanly(empty, "apply", "-k", str(DAEMONSET))
    assert_installed(empty, "node-fencing")


def test_the_chart_installs_upgrades_and_is_removed(empty):
    refused = helm(empty, "install", "node-fencing", DAEMONSET / "chart", "-n", "kube-system")
    assert "one of its own" in refused.stderr

    install = ("upgrade", "--install", "node-fencing", DAEMONSET / "chart", "-n", "fence", "--create-namespace")
    for image in ("fencing:1", "fencing:2"):
        done = helm(empty, *install, "--set", f"image={image}")
        assert (done.returncode, done.stderr) == (0, "")
    assert_installed(empty, "fence")

    done = helm(empty, "uninstall", "node-fencing", "-n", "fence")
    assert done.returncode == 0, done.stderr
    assert not empty.kubectl("get", "daemonsets,roles,clusterroles", "-A", "-l", "app.kubernetes.io/name").stdout
    shared = empty.client.request("GET", f"/api/v1/namespaces/{keys.MAINTENANCE_LEASES}")
    assert shared["status"]["phase"] == "Active"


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
