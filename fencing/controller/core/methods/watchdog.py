"""Fencing by watchdog: revoke the agent's Lease, collect acknowledgements, wait out the deadline, and look again.

Once the revocation is stored and enough witnesses have acknowledged it, the agent can get no new leave to feed its
watchdog. Its last leave runs out after `isolationTimeout`, and the watchdog then resets the machine.

If the revocation found the Lease suspended, that last leave is older: it dates from the suspension or from the last
vouch of those witnesses, whichever is later. See `suspension`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from fencing.api import agent_lease, keys, readiness
from fencing.api.agent_lease import AgentLease
from fencing.api.changes import Scope
from fencing.api.durations import spoken
from fencing.api.fence import NodeFence, Proof, WatchdogRecord
from fencing.api.objects import Lease, Node, Pod, RoleBinding, ServiceAccount
from fencing.api.waits import WaitReason
from fencing.controller.core.methods import eviction, suspension
from fencing.controller.core.methods.context import FenceContext
from fencing.controller.core.methods.method import Attempt, Method, Way
from fencing.controller.core.policy import limits, marks
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.events import Acknowledged
from fencing.controller.core.runtime.memory import NEVER
from fencing.controller.core.runtime.result import NOTHING, At, Result
from fencing.controller.core.runtime.steps import Announce, Collect, Step, Update

COLLECT_EVERY = 0.5
LOOK_AGAIN = 5.0
SINCE_LAST_LEAVE = "last had leave to feed it"


@dataclass
class _State:
    began: float | None = None
    # By the Lease's UID, the boot and the witness: the instant after which it has not vouched.
    acks: dict[tuple[str, str, str], float] = field(default_factory=dict)
    collected: float = NEVER
    acknowledged: tuple[str, float] | None = None  # the Lease's UID, and since when we have had enough of them
    looked: float = NEVER
    doubted: bool = False  # the last look has found the agent being removed
    ever_doubted: bool = False


class Watchdog(Method):
    name = "Watchdog"
    proof_kinds = ("WatchdogDeadline", "NewBoot")
    leaves_machine_off = False
    evicts_pods = True

    def available(self, ctx: ReconcileContext, node: Node) -> Sequence[Way]:
        return [Way("its watchdog")] if armed(ctx, node) else []

    def has_acted(self, resource: NodeFence) -> bool:
        return resource.status.watchdog is not None

    def attempt(self, fence: FenceContext, node: Node) -> Attempt:
        ctx, record, state = fence.ctx, fence.status.watchdog, fence.progress.part(_State)
        lease = ctx.cache.agent_lease(fence.name)
        agent = AgentLease.parse(lease) if lease else None
        if fence.spec.source == "Retirement":
            return _stalled("NoDevice", "If the machine no longer exists, no device can prove it off.")
        if record and record.void:
            return _stalled("ProofVoid", "It outlived its watchdog's deadline once, so only a new boot is proof.")
        if (problem := readiness.watchdog_problem(agent, fence.spec.boot_id)) or lease is None or agent is None:
            return _stalled("NoWatchdog", f"Its watchdog is not armed: {problem}.")
        revoked = agent.revoked_boot == fence.spec.boot_id
        if not revoked and (blocked := limits.may_cut(ctx, node, fence.resource)):
            return _stalled(*blocked.why, blocked.result)
        if record is None or record.lease_uid != lease.uid:
            message, record = f"{fence.name} is being fenced by its watchdog.", WatchdogRecord(lease.uid)
            read = ctx.read_lately(Node, fence.name)
            return Attempt(
                Result(read or fence.act(self, "Revoking", message, watchdog=record, all_levels_failed=False))
            )
        if fence.eviction_tainted and revoked:
            return _await_deadline(fence, state, lease, agent)
        state.acknowledged = None
        if not fence.eviction_tainted:
            state.began = state.began or ctx.now
            obstacle, again = marks.obstacle(ctx, fence.name)
            result = Result(eviction.taint(fence, state.began), again)
            why = f"Its watchdog is not used until the Node has its NoExecute taint. {obstacle}"
            return _stalled("ApiError", why, result) if obstacle else Attempt(result)
        news = Announce((fence.resource, node), "Revoked", f"The agent's Lease of {fence.name} is revoked.")
        return Attempt(Result(Update(agent_lease.revoke(lease, fence.spec.boot_id), news=news)))

    def attempt_after_boot(self, fence: FenceContext) -> Attempt | None:
        if not fence.eviction_tainted or eviction.new_boot_is_lost(fence)[0]:
            return None
        return Attempt(proof=fence.proof("NewBoot", f"{fence.name} is on a new boot, so the fenced one has ended."))

    def void(self, fence: FenceContext, proof: Proof, why: str) -> Step:
        record, outlived = fence.status.watchdog, proof.kind == "WatchdogDeadline"
        return fence.void(why, watchdog=replace(record, void=True) if record and outlived else record)

    def clean_up(self, ctx: ReconcileContext, node: Node) -> Step | None:
        """A new boot's agent waits for this. The revocation of a boot that may still run is never cleared."""
        lease = ctx.cache.agent_lease(node.name)
        if lease is None or (lease.metadata.annotations.get(keys.REVOKED_BOOT) or node.boot_id) == node.boot_id:
            return None
        return ctx.read_lately(Node, node.name) or Update(agent_lease.clear_revocation(lease))


