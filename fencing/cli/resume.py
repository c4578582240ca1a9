"""End a node's maintenance. It is uncordoned, if we cordoned it, and can be fenced again.

NAME is a node or a NodeMaintenance. `fencing maintain` gives both the same name.
A machine that the maintenance has switched off is switched on, and is uncordoned once it is Ready.
A node that several maintenances share stays cordoned until the last one is complete.
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from fencing.api import keys
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Node
from fencing.cli import cluster, fences, options, output
from fencing.cli.planned.progress import Progress
from fencing.errors import FencingError

if TYPE_CHECKING:
    from fencing.kube.client import Client

EXAMPLES = """\
  fencing resume worker-3 --wait
  fencing resume rack-7-firmware                # a NodeMaintenance of many nodes, such as a roll"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node(parser, "the node, or a NodeMaintenance")
    options.add_wait(parser, "the maintenance has let go of the node")
    fences.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    client, name = cluster.connect(args), cluster.bare_name(args.name)
    known = client.list(NodeMaintenance)
    active = [each for each in known if each.stage != "Complete"]
    ending = [each for each in active if each.name == name] or [each for each in active if each.spec.node_name == name]
    if not ending:
        return _nothing_to_end(client, args, name, known)
    others = [each for each in active if each not in ending and each.under_way]
    nodes = _nodes_of(client, ending)
    freed = [node for node in nodes if not any(_holds(each, node) for each in others)]
    if down := [node.name for node in freed if not (node.holds(keys.READY) or _is_owed_an_on(client, node))]:
        output.warn(f"these nodes are not Ready, and will be fenced after the policy's wait: {output.listing(down)}")
        output.ask("End the maintenance all the same?", yes=args.yes)
    for each in ending:
        client.patch(NodeMaintenance, each.name, {"metadata": {"uid": each.uid}, "spec": {"stage": "Complete"}})
    for each in others:
        if shared := [node.name for node in nodes if _holds(each, node)]:
            output.warn(f"NodeMaintenance {each.name} still holds {output.listing(shared)}")
    progress = Progress(client, args, freed[0].name if freed else name)
    said = ", ".join(f"nodemaintenance/{each.name}" for each in ending) + " completed"
    if not freed:
        progress.tell(said)
    elif progress.report_change(said):
        for node in freed:
            _follow(progress, node)
    return progress.print(ending[0])


def _nodes_of(client: Client, maintenances: list[NodeMaintenance]) -> list[Node]:
    if name := maintenances[0].spec.node_name:
        return list(filter(None, [client.get(Node, name)]))
    work = maintenances[0]
    return [node for node in client.list(Node) if (_holds(work, node) if work.rolls else work.selects(node))]


def _holds(maintenance: NodeMaintenance, node: Node) -> bool:
    return maintenance.selects(node) and maintenance.holds(node.name)


def _is_owed_an_on(client: Client, node: Node) -> bool:
    life = client.get(NodeLifecycle, node.name)
    change = life.status.power if life and life.belongs_to(node) else None
    return change is not None and change.owes_an_on


def _nothing_to_end(client: Client, args: argparse.Namespace, name: str, known: list[NodeMaintenance]) -> int:
    node = cluster.get_node(client, name)
    unfinished = (each for each in known if each.stage != "Complete" and not each.is_done_with(name))
    if holders := [each.name for each in unfinished if node and each.selects(node)]:
        raise FencingError(
            f"{name} is selected by NodeMaintenance {output.listing(holders)}, which may cover other nodes too. "
            f"To end it for all of them: fencing resume {holders[0]}"
        )
    completed = next((each for each in known if each.name == name), None)
    if node is None and completed is None:
        raise cluster.no_such_node(name, [each.name for each in (*known, *client.list(Node))])
    progress = Progress(client, args, name)
    progress.tell(f"{name} is in no maintenance." if node else f"nodemaintenance/{name} is complete already")
    return progress.print(completed) if completed else 0


def _follow(progress: Progress, node: Node) -> None:
    for version in progress.versions(node):
        if not (version.holds(keys.MAINTENANCE_IN_PROGRESS) or keys.OWNS_CORDON in version.metadata.annotations):
            state = "stays cordoned, since someone else cordoned it" if version.spec.unschedulable else "is uncordoned"
            progress.say("Resumed", f"{node.name} {state}.")
            return
