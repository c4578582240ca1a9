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
from fencing.controller.core.agents.groups import lease_of
from fencing.controller.core.fence.marking import mark
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.policy import limits
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import WaitReason
from fencing.controller.core.runtime.steps import Announce, Collect, SetPodFinalizer, Step, Update

COLLECT_EVERY = 0.5
LOOK_AGAIN = 5.0


class Deadline(NamedTuple):
    """Proof."""

    message: str


class Waiting(NamedTuple):
    hold: WaitReason
    stalled: bool = True  # False while the level is on its way to proof


def usable(ctx: ReconcileContext, node: Node) -> bool:
    lease = lease_of(ctx, node.name)
    return lease is not None and not _unusable(AgentLease.parse(lease), node.boot_id)


def _unusable(agent: AgentLease | None, boot_id: str) -> str:
    if agent is None or agent.deleting:
        return "It has no agent, so its watchdog cannot give proof."
    if not agent.armed:
        return f"Its watchdog is not armed: {agent.refusal.rstrip('.') or 'the agent gives no reason'}."
    return "" if agent.boot_id == boot_id else "Its watchdog was armed on another boot."


def seek(case: FenceContext, node: Node) -> Step | Deadline | Waiting | None:
    ctx, record = case.ctx, case.status.watchdog
    lease = lease_of(ctx, case.name)
    agent = AgentLease.parse(lease) if lease else None
    if record and record.void:
        return Waiting(
            WaitReason("ProofVoid", "It outlived its watchdog's deadline once, so only a new boot is proof.")
        )
    if (why := _unusable(agent, case.spec.boot_id)) or lease is None or agent is None:
        return Waiting(WaitReason("NoWatchdog", why))
    revoked = agent.revoked_boot == case.spec.boot_id
    if not revoked and (hold := limits.may_cut(ctx, node, case.fence)):
        return Waiting(hold)
    if record is None or record.lease_uid != lease.uid:
        if step := ctx.read_lately(Node, case.name):
            return step
        limits.claim(ctx, case.fence)
        message = f"{case.name} is being fenced by its watchdog."
        return case.record("Revoking", message, watchdog=WatchdogRecord(lease.uid), all_levels_failed=False)
    if not node.tainted(keys.REQUIRED_TAINT, "NoExecute"):
        case.progress.deadline = None
        return _hold_pods(case)
    if not revoked:
        case.progress.deadline = None
        news = Announce((case.fence, node), "Revoked", f"The agent's Lease of {case.name} is revoked.")
        return Update(agent_lease.revoke(lease, case.spec.boot_id), news=news)
    return _await_deadline(case, lease, agent)


def _hold_pods(case: FenceContext) -> Step | None:
    """The NoExecute taint evicts, and an evicted pod with no grace period would leave the API while it still runs."""
    ctx, progress = case.ctx, case.progress
    if progress.watchdog_began is None:
        progress.watchdog_began = ctx.now
    pods = ctx.pods(case.name)
    if pods is None:
        return None
    if step := ctx.list_since(pods_on(case.name), progress.watchdog_began):
        return step
    exposed = [
        pod
        for pod in pods
        if pod.spec.termination_grace_period_seconds == 0
        and not (pod.mirror or pod.deleting or keys.POD_FINALIZER in pod.metadata.finalizers)
    ]
    progress.pods_held = not exposed
    return SetPodFinalizer(exposed, True) if exposed else mark(case)


