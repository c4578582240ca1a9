"""Finding a crash kernel's notice in the reports of the node's witnesses. `api/crash_notice.py` has its form."""

from fencing.api import crash_notice
from fencing.api.agent_lease import AgentLease
from fencing.api.durations import seconds
from fencing.api.objects import Node
from fencing.api.safety import upholds
from fencing.controller.core.runtime.context import ReconcileContext

LONGEST_SILENCE = 15.0


def has_come(ctx: ReconcileContext, node: Node) -> bool:
    health = ctx.memory.health.get(node.name)
    own = _agent(ctx, node.name) if health and health.policy.spec.crash_dump else None
    if own is None or own.assignment is None:
        return False
    witnesses = (_agent(ctx, peer.name) for peer in own.assignment.peers)
    passed_on = (each.report.crash_notices.get(node.name) for each in witnesses if each)
    return any(_is_of(own, node.boot_id, notice) for notice in passed_on if notice)


def still_stands(ctx: ReconcileContext, node: Node) -> bool:
    """For a notice that a fence has stored. A witness forgets it when it restarts, but only a live agent undoes it."""
    own = _agent(ctx, node.name)
    return own is not None and own.boot_id == node.boot_id and node.name not in ctx.memory.observed.answering


@upholds("1: the notice of this boot")
def _is_of(agent: AgentLease, boot_id: str, notice: str) -> bool:
    """A witness's word counts for nothing: only the crashed machine has what matches the digest."""
    return agent.boot_id == boot_id and agent.report.crash_digest == crash_notice.digest(notice)


def believed_at(ctx: ReconcileContext, node: Node) -> float:
    """Root can read the notice in a kernel that runs, so it counts only while the kubelet is silent too."""
    late = seconds(ctx.memory.health[node.name].policy.spec.triggers.heartbeat_late)
    return ctx.silent_since(node.name) + min(late, LONGEST_SILENCE)


def _agent(ctx: ReconcileContext, name: str) -> AgentLease | None:
    lease = ctx.cache.agent_lease(name)
    return AgentLease.parse(lease) if lease else None