def armed(ctx: ReconcileContext, node: Node) -> bool:
    lease = ctx.cache.agent_lease(node.name)
    return lease is not None and not readiness.watchdog_problem(AgentLease.parse(lease), node.boot_id)


def note_acknowledgement(ctx: ReconcileContext, event: Acknowledged) -> bool:
    """Returns whether a fence is waiting for it."""
    fence = ctx.cache.active_fence(event.node)
    if progress := fence and ctx.memory.progress.get(fence.uid):
        progress.part(_State).acks.setdefault((event.lease_uid, event.boot_id, event.witness), event.vouched)
    return progress is not None


def _stalled(reason: str, message: str, result: Result = NOTHING) -> Attempt:
    return Attempt(result, failure=WaitReason(reason, message), stalled=True)


def _await_deadline(fence: FenceContext, state: _State, lease: Lease, agent: AgentLease) -> Attempt:
    ctx, wait = fence.ctx, spoken(agent.wait())
    acks = {name: at for (uid, boot, name), at in state.acks.items() if (uid, boot) == (lease.uid, fence.spec.boot_id)}
    if state.acknowledged is None or state.acknowledged[0] != lease.uid:
        if not agent.enough(acks.keys()):
            return _collect(fence, state, agent, set(acks))
        state.acknowledged = (lease.uid, ctx.now)
    acknowledged = state.acknowledged[1]
    last_leave = max(suspension.in_force_since(ctx, fence.name), _last_vouch(agent, acks))
    overlaps = last_leave < acknowledged and not state.ever_doubted
    start = last_leave if overlaps else acknowledged
    deadline = max(start + agent.wait(), acknowledged + eviction.time_to_report(acknowledged - start))
    if ctx.now < deadline:
        when = f"{wait} after {'its witnesses acknowledged ' if agent.witnesses else ''}the revocation"
        when = f"at least {wait} after its agent {SINCE_LAST_LEAVE}" if overlaps else when
        why = f"It is being fenced by its watchdog, whose deadline is at {ctx.stamp(deadline)}, {when}."
        return Attempt(Result(At(deadline)), waiting=WaitReason("AwaitingWatchdog", why))
    look = state.looked = max(state.looked, deadline)
    if state.doubted and ctx.now >= look + LOOK_AGAIN:
        look = state.looked = ctx.now
    found = _uninstalled(ctx, lease, agent, look) or ctx.read_since(Lease, lease.key, look)
    if isinstance(found, str):
        state.doubted = state.ever_doubted = True
        why = f"{found}, so the agent may have disarmed, and its deadline is no proof."
        return _stalled("AgentRemoved", why, Result(At(look + LOOK_AGAIN)))
    if found is None and state.doubted:
        # It may have disarmed meanwhile. If so it told its witnesses, who then acknowledge nothing more.
        state.acks, state.acknowledged, state.doubted = {}, None, False
        return _await_deadline(fence, state, lease, agent)
    # A read that finds a newer Lease or Node than the one judged above has this task decided again from the top.
    if read := found or ctx.read_since(Node, fence.name, look):
        return Attempt(Result(read))
    event = SINCE_LAST_LEAVE if overlaps else "was revoked"
    passed = f"The watchdog's deadline has passed: {wait} have gone by since the agent of {fence.name} {event}."
    return Attempt(proof=fence.proof("WatchdogDeadline", passed))


def _last_vouch(agent: AgentLease, acks: dict[str, float]) -> float:
    """No half of the witnesses has vouched after this instant. Enough acknowledgements show it, so take the oldest."""
    oldest = sorted(acks, key=acks.__getitem__)
    needed = (name for count, name in enumerate(oldest, 1) if agent.enough(set(oldest[:count])))
    return next((acks[name] for name in needed), math.inf)


def _collect(fence: FenceContext, state: _State, agent: AgentLease, acks: set[str]) -> Attempt:
    now, missing, ask = fence.ctx.now, tuple(witness for witness in agent.witnesses if witness not in acks), None
    if now >= state.collected + COLLECT_EVERY:
        state.collected, ask = now, Collect(fence.name, agent.uid, fence.spec.boot_id, missing)
    state.began = state.began or now
    result = Result(ask, At(state.collected + COLLECT_EVERY))
    why = f"Too few witnesses have acknowledged that its agent is revoked. No answer from: {', '.join(missing)}."
    return Attempt(result) if now < state.began + LOOK_AGAIN else _stalled("AwaitingWitnesses", why, result)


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
        for subject in binding.subjects
        if (subject.kind, subject.name, subject.namespace or namespace) == account and not binding.deleting
    ]
    if not made:
        return f"The role binding of the agent's account {report.service_account} is gone"
    # An uninstall deletes the pod. Without one, a binding that was made again is all that it leaves behind.
    if not report.pod and min(made) > (lease.metadata.creation_timestamp or ""):
        return "The agent names no pod, and its role binding is newer than its Lease"
    return None
