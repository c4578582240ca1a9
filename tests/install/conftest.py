"""The shipped accounts on a real API server."""

import pytest

from fencing.install import manifests
from fencing.kube.client import Client


@pytest.fixture(scope="module")
def installed(shared_control_plane):
    """Once for a module: the server takes a moment to notice a role or a policy, and to notice its removal."""
    shared_control_plane.apply(*manifests.access())
    yield shared_control_plane
    shared_control_plane.reset()


@pytest.fixture
def client_for(installed):
    """A client with a service account's token: with `node`, that of a pod on that node."""

    def make(account, node=None):
        if node:
            spec = {"nodeName": node, "serviceAccountName": account, "containers": [{"name": "c", "image": "c"}]}
            metadata = {"name": f"on-{node}", "namespace": "node-fencing"}
            installed.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        return Client(str(installed.kubeconfig_for("node-fencing", account, node and f"on-{node}")))

    return make
