"""The Prometheus alerts. Each has a section of the same name in docs/runbooks.md."""

from typing import Literal

from fencing.install import names
from fencing.install.settings import RUNBOOKS, Json

_NODE = "{{ $labels.node }}"


def _alert(name: str, severity: Literal["critical", "warning"], expr: str, wait: str, summary: str, first: str) -> Json:
    """In the texts, NODE stands for the node that the alert names."""
    section = f"{RUNBOOKS}#{name.lower()}"
    texts = {"summary": summary.replace("NODE", _NODE), "description": first.replace("NODE", _NODE)}
    annotations = {**texts, "runbook": section, "runbook_url": section}
    return {"alert": name, "expr": expr, "for": wait, "labels": {"severity": severity}, "annotations": annotations}


# The controller's gauges are aggregated, so that a change of leader does not start an alert's wait again.
ALERTS = (
    _alert(
        "FencingProofVoid",
        "critical",
        "max by (node) (fencing_node_proof_void) > 0",
        "0s",
        "NODE was seen alive after it was proved off.",
        "A workload may have two writers. Switch the machine off by hand, and run `fencing confirm NODE`.",
    ),
    _alert(
        "FencingStuck",
        "critical",
        'max by (node, phase) (fencing_node_phase_seconds{phase=~"Pending|Fencing|Fenced"}) > 300',
        "0s",
        "The fence of NODE has been in phase {{ $labels.phase }} for over 5 minutes.",
        "The node's pods are not released. `fencing why NODE` says what the fence waits for.",
    ),
    _alert(
        "FencingStorm",
        "critical",
        "max by (policy) (fencing_storm) > 0",
        "1m",
        "Too many nodes of policy {{ $labels.policy }} are unhealthy, so fencing holds back.",
        "Look for a common cause, such as a switch. `fencing status` lists the nodes.",
    ),
    _alert(
        "FencingNodeHeld",
        "critical",
        'max by (node, reason) (fencing_node_held{reason!~"Storm|Maintenance"}) > 0',
        "5m",
        "NODE is due to be fenced, but is held back by {{ $labels.reason }}.",
        "The node's pods are not released. `fencing why NODE` names what holds it.",
    ),
    _alert(
        "FencingNoLeader",
        "critical",
        "absent(fencing_leader == 1)",
        "2m",
        "No fencing controller is leading.",
        "No node is fenced or released. Look at the controller's pods, and at whether they are scraped.",
    ),
    _alert(
        "FencingLeaderBlind",
        "critical",
        "max(fencing_watch_live and fencing_leader == 1) == 0",
        "2m",
        "The fencing controller cannot see the cluster.",
        "It fences no node until its watch is live again. Read its log.",
    ),
    _alert(
        "FencingNodeFenced",
        "warning",
        'time() - max by (node, source) (fencing_node_fenced_timestamp_seconds{source!~"Drill|Retirement"}) < 3600',
        "0s",
        "NODE was fenced within the last hour (source: {{ $labels.source }}).",
        "`fencing history NODE` tells why, and which pods were released.",
    ),
    _alert(
        "FencingControllerBlind",
        "warning",
        "max(fencing_blind) > 0",
        "2m",
        "A fencing controller cannot see the cluster, though it has reconnected.",
        "It cannot lead until it does. Read the log of the replica that is not ready.",
    ),
    _alert(
        "FencingNodeCannotBeFenced",
        "warning",
        "max by (node) (fencing_node_unfenceable) > 0",
        "15m",
        "NODE has neither a working device nor an armed watchdog.",
        "If it fails, its pods stay stuck. `fencing check NODE` says what to fix.",
    ),
    _alert(
        "FencingDeviceFailing",
        "warning",
        "max by (node, device) (fencing_node_device_failing) > 0",
        "15m",
        "FenceDevice {{ $labels.device }} fails its check for NODE.",
        "A fence that needs it is slower, or gets stuck. `fencing check NODE` says what to fix.",
    ),
    _alert(
        "FencingNodeLeftOff",
        "warning",
        "max by (node, reason) (fencing_node_left_off) > 0",
        "1m",
        "NODE is fenced, and left off ({{ $labels.reason }}).",
        "Its pods are released. Repair it, then run `fencing rejoin NODE`.",
    ),
    _alert(
        "FencingNodeNotRejoining",
        "warning",
        'max by (node) (fencing_node_phase_seconds{phase="Released"}) > 1800',
        "0s",
        "NODE has not rejoined 30 minutes after its release.",
        "Its pods are released. `fencing why NODE` says what it waits for.",
    ),
    _alert(
        "FencingDrainStuck",
        "warning",
        "max by (node) (fencing_node_drain_seconds) > 3600",
        "0s",
        "The drain of NODE has run for over an hour.",
        "`fencing why NODE` names the pods and budgets that block it.",
    ),
    _alert(
        "FencingRollStuck",
        "warning",
        "max by (node, reason) (fencing_node_roll_stuck) > 0",
        "5m",
        "A rolling reboot, power-off or drill is stuck at NODE ({{ $labels.reason }}).",
        "The roll goes no further. `fencing why NODE` says what it waits for.",
    ),
    _alert(
        "FencingRetirementStuck",
        "warning",
        "max by (node) (fencing_node_retirement_seconds) > 7200",
        "0s",
        "The retirement of NODE has run for over two hours.",
        "`fencing why NODE` names the hook, pod or device that it waits for.",
    ),
    _alert(
        "FencingPausedForLong",
        "warning",
        "max(fencing_paused_nodes) > 0",
        "3h",
        "Fencing has been paused for over three hours. Nodes: {{ $value }}.",
        "If one fails, its pods stay stuck. `fencing status` names the pause, and `fencing pause --end` ends it.",
    ),
    _alert(
        "FencingInternalError",
        "warning",
        "sum(increase(fencing_internal_errors_total[15m])) > 0",
        "0s",
        "The fencing controller has hit a bug.",
        "It keeps trying, and its other work goes on. Its log has the traceback.",
    ),
    _alert(
        "FencingAgentLacksWitnesses",
        "warning",
        "(2 * fencing_agent_witnesses_answering < fencing_agent_witnesses and fencing_agent_armed == 1)"
        " * on (job, instance) group_left (node) fencing_agent_info",
        "5m",
        "The agent of NODE hears fewer than half of its witnesses.",
        f"An outage of the API server would reset its node. Check UDP port {names.WITNESS_PORT} between the nodes.",
    ),
)


def rules() -> Json:
    """A Prometheus rule file, which is also the spec of a PrometheusRule."""
    return {"groups": [{"name": names.APP, "rules": list(ALERTS)}]}
