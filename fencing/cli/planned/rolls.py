"""Shared by `reboot` and `drill`: declaring a NodeMaintenance that rolls over some nodes, and following it."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.maintenance import MOST_NAMES, MaintenanceSpec, NodeMaintenance
from fencing.api.objects import Meta, Node
from fencing.cli import cluster, fences, options, output, selectors
from fencing.cli.planned import quorum
from fencing.cli.planned.progress import Progress, lines_of
from fencing.errors import FencingError, UsageError

if TYPE_CHECKING:
    from fencing.kube.client import Client


def add_arguments(parser: argparse.ArgumentParser, help: str) -> None:
    options.add_nodes(parser, help, selectors.parse)
    parser.add_argument(
        "--max-unavailable",
        type=_count,
        metavar="N",
        help="nodes that may be out at once, or a percentage (default: 1)",
    )
    parser.add_argument("--reason", type=fences.reason, default="", metavar="TEXT", help="why, for the record")
    options.add_wait(parser, "every node is back")
    fences.add_arguments(parser)


def _count(text: str) -> int | str:
    if not re.fullmatch(r"(100|[1-9][0-9]?)%|[1-9][0-9]{0,8}", text):
        raise argparse.ArgumentTypeError(f"{text[:32]!r} is not a count from 1, or a percentage from 1% to 100%")
    return text if text.endswith("%") else int(text)


def find_nodes(args: argparse.Namespace) -> tuple[Client, list[Node]]:
    """One wrong name refuses the whole roll, since it is one object."""
    if bool(args.names) == (args.selector is not None):
        raise UsageError(f"give the nodes either by NAME or by -l SELECTOR. See: fencing {args.command} --help")
    if len(args.names) > MOST_NAMES:
        raise UsageError(f"more than {MOST_NAMES} nodes need a label, and -l SELECTOR")
    client = cluster.connect(args)
    if len(args.names) == 1:
        return client, [cluster.find_node(client, args.names[0])]
    known = {node.name: node for node in client.list(Node)}
    names = sorted(set(map(cluster.bare_name, args.names)))
    for name in names:
        if name not in known:
            raise cluster.no_such_node(name, known)
    names = names or [name for name, node in sorted(known.items()) if args.selector.matches(node.metadata.labels)]
    if not names:
        raise FencingError("no node matches the selector. See: kubectl get nodes --show-labels")
    return client, [known[name] for name in names]


def run(client: Client, args: argparse.Namespace, nodes: Sequence[Node], work: MaintenanceSpec, deed: str) -> int:
    """`deed` completes "Drain NODES, and ..."."""
    names = tuple(node.name for node in nodes)
    spec = replace(
        work,
        node_name=names[0] if len(names) == 1 and not args.selector else None,
        node_names=names if len(names) > 1 and not args.selector else None,
        node_selector=args.selector,
        stage="Drain",
        reason=args.reason,
        max_unavailable=args.max_unavailable,
    )
    active = [each for each in client.list(NodeMaintenance) if each.under_way]
    same = [each for each in active if _nodes_and_work(each.spec) == _nodes_and_work(spec)]
    quorum.warn(client, nodes, "Its turn waits until more of them are. The request is stored all the same.")
    if running := next((each for each in same if not _failure(each)), None):
        maintenance, outcome = _with_limit(client, running, spec), "is under way already"
    else:
        wanted = NodeMaintenance(Meta(generate_name=f"{spec.then.lower()}-"), spec)
        pace = f", {wanted.limit(len(names))} at a time" if len(names) > 1 else ""
        output.ask(f"Drain {output.listing(names)}{pace}, and {deed}?", yes=args.yes)
        maintenance, outcome = client.create(wanted), "created"
    _deal_with_stopped_rolls(client, active, maintenance, names)
    see = f"fencing why {names[0]}" if len(names) == 1 else f"kubectl describe nodemaintenance {maintenance.name}"
    progress = Progress(client, args, names[0], see)
    if progress.report_change(f"nodemaintenance/{maintenance.name} {outcome}"):
        _follow(progress, maintenance)
    return progress.print(maintenance)


def _nodes_and_work(spec: MaintenanceSpec) -> object:
    return spec.node_name, spec.node_names, spec.node_selector, spec.then, spec.through


def _with_limit(client: Client, running: NodeMaintenance, spec: MaintenanceSpec) -> NodeMaintenance:
    if spec.max_unavailable in (None, running.spec.max_unavailable):
        return running
    patch = {"metadata": {"uid": running.uid}, "spec": {"maxUnavailable": spec.max_unavailable}}
    return client.patch(NodeMaintenance, running.name, patch)


def _deal_with_stopped_rolls(
    client: Client, active: Sequence[NodeMaintenance], new: NodeMaintenance, names: Sequence[str]
) -> None:
    """A new try at one node takes over from the one that failed, and holds the node from the moment it exists."""
    for old in filter(_failure, active):
        if new.spec.node_name and (old.spec.node_name, old.spec.then) == (new.spec.node_name, new.spec.then):
            client.patch(NodeMaintenance, old.name, {"metadata": {"uid": old.uid}, "spec": {"stage": "Complete"}})
        elif held := [name for name in names if old.place_of(name)]:
            output.warn(f"NodeMaintenance {old.name} keeps {output.listing(held)} cordoned: fencing resume {old.name}")


def _failure(maintenance: NodeMaintenance) -> str:
    said = (each for each in maintenance.status.conditions if (each.type, each.reason) == (keys.ROLLED, "Failed"))
    return next((each.message for each in said), "")


def _follow(progress: Progress, maintenance: NodeMaintenance) -> None:
    shown: dict[str, object] = {}
    for version in progress.versions(maintenance):
        status = version.status
        if failure := _failure(version):
            raise FencingError(failure)
        for node in status.nodes:
            lines = lines_of(node)
            if node.reason not in ("Pending", "Starting") and shown.get(node.name) != lines:
                shown[node.name] = lines
                progress.say(node.reason, *(_naming(node.name, lines) if status.selected > 1 else lines))
        rolled = next((each for each in status.conditions if each.type == keys.ROLLED), None)
        if rolled and rolled.reason in ("Unavailable", "Quorum", "Finished"):
            progress.say(rolled.reason, rolled.message)
        if status.roll and status.roll.finished:
            return
        if version.stage == "Complete":
            break
    raise FencingError(f"NodeMaintenance {maintenance.name} was ended before every node was back")


def _naming(name: str, lines: Sequence[str]) -> Sequence[str]:
    return lines if name in lines[0].split() else [f"{name}: {lines[0]}", *lines[1:]]
