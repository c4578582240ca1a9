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
from fencing.controller.core import lock, marks
from fencing.controller.core.agents.groups import node_of_lease
from fencing.controller.core.memory import Hold
from fencing.controller.core.planned import draining, lifecycles, marking, retirement, wishes
from fencing.controller.core.planned.board import Board, Report
from fencing.controller.core.planned.draining import Drain
from fencing.controller.core.steps import Announce, Step, UpdateStatus
from fencing.controller.core.view import Reconciler, View, every_node, its_name, its_node, nodes_it_serves
from fencing.controller.core.world import World

_TAKING_LEASE = Hold("TakingLease", "The maintenance lease is being taken.")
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


def decide(view: View, name: str) -> Step | None:
    node, board = view.world.nodes.get(name), view.memory.part(Board)
    life = wishes.lifecycle_of(view, node) if node else None
    view.urgent = node is None or wishes.urgent(view, node)
    if node is None or life is None:
        board.reports.pop(name, None)
        board.efforts.pop(name, None)
        return lifecycles.provide(view, name, node)
    planned = sorted(view.world.maintenances_of(node), key=lambda each: each.name)
    under_way = [each for each in planned if each.under_way]
    work = Work(node, life, planned, under_way, [each for each in under_way if each.stage == "Drain"])
    if work.drains:
        view.pods(name)  # the watch starts beside the first writes, and lasts through them
    else:
        board.efforts.pop(name, None)
    if not under_way and node.holds(keys.MAINTENANCE_IN_PROGRESS):
        # A node that is still starting as its maintenance ends gets the policy's whole wait.
        view.memory.charts[name].restarted = view.now
    guarded = work.retiring or bool(life.spec.lifecycle_hooks.all)
    return retirement.signal(view, node, life) or lifecycles.keep_finalizer(life, wanted=guarded) or _act(view, work)


def _act(view: View, work: Work) -> Step | None:
    node, life = work.node, work.life
    hold = _lease_hold(view, node) if work.under_way or work.retiring else None
    if hold is _TAKING_LEASE:
        return None
    reached = life.status.drain.reached if life.status.drain and work.drains else ()
    no_daemon_sets = any(entry.pod_type == "DaemonSet" for entry in reached)
    step = marking.apply(node, marking.Marks(bool(work.under_way), work.retiring, no_daemon_sets), may_add=not hold)
    refusal = _refused(view, step) if step else None
    if step and not refusal:
        return step
    hold = hold or refusal
    drain = None
    if work.drains:
        drain = draining.assess(view, node, life, work.draining, for_retirement=work.drains_to_retire, hold=hold)
        if drain is None:
            return step
    said, last_step = _say(view, work, hold, drain)
    in_maintenance = bool(work.under_way) and (not hold or node.holds(keys.MAINTENANCE_IN_PROGRESS))
    stored = _store(view, work, said, drain, in_maintenance)
    # The NodeLifecycle is first, since it is what keeps a fence away from a node that the others show as drained.
    written = stored or marks.set_conditions(view, node, _conditions(work, hold, drain, in_maintenance))
    if written is None:
        _report(view, work, said, drain, cordoned=in_maintenance and not hold)
    finalizer = None if said.reason in ("Deleting", "AwaitingDeletion") else retirement.keep_finalizer(view, node, life)
    return written or step or last_step or (drain.step if drain else None) or finalizer


def _lease_hold(view: View, node: Node) -> Hold | None:
    if hold := lock.held_by_another(view, node.name):
        return hold
    return None if lock.ours(view, node.name) else lock.cannot_be_taken(view, node.name) or _TAKING_LEASE


def _refused(view: View, step: Step) -> Hold | None:
    """A write that the API server keeps refusing, as a webhook may, is what the work waits for."""
    failing, error = view.memory.trouble.get(view.task, (None, ""))
    return (
        Hold("ApiError", f"A request failed, and is being repeated: {error[:500]}") if failing is type(step) else None
    )


