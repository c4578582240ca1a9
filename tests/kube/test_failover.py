"""Requests and watches when one of several API servers hangs or dies."""

import contextlib
import itertools

import pytest
from msgspec.structs import replace

from fencing.api.changes import Broken, Listed, Scope, Seen
from fencing.api.objects import Lease, Meta, Node
from fencing.kube.errors import ApiError
from fencing.kube.kubeconfig import Access
from fencing.kube.watch import Watch
from tests.support.balancer import Balancer, kubeconfig_with
from tests.support.wait import wait_for

SCOPE = Scope(Lease, "node-fencing")


@pytest.fixture
def balancer(cluster):
    with contextlib.closing(Balancer(cluster)) as made:
        yield made


@pytest.fixture
def watching():
    watches = []

    def start(client):
        changes = []
        watches.append(Watch(client, SCOPE, changes.append))
        wait_for(lambda: changes, "the list")
        return changes

    yield start
    for watch in watches:
        watch.stop()


def assert_sees(cluster, changes, name):
    cluster.client.create(Lease(Meta(name, SCOPE.namespace)))
    wait_for(lambda: any(isinstance(each, Seen) and each.obj.name == name for each in changes), f"the Lease {name}")


@pytest.mark.parametrize("fault", ["cut", "refuse"])
def test_a_direct_client_leaves_a_failed_server_and_its_watch_misses_nothing(cluster, balancer, watching, fault):
    balancer.publish()
    client = balancer.client(direct=True)
    changes = watching(client)
    first = wait_for(lambda: client.router.route.address, "a server to be chosen")
    assert_sees(cluster, changes, "before")

    getattr(balancer.servers[first], fault)()

    assert_sees(cluster, changes, "after")
    assert client.list(Node) == []
    assert client.router.route.address != first
    assert [type(each) for each in changes].count(Listed) == 1


def test_a_route_that_is_left_or_not_chosen_keeps_no_connection(balancer, watching):
    balancer.publish()
    client = balancer.client(direct=True)
    watching(client)
    chosen = wait_for(lambda: client.router.route.address)
    others = [server for address, server in balancer.servers.items() if address != chosen]
    wait_for(lambda: not any(server.connections for server in others), "the other servers' connections to close")


def test_a_write_that_a_hung_server_has_received_is_given_up_and_not_repeated(cluster, balancer, watching):
    balancer.publish()
    client = balancer.client(direct=True)
    changes = watching(client)
    server = balancer.servers[wait_for(lambda: client.router.route.address)]
    # A watch that has yet to resume there would take the connection that is meant for the write.
    assert_sees(cluster, changes, "resumed")
    # The server's answers are lost, but it still gets what is sent on the connection that this read leaves open.
    client.list(Node)
    server.slow(60)

    with pytest.raises(ApiError, match="stopped answering") as raised:
        for number in itertools.count():
            client.create(Lease(Meta(f"once-{number}", SCOPE.namespace)), timeout=50)

    assert raised.value.status == 0
    assert cluster.client.get(Lease, f"{SCOPE.namespace}/once-{number}")


def test_behind_a_balancer_a_watch_on_a_hung_server_is_replaced(cluster, balancer, watching):
    balancer.order = itertools.repeat(balancer.hosts[0])
    client = balancer.client()
    changes = watching(client)
    assert_sees(cluster, changes, "before")

    balancer.order = itertools.cycle(balancer.hosts)
    balancer.server(0).cut()

    assert_sees(cluster, changes, "after")
    assert not any(isinstance(each, Broken) for each in changes)


@pytest.mark.parametrize("fault", ["cut", "refuse"])
def test_a_command_that_the_balancer_sends_to_a_dead_server_tries_again(cluster, balancer, fault):
    getattr(balancer.server(0), fault)()
    assert balancer.client().create(Lease(Meta("one", SCOPE.namespace))).uid


def test_a_read_on_a_connection_that_has_hung_is_made_again(balancer):
    client = balancer.client()
    client.list(Node)
    balancer.server(0).cut()
    assert client.get(Node, "absent", timeout=50) is None


def test_an_insistent_update_gets_past_an_attempt_that_is_lost(cluster, balancer):
    client = balancer.client()
    lease = client.create(Lease(Meta("renewed", SCOPE.namespace)))
    balancer.server(0).cut()
    stored = client.update_insistently(replace(lease, spec=replace(lease.spec, holder_identity="us")), timeout=50)
    assert cluster.client.get(Lease, lease.key) == stored != lease


def test_an_insistent_update_of_a_slow_server_does_not_conflict_with_itself(cluster, balancer):
    client = balancer.client()
    lease = client.create(Lease(Meta("renewed", SCOPE.namespace)))
    balancer.server(0).slow(2)
    stored = client.update_insistently(replace(lease, spec=replace(lease.spec, holder_identity="us")), timeout=50)
    assert stored.spec.holder_identity == "us"
    with pytest.raises(ApiError) as raised:
        cluster.client.update_insistently(lease, timeout=50)
    assert raised.value.status == 409


def test_a_client_that_is_told_to_reconnect_takes_another_server(cluster, balancer, watching):
    balancer.publish()
    client = balancer.client(direct=True)
    changes = watching(client)
    first = wait_for(lambda: client.router.route.address)
    client.reconnect()
    assert wait_for(lambda: client.router.route.address) != first
    assert_sees(cluster, changes, "after")


def test_servers_that_cannot_be_reached_at_their_own_addresses_leave_it_with_the_balancer(
    cluster, balancer, watching, caplog
):
    caplog.set_level("INFO", "fencing.kube.failover")
    balancer.publish([host.rpartition(".")[0] + ".200" for host in balancer.hosts[:1]] + ["127.0.0.1"])
    client = balancer.client(direct=True)
    changes = watching(client)
    wait_for(lambda: "No API server answers at its own address" in caplog.text)
    assert not client.router.route.address
    assert_sees(cluster, changes, "after")


@pytest.mark.parametrize(
    ("fields", "may"),
    [
        ({}, True),
        ({"insecure_skip_tls_verify": True, "certificate_authority_data": None}, False),
        ({"proxy_url": "http://127.0.0.1:1"}, False),
        ({"server": "https://127.0.0.1:1/k8s/clusters/one"}, False),
        ({"server": "http://127.0.0.1:1"}, False),
    ],
    ids=["plain", "unverified", "proxy", "path", "http"],
)
def test_a_login_goes_to_another_address_only_if_a_certificate_can_vouch_for_it(cluster, monkeypatch, fields, may):
    for name in ("no_proxy", "NO_PROXY", "https_proxy", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert Access(str(kubeconfig_with(cluster, **fields)), None).may_connect_directly == may
