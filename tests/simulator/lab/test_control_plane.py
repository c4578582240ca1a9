"""The real API server as the lab runs it: rights, resets, outages and proxies."""

import pytest

from fencing.api.fence import NodeFence
from fencing.api.objects import Node, Pod
from fencing.errors import FencingError
from fencing.kube.client import Client
from fencing.kube.errors import ApiError
from tests.support.wait import wait_for

NODE = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "finalizers": ["example.com/stay"]}}
CRD = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodefences.nodefencing.io"


def status_of(call):
    try:
        call()
    except ApiError as error:
        return error.status
    return 200


def test_reset_removes_what_a_test_made_and_restores_what_it_removed(cluster):
    cluster.apply(NODE)
    cluster.client.request("DELETE", CRD)
    wait_for(lambda: status_of(lambda: cluster.client.list(NodeFence)) == 404, "the CRD to go")
    cluster.reset()
    assert cluster.client.list(Node) == []
    assert cluster.client.list(NodeFence) == []


def test_a_pods_token_names_its_node_and_has_no_rights_of_its_own(lab):
    lab.add_machine("a", device=None)
    lab.plane.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "app"}})
    lab.add_pod("app", "a", serviceAccountName="app")
    client = Client(str(lab.plane.kubeconfig_for("default", "app", pod="app")))
    review = client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    assert review["status"]["userInfo"]["extra"]["authentication.kubernetes.io/node-name"] == ["a"]
    assert status_of(lambda: client.list(Pod)) == 403


def test_the_api_server_keeps_its_data_over_an_outage(cluster):
    cluster.apply(NODE)
    cluster.stop_api()
    assert status_of(lambda: cluster.client.get(Node, "a")) == 0
    cluster.start_api()
    cluster.pause_api()
    assert status_of(lambda: cluster.client.get(Node, "a", timeout=0.3)) == 0
    cluster.resume_api()
    assert cluster.client.get(Node, "a")


@pytest.mark.parametrize(
    "spoil", [lambda proxy: proxy.cut(), lambda proxy: proxy.refuse(), lambda proxy: proxy.slow(1)]
)
def test_a_proxy_fails_one_client_alone(cluster, spoil):
    proxy = cluster.proxy()
    client = Client(str(cluster.write_kubeconfig(server=proxy.url)))
    assert client.list(Node) == []
    spoil(proxy)
    assert status_of(lambda: client.get(Node, "a", timeout=0.3)) == 0
    assert cluster.client.list(Node) == []
    proxy.heal()
    assert client.list(Node) == []


def test_an_object_that_is_refused_is_an_error_with_the_cause(cluster):
    with pytest.raises(FencingError, match="no kind Nod in v1"):
        cluster.apply({**NODE, "kind": "Nod"})
    with pytest.raises(FencingError, match="RFC 1123"):
        cluster.apply({**NODE, "metadata": {"name": "A"}})
