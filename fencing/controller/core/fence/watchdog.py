"""The fence by watchdog: revoke the agent's Lease, collect acknowledgements, wait out the deadline, and look again.

Once the revocation is stored and enough witnesses have acknowledged it, the agent can get no new proof. Its last one
runs out after `isolationTimeout`, and the watchdog then resets the machine.
"""

from typing import NamedTuple

from fencing.api import agent_lease, keys
from fencing.api.agent_lease import AgentLease
from fencing.api.changes import Scope, pods_on
from fencing.api.durations import spoken
from fencing.api.fence import WatchdogRecord
from fencing.api.objects import Lease, Node, Pod, RoleBinding, ServiceAccount
from fencing.controller.core import limits
from fencing.controller.core.agents.groups import lease_of
from fencing.controller.core.fence.case import Case
from fencing.controller.core.fence.marking import mark
from fencing.controller.core.memory import Hold
from fencing.controller.core.steps import Announce, Collect, SetPodFinalizer, Step, Update
from fencing.controller.core.view import View

COLLECT_EVERY = 0.5
LOOK_AGAIN = 5.0


class Deadline(NamedTuple):
    """Proof."""

    message: str


class Waiting(NamedTuple):
    hold: Hold
    stalled: bool = True  # False while the level is on its way to proof


def usable(view: View, node: Node) -> bool:
    lease = lease_of(view, node.name)
    return lease is not None and not _unusable(AgentLease.parse(lease), node.boot_id)


def _unusable(agent: AgentLease | None, boot_id: str) -> str:
    if agent is None or agent.deleting:
        return "It has no agent, so its watchdog cannot give proof."
    if not agent.armed:
        return f"Its watchdog is not armed: {agent.refusal.rstrip('.') or 'the agent gives no reason'}."
    return "" if agent.boot_id == boot_id else "Its watchdog was armed on another boot."


def seek(case: Case, node: Node) -> Step | Deadline | Waiting | None:
    view, record = case.view, case.status.watchdog
    lease = lease_of(view, case.name)
    agent = AgentLease.parse(lease) if lease else None
    if record and record.void:
        return Waiting(Hold("ProofVoid", "It outlived its watchdog's deadline once, so only a new boot is proof."))
    if (why := _unusable(agent, case.spec.boot_id)) or lease is None or agent is None:
        return Waiting(Hold("NoWatchdog", why))
    revoked = agent.revoked_boot == case.spec.boot_id
    if not revoked and (hold := limits.may_cut(view, node, case.fence)):
        return Waiting(hold)
    if record is None or record.lease_uid != lease.uid:
        if step := view.read_lately(Node, case.name):
            return step
        limits.claim(view, case.fence)
        message = f"{case.name} is being fenced by its watchdog."
        return case.record("Revoking", message, watchdog=WatchdogRecord(lease.uid), all_levels_failed=False)
    if not node.tainted(keys.REQUIRED_TAINT, "NoExecute"):
        case.effort.deadline = None
        return _hold_pods(case)
    if not revoked:
        case.effort.deadline = None
        news = Announce((case.fence, node), "Revoked", f"The agent's Lease of {case.name} is revoked.")
        return Update(agent_lease.revoke(lease, case.spec.boot_id), news=news)
    return _await_deadline(case, lease, agent)


def _hold_pods(case: Case) -> Step | None:
    """The NoExecute taint evicts, and an evicted pod with no grace period would leave the API while it still runs."""
    view, effort = case.view, case.effort
    if effort.watchdog_began is None:
        effort.watchdog_began = view.now
    pods = view.pods(case.name)
    if pods is None:
        return None
    if step := view.list_since(pods_on(case.name), effort.watchdog_began):
        return step
    exposed = [
        pod
        for pod in pods
        if pod.spec.termination_grace_period_seconds == 0
        and not (pod.mirror or pod.deleting or keys.POD_FINALIZER in pod.metadata.finalizers)
    ]
    effort.pods_held = not exposed
    return SetPodFinalizer(exposed, True) if exposed else mark(case)


