"""Four ways to fail leave four histories that a reader can tell apart. One of them is in the manual."""

import re

from tests.support.cli import Stage
from tests.support.fences import metric, set_condition, wait_checked, wait_fence, wait_phase, wait_triaged
from tests.support.manual import blocks
from tests.support.self_fencing import start, times

(IN_THE_MANUAL,) = blocks("docs/history.md", "console")
TRIGGERS = {
    "heartbeatLate": "4s",
    "machineSilent": "6s",
    "conditions": [{"type": "Ready", "status": "Unknown", "for": "1s"}],
}
FAULTS = {
    "worker-1": ("panic", 'Its kernel crashed: worker-1-bmc logged "OS Critical Stop'),
    "worker-2": ("lose_power", 'It lost its power: worker-2-bmc logged "Power Supply AC lost'),
    "worker-3": ("partition", "It was cut off from the network"),
    "worker-4": ("hang_kubelet", "Its kubelet hung"),
}


def in_outline(report):
    """Its lines, without what differs from run to run: times, durations, the fence's suffix and the columns' widths."""
    report = re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z|\b[\d.]+ s\b|(?<=worker-1-)[0-9a-f]{6}\b", "*", report)
    return [" ".join(line.split()) for line in report.splitlines()]


def test_a_panic_a_loss_of_power_a_partition_and_a_hung_kubelet_read_differently(lab):
    # The watchdogs wait for longer than the fences take.
    patient = times(isolationTimeout="120s", watchdogTimeout="120s")
    for name in FAULTS:
        selector = {"matchLabels": {"kubernetes.io/hostname": name}}
        lab.add_policy(name.replace("worker", "rack"), nodeSelector=selector, triggers=TRIGGERS, selfFence=patient)
    lab.add_policy(priority=-1, selfFence=patient)
    machines = start(lab, [*FAULTS, "spare"], device="ipmi")
    wait_checked(lab, *FAULTS)
    for number, name in enumerate(FAULTS):
        lab.add_pod(f"db-{number}", name)

    for machine, (fault, _) in zip(machines, FAULTS.values(), strict=False):
        getattr(machine, fault)()
    wait_triaged(lab, "worker-4", "HeartbeatLate")
    set_condition(lab, "worker-4", "Ready", "Unknown", reason="NodeStatusUnknown", message="It stopped\u202e posting.")
    for name in FAULTS:
        wait_fence(lab, name, lambda fence: fence.status.logs_read, "to have its log")
    wait_phase(lab, "worker-1", "Recovered")

    stage = Stage(lab.plane)
    reports = {name: stage.run("history", name).out for name in FAULTS}
    for number, (name, (_, cause)) in enumerate(FAULTS.items()):
        assert [other for other, report in reports.items() if cause in report] == [name]
        assert f"default/db-{number}" in reports[name]
        document = stage.run("history", name, "-o", "json").json()
        assert document["likelyCauses"][document["items"][0]["metadata"]["name"]].startswith(cause)
        assert metric(lab.controllers[0], "fencing_node_fenced_timestamp_seconds", node=name, source="Policy")
    assert "Ready=Unknown (NodeStatusUnknown: It stopped\\u202e posting)" in reports["worker-4"]
    assert in_outline(f"$ fencing history worker-1\n{reports['worker-1']}") == in_outline(IN_THE_MANUAL.text)
