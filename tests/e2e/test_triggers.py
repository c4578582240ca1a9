"""When a policy fences a node with nobody awake, and when it only marks it."""

import itertools
import time

from fencing.api import keys, times
from fencing.api.objects import Node
from fencing.api.policy import FencingPolicy
from tests.support.decided import wait_decided
from tests.support.fences import (
    ask,
    assert_off_release_on,
    condition,
    fences_of,
    metric,
    not_ready_for,
    pods_on,
    record_switching,
    set_condition,
    taints,
    unmarked,
    untouched,
    wait_checked,
    wait_fence,
    wait_phase,
    wait_reason,
    wait_triaged,
)
from tests.support.wait import wait_for

PLANNED_WORK = {
    "cordon": {"spec": {"unschedulable": True}},
    "kured": {"metadata": {"annotations": {"weave.works/kured-reboot-in-progress": "now"}}},
    "autoscaler": {"spec": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]}},
    "karpenter": {"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}},
}


def started(fence):
    return times.parse(fence.step("Fencing").time)


def test_an_unhealthy_node_is_triaged_fenced_and_brought_back(running_lab, add_node):
    lab, machine = running_lab, add_node(policy={"triggers": not_ready_for("3s")})
    record, failed = record_switching(lab, machine), time.time()
    # The Off waits for no write to the Node. With this, the BMC reads Off only once the condition holds.
    machine.bmc.on_power_change(lambda on: on or wait_for(lambda: condition(lab, machine.name, keys.REQUIRED)))

    machine.set_ready(False)

    fence = wait_phase(lab, machine.name, "Recovered")
    assert_off_release_on(record, f"{machine.name}-app")
    assert record[0].node.holds(keys.TRIAGED) and record[1].node.holds(keys.REQUIRED)
    assert fence.spec.source == "Policy" and "Ready=False" in fence.spec.reason and started(fence) >= failed + 3
    assert unmarked(lab, machine.name)


def test_triage_says_what_it_waits_for_and_ends_when_the_node_recovers(running_lab, add_node):
    lab, effects = running_lab, ("PreferNoSchedule", "NoSchedule", "None")
    machines = {effect: add_node(policy={"triagedTaintEffect": effect}) for effect in effects}
    for effect, machine in machines.items():
        machine.set_ready(False)
        message = wait_triaged(lab, machine.name, "BadCondition").message
        assert all(part in message for part in ("Ready=False", "after 5", f"{machine.name}-bmc"))
        expected = set() if effect == "None" else {f"{keys.TRIAGED_TAINT}:{effect}"}
        wait_for(lambda name=machine.name, expected=expected: taints(lab, name) == expected, f"the taint {effect}")
        wait_for(lambda name=machine.name: lab.client.get(FencingPolicy, name).status.unhealthy == 1, "the count")

    for machine in machines.values():
        machine.set_ready(True)

    wait_for(lambda: all(unmarked(lab, machine.name) for machine in machines.values()), "our marks to go")
    assert untouched(lab, *machines.values())


def test_a_late_heartbeat_fences_only_a_machine_that_is_off_and_had_read_on(running_lab, add_node):
    lab, policy = running_lab, {"triggers": {"heartbeatLate": "3s"}}
    dark, hung, unproven = add_node(policy=policy), add_node(policy=policy), add_node(policy=policy, device=None)
    never_on = lab.bmcs.add("never-on", uuid=unproven.system_uuid, on=False)
    lab.add_device("never-on", unproven.name, never_on.address("redfish"), never_on.secret("redfish"))
    wait_checked(lab, dark.name, hung.name)

    hung.hang_kubelet()
    unproven.hang_kubelet()
    dark.lose_power()

    assert "reads Off" in wait_reason(lab, dark.name, "LeftOff").spec.reason
    assert pods_on(lab, dark.name) == [] and dark.bmc.power_commands == []
    for machine in (hung, unproven):
        wait_triaged(lab, machine.name, "HeartbeatLate")
    wait_decided(lab, after=1)
    assert untouched(lab, hung, unproven)