def _await_deadline(case: Case, lease: Lease, agent: AgentLease) -> Step | Deadline | Waiting | None:
    view, effort, boot_id = case.view, case.effort, case.spec.boot_id
    if effort.deadline is None or effort.deadline[0] != lease.uid:
        acks = {witness for uid, boot, witness in effort.acks if (uid, boot) == (lease.uid, boot_id)}
        if not agent.enough(acks):
            return _collect(case, agent, acks)
        effort.deadline = (lease.uid, view.now + agent.wait(), view.now + agent.wait())
    _, deadline, look = effort.deadline
    if not view.after(deadline):
        start = "its witnesses acknowledged that" if agent.witnesses else "that"
        when = f"{spoken(agent.wait())} after {start}, at {view.stamp(deadline)}"
        return Waiting(Hold("AwaitingWatchdog", f"Its Lease is revoked. The machine will have reset {when}."), False)
    if effort.doubted and view.after(look + LOOK_AGAIN):
        look = view.now
        effort.deadline = (lease.uid, deadline, look)
    found = _uninstalled(view, lease, agent, look) or view.read_since(Lease, lease.key, look)
    if isinstance(found, str):
        effort.doubted = True
        view.after(look + LOOK_AGAIN)
        return Waiting(Hold("AgentRemoved", f"{found}, so the agent may have disarmed, and its deadline is no proof."))
    if found is None and effort.doubted:
        # It may have disarmed meanwhile. If so it told its witnesses, who then acknowledge nothing more.
        effort.acks.clear()
        effort.deadline, effort.doubted = None, False
        return _await_deadline(case, lease, agent)
    # A newer Lease or Node than the one that was judged above has this task decided again from the top.
    return (
        found
        or view.read_since(Node, case.name, look)
        or Deadline(f"The watchdog of {case.name} has had no proof for {spoken(agent.wait())}, and has reset it.")
    )


def _collect(case: Case, agent: AgentLease, acks: set[str]) -> Waiting | None:
    view, effort = case.view, case.effort
    missing = tuple(witness for witness in agent.to_ask() if witness not in acks)
    if view.after(effort.collected + COLLECT_EVERY):
        effort.collected = view.now
        view.after(view.now + COLLECT_EVERY)
        view.also(Collect(case.name, agent.uid, case.spec.boot_id, missing))
    if effort.watchdog_began is None:
        effort.watchdog_began = view.now
    if view.now < effort.watchdog_began + LOOK_AGAIN:
        return None
    message = (
        f"Its Lease is revoked, but too few witnesses have acknowledged that. No answer from: {', '.join(missing)}."
    )
    return Waiting(Hold("AwaitingWitnesses", message))


def _uninstalled(view: View, lease: Lease, agent: AgentLease, since: float) -> Step | str | None:
    """What shows that the agent was being removed, which lets it disarm without recording that."""
    namespace, report = view.settings.namespace, agent.report
    named = ((Pod, report.pod, report.pod_uid), (ServiceAccount, report.service_account, report.service_account_uid))
    for kind, name, uid in named:
        if name:
            if step := view.read_since(kind, f"{namespace}/{name}", since):
                return step
            found = view.fetched(kind, f"{namespace}/{name}")
            if found is None or found.deleting or uid not in ("", found.uid):
                return f"The agent's {kind.KIND.name} {name} is gone or being deleted"
    if not report.service_account:
        return None
    scope = Scope(RoleBinding, namespace)
    if relist := view.list_since(scope, since):
        return relist
    account = ("ServiceAccount", report.service_account, namespace)
    made = [
        binding.metadata.creation_timestamp or ""
        for binding in view.memory.fetched[scope].objects
        if not binding.deleting
        for subject in binding.subjects
        if (subject.kind, subject.name, subject.namespace or namespace) == account
    ]
    if not made:
        return f"The role binding of the agent's account {report.service_account} is gone"
    # An uninstall deletes the pod. Without one, a binding that was made again is all that it leaves behind.
    if not report.pod and min(made) > (lease.metadata.creation_timestamp or ""):
        return "The agent names no pod, and its role binding is newer than its Lease"
    return None


def new_boot_is_lost(case: Case) -> bool:
    """Whether the boot after the reset has gone silent too. The fence then ends, so that this boot gets its own.

    Ending lets go of the pods that we hold, so it waits while one of those may be running.
    """
    view, pods = case.view, case.view.pods(case.name)
    if case.chart is None or pods is None or holds_running(pods):
        return False
    return view.seen_through(max(view.silent_since(case.name), case.chart.boot_seen) + case.heartbeat_late)


def holds_running(pods: list[Pod]) -> bool:
    return any(keys.POD_FINALIZER in pod.metadata.finalizers and not pod.stopped for pod in pods)


def let_go_of_pods(pods: list[Pod]) -> Step | None:
    held = [pod for pod in pods if keys.POD_FINALIZER in pod.metadata.finalizers]
    return SetPodFinalizer(held, False) if held else None


def clear_stale_revocation(view: View, node: Node) -> Step | None:
    """A new boot's agent waits for this. The revocation of a boot that may still run is never cleared."""
    lease = lease_of(view, node.name)
    revoked = lease.metadata.annotations.get(keys.REVOKED_BOOT) if lease else None
    if lease is None or not revoked or revoked == node.boot_id:
        return None
    return view.read_lately(Node, node.name) or Update(agent_lease.clear_revocation(lease))
