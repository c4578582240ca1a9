"""A release while the cluster is itself in trouble: its leader is the dead node, or webhooks and finalizers hold on."""

import threading

from fencing.api.objects import Lease, LeaseSpec, Meta
from tests.support.fences import ask, pods_on, wait_phase
from tests.support.wait import wait_for
from tests.support.webhook import controller_writes


def test_the_fenced_hosts_leader_lease_is_freed_and_anothers_is_not(lab):
    lab.add_policy(expireLeaderLeases=True)
    lab.add_machine("a")
    held = {"kube-controller-manager": "a_7d0e", "kube-scheduler": "ab_51c2"}
    ours, theirs = (lab.client.create(Lease(Meta(name, "kube-system"), LeaseSpec(held[name], 15))) for name in held)
    lab.start_controller()

    ask(lab, "a", action="PowerOff")

    wait_for(lambda: not lab.client.get(Lease, ours.key).spec.holder_identity, "the Lease to be freed")
    assert lab.client.get(Lease, theirs.key) == theirs


def test_one_nodes_hanging_pod_deletions_hold_up_no_other_node(lab):
    for name in ("stuck", "other"):
        lab.add_machine(name)
    for number in range(20):
        lab.add_pod(f"stuck-{number}", "stuck")
    lab.add_pod("other-app", "other")
    lab.start_controller()
    hanging, go_on = [], threading.Event()

    def allow(request):
        if request["operation"] == "DELETE" and request["name"].startswith("stuck-"):
            hanging.append(request["name"])
            go_on.wait(30)
        return True

    with controller_writes(lab.plane, allow):
        ask(lab, "stuck", force=True)
        wait_for(lambda: len(hanging) >= 16, "the deletions to hang")
        ask(lab, "other", force=True)
        wait_for(lambda: not pods_on(lab, "other"), "the other node's release")
        # None of them has timed out, or the next would have been sent.
        assert len(hanging) == 16
        go_on.set()
        wait_phase(lab, "stuck", "Recovered")
