"""Cordon and drain a node for planned work. Once it is drained it may be rebooted or switched off, and is not fenced.

The drain evicts, so every PodDisruptionBudget holds. DaemonSet and static pods stay. This command makes a
NodeMaintenance of the node's name, which the controller carries out. End it with: fencing resume NAME
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, get_args

from msgspec.structs import replace

from fencing.api.maintenance import MaintenanceSpec, NodeMaintenance, Stage
from fencing.api.objects import Meta, Node
from fencing.cli import cluster, fences, options, output
from fencing.cli.planned import preview, quorum
from fencing.cli.planned.progress import Progress, lines_of
from fencing.errors import FencingError, UsageError

if TYPE_CHECKING:
    from fencing.kube.client import Client

EXAMPLES = """\
  fencing maintain worker-3 --dry-run           # which pods would go, and which budgets would block?
  fencing maintain worker-3 --reason firmware --wait
  fencing maintain worker-3 --power-off --wait  # also shut it down. Resuming switches it on
  fencing maintain worker-3 --stage Cordon      # cordon it, and leave its pods for now"""
_STAGES = get_args(Stage)
_QUESTIONS = {"Cordon": "Cordon {}?", "Drain": "Cordon {} and evict its pods?"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node(parser)
    parser.add_argument(
        "--stage", type=str.capitalize, choices=_STAGES[:-1], default="Drain", help="how far to go (default: Drain)"
    )
    parser.add_argument("--reason", type=fences.reason, default="", metavar="TEXT", help="why, for the record")
    parser.add_argument(
        "--power-off", action="store_true", help="shut the machine down once it is drained, until it is resumed"
    )
    options.add_shutdown_timeout(parser)
    parser.add_argument("--dry-run", action="store_true", help="show what a drain would do, and change nothing")
    options.add_wait(parser, "the node has reached the stage, or is off")
    fences.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.power_off and args.stage != "Drain":
        raise UsageError(f"--power-off drains the node first, so it cannot go with --stage {args.stage}")
    if args.shutdown_timeout and not args.power_off:
        raise UsageError("--shutdown-timeout is only for --power-off")
    client = cluster.connect(args)
    node = cluster.find_node(client, args.name)
    found = client.get(NodeMaintenance, node.name)
    if found and found.spec.node_name != node.name:
        raise FencingError(f"there is a NodeMaintenance {node.name} already, for other nodes. Give it another name")
    if args.power_off:
        quorum.warn(client, [node], "It is drained, and stays on until more of them are.")
    elif args.stage == "Drain":
        quorum.warn(client, [node], "Leave it running until more of them are.")
    if args.dry_run:
        plan = found.spec.drain_plan if found and found.stage != "Complete" else ()
        return preview.show(client, args, node, plan, ["Its machine is then shut down."] if args.power_off else [])
    maintenance, outcome = _declare(client, args, node, found)
    progress = Progress(client, args, node.name)
    if progress.report_change(f"nodemaintenance/{maintenance.name} {outcome}"):
        _follow(progress, maintenance, args.stage, args.power_off)
    return progress.print(maintenance)


def _declare(
    client: Client, args: argparse.Namespace, node: Node, found: NodeMaintenance | None
) -> tuple[NodeMaintenance, str]:
    active = found if found and found.stage != "Complete" else None
    power = {"then": "PowerOff"} if args.power_off and not (active and active.spec.then == "PowerOff") else {}
    if active and power and active.spec.then != "None":
        raise FencingError(
            f"NodeMaintenance {active.name} has then: {active.spec.then}. End it first: fencing resume {active.name}"
        )
    if active and not power and _STAGES.index(active.stage) >= _STAGES.index(args.stage):
        return active, f"is at stage {active.stage} already"
    if args.power_off:
        output.ask(f"Cordon {node.name}, evict its pods and switch it off?", yes=args.yes)
    elif args.stage in _QUESTIONS:
        output.ask(_QUESTIONS[args.stage].format(node.name), yes=args.yes)
    if active:
        spec = {"stage": args.stage, "reason": args.reason or active.spec.reason, **power}
        spec |= {"shutdownTimeout": args.shutdown_timeout} if args.shutdown_timeout else {}
        patch = {"metadata": {"uid": active.uid}, "spec": spec}
        outcome = "now powers the node off" if power else f"moved to stage {args.stage}"
        return client.patch(NodeMaintenance, active.name, patch), outcome
    if found:
        # A stage cannot move back, so the completed NodeMaintenance is replaced.
        client.delete(found)
    wanted = MaintenanceSpec(node.name, stage=args.stage, reason=args.reason, then="PowerOff" if power else "None")
    wanted = replace(wanted, shutdown_timeout=args.shutdown_timeout or wanted.shutdown_timeout)
    return client.create(NodeMaintenance(Meta(node.name), wanted)), "created"


def _follow(progress: Progress, maintenance: NodeMaintenance, stage: Stage, power_off: bool) -> None:
    name = maintenance.name
    for version in progress.versions(maintenance):
        if version.stage == "Complete":
            break
        if version.status.observed_generation != version.metadata.generation:
            continue
        if not version.status.nodes:
            raise FencingError(f"the Node {name} is gone. End its maintenance with: fencing resume {name}")
        node = version.status.nodes[0]
        progress.say(node.reason, *lines_of(node))
        reached = node.drained or stage == "Idle" or (stage == "Cordon" and node.cordoned)
        if node.reason == "Off" if power_off else reached:
            return
    goal = "was off" if power_off else f"had reached stage {stage}"
    raise FencingError(f"the maintenance of {name} was ended before the node {goal}")
