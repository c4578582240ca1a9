"""Let a fenced node come back.

This is the go-ahead under `rejoin: Manual`, and it switches on a machine that was left off. The node still rejoins
only once it has booted anew and its old pods and their volumes are gone.
"""

import argparse

from fencing.api.fence import NodeFence
from fencing.cli import cluster, fences, options, output
from fencing.cli.reports.state import needs_a_hand
from fencing.errors import FencingError

EXAMPLES = """\
  fencing rejoin worker-3
  fencing rejoin worker-3 --wait --timeout 10m"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node(parser, "the fenced node")
    options.add_wait(parser, "the node has rejoined")
    fences.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    client = cluster.connect(args)
    name, _, fence = fences.find_target(client, args.name)
    if fence is None:
        raise FencingError(f"{name} is not fenced, so it has no need to rejoin. See: fencing why {name}")
    _refuse_if_not_fenced(fence)
    output.ask(f"Let {name} come back, and switch it on if it was left off?", yes=args.yes)
    fence = fences.change(client, fence, {"rejoin": True}, _refuse_if_not_fenced)
    if needs_a_hand(fence):
        output.warn(f"we did not switch {name} off, and cannot switch it on. If it is still off, do that yourself")
    said = f"nodefence/{fence.name} may rejoin"
    return fences.conclude(client, args, fence, said, lambda latest: latest.status.phase == "Recovered")


def _refuse_if_not_fenced(fence: NodeFence) -> None:
    name = fence.spec.node_name
    if fence.spec.source == "Retirement":
        raise FencingError(f"{name} is retiring, not fenced for a failure. See: fencing why {name}")
    if fence.status.phase in ("Pending", "Fencing"):
        way = f"See: fencing why {name}" if fence.acted else f"To withdraw it: fencing cancel {name}"
        raise FencingError(f"{name} is not fenced yet: its fence {fence.name} has no proof. {way}")
