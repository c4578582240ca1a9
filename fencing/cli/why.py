"""Say where a node stands, what it is waiting for, and what would unblock it."""

import argparse

from fencing.api import durations
from fencing.api.objects import Node
from fencing.cli import cluster, options, output
from fencing.cli.output import Text
from fencing.cli.reports import storage
from fencing.cli.reports.means import Watchdog
from fencing.cli.reports.snapshot import Reader, Snapshot, began
from fencing.cli.reports.state import NodeState, node_state

EXAMPLES = """\
  fencing why worker-3
  fencing why worker-3 -o json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node(parser)
    options.add_output(parser)
    options.add_namespace(parser)
    options.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    client = cluster.connect(args)
    name = cluster.find_past_or_present(client, args.name)
    snapshot = Reader(client, args.namespace, name).read()
    state = node_state(snapshot, name)
    coverage = storage.coverage(client, snapshot, snapshot.all(Node))
    if args.output:
        problems = list(filter(None, [snapshot.controller_trouble, *storage.standing_blocks(snapshot, [name])]))
        output.emit_report(args.output, node=state, problems=problems, storageFence=next(iter(coverage), None))
    else:
        _print(snapshot, state, coverage)
    return 0


def _print(snapshot: Snapshot, state: NodeState, coverage: list[storage.Coverage]) -> None:
    for index, text in enumerate(state.sentences):
        output.say(Text(text, "" if index else state.tone))
    if snapshot.controller_trouble:
        output.say(Text(snapshot.controller_trouble, "bad"))
    for text in storage.standing_blocks(snapshot, [state.name]):
        output.say(Text(text, "warn"))
    if state.ways_out:
        output.say()
    for way in state.ways_out:
        output.say(f"{way.when}: ", Text(way.command, "bold"))

    output.say()
    _fact("Policy", state.policy or "none")
    for device in state.devices:
        problem = f": {device.problem}" if device.problem else ""
        _fact("Device", f"{device.name} (level {device.level}) is {device.state}{problem}")
    if not state.devices:
        _fact("Device", "none")
    _fact("Watchdog", _watchdog(state.watchdog))
    if state.watchdog.usable:
        _fact("Witnesses", ", ".join(state.watchdog.witnesses) or "none")
    for text in (*(text for each in coverage for text in storage.problem_of(each)), *storage.sentences(coverage)):
        _fact("Storage", text)
    if past := [fence for fence in snapshot.fences.get(state.name, ()) if fence.finished]:
        ago = durations.spoken(snapshot.now - began(past[-1]))
        _fact("Last fence", f"{past[-1].status.phase}, {ago} ago. See: fencing history {past[-1].name}")


def _fact(label: str, text: str) -> None:
    output.say(Text(f"{label + ':':12}", "dim"), text)


def _watchdog(watchdog: Watchdog) -> str:
    if not watchdog.usable:
        return f"{'not used' if watchdog.state == 'failed drill' else 'not armed'}: {watchdog.problem}"
    return f"{watchdog.cells()[0].text}. A fence by watchdog waits {durations.spoken(watchdog.wait_seconds)}."
