"""Telling each agent, in its Lease, whether to arm, with which time-outs, and who its witnesses are.

No proof rests on an assignment: a fence goes by what the agent has reported. What matters here is that no change resets
a node, so an agent keeps the address and keys of everybody who may still be asking it.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from fencing.api import agent_lease, keys
from fencing.api.agent_lease import MAX_PEERS, AgentLease, Assignment, Peer
from fencing.api.durations import seconds
from fencing.api.objects import Lease, Node
from fencing.api.policy import FencingPolicy
from fencing.controller.core.agents import grouping
from fencing.controller.core.agents.roster import Entry, Roster
from fencing.controller.core.policy import lock
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext, Reconciler, every_node, its_name
from fencing.controller.core.runtime.memory import NEVER, NodeHealth
from fencing.controller.core.runtime.steps import Delete, Step, Update

STOPPED_FOR = 120.0  # long enough for an upgrade
AWAY_FOR = 600.0  # long enough for a reboot
LINGER = 60.0  # long enough for an agent to learn that its new list of witnesses was stored
_LOOK_AGAIN = 5.0


def lease_of(ctx: ReconcileContext, node_name: str) -> Lease | None:
    return ctx.cache.leases.get(f"{ctx.settings.namespace}/{agent_lease.lease_name(node_name)}")


def enrol(ctx: ReconcileContext, name: str) -> Step | None:
    """Keeps the roster in step with one agent's Lease and Node."""
    roster, lease, health = ctx.memory.part(Roster), lease_of(ctx, name), ctx.memory.health.get(name)
    entry = roster.entries.get(name)
    if (entry and entry.lease.resource_version) != (lease and lease.metadata.resource_version):
        entry = _note(ctx, roster, name, AgentLease.parse(lease) if lease else None)
    if entry is None or lease is None:
        return None
    ctx.wake("assignment", name)
    wish = None
    if health and entry.peer and not entry.lease.deleting and not _is_away(ctx, entry):
        spec = health.policy.spec
        wish = spec.self_fence.witnesses + 1, ctx.cache.nodes[name].metadata.labels.get(keys.ZONE, "")
    if wish != entry.wish or entry.members is None:
        entry.wish = wish
        ctx.wake("groups", "")
    if health:
        entry.orphaned, entry.machine_silent = None, seconds(health.policy.spec.triggers.machine_silent)
        return None
    if entry.orphaned is None or ctx.cache.active_fence(name):
        entry.orphaned = ctx.now
    return Delete(lease) if ctx.after(entry.orphaned + AWAY_FOR) and not lease.deleting else None


def _note(ctx: ReconcileContext, roster: Roster, name: str, lease: AgentLease | None) -> Entry | None:
    entry = roster.entries.get(name)
    asked, peer, report = (entry.asks, entry.peer, entry.lease.report) if entry else (set(), None, None)
    if lease is None:
        del roster.entries[name]
        entry = None
        ctx.wake("groups", "")
    elif entry is None:
        # One that an earlier leader found to be away stays so until we hear from it.
        group = lease.assignment.group if lease.assignment else ""
        alive = NEVER if lease.assignment and not group else ctx.now
        entry = roster.entries[name] = Entry(lease, ctx.now, alive, group=group)
        ctx.wake("keys", "")
    else:
        entry.lease = lease
        if lease.report != report:
            entry.reported = entry.alive = ctx.now
    if (lease and lease.report) != report:
        roster.changed[name] = None
    asks = entry.asks if entry else set()
    roster.link(name, asked, asks)
    affected = asked ^ asks
    if peer != (entry and entry.peer):
        roster.edition += 1
        affected |= asks | roster.asked_by.get(name, set()) | set(_stored_peers(entry) if entry else ())
    for other in sorted(affected):
        ctx.wake("assignment", other)
    return entry


def _is_away(ctx: ReconcileContext, entry: Entry) -> bool:
    """A member that never answers costs its group a witness, so after a while another takes its seat."""
    if entry.lease.report.stopped:
        return not entry.group or ctx.after(entry.reported + STOPPED_FOR)
    if not ctx.after(max(entry.alive, ctx.heartbeats(entry.lease.node).seen) + AWAY_FOR):
        return False
    ctx.after(ctx.now + _LOOK_AGAIN)
    return True


