"""The dry run of a drain: which pods would be evicted, in what order, and which budgets would block. It only reads."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from fencing.api import agent_lease, drain
from fencing.api.changes import pods_on
from fencing.api.drain import Plan, PodDisruptionBudget
from fencing.api.maintenance import DrainEntry
from fencing.api.objects import Lease, Node, Pod
from fencing.cli import cluster, output
from fencing.cli.output import Text
from fencing.cli.planned import leases

if TYPE_CHECKING:
    from fencing.kube.client import Client


class PodOutcome(Struct, frozen=True, rename="camel"):
    """What a drain would do with a pod. Pods of the same `turn` are evicted together, and one with no turn stays."""

    pod: str
    turn: int | None
    blocked_by: tuple[str, ...] = ()
    note: str = ""


def show(
    client: Client, args: argparse.Namespace, node: Node, plan: Iterable[DrainEntry] = (), then: Sequence[str] = ()
) -> int:
    """`then` says what else would happen."""
    outcomes = _outcomes(client, args.namespace, node, Plan(plan))
    other = leases.other_holder(client, node.name, leases.now(client))
    notes = [*([f"It would wait, since {other}."] if other else []), *then]
    if args.output:
        output.emit_report(args.output, node=node.name, pods=outcomes, notes=notes)
        return 0
    if outcomes:
        output.Table("POD", "WOULD", "TURN", "NOTE").print(
            (outcome.pod, _would(outcome), str(outcome.turn or ""), outcome.note) for outcome in outcomes
        )
        output.say()
    going, budgets = (
        sum(bool(outcome.turn) for outcome in outcomes),
        sorted({key for outcome in outcomes for key in outcome.blocked_by}),
    )
    blocks = f"It would be blocked by {output.listing(budgets)}." if budgets else "No budget would block it."
    for line in (f"A drain of {node.name} would evict {output.count(going, 'pod')}. {blocks}", *notes):
        output.say(line)
    output.note("This was a dry run. Nothing was changed.")
    return 0


def _would(outcome: PodOutcome) -> Text:
    return Text("wait", "bad") if outcome.blocked_by else Text("go") if outcome.turn else Text("stay", "dim")


def _outcomes(client: Client, namespace: str, node: Node, plan: Plan) -> list[PodOutcome]:
    namespace, _ = cluster.find_controller(client, namespace)
    agent = client.get(Lease, f"{namespace}/{agent_lease.lease_name(node.name)}")
    going, staying = [], []
    for pod in client.list(Pod, fields=pods_on(node.name).fields):
        turn = plan.turn_of(pod)
        if drain.is_our_agent(pod, namespace, agent):
            staying.append(PodOutcome(pod.key, None, note="The fencing agent is never drained."))
        elif turn is None:
            staying.append(PodOutcome(pod.key, None, note=f"The plan does not name this {drain.type_of(pod)} pod."))
        elif stays := drain.why_it_stays(pod):
            staying.append(PodOutcome(pod.key, None, note=stays.message))
        else:
            going.append((turn.place, pod))
    going.sort(key=lambda each: (each[0], each[1].key))
    places = sorted({place for place, _ in going})
    namespaces = sorted({pod.metadata.namespace for _, pod in going})
    budgets = [budget for each in namespaces for budget in client.list(PodDisruptionBudget, namespace=each)]
    allowed = {budget.key: budget.status.disruptions_allowed for budget in budgets}
    return [
        PodOutcome(pod.key, places.index(place) + 1, *_blocking_budgets(pod, budgets, allowed)) for place, pod in going
    ] + staying


def _blocking_budgets(
    pod: Pod, budgets: list[PodDisruptionBudget], allowed: dict[str, int]
) -> tuple[tuple[str, ...], str]:
    """The budgets that would block the pod, and a note. `allowed` counts each budget's remaining evictions."""
    exempt = pod.stopped or pod.deleting or pod.status.phase == "Pending"
    guards = [] if exempt else [budget for budget in budgets if budget.guards(pod)]
    if len(guards) > 1:
        return tuple(each.key for each in guards), "Kubernetes evicts no pod that has more than one budget."
    for budget in guards:
        status = budget.status
        # A pod that is not ready uses none of a budget that is met without it.
        if not pod.ready and status.current_healthy >= status.desired_healthy > 0:
            continue
        if allowed[budget.key] <= 0:
            later = ", so this one waits for a replacement" if status.disruptions_allowed > 0 else ""
            return (budget.key,), f"{budget.standing}{later}."
        allowed[budget.key] -= 1
    return (), "" if pod.metadata.owner_references else "It has no controller, so nothing starts it again."
