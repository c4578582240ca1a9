"""Say for each node whether it can be fenced, how, and what to fix. Exits 1 if one cannot be.

It reports the controller's last check of each device and each agent's own report, and switches nothing. The
controller checks a device every 10 minutes, and at once when it or its Secret changes. Warnings, such as a duration
that is too low for real use, leave the exit status alone unless you give --strict. With no running controller no node
can be fenced. Once there has been a drill, it also shows when each device and watchdog was last proven. Under a policy
with a storageFence, it says which pods that covers, and why not the others.
"""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fencing.api import durations
from fencing.api.changes import Scope
from fencing.api.device import FenceDevice
from fencing.api.objects import Node
from fencing.api.policy import FencingPolicy
from fencing.cli import cluster, options, output
from fencing.cli.output import Table, Text, Tone
from fencing.cli.reports import storage
from fencing.cli.reports.readiness import Readiness, configuration_warnings, readiness
from fencing.cli.reports.snapshot import Reader, Snapshot

if TYPE_CHECKING:
    from fencing.kube.client import Client

EXAMPLES = """\
  fencing check
  fencing check --strict    # in a pipeline
  fencing check worker-3 -o yaml"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node(parser, "only this node", optional=True)
    parser.add_argument(
        "--timeout",
        type=options.duration,
        default="20s",
        metavar="D",
        help="how long to wait for the first check of a new or changed device (default: %(default)s)",
    )
    parser.add_argument("--strict", action="store_true", help="also exit 1 on any warning, or any device that fails")
    options.add_output(parser)
    options.add_namespace(parser)
    options.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    client = cluster.connect(args)
    only = None if args.name is None else cluster.find_node(client, args.name)
    snapshot, nodes = _look(client, args, only)
    if only:
        policies = [policy for policy in [snapshot.policy(only)] if policy.name]
        warnings = configuration_warnings(snapshot, policies, snapshot.devices(only))
    else:
        warnings = configuration_warnings(snapshot, snapshot.all(FencingPolicy), snapshot.all(FenceDevice))
    coverage = storage.coverage(client, snapshot, [only] if only else snapshot.all(Node))
    warnings += _grouped((each.node, storage.problem_of(each)) for each in coverage)
    warnings += storage.standing_blocks(snapshot, [only.name] if only else snapshot.fences)
    problems = list(filter(None, [snapshot.controller_trouble]))
    passed = not problems and all(node.fenceable for node in nodes)
    # A device that fails is a warning of its node if another way works, and a problem if none does.
    warned = passed and args.strict and bool(warnings or any(node.warnings for node in nodes))
    passed = passed and not warned
    if args.output:
        output.emit_report(
            args.output, passed=passed, problems=problems, warnings=warnings, nodes=nodes, storageFences=coverage
        )
    else:
        _print(nodes, coverage, warnings, problems)
        if warned:
            output.say(Text("With --strict, the warnings above fail the check.", "bad"))
    return 0 if passed else 1


def _look(client: Client, args: argparse.Namespace, only: Node | None) -> tuple[Snapshot, list[Readiness]]:
    """Waits for devices that were only just applied, so that `kubectl apply && fencing check` tells the truth."""
    reader = Reader(client, args.namespace)
    snapshot, told = reader.read(), False
    news = cluster.changes(client, [Scope(FenceDevice)], args.timeout)
    with contextlib.closing(news):
        while True:
            nodes = [readiness(snapshot, node) for node in ([only] if only else snapshot.all(Node))]
            # No device is checked while its node is being fenced.
            idle = (node for node in nodes if not snapshot.active_fence(node.name))
            unchecked = sorted({each.name for node in idle for each in node.devices if each.state == "unchecked"})
            if not unchecked or snapshot.controller_trouble:
                return snapshot, nodes
            if not told:
                told = True
                output.note(f"Waiting for the controller to check {output.listing(unchecked)}.")
            if (batch := next(news, None)) is None:
                return snapshot, nodes
            for change in batch:
                reader.apply(change)
            snapshot = reader.snapshot()


def _print(nodes: list[Readiness], coverage: list[storage.Coverage], warnings: list[str], problems: list[str]) -> None:
    Table("NODE", "FENCEABLE", "THROUGH", "AUTOMATIC", "WATCHDOG", "WITNESSES").print(
        (
            node.name,
            Text("yes", "good") if node.fenceable else Text("no", "bad"),
            ", then ".join(node.how),
            "yes" if node.automatic else "no",
            *node.watchdog.cells(),
        )
        for node in nodes
    )
    _section("Storage fence", "dim", list(storage.sentences(coverage)))
    _section("Drills", "dim", _drills(nodes))
    # The worst comes last, where it stays on the screen.
    _section("Warnings", "warn", [*warnings, *_grouped((node.name, node.warnings) for node in nodes)])
    _section("To fix", "bad", [*_grouped((node.name, node.problems) for node in nodes), *problems])
    output.say()
    able, total = sum(node.fenceable for node in nodes), output.count(len(nodes), "node")
    if problems:
        output.say(Text("No node can be fenced until a controller runs.", "bad"))
    else:
        output.say(Text(f"{able} of {total} can be fenced.", "good" if able == len(nodes) else "bad"))


def _drills(nodes: list[Readiness]) -> list[str]:
    proven = [
        f"{node.name}: {each.path} was proven {durations.spoken(each.age_seconds)} ago, in {each.seconds:g} s."
        for node in nodes
        for each in node.drills
        if each.age_seconds is not None
    ]
    never = [each.device or f"the watchdog of {node.name}" for node in nodes for each in node.drills if not each.proven]
    return [*proven, *([f"Never proven: {output.listing(list(dict.fromkeys(never)))}."] if proven and never else [])]


def _grouped(findings: Iterable[tuple[str, list[str]]]) -> list[str]:
    """One line for each finding, however many nodes share it."""
    nodes: dict[str, list[str]] = {}
    for name, texts in findings:
        for text in texts:
            nodes.setdefault(text, []).append(name)
    return [f"{output.listing(names)}: {text}" for text, names in nodes.items()]


def _section(title: str, tone: Tone, lines: list[str]) -> None:
    if lines:
        output.say()
        output.say(Text(f"{title}:", tone))
    for line in lines:
        output.say(f"  {line}")
