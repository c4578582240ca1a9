"""Retirement on a real control plane: hooks in order, a killed controller, deletion, and a node that dies half-way."""

import sys

from fencing.api import keys, locks
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Lease, Node
from fencing.kube.client import APPLY, path_of
from fencing_simulator.lab import manifests
from fencing_simulator.lab.processes import Process
from tests.support.decided import wait_decided
from tests.support.fences import ask, fences_of, metric, pods_on, record_switching, taints, wait_phase, wait_reason
from tests.support.manual import blocks
from tests.support.planned import (
    add_pod,
    holder,
    let_go,
    lifecycle,
    release_lease,
    retire,
    set_hook,
    take_lease,
    untouched,
    wait_gone,
    wait_lifecycle,
)
from tests.support.wait import wait_for

RETIRING = f"{keys.RETIRING_TAINT}:NoSchedule"


def replace_controller(lab):
    """Kill the leader, and spare its successor the wait for the leader's Lease to run out."""
    lab.controllers[-1].kill()
    lab.client.patch(Lease, f"node-fencing/{keys.LEADER_LEASE}", {"spec": {"holderIdentity": None}})
    return lab.start_controller()


def test_retirement_stops_at_each_hook_in_order_and_resumes_after_the_controller_is_killed_at_each_step(lab):
    lab.start_controller(wait=False)
    machine = lab.add_machine("a")
    switched = record_switching(lab, machine)
    add_pod(lab, "web", "a", held=True)
    set_hook(lab, "a", "app-operator", "preDrain", "Migrate")
    set_hook(lab, "a", "etcd-operator", "preTerminate", "EtcdQuorum")
    theirs = {"type": "PreDrainMigrateSucceeded", "status": "False", "reason": "NoRoom", "observedGeneration": 3}
    body = manifests.resource("NodeLifecycle", "a", {}) | {"status": {"conditions": [theirs]}}
    path = path_of(NodeLifecycle, "a") + "/status"
    lab.client.request("PATCH", path, body, content_type=APPLY, query={"fieldManager": "app-operator"})
    take_lease(lab, "a", "kured")

    retire(lab, "a")
    wait_lifecycle(lab, "a", phase="Retiring", reason="MaintenanceLease")
    assert not taints(lab, "a")
    replace_controller(lab)
    release_lease(lab, "a")
    drainable = wait_lifecycle(lab, "a", reason="HookPresent").condition(keys.DRAINABLE)
    assert (drainable.status, drainable.reason) == ("False", "HookPresent") and "app-operator" in drainable.message
    assert taints(lab, "a") == {RETIRING} and holder(lab, "a") == locks.OUR_HOLDER
    assert keys.NO_LOAD_BALANCERS in lab.client.get(Node, "a").metadata.labels
    controller = replace_controller(lab)
    wait_for(lambda: metric(controller, "fencing_oldest_retirement_seconds") > 0, "the retirement to be measured")
    wait_decided(lab)
    assert untouched(lab, "web")

    set_hook(lab, "a", "app-operator")
    life = wait_lifecycle(lab, "a", reason="Finalizer")
    assert life.holds(keys.DRAINABLE) and not life.holds(keys.DRAINED)
    replace_controller(lab)
    let_go(lab, "web")
    life = wait_lifecycle(lab, "a", reason="HookPresent")
    assert life.holds(keys.DRAINED) and "etcd-operator" in life.condition(keys.TERMINABLE).message
    replace_controller(lab)
    wait_decided(lab)
    assert machine.running and not fences_of(lab, "a")

    machine.bmc.set_faults(ignore_off=True)
    set_hook(lab, "a", "etcd-operator")
    wait_for(lambda: machine.bmc.power_commands, "an Off")
    lab.controllers[-1].kill()
    assert theirs in lab.client.request("GET", path)["status"]["conditions"]
    machine.bmc.clear_faults()
    replace_controller(lab)
    wait_gone(lab, "a")
    (off,) = switched
    assert not off.on and off.node and not off.pods and not machine.bmc.on
    (fence,) = fences_of(lab, "a")
    assert (fence.spec.source, fence.status.proof.kind) == ("Retirement", "PowerOff")
    wait_for(lambda: not lab.client.get(NodeLifecycle, "a"), "the NodeLifecycle to go with its Node")
    assert "on" not in machine.bmc.power_commands


