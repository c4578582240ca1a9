"""One NodeMaintenance across its nodes: how far its plan has come on all of them, and its status."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from fencing.api import drain, keys
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NODES_KEPT, MaintenanceStatus, NodeMaintenance, NodeProgress, Roll, name_hash
from fencing.api.objects import Node
from fencing.api.schema import with_conditions
from fencing.controller.core.planned import roll
from fencing.controller.core.planned.reports import DrainReports, Report, front_moved
from fencing.controller.core.policy import intent
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.memory import NEVER
from fencing.controller.core.runtime.reconciler import Reconciler, its_name
from fencing.controller.core.runtime.result import NOTHING, At, Notify, Result
from fencing.controller.core.runtime.steps import Announce, Step, UpdateStatus

AWAIT_REPORTS = 5.0
COUNTS_EVERY = 1.0
NODES_PER_SECOND = 2000
LOOK_AGAIN = 0.5


@dataclass(slots=True)
class Pace:
    uid: str
    next_look: float = NEVER
    written: float = NEVER
    incomplete_since: float | None = None


@dataclass
class Paces:
    by_name: dict[str, Pace] = field(default_factory=dict)


def reconcile(ctx: ReconcileContext, name: str) -> Result:
    maintenance, paces = ctx.cache.all(NodeMaintenance).get(name), ctx.memory.part(Paces).by_name
    shared = ctx.memory.part(DrainReports)
    if name in paces and (maintenance is None or maintenance.stage == "Complete" or maintenance.uid != paces[name].uid):
        shared.fronts.pop(paces.pop(name).uid, None)
    if maintenance is None:
        return NOTHING
    if maintenance.stage == "Complete":
        return Result(_store(maintenance, _last_status(ctx, maintenance)))
    pace = paces.setdefault(name, Pace(maintenance.uid))
    # A look costs as much as there are nodes, and each of them asks for one at every change.
    if ctx.now < pace.next_look:
        return Result(At(pace.next_look))
    members = intent.members(ctx.cache, maintenance)
    names = sorted(node.name for node in members)
    pace.next_look = ctx.now + len(names) / NODES_PER_SECOND
    if maintenance.rolls and maintenance.under_way:
        return _roll_on(ctx, maintenance, members, pace)
    reports = {
        each: report
        for each in names
        if (report := shared.reports.get(each))
        and report.generations.get(maintenance.uid) == maintenance.metadata.generation
    }
    complete = len(reports) == len(names)
    moved = _move_front(ctx, maintenance, reports.values() if complete else None)
    pace.incomplete_since = None if complete else ctx.now if pace.incomplete_since is None else pace.incomplete_since
    if pace.incomplete_since is not None and ctx.now < pace.incomplete_since + AWAIT_REPORTS:
        return Result(moved, At(pace.incomplete_since + AWAIT_REPORTS))
    nodes = [
        reports[each].progress if each in reports else NodeProgress(each, "Pending", f"{each} waits for its turn.")
        for each in names
    ]
    return Result(moved, _paced(ctx, maintenance, _status(ctx, maintenance, nodes), pace))


def _paced(ctx: ReconcileContext, maintenance: NodeMaintenance, status: MaintenanceStatus, pace: Pace) -> Result:
    if status == maintenance.status:
        return NOTHING
    if _essentials(status) == _essentials(maintenance.status) and ctx.now < pace.written + COUNTS_EVERY:
        return Result(At(pace.written + COUNTS_EVERY))
    pace.written = ctx.now
    return Result(_store(maintenance, status), urgent=maintenance.under_way)


def _roll_on(ctx: ReconcileContext, maintenance: NodeMaintenance, members: list[Node], pace: Pace) -> Result:
    standing, reports = roll.advance(ctx, maintenance, members), ctx.memory.part(DrainReports).reports
    places, done = {place.name: place for place in standing.roll.places}, set(standing.roll.done)
    # What a node's turn ended with is kept, since a fallback or a hard Off must not go unseen.
    before = {each.name: each for each in maintenance.status.nodes}
    said_last = {place.name: place.message for place in (maintenance.status.roll or Roll()).places}
    nodes = []
    for name in sorted({*places, *(node.name for node in members)}):
        place, report, old = places.get(name), reports.get(name), before.get(name)
        if place and place.state != "Working":
            progress = NodeProgress(name, place.state, place.message, cordoned=True, drained=True)
        elif place and report and maintenance.holds(name) and report.progress.reason != "Planned":
            progress = report.progress
        elif place:
            progress = old if old and old.cordoned else NodeProgress(name, "Starting", f"It is the turn of {name}.")
        elif name_hash(name) in done:
            said = said_last.get(name) or (old.message if old and old.reason == "Back" else f"{name} is back.")
            progress = NodeProgress(name, "Back", said)
        else:
            progress = NodeProgress(name, "Pending", f"{name} waits for its turn.")
        nodes.append(progress)
    status = _status(ctx, maintenance, nodes, standing)
    return Result(_paced(ctx, maintenance, status, pace), At(ctx.now + LOOK_AGAIN) if standing.stuck else None)


def _last_status(ctx: ReconcileContext, maintenance: NodeMaintenance) -> MaintenanceStatus:
    """A roll keeps its record of the nodes that had their turn."""
    old = maintenance.status
    if old.roll is None:
        return _status(ctx, maintenance, [])
    ended = [(keys.DRAINED, False, "Completed", "The maintenance is over.")]
    if not old.roll.finished:
        ended.append((keys.ROLLED, False, "Ended", f"It was ended when {old.roll.back} nodes had had their turn."))
    return replace(
        old,
        observed_generation=maintenance.metadata.generation,
        drained=0,
        nodes=tuple(each for each in old.nodes if each.reason in ("Back", "Failed")),
        conditions=with_conditions(old.conditions, ended, ctx.wall),
        roll=replace(old.roll, places=()),
    )


def _move_front(ctx: ReconcileContext, maintenance: NodeMaintenance, reports: Iterable[Report] | None) -> Notify | None:
    fronts, uid = ctx.memory.part(DrainReports).fronts, maintenance.uid
    if reports is None or maintenance.stage != "Drain":
        fronts.pop(uid, None)
        return None
    front = drain.first(report.turns.get(uid) for report in reports)
    moved, fronts[uid] = uid not in fronts or fronts[uid] != front, front
    return Notify(front_moved(uid)) if moved else None


def _essentials(status: MaintenanceStatus) -> object:
    """What is worth a write at once. Counts that tick down are gathered."""
    conditions = [(each.status, each.reason) for each in status.conditions]
    turns = status.roll and (status.roll, [each.reason for each in status.nodes])
    return status.observed_generation, status.selected, conditions, all(each.cordoned for each in status.nodes), turns


def _status(
    ctx: ReconcileContext,
    maintenance: NodeMaintenance,
    nodes: list[NodeProgress],
    standing: roll.Standing | None = None,
) -> MaintenanceStatus:
    held_up_first = sorted(nodes, key=lambda each: (each.drained, not each.blockers, each.reason == "AwaitingTurn"))
    if standing:
        held_up_first.sort(key=lambda each: {"Back": 1, "Pending": 2}.get(each.reason, 0))
    selector = maintenance.spec.node_selector
    everything = bool(nodes and selector and (not selector.keys or len(nodes) == len(ctx.cache.nodes) > 1))
    everything = everything and not (maintenance.rolls and maintenance.limit(len(nodes)) < len(nodes))
    conditions = (
        *([(keys.ROLLED, standing.roll.finished, *standing.said)] if standing and nodes else []),
        (keys.DRAINED, *_drained(maintenance, held_up_first)),
        (keys.EVERY_NODE, True, "EveryNode", "It selects every node, so its pods have nowhere to go.")
        if everything
        else (keys.EVERY_NODE, False, "SomeNodes", ""),
    )
    return MaintenanceStatus(
        maintenance.metadata.generation,
        len(nodes),
        sum(each.drained for each in nodes),
        tuple(nodes if len(nodes) <= NODES_KEPT else held_up_first[:NODES_KEPT]),
        with_conditions(maintenance.status.conditions, conditions, ctx.wall),
        standing.roll if standing else None,
    )


def _drained(maintenance: NodeMaintenance, nodes: list[NodeProgress]) -> tuple[bool, str, str]:
    if maintenance.stage == "Complete":
        return False, "Completed", "The maintenance is over."
    if not nodes:
        name = maintenance.spec.node_name
        how = "nodeNames name" if maintenance.spec.node_names else "nodeSelector selects"
        return False, "NoNode", f"There is no Node {name}." if name else f"Its {how} no Node."
    if maintenance.stage != "Drain":
        return False, "NotRequested", f"Its stage is {maintenance.stage}."
    first, left = nodes[0], sum(not each.drained for each in nodes)
    if len(nodes) == 1:
        return first.drained, first.reason, first.message
    if left:
        return False, first.reason, f"{left} of {len(nodes)} nodes are not drained. {first.name}: {first.message}"
    return True, "Drained", f"All {len(nodes)} nodes are drained."


def _store(maintenance: NodeMaintenance, status: MaintenanceStatus) -> Step | None:
    if status == maintenance.status:
        return None
    held = {each.type for each in maintenance.status.conditions if each.status == "True"}
    raised = [each for each in status.conditions if each.status == "True" and each.type not in held]
    news = next((Announce((maintenance,), c.type, c.message, c.type == keys.EVERY_NODE) for c in raised[::-1]), None)
    return UpdateStatus(replace(maintenance, status=status), news=news)


def _that_gain_or_lose_it(cache: ClusterCache, old: Node | None, new: Node | None) -> Iterable[str]:
    if old and new and (old.uid, old.metadata.labels) == (new.uid, new.metadata.labels):
        return ()
    return [each.name for node in (old, new) if node for each in cache.maintenances_of(node)]


def _that_it_has_a_place_in(cache: ClusterCache, old: NodeLifecycle | None, new: NodeLifecycle | None) -> Iterable[str]:
    """A node that has left a roll's selector reports to it no more, and keeps its place until its change has ended."""
    before, after = (each.status.power if each else None for each in (old, new))
    return [each.maintenance for each in (before, after) if each] if before != after else ()


RECONCILER = Reconciler(
    "maintenance",
    reconcile,
    {NodeMaintenance: its_name, Node: _that_gain_or_lose_it, NodeLifecycle: _that_it_has_a_place_in},
)
