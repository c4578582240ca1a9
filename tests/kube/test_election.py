import pytest

from fencing.api import keys
from fencing.api.objects import Lease
from fencing.kube.client import Client
from fencing.kube.election import Election, Listener
from tests.support.wait import wait_for

NAMESPACE = "node-fencing"
KEY = f"{NAMESPACE}/{keys.LEADER_LEASE}"


class Candidate:
    def __init__(self, cluster, node_name):
        self.proxy = cluster.proxy()
        cluster.kubectl("create", "clusterrolebinding", node_name, "--clusterrole=cluster-admin",
                        f"--serviceaccount={NAMESPACE}:{node_name}")  # fmt: skip
        cluster.kubectl("-n", NAMESPACE, "create", "serviceaccount", node_name)
        client = Client(str(cluster.kubeconfig_for(NAMESPACE, node_name, server=self.proxy.url)))
        self.terms, self.renewals = [], []
        listener = Listener(self.terms.append, lambda: None, lambda sent, version: self.renewals.append(version))
        self.election = Election(client, NAMESPACE, node_name, listener)
        self.election.start()

    @property
    def leads(self):
        return any(map(self.election.leads, self.terms))


@pytest.fixture
def stand(cluster):
    candidates = []

    def add(node_name):
        candidates.append(Candidate(cluster, node_name))
        return candidates[-1]

    yield add
    for each in candidates:
        each.proxy.heal()
        each.election.stop()


@pytest.fixture
def pair(stand):
    leader = stand("a")
    wait_for(lambda: leader.leads)
    return leader, stand("b")


def never_both(leader, standby):
    def probe():
        taken = standby.leads
        assert not (taken and leader.leads)
        return taken

    return probe


def test_a_clean_stop_gives_the_lease_up(cluster, stand):
    leader = stand("a")
    wait_for(lambda: leader.leads)
    leader.election.stop()
    assert not leader.leads
    assert cluster.client.get(Lease, KEY).spec.holder_identity is None


def test_a_leader_that_is_cut_off_stops_before_the_standby_starts_and_its_term_never_returns(pair):
    leader, standby = pair
    leader.proxy.cut()
    wait_for(never_both(leader, standby))
    leader.proxy.heal()
    standby.election.stop()
    wait_for(lambda: leader.leads)
    assert not leader.election.leads(leader.terms[0])


def test_deleting_the_lease_makes_no_second_leader(cluster, pair):
    leader, standby = pair
    renewals = len(leader.renewals)
    wait_for(lambda: len(leader.renewals) > renewals + 1, "the standby to have had two renewals to see")
    assert not standby.leads
    leader.proxy.cut()
    cluster.client.delete(cluster.client.get(Lease, KEY))
    wait_for(never_both(leader, standby))


def test_a_leader_hands_over_to_a_standby_on_another_node(cluster, pair):
    leader, standby = pair

    def asked():
        leader.election.hand_over()
        return never_both(leader, standby)()

    wait_for(asked)
    assert keys.SUCCESSOR not in cluster.client.get(Lease, KEY).metadata.annotations


def test_a_leader_with_no_standby_keeps_leading_though_it_wants_to_hand_over(cluster, stand):
    leader = stand("a")
    wait_for(lambda: leader.leads)

    def announced():
        leader.election.hand_over()
        return cluster.client.get(Lease, KEY).metadata.annotations.get(keys.HANDOVER)

    assert wait_for(announced) == "a"
    wait_for(lambda: keys.HANDOVER not in cluster.client.get(Lease, KEY).metadata.annotations, "the wish to lapse")
    wait_for(lambda: leader.leads)
