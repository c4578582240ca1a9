"""The planned work of one node, in order: the lease, the marks, the hooks, the drain, and a retirement's last step.

Every mark is derived afresh from what is stored, so a new leader resumes anywhere, and a NodeMaintenance needs no
finalizer. An eviction, a power-off or a deletion waits until the status that allows it is stored by compare-and-swap.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import DrainRecord, NodeLifecycle
from fencing.api.maintenance import NodeMaintenance, NodeProgress
from fencing.api.objects import Lease, Node
from fencing.api.policy import FencingPolicy
from fencing.controller.core.agents.groups import node_of_lease
from fencing.controller.core.planned import draining, lifecycles, marking, retirement
from fencing.controller.core.planned.draining import Drain
from fencing.controller.core.planned.reports import DrainReports, Report
from fencing.controller.core.policy import intent, lock, marks
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import (
    ReconcileContext,
    Reconciler,
    every_node,
    its_name,
    its_node,
    nodes_it_serves,
)
from fencing.controller.core.runtime.memory import WaitReason
from fencing.controller.core.runtime.steps import Announce, Step, UpdateStatus

_TAKING_LEASE = WaitReason("TakingLease", "The maintenance lease is being taken.")
_WARNINGS = ("ApiError", "DisruptionBudget", "EvictionRefused", "Finalizer", "NodeSilent", "Terminating")


class Work(NamedTuple):
    """What is asked of one node. The lists narrow: not Complete, then Cordon or Drain, then Drain."""

    node: Node
    life: NodeLifecycle
    planned: list[NodeMaintenance]
    under_way: list[NodeMaintenance]
    draining: list[NodeMaintenance]

    @property
    def retiring(self) -> bool:
        return bool(self.life.spec.retire)

    @property
    def drains_to_retire(self) -> bool:
        return self.retiring and not self.life.spec.lifecycle_hooks.pre_drain

    @property
    def drains(self) -> bool:
        return bool(self.draining) or self.drains_to_retire


def decide(ctx: ReconcileContext, name: str) -> Step | None:
    node, shared = ctx.cache.nodes.get(name), ctx.memory.part(DrainReports)
    life = intent.lifecycle_of(ctx, node) if node else None
    ctx.urgent = node is None or intent.urgent(ctx, node)
    if node is None or life is None:
        shared.reports.pop(name, None)
        shared.drains.pop(name, None)
        return lifecycles.provide(ctx, name, node)
    planned = sorted(ctx.cache.maintenances_of(node), key=lambda each: each.name)
    under_way = [each for each in planned if each.under_way]
    work = Work(node, life, planned, under_way, [each for each in under_way if each.stage == "Drain"])
    if work.drains:
        ctx.pods(name)  # the watch starts beside the first writes, and lasts through them
    else:
        shared.drains.pop(name, None)
    if not under_way and node.holds(keys.MAINTENANCE_IN_PROGRESS):
        # A node that is still starting as its maintenance ends gets the policy's whole wait.
        ctx.memory.health[name].restarted = ctx.now
    guarded = work.retiring or bool(life.spec.lifecycle_hooks.all)
    return retirement.signal(ctx, node, life) or lifecycles.keep_finalizer(life, wanted=guarded) or _act(ctx, work)


def _act(ctx: ReconcileContext, work: Work) -> Step | None:
    node, life = work.node, work.life
    hold = _lease_hold(ctx, node) if work.under_way or work.retiring else None
    if hold is _TAKING_LEASE:
        return None
    reached = life.status.drain.reached if life.status.drain and work.drains else ()
    no_daemon_sets = any(entry.pod_type == "DaemonSet" for entry in reached)
    step = marking.apply(node, marking.Marks(bool(work.under_way), work.retiring, no_daemon_sets), may_add=not hold)
    refusal = _refused(ctx, step) if step else None
    if step and not refusal:
        return step
    hold = hold or refusal
    drain = None
    if work.drains:
        drain = draining.assess(ctx, node, life, work.draining, for_retirement=work.drains_to_retire, hold=hold)
        if drain is None:
            return step
    said, last_step = _say(ctx, work, hold, drain)
    in_maintenance = bool(work.under_way) and (not hold or node.holds(keys.MAINTENANCE_IN_PROGRESS))
    stored = _store(ctx, work, said, drain, in_maintenance)
    # The NodeLifecycle is first, since it is what keeps a fence away from a node that the others show as drained.
    written = stored or marks.set_conditions(ctx, node, _conditions(work, hold, drain, in_maintenance))
    if written is None:
        _report(ctx, work, said, drain, cordoned=in_maintenance and not hold)
    finalizer = None if said.reason in ("Deleting", "AwaitingDeletion") else retirement.keep_finalizer(ctx, node, life)
    return written or step or last_step or (drain.step if drain else None) or finalizer


def _lease_hold(ctx: ReconcileContext, node: Node) -> WaitReason | None:
    if hold := lock.held_by_another(ctx, node.name):
        return hold
    return None if lock.ours(ctx, node.name) else lock.cannot_be_taken(ctx, node.name) or _TAKING_LEASE


def _refused(ctx: ReconcileContext, step: Step) -> WaitReason | None:
    """A write that the API server keeps refusing, as a webhook may, is what the work waits for."""
    failing, error = ctx.memory.trouble.get(ctx.task, (None, ""))
    return (
        WaitReason("ApiError", f"A request failed, and is being repeated: {error[:500]}")
        if failing is type(step)
        else None
    )


def _say(
    ctx: ReconcileContext, work: Work, hold: WaitReason | None, drain: Drain | None
) -> tuple[WaitReason, Step | None]:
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
        return (held, None) if held else retirement.last_step(ctx, work.node)
    if work.under_way:
        return WaitReason("Cordoned", f"{name} is cordoned for {_names(work.under_way)}."), None
    return WaitReason("Planned", f"{_names(work.planned)} will take {name}.") if work.planned else WaitReason(
        "", ""
    ), None


def _names(maintenances: list[NodeMaintenance]) -> str:
    return "NodeMaintenance " + ", ".join(each.name for each in maintenances[:5])


def _store(
    ctx: ReconcileContext, work: Work, said: WaitReason, drain: Drain | None, in_maintenance: bool
) -> Step | None:
    node, life, old = work.node, work.life, work.life.status
    record, drained = None, (False, "NotRequested", "")
    if drain:
        record = DrainRecord(old.drain.began if old.drain else ctx.stamp(ctx.now), drain.reached)
        drained = (drain.progress.drained, drain.progress.reason, drain.progress.message)
    elif work.retiring:
        drained = (False, *said)
    status = replace(
        lifecycles.standing(ctx, node, life, in_maintenance=in_maintenance, drained=drained),
        reason=said.reason,
        message=said.message,
        drain=record,
        retiring_since=(old.retiring_since or ctx.stamp(ctx.now)) if work.retiring else None,
    )
    if status == old:
        return None
    news = None
    if said.reason != old.reason or (said.reason == "HookPresent" and said.message != old.message):
        reason, message = said if said.reason else ("Resumed", f"{node.name} has no planned work any more.")
        news = Announce((node,), reason, message, warning=reason in _WARNINGS)
    return UpdateStatus(replace(life, status=status), news=news)


def _conditions(
    work: Work, hold: WaitReason | None, drain: Drain | None, in_maintenance: bool
) -> dict[str, WaitReason | None]:
    drained = drain is not None and drain.progress.drained
    purpose = f"For {_names(work.draining) if work.draining else 'its retirement'}."
    return {
        keys.MAINTENANCE_PLANNED: WaitReason("Declared", f"See {_names(work.planned)}.") if work.planned else None,
        keys.MAINTENANCE_IN_PROGRESS: WaitReason("Cordoned", f"See {_names(work.under_way)}.")
        if in_maintenance
        else None,
        keys.DRAIN_IN_PROGRESS: WaitReason("Draining", purpose) if drain and not (drained or hold) else None,
        keys.DRAINED: WaitReason("Drained", purpose) if drained else None,
    }


def _report(ctx: ReconcileContext, work: Work, said: WaitReason, drain: Drain | None, *, cordoned: bool) -> None:
    reports, name = ctx.memory.part(DrainReports).reports, work.node.name
    if not work.planned:
        reports.pop(name, None)
        return
    generations = {each.uid: each.metadata.generation for each in work.planned}
    progress = replace(drain.progress if drain else NodeProgress(name, *said), cordoned=cordoned)
    report = Report(progress, generations, drain.turns if drain else {})
    if reports.get(name) != report:
        reports[name] = report
        for each in work.planned:
            ctx.wake("maintenance", each.name)


def _nodes_of_device(cache: ClusterCache, old: FenceDevice | None, new: FenceDevice | None) -> Iterable[str]:
    checked = (
        old
        and new
        and (
            (old.status.observed_generation, old.status.problems)
            != (new.status.observed_generation, new.status.problems)
        )
    )
    return nodes_it_serves(cache, None if checked and old and new and old.spec == new.spec else old, new)


RECONCILER = Reconciler(
    "planned",
    decide,
    {
        Node: its_name,
        NodeLifecycle: its_name,
        NodeMaintenance: intent.nodes_it_selects,
        NodeFence: its_node,
        Lease: node_of_lease,
        FenceDevice: _nodes_of_device,
        FencingPolicy: every_node,
    },
)