def _await_deadline(case: FenceContext, lease: Lease, agent: AgentLease) -> Step | Deadline | Waiting | None:
    ctx, progress, boot_id = case.ctx, case.progress, case.spec.boot_id
    if progress.deadline is None or progress.deadline[0] != lease.uid:
        acks = {witness for uid, boot, witness in progress.acks if (uid, boot) == (lease.uid, boot_id)}
        if not agent.enough(acks):
            return _collect(case, agent, acks)
        progress.deadline = (lease.uid, ctx.now + agent.wait(), ctx.now + agent.wait())
    _, deadline, look = progress.deadline
    if not ctx.after(deadline):
        start = "its witnesses acknowledged that" if agent.witnesses else "that"
        when = f"{spoken(agent.wait())} after {start}, at {ctx.stamp(deadline)}"
        return Waiting(
            WaitReason("AwaitingWatchdog", f"Its Lease is revoked. The machine will have reset {when}."), False
        )
    if progress.doubted and ctx.after(look + LOOK_AGAIN):
        look = ctx.now
        progress.deadline = (lease.uid, deadline, look)
    found = _uninstalled(ctx, lease, agent, look) or ctx.read_since(Lease, lease.key, look)
    if isinstance(found, str):
        progress.doubted = True
        ctx.after(look + LOOK_AGAIN)
        return Waiting(
            WaitReason("AgentRemoved", f"{found}, so the agent may have disarmed, and its deadline is no proof.")
        )
    if found is None and progress.doubted:
        # It may have disarmed meanwhile. If so it told its witnesses, who then acknowledge nothing more.
        progress.acks.clear()
        progress.deadline, progress.doubted = None, False
        return _await_deadline(case, lease, agent)
    # A newer Lease or Node than the one that was judged above has this task decided again from the top.
    return (
        found
        or ctx.read_since(Node, case.name, look)
        or Deadline(f"The watchdog of {case.name} has had no proof for {spoken(agent.wait())}, and has reset it.")
    )


def _collect(case: FenceContext, agent: AgentLease, acks: set[str]) -> Waiting | None:
    ctx, progress = case.ctx, case.progress
    missing = tuple(witness for witness in agent.to_ask() if witness not in acks)
    if ctx.after(progress.collected + COLLECT_EVERY):
        progress.collected = ctx.now
        ctx.after(ctx.now + COLLECT_EVERY)
        ctx.also(Collect(case.name, agent.uid, case.spec.boot_id, missing))
    if progress.watchdog_began is None:
        progress.watchdog_began = ctx.now
    if ctx.now < progress.watchdog_began + LOOK_AGAIN:
        return None
    message = (
        f"Its Lease is revoked, but too few witnesses have acknowledged that. No answer from: {', '.join(missing)}."
    )
    return Waiting(WaitReason("AwaitingWitnesses", message))


def _uninstalled(ctx: ReconcileContext, lease: Lease, agent: AgentLease, since: float) -> Step | str | None:
    """What shows that the agent was being removed, which lets it disarm without recording that."""
    namespace, report = ctx.settings.namespace, agent.report
    named = ((Pod, report.pod, report.pod_uid), (ServiceAccount, report.service_account, report.service_account_uid))
    for kind, name, uid in named:
        if name:
            if step := ctx.read_since(kind, f"{namespace}/{name}", since):
                return step
            found = ctx.fetched(kind, f"{namespace}/{name}")
            if found is None or found.deleting or uid not in ("", found.uid):
                return f"The agent's {kind.KIND.name} {name} is gone or being deleted"
    if not report.service_account:
        return None
    scope = Scope(RoleBinding, namespace)
    if relist := ctx.list_since(scope, since):
        return relist
    account = ("ServiceAccount", report.service_account, namespace)
    made = [
        binding.metadata.creation_timestamp or ""
        for binding in ctx.memory.fetched[scope].objects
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


def new_boot_is_lost(case: FenceContext) -> bool:
    """Whether the boot after the reset has gone silent too. The fence then ends, so that this boot gets its own.

    Ending lets go of the pods that we hold, so it waits while one of those may be running.
    """
    ctx, pods = case.ctx, case.ctx.pods(case.name)
    if case.health is None or pods is None or holds_running(pods):
        return False
    return ctx.seen_through(max(ctx.silent_since(case.name), case.health.boot_seen) + case.heartbeat_late)


def holds_running(pods: list[Pod]) -> bool:
    return any(keys.POD_FINALIZER in pod.metadata.finalizers and not pod.stopped for pod in pods)


def let_go_of_pods(pods: list[Pod]) -> Step | None:
    held = [pod for pod in pods if keys.POD_FINALIZER in pod.metadata.finalizers]
    return SetPodFinalizer(held, False) if held else None


def clear_stale_revocation(ctx: ReconcileContext, node: Node) -> Step | None:
    """A new boot's agent waits for this. The revocation of a boot that may still run is never cleared."""
    lease = lease_of(ctx, node.name)
    revoked = lease.metadata.annotations.get(keys.REVOKED_BOOT) if lease else None
    if lease is None or not revoked or revoked == node.boot_id:
        return None
    return ctx.read_lately(Node, node.name) or Update(agent_lease.clear_revocation(lease))
