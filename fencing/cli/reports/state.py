"""Where a node stands, what it waits for, and what would unblock it.

The controller's own sentences are passed on unchanged. This adds what it cannot store: running counts, and that no
controller runs.
"""

from typing import NamedTuple

from msgspec import Struct

from fencing.api import durations, keys, locks, waits
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node
from fencing.api.pause import PAUSED
from fencing.api.policy import NO_POLICY
from fencing.api.requests import request_on
from fencing.cli.output import Tone, sentence
from fencing.cli.reports import means, pauses, planned
from fencing.cli.reports.readiness import why_not_automatic
from fencing.cli.reports.snapshot import Snapshot, began

HEALTHY = "Healthy"
_ASKED_BY = {
    "Admin": "an admin",
    "Condition": f"the condition {keys.REQUIRED}",
    "Taint": f"the taint {keys.REQUIRED_TAINT}",
    "Policy": "the policy",
    "Retirement": "its retirement",
    "Drill": "a drill",
}
_PHASES = {
    "Pending": "waits to be fenced",
    "Fencing": "is being fenced. There is no proof yet, so its pods are not released",
    "Fenced": "is fenced, and its pods are being released",
    "Released": "is fenced, and its pods are released",
}


class WayOut(Struct, frozen=True):
    when: str
    command: str


class NodeState(Struct, frozen=True, rename="camel"):
    """`reason` and `message` are the controller's. `sentences` is the whole answer, with the running counts."""

    name: str
    state: str
    reason: str
    message: str
    fence: str
    policy: str
    silent_seconds: int | None
    sentences: list[str]
    ways_out: list[WayOut]
    devices: tuple[means.Device, ...]
    watchdog: means.Watchdog

    @property
    def summary(self) -> str:
        """The first sentence, and the controller's."""
        return (
            " ".join(dict.fromkeys([self.sentences[0], sentence(self.message)]))
            if self.message
            else " ".join(self.sentences)
        )

    @property
    def tone(self) -> Tone:
        return "good" if self.state == HEALTHY else "bad" if self.state in _PHASES else "warn"


class _Explanation(NamedTuple):
    state: str
    reason: str
    sentences: list[str]
    ways_out: tuple[WayOut, ...] = ()
    message: str = ""


def asked_by(fence: NodeFence) -> str:
    return fence.metadata.annotations.get(keys.REQUESTED_BY) or _ASKED_BY.get(fence.spec.source, fence.spec.source)


def needs_a_hand(fence: NodeFence) -> bool:
    """Its machine was switched off by hand, so no device of ours will switch it on."""
    status = fence.status
    return status.proof is not None and status.proof.kind == "Confirmation" and not status.commands


def known_names(snapshot: Snapshot) -> list[str]:
    """Every Node, and every node that is gone while its fence goes on."""
    return sorted({*(node.name for node in snapshot.all(Node)), *filter(snapshot.active_fence, snapshot.fences)})


def node_state(snapshot: Snapshot, name: str) -> NodeState:
    node, fence = snapshot.get(Node, name), snapshot.active_fence(name)
    policy = snapshot.policy(node) if node else NO_POLICY
    silence = snapshot.silence(name)
    if silence is not None and silence < durations.seconds(policy.spec.triggers.heartbeat_late):
        silence = None
    work = planned.work_on(snapshot, node) if node else planned.Work()
    if fence:
        explained = _fenced(snapshot, fence, gone=node is None)
    elif node:
        explained = _unfenced(snapshot, node, work, silence is not None)
    else:
        explained = _Explanation("Gone", "", [f"The Node {name} no longer exists."])
    sentences = [*explained.sentences, *work.sentences]
    if silence is not None and not (fence and fence.status.proof):
        sentences.insert(0, f"{name} has been silent for {durations.spoken(silence)}.")
    if explained.reason != "MaintenanceLease":
        sentences += _lease_holder(snapshot, name)
    ways = list(explained.ways_out)
    if paused := pauses.why_paused(snapshot, node) if node else "":
        sentences += [] if explained.reason == PAUSED else [paused]
        ways.append(WayOut("To end every pause", "fencing pause --end"))
    if work.maintained:
        ways.append(WayOut("To end its maintenance", f"fencing resume {name}"))
    if work.retiring and node and not node.deleting and not (fence and fence.acted):
        ways.append(WayOut("To withdraw its retirement", f"fencing retire {name} --cancel"))
    return NodeState(
        name,
        explained.state,
        explained.reason or (PAUSED if paused else ""),
        explained.message,
        fence.name if fence else "",
        policy.name,
        None if silence is None else round(silence),
        list(dict.fromkeys(filter(None, sentences))),
        ways,
        means.devices_of(snapshot, node) if node else (),
        means.watchdog_of(snapshot, node) if node else means.Watchdog("no agent", problem="the Node is gone"),
    )


