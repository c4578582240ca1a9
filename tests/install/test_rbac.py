"""What the shipped roles refuse. The end-to-end tests show that they allow enough."""

import pytest

from fencing.api import keys
from fencing.api.crds import RESOURCES
from fencing.install import names
from tests.support.wait import wait_for

CONTROLLER = f"system:serviceaccount:node-fencing:{names.CONTROLLER}"
AGENT = f"system:serviceaccount:node-fencing:{names.AGENT}"
RBAC = "rbac.authorization.k8s.io"


@pytest.fixture
def can(installed):
    for role in (names.VIEWER, names.OPERATOR, names.REMEDIATION):
        binding = {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRoleBinding", "metadata": {"name": role}}
        installed.apply(
            binding | {"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": role}]}
        )

    def ask(user, verb, what, namespace="", name=""):
        """`what` is RESOURCE[.GROUP][/SUBRESOURCE]."""
        what, _, subresource = what.partition("/")
        resource, _, group = what.partition(".")
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        asked |= {"namespace": namespace, "name": name}
        review = {"spec": {"user": user, "resourceAttributes": asked}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return installed.client.request("POST", path, review)["status"]["allowed"]

    wait_for(lambda: ask(names.REMEDIATION, "create", f"fencingremediations.{keys.GROUP}"), "the last binding")
    return ask


def test_the_controller_reads_its_own_secrets_alone_and_changes_no_login(can):
    wait_for(lambda: can(CONTROLLER, "watch", "secrets", "node-fencing"), "its role")
    assert can(CONTROLLER, "update", "secrets", "node-fencing", keys.CONTROLLER_KEYS_SECRET)
    assert not can(CONTROLLER, "update", "secrets", "node-fencing", "bmc-login")
    for verb in ("get", "list", "watch"):
        assert not can(CONTROLLER, verb, "secrets", "kube-system")


def test_the_controller_cannot_start_a_pod_redirect_a_login_or_forge_a_heartbeat(can):
    assert not can(CONTROLLER, "create", "pods", "node-fencing")
    assert not can(CONTROLLER, "create", "pods/exec", "default")
    for verb in ("create", "update", "patch", "delete"):
        assert not can(CONTROLLER, verb, f"fencedevices.{keys.GROUP}")
        assert not can(CONTROLLER, verb, f"fencingpolicies.{keys.GROUP}")
        assert not can(CONTROLLER, verb, "leases.coordination.k8s.io", keys.KUBELET_LEASES)


def test_in_kube_system_the_controller_may_update_two_leases_and_nothing_else(can):
    leases = "leases.coordination.k8s.io"
    for name in ("kube-controller-manager", "kube-scheduler"):
        wait_for(lambda name=name: can(CONTROLLER, "update", leases, "kube-system", name), "its role")
        for verb in ("create", "patch", "delete"):
            assert not can(CONTROLLER, verb, leases, "kube-system", name)
    assert not can(CONTROLLER, "update", leases, "kube-system", "cloud-controller-manager")


def test_an_agent_cannot_replace_a_lease(can):
    wait_for(lambda: can(AGENT, "patch", "leases.coordination.k8s.io", "node-fencing"), "its role")
    for verb in ("delete", "deletecollection", "update", "list"):
        assert not can(AGENT, verb, "leases.coordination.k8s.io", "node-fencing")


def test_a_viewer_looks_and_an_operator_asks_but_neither_reads_a_login_or_writes_a_proof(can):
    assert can(names.OPERATOR, "create", f"nodefences.{keys.GROUP}")
    assert not can(names.OPERATOR, "update", f"nodefences.{keys.GROUP}/status")
    assert not can(names.OPERATOR, "patch", f"fencedevices.{keys.GROUP}")
    assert not can(names.OPERATOR, "update", "leases.coordination.k8s.io", "node-fencing")
    for user in (names.VIEWER, names.OPERATOR, names.REMEDIATION):
        assert not can(user, "get", "secrets", "node-fencing")
        assert not can(user, "patch", "nodes")
    for plural in (resource.KIND.plural for resource in RESOURCES):
        assert can(names.VIEWER, "list", f"{plural}.{keys.GROUP}"), plural
        assert not can(names.VIEWER, "create", f"{plural}.{keys.GROUP}"), plural
