import pytest

from fencing.api.objects import Lease, Meta, Namespace, Node
from fencing.errors import FencingError
from fencing.kube.client import Client, decode, path_of


def test_a_name_stays_one_segment_of_the_path():
    assert path_of(Node, "a/../b?c") == "/api/v1/nodes/a%2F..%2Fb%3Fc"
    with pytest.raises(FencingError, match="not the name"):
        path_of(Node, "..")


def test_a_malformed_object_is_dropped_without_raising():
    assert decode(Node, b'{"metadata": {"name": "odd"}, "spec": {"taints": 3}}') is None


def test_a_broken_kubeconfig_is_named_and_not_quoted(tmp_path):
    path = tmp_path / "config"
    path.write_text("users: [token: s3cret\n")
    with pytest.raises(FencingError) as raised:
        Client(str(path))
    assert str(path) in str(raised.value)
    assert "s3cret" not in str(raised.value)


def test_a_delete_never_touches_a_later_object_of_the_same_name(cluster):
    client, lease = cluster.client, Lease(Meta("twice", "node-fencing"))
    first = client.create(lease)
    assert client.delete(first)
    second = client.create(lease)
    assert not client.delete(first)
    assert client.get(Lease, lease.key) == second


def test_a_create_makes_the_missing_namespace(cluster):
    cluster.client.create(Lease(Meta("one", "not-there-yet")))
    assert cluster.client.get(Namespace, "not-there-yet")
