"""List the fences, oldest first, or show the timeline of one. A fence's record outlives its Node.

With a node's name it lists that node's fences and shows the timeline of the newest. The newest 10 finished fences of
a node are kept, for 90 days.
"""

import argparse

from fencing.api import durations, times
from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing.cli import cluster, fences, options, output
from fencing.cli.output import Table, Text
from fencing.cli.reports.snapshot import began, in_order
from fencing.cli.reports.state import asked_by

EXAMPLES = """\
  fencing history
  fencing history worker-3                      # its fences, and the timeline of the newest
  fencing history worker-3-x7k2p                # the timeline of this fence
  fencing history worker-3 -o yaml              # the NodeFences themselves"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node(parser, "a node, or a NodeFence", optional=True)
    options.add_output(parser)
    options.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    from fencing.kube.client import path_of

    client = cluster.connect(args)
    every = in_order(client.list(NodeFence))
    name = None if args.name is None else cluster.bare_name(args.name)
    of_node = [fence for fence in every if name in (None, fence.spec.node_name)]
    chosen = of_node or [fence for fence in every if fence.name == name]
    if name is not None and not chosen and not cluster.get_node(client, name):
        known = [*(node.name for node in client.list(Node)), *(fence.spec.node_name for fence in every)]
        raise cluster.no_such_node(name, known)

    if args.output:
        stored = {item["metadata"]["uid"]: item for item in client.request("GET", path_of(NodeFence))["items"]}
        items = [cluster.as_printed(stored[fence.uid]) for fence in chosen if fence.uid in stored]
        output.emit(args.output, {"apiVersion": "v1", "kind": "List", "items": items})
    elif not chosen:
        output.say(f"There is no fence on record{f' for {name}' if name else ''}.")
    else:
        Table("FENCE", "NODE", "ASKED", "SOURCE", "PHASE", "PROOF", "RELEASED-AFTER").print(map(_row, chosen))
        if name:
            output.say()
            _timeline(chosen[-1])
    return 0


def _row(fence: NodeFence) -> list[str | Text]:
    status = fence.status
    step = fence.step("Released") if fences.released(fence) else None
    released = times.parse(step.time) if step else None
    return [
        fence.name,
        fence.spec.node_name,
        times.stamp(began(fence)),
        fence.spec.source,
        Text(status.phase, "" if fence.finished else "warn"),
        status.proof.kind if status.proof else "",
        "" if released is None else _elapsed(released - began(fence)),
    ]


def _elapsed(seconds: float) -> str:
    return f"{max(seconds, 0):.2f} s" if seconds < 60 else durations.spoken(seconds)


def _timeline(fence: NodeFence) -> None:
    because = f": {output.sentence(fence.spec.reason)}" if fence.spec.reason else "."
    forced = ", with force" if fence.spec.force else ""
    output.say(Text(fence.name, "bold"), f" was asked for by {asked_by(fence)}{forced}{because}")
    start = began(fence)
    moments = [(times.parse(step.time) or start, step) for step in fence.status.steps]
    if moments:
        Table("TIME", "AFTER", "STEP", "MESSAGE").print(
            (times.stamp(when), _elapsed(when - start), step.name, step.message) for when, step in moments
        )
    if not fence.finished:
        output.say(Text("Now: ", "warn"), fence.status.message or "No controller has started on it yet.")
