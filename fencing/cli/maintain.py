"""Cordon and drain a node for planned work. Once it is drained it may be rebooted or switched off, and is not fenced.

The drain evicts, so every PodDisruptionBudget holds. DaemonSet and static pods stay. This command makes a
NodeMaintenance of the node's name, which the controller carries out. End it with: fencing resume NAME
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, get_args

from fencing.api.maintenance import MaintenanceSpec, NodeMaintenance, NodeProgress, Stage
from fencing.api.objects import Meta, Node
from fencing.cli import cluster, fences, options, output
from fencing.cli.planned import preview
from fencing.cli.planned.progress import Progress
from fencing.errors import FencingError

if TYPE_CHECKING:
    from fencing.kube.client import Client

EXAMPLES = """\
  fencing maintain worker-3 --dry-run           # which pods would go, and which budgets would block?
  fencing maintain worker-3 --reason firmware --wait
  fencing maintain worker-3 --stage Cordon      # cordon it, and leave its pods for now"""
_STAGES = get_args(Stage)
_QUESTIONS = {"Cordon": "Cordon {}?", "Drain": "Cordon {} and evict its pods?"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node(parser)
    parser.add_argument(
        "--stage", type=str.capitalize, choices=_STAGES[:-1], default="Drain", help="how far to go (default: Drain)"
    )
    parser.add_argument("--reason", type=fences.reason, default="", metavar="TEXT", help="why, for the record")
    parser.add_argument("--dry-run", action="store_true", help="show what a drain would do, and change nothing")
    options.add_wait(parser, "the node has reached the stage")
    fences.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    client = cluster.connect(args)
    node = cluster.find_node(client, args.name)
    found = client.get(NodeMaintenance, node.name)
    if found and found.spec.node_name != node.name:
        raise FencingError(f"there is a NodeMaintenance {node.name} already, for other nodes. Give it another name")
    if args.dry_run:
        return preview.show(client, args, node, found.spec.drain_plan if found and found.stage != "Complete" else ())
    maintenance, outcome = _declare(client, args, node, found)
    progress = Progress(client, args, node.name)
    if progress.report_change(f"nodemaintenance/{maintenance.name} {outcome}"):
        _follow(progress, maintenance, args.stage)
    return progress.print(maintenance)


def _declare(
    client: Client, args: argparse.Namespace, node: Node, found: NodeMaintenance | None
) -> tuple[NodeMaintenance, str]:
    active = found if found and found.stage != "Complete" else None
    if active and _STAGES.index(active.stage) >= _STAGES.index(args.stage):
        return active, f"is at stage {active.stage} already"
    if args.stage in _QUESTIONS:
        output.ask(_QUESTIONS[args.stage].format(node.name), yes=args.yes)
    if active:
        spec = {"stage": args.stage, "reason": args.reason or active.spec.reason}
        patch = {"metadata": {"uid": active.uid}, "spec": spec}
        return client.patch(NodeMaintenance, active.name, patch), f"moved to stage {args.stage}"
    if found:
        # A stage cannot move back, so the completed NodeMaintenance is replaced.
        client.delete(found)
    wanted = MaintenanceSpec(node.name, stage=args.stage, reason=args.reason)
    return client.create(NodeMaintenance(Meta(node.name), wanted)), "created"


def _follow(progress: Progress, maintenance: NodeMaintenance, stage: Stage) -> None:
    name = maintenance.name
    for version in progress.versions(maintenance):
        if version.stage == "Complete":
            break
        if version.status.observed_generation != version.metadata.generation:
            continue
        if not version.status.nodes:
            raise FencingError(f"the Node {name} is gone. End its maintenance with: fencing resume {name}")
        node = version.status.nodes[0]
        progress.say(node.reason, *_progress_lines(node))
        if node.drained or stage == "Idle" or (stage == "Cordon" and node.cordoned):
            return
    raise FencingError(f"the maintenance of {name} was ended before the node had reached stage {stage}")


def _progress_lines(node: NodeProgress) -> list[str]:
    if not node.pods_left:
        return [node.message]
    unnamed = node.pods_left - len(node.pods[:3])
    left = f"{output.count(node.pods_left, 'pod')} left: {', '.join(node.pods[:3])}"
    return [
        left + (f" and {unnamed} more." if unnamed else "."),
        *([] if node.reason == "Draining" else [node.message]),
    ]
