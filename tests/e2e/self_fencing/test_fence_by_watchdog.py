"""The last level of a fence, on machines that still run."""

import time

from msgspec.structs import replace

from fencing.api import agent_lease, keys
from fencing.api.objects import Pod, RoleBinding
from fencing.kube.client import path_of
from fencing_simulator.lab.install import AGENT_ACCOUNT, NAMESPACE
from tests.support.decided import wait_decided
from tests.support.fences import ask, pods_on, set_condition, steps, unmarked, wait_phase, wait_reason
from tests.support.self_fencing import (
    ISOLATION,
    TIMEOUT,
    agent_of,
    lease_of,
    no_early_release,
    own_policy,
    resets,
    start,
    times,
    wait_armed,
)
from tests.support.wait import wait_for

WAIT = ISOLATION + 3 * TIMEOUT + 2


def test_a_node_with_a_hung_kubelet_and_no_working_bmc_is_revoked_resets_and_is_released(lab):
    hung = {"type": "KubeletHung", "status": "True", "for": "1s"}
    lab.add_policy(triggers={"conditions": [hung]}, selfFence=times())
    deaf = lab.add_machine("deaf", agent=True, device=None)
    deaf.bmc.set_faults(ignore_off=True)
    lab.add_device(
        "deaf-bmc",
        "deaf",
        deaf.bmc.address("redfish"),
        deaf.bmc.secret("redfish"),
        timeout="2s",
        options=deaf.bmc.options("redfish"),
    )
    bare, *_ = start(lab, ["bare", "b", "c", "d"])

    with no_early_release(lab, bare, deaf):
        for machine in (bare, deaf):
            machine.hang_kubelet()
            set_condition(lab, machine.name, "KubeletHung")
        # A condition that outlived the reset would ask for a second fence, of the new boot.
        for name in ("bare", "deaf"):
            wait_for(lambda name=name: agent_of(lab, name).revoked_boot, f"{name} to be revoked")
            set_condition(lab, name, "KubeletHung", "False")
        fences = [wait_phase(lab, name, "Recovered") for name in ("bare", "deaf")]
    assert all(fence.status.proof.kind == "NewBoot" and fence.holds(keys.RELEASED) for fence in fences)
    assert steps(fences[1]).index("PoweringOff") < steps(fences[1]).index("Revoking")
    wait_armed(lab)
    assert resets(lab) == {"bare": 1, "deaf": 1} and unmarked(lab, "bare")
    assert [run.end is not None for run in lab.truth.runs if run.pod.endswith("-app")] == [True, True]


def test_a_new_leader_collects_acknowledgements_and_waits_again_in_full(lab):
    lab.add_policy(selfFence=times())
    own_policy(lab, "c", selfFence=times(enabled=False))
    victim = lab.add_machine("victim", agent=True, device=None)
    lab.add_machine("b", agent=True, device=None)
    witness = lab.add_machine("c", agent=True, device=None)
    first = lab.start_controller()
    wait_for(lambda: (agent := agent_of(lab, "victim")) and agent.witnesses == ("b", "c"), "the victim to arm")
    lab.add_pod("app", "victim")
    victim.boot_time = None
    ask(lab, "victim")
    wait_reason(lab, "victim", "AwaitingWatchdog")

    witness.agent.pause()
    first.stop()
    lab.start_controller()
    assert "No answer from: c." in wait_reason(lab, "victim", "AwaitingWitnesses").status.message
    assert "app" in pods_on(lab, "victim")
    resumed = time.monotonic()
    witness.agent.resume()
    assert wait_phase(lab, "victim", "Released").status.proof.kind == "WatchdogDeadline"
    assert time.monotonic() - resumed >= WAIT


def test_the_deadline_is_no_proof_if_the_agent_was_being_removed(lab):
    lab.add_policy(selfFence=times(witnesses=0), limits={"maxUnhealthy": "100%"})
    for machine in start(lab, ["evicted", "unbound", "no-pod"]):
        lab.add_pod(f"{machine.name}-app", machine.name)
        machine.boot_time = None
        machine.panic()
    lease = agent_lease.with_report(lease_of(lab, "no-pod"), replace(agent_of(lab, "no-pod").report, pod=""))
    lab.client.update(lease)
    binding = lab.client.request("GET", path_of(RoleBinding, f"{NAMESPACE}/{AGENT_ACCOUNT}"))
    for name in lab.machines:
        ask(lab, name)
    lab.client.delete(lab.client.get(Pod, f"{NAMESPACE}/fencing-agent-evicted"))
    lab.client.delete(lab.client.get(RoleBinding, f"{NAMESPACE}/{AGENT_ACCOUNT}"))

    for name, culprit in (("evicted", "Pod fencing-agent-evicted"), ("unbound", "role binding")):
        assert culprit in wait_reason(lab, name, "AgentRemoved").status.message
    wait_decided(lab)
    assert all(f"{name}-app" in pods_on(lab, name) for name in lab.machines)

    lab.client.request(
        "POST", path_of(RoleBinding, namespace=NAMESPACE), {**binding, "metadata": {"name": AGENT_ACCOUNT}}
    )
    assert wait_phase(lab, "unbound", "Released").status.proof.kind == "WatchdogDeadline"
    assert "newer than its Lease" in wait_reason(lab, "no-pod", "AgentRemoved").status.message
    assert all(f"{name}-app" in pods_on(lab, name) for name in ("evicted", "no-pod"))
