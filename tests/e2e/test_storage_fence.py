"""A storage fence on a real API server, with Kubernetes' own attach and detach, under the shipped rights."""

from fencing.api import keys
from fencing.api.csi_addons import NetworkFence
from fencing.api.objects import Node
from fencing.cli.removal import under_way
from tests.support.cli import run
from tests.support.fences import (
    ask,
    fences_of,
    pods_on,
    unmarked,
    wait_fence,
    wait_phase,
    wait_reason,
    wait_storage_addresses,
)
from tests.support.wait import wait_for

SETTINGS = {"classes": ["lab"], "podSelector": {"matchLabels": {"app": "db"}}}


def test_a_covered_pod_leaves_a_node_that_runs_on_and_the_block_lasts_until_its_next_boot(lab):
    def fencing(*words):
        return run(*words, "--kubeconfig", lab.plane.kubeconfig)

    lab.add_policy(storageFence=SETTINGS)
    lab.start_controller(wait=False)
    machine, _ = (lab.add_machine(name, device=None) for name in "ab")
    assert "a and b: A storage fence would move no pod. The cluster does not have CSI-Addons'" in fencing("check").out

    storage = lab.add_csi_addons()
    lab.add_stateful_set("db", prefer="a")
    lab.add_pod("web", "a")
    lab.add_pod("logger", "a", labels={"app": "db"}, volumes=[{"name": "logs", "hostPath": {"path": "/var/log"}}])
    wait_storage_addresses(lab, "a", "b")
    for said in (fencing("check").out, fencing("why", "a").out):
        assert "Covered: default/db-0." in said and "would move no pod" not in said
        assert "Not covered, since it does not match podSelector: default/web." in said
        assert "since its volume logs is not a claim, and may outlive it: default/logger." in said
    found = fencing("why", "a", "-o", "json").json()["storageFence"]
    assert (found["addresses"], found["covered"]) == ([f"{machine.ip}/32"], ["default/db-0"])

    storage.trouble = "failing"
    machine.partition()
    ask(lab, "a")
    wait_fence(lab, "a", lambda fence: "the storage does not answer" in fence.status.message, "to tell the failure")
    assert pods_on(lab, "a") == ["db-0", "logger", "web"]

    storage.trouble = ""
    wait_for(lambda: sorted(lab.truth.running("db-0")) == ["a", "b"], "db-0 to run on b as well")
    (fence,), node = fences_of(lab, "a"), lab.client.get(Node, "a")
    assert storage.blocklist == {f"{machine.ip}/32"} and pods_on(lab, "a") == ["logger", "web"]
    assert fence.holds(keys.ISOLATED) and fence.status.released_pods.names == ("default/db-0",)
    assert fence.status.proof is None and not node.holds(keys.COMPLETE) and not node.tainted(keys.OUT_OF_SERVICE)
    assert "a is cut off from its storage" in fencing("why", "a").out
    assert "NetworkFence" in under_way.blocks(lab.client)[0].message

    storage.trouble = "silent"
    machine.reboot()
    machine.heal()
    wait_reason(lab, "a", "AwaitingUnblock")
    wait_for(lambda: lab.client.list(NetworkFence)[0].spec.fence_state == "Unfenced", "the request to unblock")
    assert storage.blocklist and not unmarked(lab, "a")

    storage.trouble = ""
    assert "Only the covered pods were moved" in wait_phase(lab, "a", "Recovered").status.message
    assert not storage.blocklist and not lab.truth.two_writers()
    wait_for(lambda: not lab.client.list(NetworkFence), "the NetworkFence to be deleted")