def test_deleting_a_node_under_retire_on_delete_drains_it_first_and_keeps_its_hooks(lab):
    lab.start_controller(wait=False)
    machine = lab.add_machine("a", labels={"pool": "retire"})
    for name in ("plain", "kept"):
        lab.add_machine(name, device=None, labels={"pool": "retire"} if name == "plain" else {})
    add_pod(lab, "web", "a", held=True)
    lab.add_policy(retireOnDelete=True, nodeSelector={"matchLabels": {"pool": "retire"}})
    set_hook(lab, "a", "app-operator", "preDrain", "Migrate")
    for name in ("a", "plain"):
        wait_for(lambda name=name: keys.RETIRE_FINALIZER in lab.client.get(Node, name).metadata.finalizers)
    wait_for(lambda: lifecycle(lab, "a").metadata.finalizers, "the hooks to be guarded")

    lab.plane.kubectl("delete", "node/a", "node/plain", "nodelifecycle/a", "--wait=false")
    wait_gone(lab, "plain")
    assert wait_lifecycle(lab, "a", reason="HookPresent").spec.retire and untouched(lab, "web")
    lab.client.patch(NodeLifecycle, "a", {"spec": {"lifecycleHooks": None}})
    wait_lifecycle(lab, "a", reason="Finalizer")
    assert machine.running and lab.client.get(Node, "a").deleting
    let_go(lab, "web")
    wait_gone(lab, "a")
    assert machine.bmc.power_commands == ["off"] and lab.machines["plain"].running
    assert not lab.client.get(Node, "kept").metadata.finalizers


def test_a_node_that_dies_or_is_gone_is_fenced_or_confirmed_so_that_its_retirement_ends(lab):
    lab.start_controller(wait=False)
    dies, broken, scrapped = (lab.add_machine(name) for name in ("dies", "broken", "scrapped"))
    add_pod(lab, "web", "dies")
    add_pod(lab, "no-grace", "dies", terminationGracePeriodSeconds=0)
    set_hook(lab, "dies", "app-operator", "preDrain", "Migrate")
    retire(lab, "dies")
    wait_lifecycle(lab, "dies", reason="HookPresent")

    broken.boot_time = None
    ask(lab, "broken")
    wait_reason(lab, "broken", "AwaitingBoot")
    retire(lab, "broken")
    wait_gone(lab, "broken")
    assert broken.bmc.power_commands == ["off", "on", "off"]

    scrapped.lose_power()
    lab.add_device(
        "scrapped-bmc",
        "scrapped",
        scrapped.bmc.address("redfish") + "/redfish/v1/Systems/gone",
        scrapped.bmc.secret("redfish"),
    )
    retire(lab, "scrapped")
    wait_for(lambda: "fencing confirm scrapped" in lifecycle(lab, "scrapped").status.message, "the way out")
    said = lab.fencing("why", "scrapped").stdout
    assert "404" in said and "no longer exists" in said and "fencing confirm scrapped" in said
    assert lab.fencing("confirm", "scrapped").returncode == 0
    wait_gone(lab, "scrapped")

    lab.add_policy(triggers={"heartbeatLate": "3s", "conditions": [{"type": "Dead", "status": "True", "for": "1s"}]})
    dies.partition()
    wait_for(lambda: lab.client.get(Node, "dies").holds(keys.TRIAGED), "the silence to be noticed")
    set_hook(lab, "dies", "app-operator")
    wait_lifecycle(lab, "dies", reason="NodeSilent")
    assert pods_on(lab, "dies") == ["no-grace", "web"] and untouched(lab, "no-grace")
    lab.client.patch(Node, "dies", {"status": {"conditions": [{"type": "Dead", "status": "True"}]}}, "status")
    wait_gone(lab, "dies")
    assert [fence.spec.source for fence in fences_of(lab, "dies")] == ["Policy"]
    assert dies.bmc.power_commands == ["off"] and not pods_on(lab, "dies")


