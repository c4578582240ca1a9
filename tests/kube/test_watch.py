import pytest

from fencing.api.changes import Broken, Gone, Listed, Scope, Seen, pods_on
from fencing.api.objects import Lease, Meta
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
