"""The Prometheus alerts. Each has a section of the same name in docs/runbooks.md."""

from typing import Literal

from fencing.install import names
from fencing.install.settings import Json


def _alert(name: str, severity: Literal["critical", "warning"], expr: str, wait: str, summary: str, first: str) -> Json:
    annotations = {"summary": summary, "description": first, "runbook": f"docs/runbooks.md#{name.lower()}"}
    return {"alert": name, "expr": expr, "for": wait, "labels": {"severity": severity}, "annotations": annotations}


# The controller's gauges are aggregated, so that a change of leader does not start an alert's wait again.
ALERTS = (
    _alert(
        "FencingProofVoid",
        "critical",
        "max(fencing_void_proofs) > 0",
        "0s",
        "A node was seen alive after it was proved off.",
        "A workload may have two writers. Find the node with `fencing status`, and switch it off by hand.",
    ),
    _alert(
        "FencingStuck",
        "critical",
        'max by (phase) (fencing_oldest_fence_seconds{phase=~"Pending|Fencing|Fenced"}) > 300',
        "0s",
        "A fence has been in phase {{ $labels.phase }} for over 5 minutes.",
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
        'max by (reason) (fencing_held_nodes{reason!~"Storm|Maintenance"}) > 0',
        "5m",
        "A node is due to be fenced, but is held back by {{ $labels.reason }}.",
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
        "max(fencing_unfenceable_nodes) > 0",
        "15m",
        "Nodes with neither a working device nor an armed watchdog: {{ $value }}.",
        "If one fails, its pods stay stuck. `fencing check` says what to fix.",
    ),
    _alert(
        "FencingDeviceFailing",
        "warning",
        'max(fencing_devices{state="failing"}) > 0',
        "15m",
        "Fence devices that fail their check: {{ $value }}.",
        "A fence that needs one is slower, or gets stuck. `fencing check` says what to fix.",
    ),
    _alert(
        "FencingNodeLeftOff",
        "warning",
        "max by (reason) (fencing_nodes_left_off) > 0",
        "1m",
        "A fenced machine is left off ({{ $labels.reason }}).",
        "Its pods are released. Repair it, then run `fencing rejoin NODE`.",
    ),
    _alert(
        "FencingNodeNotRejoining",
        "warning",
        'max(fencing_oldest_fence_seconds{phase="Released"}) > 1800',
        "0s",
        "A node has not rejoined 30 minutes after its release.",
        "Its pods are released. `fencing why NODE` says what it waits for.",
    ),
    _alert(
        "FencingDrainStuck",
        "warning",
        "max(fencing_oldest_drain_seconds) > 3600",
        "0s",
        "A drain has run for over an hour.",
        "`fencing why NODE` names the pods and budgets that block it.",
    ),
    _alert(
        "FencingRetirementStuck",
        "warning",
        "max(fencing_oldest_retirement_seconds) > 7200",
        "0s",
        "A retirement has run for over two hours.",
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
        "2 * fencing_agent_witnesses_answering < fencing_agent_witnesses and fencing_agent_armed == 1",
        "5m",
        "The agent at {{ $labels.instance }} hears fewer than half of its witnesses.",
        f"An outage of the API server would reset its node. Check UDP port {names.WITNESS_PORT} between the nodes.",
    ),
)


def rules() -> Json:
    """A Prometheus rule file, which is also the spec of a PrometheusRule."""
    return {"groups": [{"name": names.APP, "rules": list(ALERTS)}]}
