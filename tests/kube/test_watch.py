import pytest

from fencing.api.changes import Broken, Gone, Listed, Scope, Seen, pods_on
from fencing.api.objects import Lease, Meta, Node
from fencing.kube import client as client_module
from fencing.kube.watch import Watch
from tests.support.wait import wait_for

SCOPE = Scope(Lease, "node-fencing")


@pytest.fixture
def changes(cluster):
    seen = []
    watch = Watch(cluster.client, SCOPE, seen.append)
    wait_for(lambda: seen)
    yield seen
    watch.stop()


def make(cluster, name):
    return cluster.client.create(Lease(Meta(name, SCOPE.namespace)))


def names_in(changes):
    listed = [obj for each in changes if isinstance(each, Listed) for obj in each.objects]
    return {obj.name for obj in listed + [each.obj for each in changes if isinstance(each, Seen)]}


def test_it_lists_and_then_reports_each_change_in_order(cluster, changes):
    cluster.client.delete(make(cluster, "one"))
    make(cluster, "two")

    def reported():
        return [(type(each), each.obj.name) for each in changes if isinstance(each, Seen | Gone)]

    wait_for(lambda: len(reported()) == 3)
    assert isinstance(changes[0], Listed)
    assert reported() == [(Seen, "one"), (Gone, "one"), (Seen, "two")]


def test_it_says_that_it_is_broken_and_misses_nothing_when_the_server_restarts(cluster, changes):
    cluster.stop_api()
    try:
        wait_for(lambda: any(isinstance(each, Broken) for each in changes))
    finally:
        cluster.start_api()
    make(cluster, "after")
    assert wait_for(lambda: names_in(changes)) == {"after"}


def test_a_nodes_pods_are_all_seen_though_they_come_from_the_servers_cache(lab):
    seen = []
    for name in "ab":
        lab.add_machine(name, device=None)
    lab.add_pod("before", "a")
    lab.add_pod("elsewhere", "b")
    watch = Watch(lab.client, pods_on("a"), seen.append)
    try:
        lab.add_pod("after", "a")
        wait_for(lambda: "after" in names_in(seen))
    finally:
        watch.stop()
    assert names_in(seen) == {"before", "after"}


def test_a_list_of_several_pages_is_whole(cluster, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE", 2)
    names = [make(cluster, f"lease-{number}").name for number in range(5)]
    assert [lease.name for lease in cluster.client.list(Lease, namespace=SCOPE.namespace)] == names


def test_after_a_restore_of_etcd_every_watch_lists_again(private_lab):
    plane, client = private_lab.plane, private_lab.client
    leases, nodes = [], []
    watches = [Watch(client, Scope(Node), nodes.append), Watch(client, SCOPE, leases.append)]
    make(plane, "kept")
    backup = plane.back_up_etcd()
    lost = make(plane, "lost")
    # More than the API server writes as it starts, so that it stays behind the watch.
    for number in range(100):
        lost = client.patch(Lease, lost.key, {"metadata": {"labels": {"count": str(number)}}})
    wait_for(lambda: any(isinstance(each, Seen) and each.obj == lost for each in leases))

    plane.restore_etcd(backup)

    try:
        for changes in (nodes, leases):
            listed = wait_for(lambda: next((c for c in changes if isinstance(c, Listed) and c.restored), None))  # noqa: B023
        assert [lease.name for lease in listed.objects] == ["kept"]
        assert listed.version < int(lost.metadata.resource_version)
        make(plane, "later")
        wait_for(lambda: "later" in names_in(leases))
        assert client.restores == 1
    finally:
        for watch in watches:
            watch.stop()
