"""The planned work of one node, in order: the lease, the marks, the hooks, the drain, and what follows that.

Every mark is derived afresh from what is stored, so a new leader resumes anywhere, and a NodeMaintenance needs no
finalizer. An eviction, a power-off or a deletion waits until the status that allows it is stored by compare-and-swap.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.changes import pods_on
from fencing.api.device import FenceDevice
from fencing.api.lifecycle import DrainRecord, NodeLifecycle
from fencing.api.maintenance import NodeMaintenance, NodeProgress
from fencing.api.objects import Lease, Node
from fencing.api.policy import FencingPolicy
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.methods.method import Method
from fencing.controller.core.planned import draining, drill, lifecycles, marking, retirement, then
from fencing.controller.core.planned.change import Next, Sightings
from fencing.controller.core.planned.draining import Drain
from fencing.controller.core.planned.reports import DrainReports, Report
from fencing.controller.core.policy import incidents, intent, lock, marks
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.reconciler import (
    Reconciler,
    Watches,
    every_node,
    nodes_it_serves,
)
from fencing.controller.core.runtime.result import At, RestartWaits, Result, Wake, Watch
from fencing.controller.core.runtime.steps import Announce, Step, UpdateStatus

_WARNINGS = ("ApiError", "DisruptionBudget", "EvictionRefused", "Finalizer", "NodeSilent", "Terminating")
_WARNINGS_OF_POWER = ("CuttingPower", "Failed", "FellBack", "NoDevice", "NotBack", "NotStopped", "StartedAgain")


class Work(NamedTuple):
    """What is asked of one node. The lists narrow: not Complete, then holding it now, then draining it."""

    node: Node
    life: NodeLifecycle
    planned: list[NodeMaintenance]
    under_way: list[NodeMaintenance]
    draining: list[NodeMaintenance]
    methods: Sequence[Method]

    @property
    def retiring(self) -> bool:
        return bool(self.life.spec.retire)

    @property
    def cordons(self) -> bool:
        change = self.life.status.power
        return bool(self.under_way) or (change is not None and change.active)

    @property
    def drains(self) -> bool:
        return bool(self.draining) or self.life.drains


def reconcile(methods: Sequence[Method], ctx: ReconcileContext, name: str) -> Result:
    node, shared = ctx.cache.nodes.get(name), ctx.memory.part(DrainReports)
    life, urgent = intent.lifecycle_of(ctx, node) if node else None, node is None or intent.urgent(ctx, node)
    if node is None or life is None:
        incidents.forget(ctx, name)
        shared.reports.pop(name, None)
        shared.drains.pop(name, None)
        ctx.memory.drained_with.pop(name, None)
        ctx.memory.part(Sightings).by_node.pop(name, None)
        return Result(lifecycles.provide(ctx, name, node), urgent=urgent)
    planned = sorted(ctx.cache.maintenances_of(node), key=lambda each: each.name)
    under_way = [each for each in planned if each.holds(name)]
    work = Work(node, life, planned, under_way, [each for each in under_way if each.stage == "Drain"], methods)
    if not work.drains:
        shared.drains.pop(name, None)
        ctx.memory.drained_with.pop(name, None)
    # A node that is still starting as its maintenance ends gets the policy's whole wait.
    restart = RestartWaits(name) if not work.cordons and node.holds(keys.MAINTENANCE_IN_PROGRESS) else None
    guarded = work.retiring or bool(life.spec.lifecycle_hooks.all)
    wanted = (
        retirement.start_if_deleted(ctx, node, life)
        or lifecycles.keep_finalizer(life, wanted=guarded)
        or _lock(ctx, work)
    )
    return Result(wanted, restart, Watch(pods_on(name)) if work.drains else None, urgent=urgent)


def _lock(ctx: ReconcileContext, work: Work) -> Result:
    """Without the maintenance lease, the work only reports what it waits for."""
    name, needed = work.node.name, work.cordons or work.retiring
    if needed and (blocked := lock.held_by_another(ctx, name)):
        return Result(blocked.result, _act(ctx, work, blocked.why))
    if needed and not lock.ours(ctx, name):
        return Result(At(ctx.now + 1.0), _act(ctx, work, why) if (why := lock.refusal(ctx, name)) else None)
    return _act(ctx, work, None)


@upholds("planned: lease")
def _act(ctx: ReconcileContext, work: Work, hold: WaitReason | None) -> Result:
    node, life = work.node, work.life
    reached = life.status.drain.reached if life.status.drain and work.drains else ()
    no_daemon_sets = any(entry.pod_type == "DaemonSet" for entry in reached)
    step = marking.apply(node, marking.Marks(work.cordons, work.retiring, no_daemon_sets), may_add=not hold)
    refusal = ctx.keeps_failing(("planned", node.name), step)
    if step and not refusal:
        return Result(step)
    hold = hold or refusal
    drain = None
    if work.drains:
        drain = draining.assess(ctx, node, life, work.draining, hold)
        if drain is None:
            return Result(step)
    said, last_step = _next_stage(ctx, work, hold, drain)
    power = Next(life.status.power, None)
    if not hold:
        drained = drain is not None and drain.progress.drained
        power = then.advance(ctx, node, life, work.draining, drained=drained and life.holds(keys.DRAINED))
        said = power.said or (_as_stored(life) if _is_changing(life) and (drained or not drain) else said)
    # A retirement goes on once the machine is as planned work leaves it.
    last_step = power.result if _is_changing(life) else Result(power.result, last_step)
    in_maintenance = work.cordons and (not hold or node.holds(keys.MAINTENANCE_IN_PROGRESS))
    stored = _store(ctx, work, said, drain, in_maintenance, power)
    # The NodeLifecycle is first, since it is what keeps a fence away from a node that the others show as drained.
    written = stored or marks.set_conditions(ctx, node, _conditions(work, bool(hold), drain, in_maintenance))
    reported = None if written else _report(ctx, work, said, drain, cordoned=in_maintenance and not hold)
    finalizer = None if said.reason in ("Deleting", "AwaitingDeletion") else retirement.keep_finalizer(ctx, node, life)
    return Result(written, step, last_step, drain and drain.result, finalizer, reported)


def _is_changing(life: NodeLifecycle) -> bool:
    return life.status.power is not None and life.status.power.active


def _as_stored(life: NodeLifecycle) -> WaitReason:
    return WaitReason(life.status.reason, life.status.message)


@upholds("planned: hooks")
def _next_stage(
    ctx: ReconcileContext, work: Work, hold: WaitReason | None, drain: Drain | None
) -> tuple[WaitReason, Result | None]:
    """What the work is doing or waiting for, and the step of a retirement that has nothing left to wait for."""
    name, hooks = work.node.name, work.life.spec.lifecycle_hooks
    if hold:
        return hold, None
    if work.retiring and (held := lifecycles.held_by_hooks("preDrain", hooks.pre_drain)):
        return held, None
    if drain and not (work.retiring and drain.progress.drained):
        return WaitReason(drain.progress.reason, drain.progress.message), None
    if work.retiring:
        held = lifecycles.held_by_hooks("preTerminate", hooks.pre_terminate)
        return (held, None) if held else retirement.last_step(ctx, work.node, work.life, work.methods)
    if work.under_way:
        return WaitReason("Cordoned", f"{name} is cordoned for {_names(work.under_way)}."), None
    if coming := _still_to_come(work):
        return WaitReason("Planned", f"{_names(coming)} will take {name}."), None
    return WaitReason("", ""), None


def _still_to_come(work: Work) -> list[NodeMaintenance]:
    name = work.node.name
    return [
        each for each in work.planned if each in work.under_way or not (each.is_done_with(name) or each.place_of(name))
    ]


def _names(maintenances: list[NodeMaintenance]) -> str:
    return "NodeMaintenance " + ", ".join(each.name for each in maintenances[:5])


def _store(
    ctx: ReconcileContext, work: Work, said: WaitReason, drain: Drain | None, cordoned: bool, power: Next
) -> Step | None:
    node, life, old = work.node, work.life, work.life.status
    record, drained = None, (False, "NotRequested", "")
    if drain:
        record = DrainRecord(old.drain.began if old.drain else ctx.stamp(ctx.now), drain.reached, drain.returning)
        drained = (drain.progress.drained, drain.progress.reason, drain.progress.message)
    elif work.retiring:
        drained = (False, *said)
    status = replace(
        lifecycles.status_of(ctx, node, life, cordoned, lifecycles.fenceable(ctx, node, work.methods), drained),
        reason=said.reason,
        message=said.message,
        drain=record,
        power=power.change,
        drills=drill.with_results(ctx, node, old.drills, power.drilled),
        retiring_since=(old.retiring_since or ctx.stamp(ctx.now)) if work.retiring else None,
    )
    status = incidents.added_to(ctx, node, life, status)
    if status == old:
        return None
    # Our copy of the Node may be older than the boot that an earlier leader stored.
    if incidents.rebooted(node, life) and (read := ctx.read_lately(Node, node.name)):
        return read
    news = None
    if said.reason != old.reason or (said.reason == "HookPresent" and said.message != old.message):
        reason, message = said if said.reason else ("Resumed", f"{node.name} has no planned work any more.")
        news = Announce((node,), reason, message, warning=reason in _WARNINGS + _WARNINGS_OF_POWER)
    return UpdateStatus(replace(life, status=status), news=news)


def _conditions(work: Work, held: bool, drain: Drain | None, cordoned: bool) -> dict[str, WaitReason | None]:
    drained = drain is not None and drain.progress.drained
    purpose = f"For {_names(work.draining) if work.draining else 'its retirement'}."
    coming = _still_to_come(work)
    see = f"See {_names(work.under_way)}." if work.under_way else "Its maintenance has ended, and it is not back yet."
    return {
        keys.MAINTENANCE_PLANNED: WaitReason("Declared", f"See {_names(coming)}.") if coming else None,
        keys.MAINTENANCE_IN_PROGRESS: WaitReason("Cordoned", see) if cordoned else None,
        keys.DRAIN_IN_PROGRESS: WaitReason("Draining", purpose) if drain and not (drained or held) else None,
        keys.DRAINED: WaitReason("Drained", purpose) if drained else None,
    }


def _report(ctx: ReconcileContext, work: Work, said: WaitReason, drain: Drain | None, cordoned: bool) -> Result | None:
    reports, name = ctx.memory.part(DrainReports).reports, work.node.name
    if not work.planned:
        reports.pop(name, None)
        return None
    generations = {each.uid: each.metadata.generation for each in work.planned}
    progress = replace(drain.progress if drain else NodeProgress(name, *said), cordoned=cordoned)
    if any(each.rolls for each in work.under_way):
        progress = replace(progress, reason=said.reason, message=said.message)
    report = Report(progress, generations, drain.turns if drain else {})
    changed, reports[name] = reports.get(name) != report, report
    return Result(*(Wake("maintenance", each.name) for each in work.planned)) if changed else None


def _nodes_of_device(cache: ClusterCache, old: FenceDevice | None, new: FenceDevice | None) -> Iterable[str]:
    checked = old and new and old.spec == new.spec and old.status != new.status
    return nodes_it_serves(cache, None if checked else old, new)


def reconciler(methods: Sequence[Method]) -> Reconciler:
    others: Watches = {Lease: lock.node_of_lease, FenceDevice: _nodes_of_device, FencingPolicy: every_node}
    return Reconciler("planned", partial(reconcile, methods), intent.NODE_WORK | others)