def test_hooks_delay_no_fence_or_release_but_hold_the_deletion_under_delete_node(lab):
    lab.start_controller(wait=False)
    machine = lab.add_machine("a")
    machine.boot_time = None
    add_pod(lab, "web", "a")
    lab.add_policy(release="DeleteNode", retireOnDelete=True)
    set_hook(lab, "a", "etcd-operator", "preTerminate", "EtcdQuorum")
    wait_for(lambda: lab.client.get(Node, "a").metadata.finalizers and lifecycle(lab, "a").metadata.finalizers)

    ask(lab, "a")
    wait_phase(lab, "a", "Released")
    assert wait_lifecycle(lab, "a", phase="Fenced", reason="HookPresent").spec.retire
    assert not pods_on(lab, "a") and not lab.client.get(Node, "a").deleting
    set_hook(lab, "a", "etcd-operator")
    wait_gone(lab, "a")
    wait_phase(lab, "a", "Recovered")
    assert machine.bmc.power_commands == ["off", "on"]


def test_a_withdrawn_retirement_takes_off_only_our_own_marks_and_never_passes_to_a_later_node(lab):
    controller = lab.start_controller(wait=False)
    for name, labels in (("a", {}), ("b", {keys.NO_LOAD_BALANCERS: "admin"})):
        lab.add_machine(name, device=None, labels=labels)
        set_hook(lab, name, "app-operator", "preDrain", "Migrate")
        retire(lab, name)
        wait_lifecycle(lab, name, reason="HookPresent")
        retire(lab, name, False)
        wait_lifecycle(lab, name, phase="Healthy", retiring_since=None)
        wait_for(lambda name=name: not holder(lab, name), "the lease to be released")
        node = lab.client.get(Node, name)
        assert not node.spec.taints and node.metadata.labels.get(keys.NO_LOAD_BALANCERS) == next(
            iter(labels.values()), None
        )

    controller.stop()
    retire(lab, "a")
    lab.client.delete(lab.client.get(Node, "a"))
    lab.machines["a"].reboot()
    later = wait_for(lambda: lab.client.get(Node, "a"), "a later Node of the same name")
    lab.start_controller()
    wait_for(lambda: lifecycle(lab, "a").belongs_to(later), "a NodeLifecycle of its own")
    spec = wait_lifecycle(lab, "a", phase="Healthy").spec
    assert not spec.retire and not spec.lifecycle_hooks.all


def test_the_manuals_hook_owner_holds_a_retirement_until_its_work_is_done(lab, tmp_path):
    lab.start_controller(wait=False)
    lab.add_machine("a", device=None, labels={"example.com/cache": "true"})
    lab.add_machine("other", device=None)
    add_pod(lab, "cache", "a")
    (tmp_path / "owner.py").write_text(blocks("docs/node-lifecycle.md", "python")[0].text)
    flush = tmp_path / "flush-cache"
    flush.write_text(f'#!/bin/sh\ntest -e {tmp_path}/may-flush && touch "{tmp_path}/flushed-$1"\n')
    flush.chmod(0o755)
    environment = {"KUBECONFIG": str(lab.plane.kubeconfig), "PATH": f"{tmp_path}:/usr/bin:/bin"}
    owner = Process([sys.executable, str(tmp_path / "owner.py")], lab.directory / "owner.log", environment)
    try:
        wait_for(lambda: lifecycle(lab, "a").spec.lifecycle_hooks.pre_drain, "the owner's hook")
        retire(lab, "a")
        trouble = wait_for(lambda: lifecycle(lab, "a").condition("PreDrainFlushCacheSucceeded"), "the owner's report")
        assert trouble.status == "False" and untouched(lab, "cache")
        (tmp_path / "may-flush").touch()
        wait_gone(lab, "a")
        assert (tmp_path / "flushed-a").exists() and not lifecycle(lab, "other").spec.lifecycle_hooks.all
        assert owner.returncode is None
    finally:
        owner.kill()