def test_a_condition_that_keeps_changing_between_bad_values_is_one_wait_and_one_fence(running_lab, add_node):
    lab, machine = running_lab, add_node(policy={"triggers": not_ready_for("3s")})
    machine.hang_kubelet()
    values = itertools.cycle(["False", "Unknown"])

    def flap():
        if machine.boots == 1:
            set_condition(lab, machine.name, keys.READY, next(values), lastTransitionTime=times.stamp(time.time()))
        return machine.bmc.power_commands

    wait_for(flap, "a fence")
    wait_phase(lab, machine.name, "Recovered")
    wait_decided(lab)
    assert len(fences_of(lab, machine.name)) == 1


def test_each_sign_of_planned_work_earns_the_planned_grace(running_lab, add_node):
    lab, policy = running_lab, {"triggers": not_ready_for("1s", plannedGrace="6s")}
    machines = {sign: add_node(sign, policy) for sign in (*PLANNED_WORK, "condition", "message")}
    for sign, patch in PLANNED_WORK.items():
        lab.client.patch(Node, sign, patch)
    set_condition(lab, "condition", "GracefulNodeShutdownInProgress")
    failed = time.time()

    for sign, machine in machines.items():
        machine.set_ready(False, "node is shutting down" if sign == "message" else "")

    for sign in machines:
        assert started(wait_phase(lab, sign, "Recovered")) >= failed + 6, sign


def test_a_node_that_was_never_ready_earns_the_planned_grace(running_lab):
    lab, labels = running_lab, {"new": "true"}
    lab.add_policy("new", nodeSelector={"matchLabels": labels}, triggers=not_ready_for("1s"))
    status = {"conditions": [{"type": "Ready", "status": "False"}]}
    lab.client.request("POST", "/api/v1/nodes", {"metadata": {"name": "new", "labels": labels}, "status": status})

    assert "never been Ready" in wait_triaged(lab, "new", "BadCondition").message
    wait_decided(lab, after=1)
    assert fences_of(lab, "new") == []


def test_a_dry_run_or_an_exclusion_label_stops_the_policy_but_not_an_admin(running_lab, add_node):
    lab, policy = running_lab, {"triggers": not_ready_for("1s")}
    cases = [
        (add_node(policy={**policy, "dryRun": True}), "DryRun"),
        (add_node(policy=policy, labels={"nodefencing.io/exclude": "true"}), "Excluded"),
        (add_node(policy=policy, labels={"remediation.medik8s.io/exclude-from-remediation": "true"}), "Excluded"),
    ]
    machines = [machine for machine, _ in cases]
    for machine, reason in cases:
        machine.set_ready(False)
        wait_triaged(lab, machine.name, reason)

    wait_decided(lab, after=1)
    assert untouched(lab, *machines) and not any(taints(lab, each.name) for each in machines)

    for machine in machines:
        ask(lab, machine.name)
    for machine in machines:
        wait_phase(lab, machine.name, "Recovered")
        assert machine.bmc.power_commands == ["off", "on"]


def test_the_policy_of_the_highest_priority_applies(running_lab, add_node):
    lab, machine = running_lab, add_node(labels={"tier": "gold"})
    lab.add_policy("z-gold", nodeSelector={"matchLabels": {"tier": "gold"}}, priority=1, action="PowerOff")
    wait_for(lambda: lab.client.get(FencingPolicy, "z-gold").status.nodes == 1, "the policy to cover the node")
    ask(lab, machine.name)
    assert wait_reason(lab, machine.name, "LeftOff").status.policy == "z-gold"


def test_the_third_fence_in_an_hour_leaves_the_machine_off(running_lab, add_node):
    lab, machine = running_lab, add_node(policy={"triggers": not_ready_for("1s")})
    for count in (1, 2):
        machine.set_ready(False)
        wait_for(lambda count=count: sum(each.finished for each in fences_of(lab, machine.name)) == count, "a rejoin")

    machine.set_ready(False)

    last = wait_fence(lab, machine.name, lambda fence: fence.holds(keys.LEFT_OFF), "to leave it off")
    assert "maxFencesPerNode" in last.status.message
    wait_decided(lab)
    assert machine.bmc.power_commands == ["off", "on", "off", "on", "off"]
    assert metric(lab.controllers[0], "fencing_nodes_left_off", reason="RepeatLimit") == 1
