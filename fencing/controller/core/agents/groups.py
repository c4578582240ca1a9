"""Telling each agent, in its Lease, whether to arm, with which time-outs, and who its witnesses are.

No proof rests on an assignment: a fence goes by what the agent has reported. What matters here is that no change resets
a node, so an agent keeps the address and keys of everybody who may still be asking it.
"""

from msgspec.structs import replace

from fencing.api import agent_lease, keys, waits
from fencing.api.agent_lease import MAX_PEERS, AgentLease, Assignment, Peer
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node
from fencing.api.policy import FencingPolicy
from fencing.controller.core.agents import grouping
from fencing.controller.core.agents.roster import Entry, Roster
from fencing.controller.core.policy import intent, lock, pause
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import NEVER
from fencing.controller.core.runtime.reconciler import Reconciler, every_node, its_name, its_node
from fencing.controller.core.runtime.result import NOTHING, At, Result, Wake
from fencing.controller.core.runtime.steps import Delete, Update

STOPPED_FOR = 120.0  # long enough for an upgrade
AWAY_FOR = 600.0  # long enough for a reboot
LINGER = 60.0  # long enough for an agent to learn that its new list of witnesses was stored
_LOOK_AGAIN = 5.0


def enrol(ctx: ReconcileContext, name: str) -> Result:
    """Keeps the roster in step with one agent's Lease and Node."""
    roster, lease, health = ctx.memory.observed.part(Roster), ctx.cache.agent_lease(name), ctx.memory.health.get(name)
    entry, result = roster.entries.get(name), NOTHING
    if (entry and entry.lease.resource_version) != (lease and lease.metadata.resource_version):
        result = _note(ctx, roster, name, AgentLease.parse(lease) if lease else None)
    if lease is None or (entry := roster.entries.get(name)) is None:
        return result
    if entry.term != ctx.memory.term:
        # Another leader may have planned since, so we start from what is stored.
        entry.term, entry.members, result = ctx.memory.term, None, Result(result, Wake("keys", ""))
        entry.group = entry.lease.assignment.group if entry.lease.assignment else ""
    result, seat = Result(result, Wake("assignment", name)), None
    if health and entry.peer and not entry.lease.deleting:
        # A member that never answers costs its group a witness, so after a while another takes its seat.
        stopped, away = entry.lease.report.stopped, max(entry.alive, ctx.heartbeats(name).seen) + AWAY_FOR
        away = (entry.reported + STOPPED_FOR if entry.group else ctx.now) if stopped else away
        result = Result(result, At(away if stopped or ctx.now < away else ctx.now + _LOOK_AGAIN))
        if ctx.now < away:
            seat = health.policy.spec.self_fence.witnesses + 1, ctx.cache.nodes[name].metadata.labels.get(keys.ZONE, "")
    if seat != entry.seat or entry.members is None:
        entry.seat, result = seat, Result(result, Wake("groups", ""))
    if health:
        entry.orphaned, entry.machine_silent = None, seconds(health.policy.spec.triggers.machine_silent)
        return result
    if entry.orphaned is None or ctx.cache.active_fence(name):
        entry.orphaned = ctx.now
    due = entry.orphaned + AWAY_FOR
    return Result(result, Delete(lease) if ctx.now >= due and not lease.deleting else At(due))


def _note(ctx: ReconcileContext, roster: Roster, name: str, lease: AgentLease | None) -> Result:
    entry, wake = roster.entries.get(name), None
    asked, peer, report = (entry.asks, entry.peer, entry.lease.report) if entry else (set(), None, None)
    assigned = entry and entry.lease.assignment
    if lease is None:
        del roster.entries[name]
        entry, wake = None, Wake("groups", "")
    elif entry is None:
        # One that an earlier leader found to be away stays so until we hear from it.
        group = lease.assignment.group if lease.assignment else ""
        alive = NEVER if lease.assignment and not group else ctx.now
        entry = roster.entries[name] = Entry(lease, ctx.now, alive, group=group)
        wake = Wake("keys", "")
    else:
        entry.lease = lease
        if lease.report != report:
            entry.reported = entry.alive = ctx.now
    if (lease and (lease.report, lease.assignment)) != (report, assigned):
        roster.changed[name] = None
    asks = entry.asks if entry else set()
    roster.link(name, asked, asks)
    affected = asked ^ asks
    if peer != (entry and entry.peer):
        roster.edition += 1
        affected |= asks | roster.asked_by.get(name, set()) | set(_stored_peers(entry) if entry else ())
    crashed = (Wake("fence", other) for other in (lease.report.crash_notices if lease else ()))
    return Result(wake, *crashed, *(Wake("assignment", other) for other in sorted(affected)))


