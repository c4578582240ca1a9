"""What the real API server makes of our CRDs."""

import msgspec
import pytest
import yaml

from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.policy import FencingPolicy, PolicySpec
from fencing.kube.client import path_of
from fencing.kube.errors import ApiError
from tests.support.manual import blocks

DEVICE = {"nodeName": "n", "address": "ipmi://127.0.0.9"}


def create(cluster, kind, spec, dry_run=True):
    body = {"apiVersion": "nodefencing.io/v1", "kind": kind.KIND.name, "metadata": {"name": "one"}, "spec": spec}
    return cluster.client.request("POST", path_of(kind), body, query={"dryRun": "All"} if dry_run else None)


def test_the_server_fills_in_the_defaults_that_the_code_has_and_the_manual_shows(shared_control_plane):
    stored = create(shared_control_plane, FencingPolicy, {})["spec"]
    assert msgspec.convert(stored, PolicySpec) == PolicySpec()
    shown = yaml.safe_load(blocks("docs/policy.md", "yaml")[0].text)["spec"]
    assert create(shared_control_plane, FencingPolicy, shown)["spec"] == stored
    assert shown.keys() == stored.keys()


@pytest.mark.parametrize(
    ("kind", "spec", "cause"),
    [
        (FenceDevice, {**DEVICE, "address": "127.0.0.9"}, "SCHEME"),
        (FenceDevice, {**DEVICE, "address": "ipmi://admin:pw@127.0.0.9"}, "no login"),
        (FenceDevice, {**DEVICE, "timeout": "30"}, "timeout"),
        (FenceDevice, {**DEVICE, "timeout": "0s"}, "from 1s"),
        (FenceDevice, {**DEVICE, "nodeSelector": {}}, "exactly one"),
        (FenceDevice, {"address": "ipmi://{node}", "nodeSelector": {"matchLabels": {"a": "b"}}}, "node-restriction"),
        (FencingPolicy, {"limits": {"maxUnhealthy": "120%"}}, "percentage"),
        (FencingPolicy, {"limits": {"maxUnhealthy": -1}}, "count"),
        (FencingPolicy, {"limits": {"maxConcurrent": 0}}, "maxConcurrent"),
        (FencingPolicy, {"triggers": {"conditions": [{"type": "Ready", "status": "True", "for": "1m"}]}}, "healthy"),
        (FencingPolicy, {"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "need values"),
        (FencingPolicy, {"action": "Cycle"}, "Unsupported value"),
        (NodeFence, {}, "nodeName"),
    ],
)
def test_a_bad_object_is_refused_with_its_cause(shared_control_plane, kind, spec, cause):
    with pytest.raises(ApiError, match=cause):
        create(shared_control_plane, kind, spec)


def test_a_fence_cannot_be_moved_to_another_node_or_boot(cluster):
    create(cluster, NodeFence, {"nodeName": "n"}, dry_run=False)
    cluster.client.patch(NodeFence, "one", {"spec": {"nodeUID": "u", "bootID": "b"}})
    for change in ({"nodeName": "m"}, {"nodeUID": "v"}, {"bootID": "c"}, {"bootID": None}):
        with pytest.raises(ApiError, match="cannot be changed"):
            cluster.client.patch(NodeFence, "one", {"spec": change})