def regroup(ctx: ReconcileContext, _: str) -> None:
    roster = ctx.memory.part(Roster)
    # A plan costs time for every agent, so a large cluster's changes are gathered.
    if not ctx.after(roster.planned + len(roster.entries) / 1000):
        return
    roster.planned = ctx.now
    seats = {name: grouping.Seat(*entry.wish, entry.group) for name, entry in roster.entries.items() if entry.wish}
    places = {name: (group, members) for group, members in grouping.plan(seats).items() for name in members}
    for name, entry in roster.entries.items():
        # One that is away keeps its witnesses: if it does run, it is still armed, and they can still revoke it.
        stored = entry.lease.assignment.members if entry.lease.assignment else ()
        group, everybody = places.get(name, ("", stored))
        members = tuple(member for member in everybody if member != name)
        if (group, members) != (entry.group, entry.members):
            entry.group, entry.members = group, members
            ctx.wake("assignment", name)


def assign(ctx: ReconcileContext, name: str) -> Step | None:
    roster, lease, health = ctx.memory.part(Roster), lease_of(ctx, name), ctx.memory.health.get(name)
    entry = roster.entries.get(name)
    if lease is None or entry is None or entry.members is None or roster.ring is None or lease.deleting:
        return None
    wanted = Assignment(
        hold=_hold(ctx, name, health, len(entry.members)) if health else f"there is no Node {name}",
        machine_silent=entry.machine_silent,
        group=entry.group,
        members=entry.members,
        peers=_peers(ctx, roster, entry),
        controller_keys=roster.ring.published,
    )
    if health:
        asked = health.policy.spec.self_fence
        wanted = replace(
            wanted,
            isolation_timeout=seconds(asked.isolation_timeout),
            watchdog_timeout=seconds(asked.watchdog_timeout),
            vouching=asked.witnesses > 0,
        )
    if wanted == entry.lease.assignment:
        return None
    roster.changed[name] = None
    return Update(agent_lease.assign(lease, wanted))


def _hold(ctx: ReconcileContext, name: str, health: NodeHealth, members: int) -> str:
    """Why the agent must not arm. A node's own reset is an automatic fence, so what bars those bars arming."""
    node, policy = ctx.cache.nodes[name], health.policy
    if not policy.name:
        return "no FencingPolicy selects its node"
    if not policy.spec.self_fence.enabled:
        return f"policy {policy.name} has selfFence.enabled: false"
    if policy.spec.dry_run:
        return f"policy {policy.name} is a dry run"
    if node.excluded:
        return "its node's label excludes it from automatic fencing"
    # NodeHealthCheck takes medik8s's lease before it asks for a fence, and that fence may need the watchdog.
    if node.holds(keys.MAINTENANCE_IN_PROGRESS) or lock.held_by_another(ctx, name, honour_medik8s=False):
        return "its node is in maintenance"
    if policy.spec.self_fence.witnesses and members + 1 < grouping.SMALLEST:
        return "there are fewer than three agents. With selfFence.witnesses: 0 it would arm all the same"
    return ""


def _stored_peers(entry: Entry) -> dict[str, Peer]:
    return {peer.name: peer for peer in entry.lease.assignment.peers} if entry.lease.assignment else {}


def _peers(ctx: ReconcileContext, roster: Roster, entry: Entry) -> tuple[Peer, ...]:
    stored = _stored_peers(entry)
    own = sorted({*(entry.members or ()), *entry.asks})
    needed = own + sorted(roster.asked_by.get(entry.lease.node, set()).difference(own))
    surplus = sorted(stored.keys() - set(needed))
    entry.surplus = {name: entry.surplus.get(name, ctx.now) for name in surplus}
    if surplus and not ctx.after(max(entry.surplus.values()) + LINGER):
        needed += surplus
    found = ((other.peer if (other := roster.entries.get(name)) else None) or stored.get(name) for name in needed)
    return tuple(sorted([peer for peer in found if peer][:MAX_PEERS], key=lambda peer: peer.name))


def node_of_lease(cache: ClusterCache, old: Lease | None, new: Lease | None) -> Iterable[str]:
    """For an agent's Lease, or a maintenance lease."""
    lease = new or old
    if lease and lease.metadata.namespace == cache.namespace and (name := agent_lease.node_of(lease.name)):
        return (name,)
    return lock.node_it_locks(cache, old, new)


ROSTER = Reconciler("roster", enrol, {Lease: node_of_lease, Node: its_name, FencingPolicy: every_node})
GROUPS = Reconciler("groups", regroup, {})
ASSIGNMENTS = Reconciler("assignment", assign, {})