def regroup(ctx: ReconcileContext, _: str) -> Result:
    roster = ctx.memory.observed.part(Roster)
    # A plan costs time for every agent, so a large cluster's changes are gathered.
    if ctx.now < (due := roster.planned + len(roster.entries) / 1000):
        return Result(At(due))
    roster.planned, moved = ctx.now, []
    seats = {name: grouping.Seat(*entry.seat, entry.group) for name, entry in roster.entries.items() if entry.seat}
    places = {name: (group, members) for group, members in grouping.plan(seats).items() for name in members}
    for name, entry in roster.entries.items():
        # One that is away keeps its witnesses: if it does run, it is still armed, and they can still revoke it.
        stored = entry.lease.assignment.members if entry.lease.assignment else ()
        group, everybody = places.get(name, ("", stored))
        members = tuple(member for member in everybody if member != name)
        if (group, members) != (entry.group, entry.members):
            entry.group, entry.members = group, members
            moved.append(Wake("assignment", name))
    return Result(*moved)


def assign(ctx: ReconcileContext, name: str) -> Result:
    roster, lease, health = ctx.memory.observed.part(Roster), ctx.cache.agent_lease(name), ctx.memory.health.get(name)
    entry = roster.entries.get(name)
    if lease is None or entry is None or entry.members is None or roster.ring is None or lease.deleting:
        return NOTHING
    # NodeHealthCheck takes medik8s's lease before it asks for a fence, and that fence may need the watchdog.
    locked, (peers, recheck) = lock.held_by_another(ctx, name, honour_medik8s=False), _peers(ctx, roster, entry)
    wanted = Assignment(
        hold=_why_not_arm(ctx.cache.nodes[name], health.policy, entry, bool(locked) or _maintained(ctx, name))
        or pause.holds_agent(ctx, name)
        if health
        else f"there is no Node {name}",
        machine_silent=entry.machine_silent,
        group=entry.group,
        members=entry.members,
        peers=peers,
        controller_keys=roster.ring.published,
    )
    if health:
        asked = health.policy.spec.self_fence
        wanted = replace(
            wanted,
            isolation_timeout=seconds(asked.isolation_timeout),
            watchdog_timeout=seconds(asked.watchdog_timeout),
            vouching=asked.witnesses > 0,
            dump_within=seconds(dump.dump_within) if (dump := health.policy.spec.crash_dump) else 0.0,
        )
    changed = wanted != entry.lease.assignment
    return Result(Update(agent_lease.assign(lease, wanted)) if changed else None, recheck, locked and locked.result)


def _maintained(ctx: ReconcileContext, name: str) -> bool:
    node = ctx.cache.nodes[name]
    return node.holds(keys.MAINTENANCE_IN_PROGRESS) and not intent.drills_watchdog(ctx, node)


def _why_not_arm(node: Node, policy: FencingPolicy, entry: Entry, maintained: bool) -> str:
    """A reset by the node's own watchdog is an automatic fence, so whatever rules those out rules arming out."""
    if policy.name and not policy.spec.self_fence.enabled:
        return f"policy {policy.name} has selfFence.enabled: false"
    if manual := waits.only_on_request(node, policy):
        return manual.message
    if maintained:
        return "its node is in maintenance"
    if policy.spec.self_fence.witnesses and len(entry.members or ()) + 1 < grouping.SMALLEST:
        return "there are fewer than three agents. With selfFence.witnesses: 0 it would arm all the same"
    return ""


def _stored_peers(entry: Entry) -> dict[str, Peer]:
    return {peer.name: peer for peer in entry.lease.assignment.peers} if entry.lease.assignment else {}


def _peers(ctx: ReconcileContext, roster: Roster, entry: Entry) -> tuple[tuple[Peer, ...], At]:
    stored = _stored_peers(entry)
    own = sorted({*(entry.members or ()), *entry.asks})
    needed = own + sorted(roster.asked_by.get(entry.lease.node, set()).difference(own))
    surplus = sorted(stored.keys() - set(needed))
    entry.surplus = {name: entry.surplus.get(name, ctx.now) for name in surplus}
    if ctx.now < (kept_until := max(entry.surplus.values(), default=NEVER) + LINGER):
        needed += surplus
    found = ((other.peer if (other := roster.entries.get(name)) else None) or stored.get(name) for name in needed)
    return tuple(sorted([peer for peer in found if peer][:MAX_PEERS], key=lambda peer: peer.name)), At(kept_until)


ROSTER = Reconciler(
    "roster", enrol, {Lease: lock.node_of_lease, Node: its_name, FencingPolicy: every_node}, observes=True
)
GROUPS = Reconciler("groups", regroup, {})
ASSIGNMENTS = Reconciler("assignment", assign, {NodeMaintenance: intent.nodes_it_selects, NodeFence: its_node})
