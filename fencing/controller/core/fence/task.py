"""The task of one node: triage while it has no fence, and then the fence's next step."""

from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node
from fencing.api.remediation import FencingRemediation
from fencing.controller.core import remediation
from fencing.controller.core.agents.groups import node_of_lease
from fencing.controller.core.census import LIMITS
from fencing.controller.core.fence import admission, proof, rejoin, release, triage
from fencing.controller.core.fence.case import Case
from fencing.controller.core.memory import Hold
from fencing.controller.core.planned import wishes
from fencing.controller.core.steps import Step, UpdateStatus
from fencing.controller.core.view import Reconciler, View, its_name, its_node, nodes_it_serves


def decide(view: View, name: str) -> Step | None:
    fence, node = view.world.active_fence(name), view.world.nodes.get(name)
    _forget_finished(view)
    if node and (chart := view.memory.charts.get(name)):
        chart.held = ""
    if fence is None:
        return triage.next_step(view, node) if node else None
    case = Case(view, fence)
    view.pods(name)  # so that they are known by the time of the proof
    # The watch may be behind the fence: an earlier leader, or an admin, may have seen a newer Node than we have.
    step = view.read_since(Node, name, case.effort.began) or next_step(case)
    _tell_limits(case)
    return _explain_trouble(case, step) or step


def next_step(case: Case) -> Step | None:
    """Act only once admitted, release only after proof, and power on only after release."""
    status = case.status
    if status.ending:
        return rejoin.finish(case)
    if step := admission.cancel_duplicates(case):
        return step
    if not case.fence.acted:
        return admission.next_step(case)
    if status.proof is None:
        return proof.seek(case)
    if step := proof.void_if_alive(case):
        return step
    return release.next_step(case) if status.phase == "Fenced" else rejoin.next_step(case)


def _explain_trouble(case: Case, step: Step | None) -> Step | None:
    """A step that the API server keeps refusing, as a webhook may, is what the fence waits for."""
    failing, error = case.view.memory.trouble.get(case.view.task, (None, ""))
    if failing is not type(step) or failing is UpdateStatus:
        return None
    return case.wait(Hold("ApiError", f"A request failed, and is being repeated: {error[:500]}"))


def _tell_limits(case: Case) -> None:
    standing = (case.status.phase, case.status.all_levels_failed, case.status.leader, case.status.reason == "LeftOff")
    if case.effort.standing != standing:
        case.effort.standing = standing
        case.view.notify(LIMITS)


def _forget_finished(view: View) -> None:
    memory, unfinished = view.memory, view.world.unfinished
    if any(
        effort.fence not in unfinished or unfinished[effort.fence].uid != uid for uid, effort in memory.efforts.items()
    ):
        uids = {fence.uid for fence in unfinished.values()}
        for uid in [uid for uid in memory.efforts if uid not in uids]:
            del memory.efforts[uid]
            memory.claims.pop(uid, None)
        view.notify(LIMITS)


RECONCILER = Reconciler(
    "fence",
    decide,
    {
        Node: its_name,
        NodeFence: its_node,
        NodeLifecycle: its_name,
        NodeMaintenance: wishes.nodes_it_selects,
        Lease: node_of_lease,
        FenceDevice: nodes_it_serves,
        FencingRemediation: remediation.node_it_is_about,
    },
    urgent=True,
)
