"""Let a fenced node, or several, come back.

This is the go-ahead under `rejoin: Manual`, and it switches on a machine that was left off. The node still rejoins
only once it has booted anew and its old pods and their volumes are gone.
"""

import argparse

from fencing.api.fence import NodeFence
from fencing.cli import fences, options, output
from fencing.cli.fences import Target
from fencing.cli.reports.state import needs_a_hand
from fencing.cli.several import Batch, Request, Stored
from fencing.errors import FencingError

EXAMPLES = """\
  fencing rejoin worker-3
  fencing rejoin -l example.com/rack=7          # those with that label that are fenced
  fencing rejoin worker-3 --wait --timeout 10m"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_nodes(parser, "the fenced nodes")
    options.add_wait(parser, "the node has rejoined")
    fences.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    batch = Batch(args)
    targets = batch.targets()
    if args.selector and any(target.fence for target in targets):
        # A label picks a whole rack, of which only some may have been fenced.
        for name in (target.name for target in targets if not target.fence):
            batch.tell(f"{name}: not fenced, so it has no need to rejoin")
        targets = [target for target in targets if target.fence]
    requests = batch.plan(targets, lambda target: _plan(batch, target))
    then = "switch it on if it was left off" if len(requests) == 1 else "switch on those that were left off"
    batch.ask(requests, lambda which: f"Let {which} come back, and {then}?")
    return batch.carry_out(requests, lambda latest: latest.status.phase == "Recovered")


def _plan(batch: Batch, target: Target) -> Request:
    name, _, fence = target
    if fence is None:
        raise FencingError(f"{name} is not fenced, so it has no need to rejoin. See: fencing why {name}")
    _refuse_if_not_fenced(fence)

    def store() -> Stored:
        changed = fences.change(batch.client, fence, {"rejoin": True}, _refuse_if_not_fenced)
        if needs_a_hand(changed):
            output.warn(f"we did not switch {name} off, and cannot switch it on. If it is still off, do that yourself")
        return changed, f"nodefence/{changed.name} may rejoin"

    return Request(name, store)


def _refuse_if_not_fenced(fence: NodeFence) -> None:
    name = fence.spec.node_name
    if fence.spec.source == "Retirement":
        raise FencingError(f"{name} is retiring, not fenced for a failure. See: fencing why {name}")
    if fence.status.phase in ("Pending", "Fencing"):
        way = f"See: fencing why {name}" if fence.acted else f"To withdraw it: fencing cancel {name}"
        raise FencingError(f"{name} is not fenced yet: its fence {fence.name} has no proof. {way}")