def _fenced(snapshot: Snapshot, fence: NodeFence, gone: bool) -> _Explanation:
    name, status = fence.spec.node_name, fence.status
    ago = durations.spoken(snapshot.now - began(fence))
    because = f": {sentence(fence.spec.reason)}" if fence.spec.reason else "."
    sentences = [
        f"{name} {_PHASES[status.phase]}.",
        f"The fence {fence.name} was asked for {ago} ago by {asked_by(fence)}{because}",
        "Its Node no longer exists." if gone else "",
        f"Proof: {sentence(status.proof.message)}" if status.proof else "",
        *(
            sentence(each.message)
            for each in status.conditions
            if each.type == keys.PROOF_VOID and each.status == "True"
        ),
        sentence(status.message) or "No controller has taken it up yet.",
    ]
    ways = []
    if status.reason == PAUSED:
        ways.append(WayOut("To fence it now", f"fencing node {name}"))
    elif status.phase == "Pending" and status.message and not fence.spec.force:
        ways.append(_force(name))
    if status.proof is None:
        ways.append(_confirm(name))
    if not fence.acted and fence.spec.source != "Retirement":
        ways.append(WayOut("To withdraw the fence", f"fencing cancel {name}"))
    held_out = status.rejoin == "Manual" or (fence.holds(keys.LEFT_OFF) and not needs_a_hand(fence))
    if status.proof and held_out and not fence.spec.rejoin and fence.spec.source != "Retirement":
        ways.append(WayOut("To let it come back", f"fencing rejoin {name}"))
    elif status.reason == "AwaitingBoot" and f"fencing rejoin {name}" in status.message:
        ways.append(WayOut("To switch it on", f"fencing rejoin {name}"))
    return _Explanation(status.phase, status.reason, sentences, tuple(ways), status.message)


def _force(name: str) -> WayOut:
    return WayOut("To skip the limits, the maintenance lease and quorum", f"fencing node {name} --force")


def _confirm(name: str) -> WayOut:
    return WayOut("Only if you have seen that the machine is off", f"fencing confirm {name}")


def _unfenced(snapshot: Snapshot, node: Node, work: planned.Work, silent: bool) -> _Explanation:
    name, ready = node.name, node.condition(keys.READY)
    if request_on(node):
        return _Explanation(
            "Pending", "", [f"A condition or taint asks to fence {name}. No controller has taken it up."]
        )
    not_ready = ""
    if not (ready and ready.holds):
        not_ready = f"{name} is not Ready{f': {sentence(ready.message)}' if ready and ready.message else '.'}"
    ways = (WayOut("To fence it now", f"fencing node {name}"), _confirm(name))
    policy = snapshot.policy(node)
    manual = why_not_automatic(node, policy)
    if (triaged := node.condition(keys.TRIAGED)) and triaged.holds:
        keep = (
            ()
            if manual
            else (WayOut("To keep it from being fenced", f"kubectl label node {name} {keys.EXCLUDE}=true"),)
        )
        facts = ["" if silent else not_ready or f"{name} is triaged.", sentence(triaged.message)]
        if policy.status.holding_back and triaged.reason != "Storm":
            facts.append(f"Policy {policy.name} is holding back in a storm, so no power is cut while that lasts.")
        if policy.status.holding_back or triaged.reason in waits.SKIPPED_BY_FORCE:
            ways = (_force(name), _confirm(name))
        return _Explanation("Triaged", triaged.reason, facts, (*ways, *keep), triaged.message)
    if work.phase:
        return _Explanation(work.phase, "", [f"{name} {planned.PHASES[work.phase]}.", not_ready], message=work.message)
    if silent or not_ready:
        return _Explanation(
            "NotReady" if not_ready else "Silent", "", [not_ready, manual or "It is not triaged."], ways
        )
    return _Explanation(
        HEALTHY, "", [f"{name} is healthy.", "It is cordoned." if node.spec.unschedulable else "", manual]
    )


def _lease_holder(snapshot: Snapshot, name: str) -> list[str]:
    held = waits.held_by_another(snapshot.get(Lease, locks.key_of(name)), snapshot.now)
    return [f"{held.message} See: fencing lease show {name}"] if held else []