def _say(view: View, work: Work, hold: Hold | None, drain: Drain | None) -> tuple[Hold, Step | None]:
    """What the work is doing or waiting for, and the step of a retirement that has nothing left to wait for."""
    name, hooks = work.node.name, work.life.spec.lifecycle_hooks
    if hold:
        return hold, None
    if work.retiring and (held := lifecycles.held_by_hooks("preDrain", hooks.pre_drain)):
        return held, None
    if drain and not (work.retiring and drain.progress.drained):
        return Hold(drain.progress.reason, drain.progress.message), None
    if work.retiring:
        held = lifecycles.held_by_hooks("preTerminate", hooks.pre_terminate)
        return (held, None) if held else retirement.last_step(view, work.node)
    if work.under_way:
        return Hold("Cordoned", f"{name} is cordoned for {_names(work.under_way)}."), None
    return Hold("Planned", f"{_names(work.planned)} will take {name}.") if work.planned else Hold("", ""), None


def _names(maintenances: list[NodeMaintenance]) -> str:
    return "NodeMaintenance " + ", ".join(each.name for each in maintenances[:5])


def _store(view: View, work: Work, said: Hold, drain: Drain | None, in_maintenance: bool) -> Step | None:
    node, life, old = work.node, work.life, work.life.status
    record, drained = None, (False, "NotRequested", "")
    if drain:
        record = DrainRecord(old.drain.began if old.drain else view.stamp(view.now), drain.reached)
        drained = (drain.progress.drained, drain.progress.reason, drain.progress.message)
    elif work.retiring:
        drained = (False, *said)
    status = replace(
        lifecycles.standing(view, node, life, in_maintenance=in_maintenance, drained=drained),
        reason=said.reason,
        message=said.message,
        drain=record,
        retiring_since=(old.retiring_since or view.stamp(view.now)) if work.retiring else None,
    )
    if status == old:
        return None
    news = None
    if said.reason != old.reason or (said.reason == "HookPresent" and said.message != old.message):
        reason, message = said if said.reason else ("Resumed", f"{node.name} has no planned work any more.")
        news = Announce((node,), reason, message, warning=reason in _WARNINGS)
    return UpdateStatus(replace(life, status=status), news=news)


def _conditions(work: Work, hold: Hold | None, drain: Drain | None, in_maintenance: bool) -> dict[str, Hold | None]:
    drained = drain is not None and drain.progress.drained
    purpose = f"For {_names(work.draining) if work.draining else 'its retirement'}."
    return {
        keys.MAINTENANCE_PLANNED: Hold("Declared", f"See {_names(work.planned)}.") if work.planned else None,
        keys.MAINTENANCE_IN_PROGRESS: Hold("Cordoned", f"See {_names(work.under_way)}.") if in_maintenance else None,
        keys.DRAIN_IN_PROGRESS: Hold("Draining", purpose) if drain and not (drained or hold) else None,
        keys.DRAINED: Hold("Drained", purpose) if drained else None,
    }


def _report(view: View, work: Work, said: Hold, drain: Drain | None, *, cordoned: bool) -> None:
    reports, name = view.memory.part(Board).reports, work.node.name
    if not work.planned:
        reports.pop(name, None)
        return
    generations = {each.uid: each.metadata.generation for each in work.planned}
    progress = replace(drain.progress if drain else NodeProgress(name, *said), cordoned=cordoned)
    report = Report(progress, generations, drain.turns if drain else {})
    if reports.get(name) != report:
        reports[name] = report
        for each in work.planned:
            view.wake("maintenance", each.name)


def _nodes_of_device(world: World, old: FenceDevice | None, new: FenceDevice | None) -> Iterable[str]:
    checked = (
        old
        and new
        and (
            (old.status.observed_generation, old.status.problems)
            != (new.status.observed_generation, new.status.problems)
        )
    )
    return nodes_it_serves(world, None if checked and old and new and old.spec == new.spec else old, new)


RECONCILER = Reconciler(
    "planned",
    decide,
    {
        Node: its_name,
        NodeLifecycle: its_name,
        NodeMaintenance: wishes.nodes_it_selects,
        NodeFence: its_node,
        Lease: node_of_lease,
        FenceDevice: _nodes_of_device,
        FencingPolicy: every_node,
    },
)
