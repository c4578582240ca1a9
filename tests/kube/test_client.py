import contextlib
import ssl

import pytest
import urllib3

from fencing.api.objects import Lease, Meta, Namespace, Node
from fencing.errors import FencingError
from fencing.kube.client import Client, decode, path_of
from fencing.kube.errors import ApiError
from fencing_simulator.lab.proxy import Listener
from tests.support import web
from tests.support.balancer import kubeconfig_with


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


@pytest.mark.parametrize("start", web.TRICKLES.values(), ids=web.TRICKLES)
def test_a_reply_that_trickles_in_ends_at_the_deadline(cluster, start):
    with web.trickle(start) as url, pytest.raises(ApiError, match=r"timed out after 0\.3 s"):
        Client(str(kubeconfig_with(cluster, server=url))).get(Node, "a", timeout=0.3)


def test_a_ca_with_no_key_usage_is_accepted_as_kubectl_accepts_it(cluster, tmp_path, monkeypatch):
    """urllib3 is made as strict as it is from Python 3.13 on."""
    make = urllib3.util.ssl_.create_urllib3_context

    def strict(*args, **options):
        context = make(*args, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(urllib3.util, "create_urllib3_context", strict)
    monkeypatch.setattr(urllib3.connection, "create_urllib3_context", strict)
    authority, certificate = web.lax_authority(tmp_path)
    with web.serve(lambda _: (200, {"major": "1"}), certificate) as server:
        fields = {"certificate_authority": str(authority), "certificate_authority_data": None}
        client = Client(str(kubeconfig_with(cluster, server=server.url, **fields)))
        assert client.request("GET", "/version") == {"major": "1"}


def socks5(client, asked):
    client.recv(16)
    client.sendall(b"\5\0")
    asked.append(client.recv(300))
    client.sendall(b"\5\0\0\1" + bytes(6))


def http_connect(client, asked):
    with client.makefile("rb") as lines:
        asked.append(b"".join(iter(lines.readline, b"\r\n")))
    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")


@pytest.mark.parametrize(
    ("start", "greet", "expected"),
    [("socks5://", socks5, b"\3\11localhost"), ("http://me:p%40ss@", http_connect, b"Basic bWU6cEBzcw==")],
    ids=["socks5", "http"],
)
def test_a_proxy_url_is_used_as_kubectl_uses_it(cluster, monkeypatch, start, greet, expected):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    asked, onward = [], cluster.proxy()

    def serve(client):
        greet(client, asked)
        onward.carry(client)

    with contextlib.closing(Listener(("127.0.0.1", 0), serve)) as proxy:
        fields = {"server": f"https://localhost:{cluster.port}", "proxy_url": f"{start}127.0.0.1:{proxy.port}"}
        assert Client(str(kubeconfig_with(cluster, **fields))).list(Node) == []
    assert expected in asked[0]


@pytest.mark.parametrize("field", ["proxy_url", "server"])
@pytest.mark.parametrize("url", ["ftp://me:s3cret@127.0.0.1", "http://me:s3cret@[", "https://me:s3cret@"])
def test_a_url_that_cannot_be_used_is_named_and_not_quoted(cluster, field, url):
    with pytest.raises(FencingError, match=r"is not a URL|is malformed") as raised:
        Client(str(kubeconfig_with(cluster, **{field: url})))
    assert "s3cret" not in str(raised.value)
