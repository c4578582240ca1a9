"""Withdraw a node's fence, if it has not acted yet.

A fence that has sent a power command, relies on the watchdog, has blocked the storage or has proof runs to its end.
"""

import argparse

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing.cli import cluster, fences, options, output
from fencing.errors import FencingError

EXAMPLES = """\
  fencing cancel worker-3"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node(parser, "the node whose fence to withdraw")
    fences.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    client = cluster.connect(args)
    name, node, fence = fences.find_target(client, args.name)
    exclude = f"kubectl label node {name} {keys.EXCLUDE}=true"
    if fence is None:
        assert node
        raise FencingError(f"{name} has no fence to cancel{_advice(node, exclude)}")
    _refuse_if_acted(fence)
    if fence.spec.source == "Retirement":
        raise FencingError(
            f"the fence {fence.name} is a step of a retirement. To withdraw that: fencing retire {name} --cancel"
        )
    output.ask(f"Withdraw the fence {fence.name} of {name}?", yes=args.yes)
    fence = fences.change(client, fence, {"cancel": True}, _refuse_if_acted)
    if fence.spec.source == "Policy":
        output.warn(f"the policy may ask again while {name} is unhealthy. To prevent that: {exclude}")
    return fences.conclude(client, args, fence, f"nodefence/{fence.name} cancelled")


def _advice(node: Node, exclude: str) -> str:
    if node.holds(keys.REQUIRED) or node.tainted(keys.REQUIRED_TAINT):
        return (
            f" yet, but its {keys.REQUIRED} condition or taint asks for one, and no controller has seen that yet. "
            "Remove that to withdraw the request"
        )
    if node.holds(keys.TRIAGED):
        return f" yet: it is only triaged. To keep the policy from fencing it: {exclude}"
    return f". See its past ones with: fencing history {node.name}"


def _refuse_if_acted(fence: NodeFence) -> None:
    if fence.acted:
        raise FencingError(
            f"too late: the fence {fence.name} has acted on {fence.spec.node_name}, so it runs to its end. "
            f"See: fencing why {fence.spec.node_name}"
        )
