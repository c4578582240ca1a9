"""List the fences and the incidents that were no fence, oldest first, or report on one fence.

With a node's name it lists that node's, and reports on its newest fence: who asked, the likely cause, the BMC's event
log, what failed, the pods that were released, and each step. The newest 10 finished fences of a node are kept for 90
days, even if the Node goes. Its newest 20 incidents, a dry run's verdicts and unplanned reboots, go with the Node.
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from fencing.api import causes, times
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Node
from fencing.cli import cluster, fences, options, output
from fencing.cli.output import Table, Text
from fencing.cli.reports.incident import elapsed, print_report, to_the_second
from fencing.cli.reports.snapshot import began, in_order
from fencing.kube.errors import ApiError

if TYPE_CHECKING:
    from fencing.kube.client import Client

EXAMPLES = """\
  fencing history
  fencing history worker-3                      # its fences and incidents, and a report on the newest fence
  fencing history worker-3-x7k2p                # a report on this fence
  fencing history worker-3 -o yaml              # the NodeFences themselves, their causes, and the incidents"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node(parser, "a node, or a NodeFence", optional=True)
    options.add_output(parser)
    options.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    client = cluster.connect(args)
    every = in_order(client.list(NodeFence))
    name = None if args.name is None else cluster.bare_name(args.name)
    of_node = [fence for fence in every if name in (None, fence.spec.node_name)]
    chosen = of_node or [fence for fence in every if fence.name == name]
    if name is not None and not chosen and not cluster.get_node(client, name):
        known = [*(node.name for node in client.list(Node)), *(fence.spec.node_name for fence in every)]
        raise cluster.no_such_node(name, known)

    incidents = _incidents(client, name) if name is None or of_node or not chosen else []
    if args.output:
        output.emit(args.output, _document(client, chosen, incidents))
        return 0
    if chosen:
        Table("FENCE", "NODE", "ASKED", "SOURCE", "PHASE", "PROOF", "RELEASED-AFTER").print(map(_row, chosen))
    else:
        output.say(f"There is no fence on record{f' for {name}' if name else ''}.")
    if incidents:
        output.say()
        Table("INCIDENT", "NODE", "TIME", "MESSAGE").print(
            (each["kind"], each["node"], to_the_second(each["time"]), each["message"]) for each in incidents
        )
    if name and chosen:
        output.say()
        # A duplicate or a withdrawn request must not hide the fence that it came after.
        print_report(next((each for each in reversed(chosen) if each.acted or not each.finished), chosen[-1]))
    return 0


def _incidents(client: Client, node_name: str | None) -> list[dict[str, str]]:
    try:
        lives = [client.get(NodeLifecycle, node_name)] if node_name else client.list(NodeLifecycle)
    except ApiError as error:
        if error.status != 403:
            raise
        output.warn("You may not read NodeLifecycles, so the incidents that were no fence are left out.")
        return []
    found = (
        {"node": life.name, "kind": each.kind, "time": each.time, "message": each.message}
        for life in filter(None, lives)
        for each in life.status.incidents
    )
    return sorted(found, key=lambda each: (times.parse(each["time"]) or 0.0, each["node"]))


def _document(client: Client, chosen: list[NodeFence], incidents: list[dict[str, str]]) -> dict[str, Any]:
    from fencing.kube.client import path_of

    stored = {item["metadata"]["uid"]: item for item in client.request("GET", path_of(NodeFence))["items"]}
    items = [cluster.as_printed(stored[fence.uid]) for fence in chosen if fence.uid in stored]
    likely = {fence.name: cause for fence in chosen if (cause := causes.of_fence(fence))}
    return {"apiVersion": "v1", "kind": "List", "items": items, "likelyCauses": likely, "incidents": incidents}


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
        "" if released is None else elapsed(released - began(fence)),
    ]
