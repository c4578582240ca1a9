"""What the API server lets an agent write, and whose name a fence may bear, under the shipped policies."""

import pytest

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.cli import authors
from fencing.install import admission, names
from fencing.kube.client import MERGE, path_of
from fencing.kube.errors import ApiError
from tests.support.wait import wait_for

LEASES = "/apis/coordination.k8s.io/v1/namespaces/node-fencing/leases"
OWN, OTHER = f"{LEASES}/agent-worker-1", f"{LEASES}/agent-worker-2"
OWNER = {"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"}


def lease(node="worker-1", holder=None, **metadata):
    metadata = {"name": f"agent-{node}", "annotations": {keys.AGENT_REPORT: "{}"}, **metadata}
    return {"metadata": metadata, "spec": {"holderIdentity": holder or node}}


def annotate(key, value):
    return {"metadata": {"annotations": {key: value}}}


def refusal(client, method, path, body=None):
    """Why the request is forbidden, or "" if it would succeed. It changes nothing."""
    content_type = MERGE if method == "PATCH" else "application/json"
    try:
        client.request(method, path, body, query={"dryRun": "All"}, content_type=content_type)
    except ApiError as error:
        assert error.status == 403, error
        return str(error)
    return ""


@pytest.fixture
def agent(installed, client_for):
    installed.client.request("DELETE", LEASES)
    client = client_for(names.AGENT, "worker-1")
    wait_for(lambda: "its own" in refusal(client, "POST", LEASES, lease("worker-2")), "the policy to take effect")
    return client


def test_nobody_signs_a_fence_with_the_name_of_another(installed, client_for):
    def fence(user):
        return {
            "apiVersion": f"{keys.GROUP}/v1",
            "kind": "NodeFence",
            "metadata": {"name": "signed", "annotations": {keys.REQUESTED_BY: user}},
            "spec": {"nodeName": "worker-1"},
        }

    admin, path = installed.client, path_of(NodeFence)
    wait_for(lambda: "your own user name" in refusal(admin, "POST", path, fence("alice")), "the policy to take effect")
    (own,) = authors.signature(admin, ["nodeName"]).values()
    admin.request("POST", path, fence(own))
    controller = client_for(names.CONTROLLER)
    stored = controller.request("GET", f"{path}/signed")
    assert not refusal(controller, "PUT", f"{path}/signed", stored | {"spec": stored["spec"] | {"bootID": "b"}})
    assert keys.CONFIRMED_BY in refusal(admin, "PATCH", f"{path}/signed", annotate(keys.CONFIRMED_BY, "alice"))
    admin.request("DELETE", f"{path}/signed")


def test_an_agent_creates_and_reports_in_its_own_lease(installed, agent):
    agent.request("POST", LEASES, lease())
    others_marks = {"metadata": {"annotations": {keys.AGENT_ASSIGNMENT: "{}"}, "labels": {"backup": "yes"}}}
    installed.client.request("PATCH", OWN, others_marks, content_type=MERGE)
    agent.request("PATCH", OWN, annotate(keys.AGENT_REPORT, "armed"), content_type=MERGE)
    assert agent.request("GET", OWN)["metadata"]["annotations"][keys.AGENT_REPORT] == "armed"


def test_an_agent_creates_nothing_but_a_plain_lease_of_its_own(agent):
    for body, why in [
        (lease("worker-2"), "only its own"),
        (lease(name=keys.LEADER_LEASE), "only its own"),
        (lease(name="", generateName="agent-worker-1"), "only its own"),
        (lease(holder="worker-2"), "names its node"),
        (lease(annotations={keys.AGENT_ASSIGNMENT: "{}"}), "no annotation but"),
        (lease(annotations={keys.REVOKED_BOOT: "boot"}), "no annotation but"),
        (lease(labels={"a": "b"}), "no label"),
        (lease(finalizers=["example.com/stay"]), "no label"),
        (lease(ownerReferences=[OWNER]), "no label"),
    ]:
        assert why in refusal(agent, "POST", LEASES, body), body


def test_an_agent_changes_nothing_but_its_report(installed, agent):
    for node in ("worker-1", "worker-2"):
        installed.client.request(
            "POST", LEASES, lease(node, annotations={keys.AGENT_REPORT: "{}", keys.AGENT_ASSIGNMENT: "{}"})
        )
    for path, patch, why in [
        (OTHER, annotate(keys.AGENT_REPORT, "armed"), "only its own"),
        (OTHER, annotate(keys.REVOKED_BOOT, "boot"), "only its own"),
        (OWN, annotate(keys.REVOKED_BOOT, "boot"), "no annotation but"),
        (OWN, annotate(keys.AGENT_ASSIGNMENT, "mine"), "no annotation but"),
        (OWN, annotate(keys.AGENT_ASSIGNMENT, None), "no annotation but"),
        (OWN, annotate(keys.AGENT_REPORT, "é" * (admission.MAX_REPORT // 2 + 1)), "at most"),
        (OWN, {"metadata": {"labels": {"a": "b"}}}, "no label"),
        (OWN, {"metadata": {"finalizers": ["example.com/stay"]}}, "no label"),
        (OWN, {"metadata": {"ownerReferences": [OWNER]}}, "no label"),
        (OWN, {"spec": {"holderIdentity": "worker-2"}}, "never changes"),
    ]:
        assert why in refusal(agent, "PATCH", path, patch), why
    assert not refusal(agent, "PATCH", OWN, annotate(keys.AGENT_REPORT, "x" * admission.MAX_REPORT))


def test_a_revoked_agent_can_neither_clear_that_nor_disarm(installed, agent):
    installed.client.request("POST", LEASES, lease(annotations={keys.AGENT_REPORT: "armed", keys.REVOKED_BOOT: "boot"}))
    assert "revoked" in refusal(agent, "PATCH", OWN, annotate(keys.REVOKED_BOOT, None))
    assert "revoked" in refusal(agent, "PATCH", OWN, annotate(keys.AGENT_REPORT, "disarmed"))
    assert refusal(agent, "DELETE", OWN)


def test_a_token_that_names_no_node_writes_nothing(agent, client_for):
    assert "token of a pod" in refusal(client_for(names.AGENT), "POST", LEASES, lease())


def test_an_agent_reads_no_login_and_asks_for_no_fence(installed, agent):
    installed.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "worker-2"}})
    fence = {"apiVersion": "nodefencing.io/v1", "kind": "NodeFence", "metadata": {"name": "f"}}
    required = {"status": {"conditions": [{"type": keys.REQUIRED, "status": "True"}]}}
    for request in [
        ("GET", "/api/v1/namespaces/node-fencing/secrets"),
        ("GET", "/api/v1/namespaces/node-fencing/secrets/bmc-login"),
        ("GET", "/apis/nodefencing.io/v1/fencedevices"),
        ("POST", "/apis/nodefencing.io/v1/nodefences", {**fence, "spec": {"nodeName": "worker-2"}}),
        ("PATCH", "/api/v1/nodes/worker-2", {"spec": {"taints": [{"key": keys.REQUIRED_TAINT}]}}),
        ("PATCH", "/api/v1/nodes/worker-2/status", required),
        ("POST", LEASES.replace("node-fencing", keys.KUBELET_LEASES), lease()),
        ("POST", LEASES.replace("node-fencing", keys.MAINTENANCE_LEASES), lease()),
    ]:
        assert refusal(agent, *request), request
