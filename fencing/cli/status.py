"""Show the controller, the policies and every node, and last, what the nodes in trouble are waiting for."""

import argparse
import time
from typing import Any

from msgspec.structs import replace

from fencing.api import times
from fencing.api.policy import FencingPolicy
from fencing.cli import cluster, options, output
from fencing.cli.output import Table, Text
from fencing.cli.reports import means, pauses
from fencing.cli.reports.planned import PHASES
from fencing.cli.reports.snapshot import HEARTBEATS, Reader, Snapshot
from fencing.cli.reports.state import HEALTHY, NodeState, known_names, node_state

EXAMPLES = """\
  fencing status
  fencing status --watch                        # and a row for each change, until Ctrl-C
  fencing status -o json"""
_MOST_EXPLAINED = 10
_TICK = 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-w", "--watch", action="store_true", help="go on, and print each node again when it changes")
    options.add_output(parser)
    options.add_namespace(parser)
    options.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    client = cluster.connect(args)
    reader = Reader(client, args.namespace)
    view = _DocumentPrinter(args.output, args.watch) if args.output else _TablePrinter(args.watch)
    view.show(reader.read())
    if not args.watch:
        return 0
    due = 0.0
    for batch in cluster.changes(client, reader.scopes, tick=_TICK):
        for change in batch:
            reader.apply(change)
        # A large cluster's heartbeats never pause, so by themselves they refresh the report only now and then.
        news = any(change.scope != HEARTBEATS for change in batch)
        if news or time.monotonic() >= due:
            started = time.monotonic()
            view.show(reader.snapshot())
            due = started + max(_TICK, 10 * (time.monotonic() - started))
    return 0


def _states(snapshot: Snapshot) -> list[NodeState]:
    return [node_state(snapshot, name) for name in known_names(snapshot)]


def _without_timers(state: NodeState) -> NodeState:
    """The state without the fields that change every second. A watch prints a node again when this changes."""
    return replace(state, silent_seconds=None, sentences=[])


def _policies(snapshot: Snapshot) -> list[dict[str, Any]]:
    return [
        {
            "name": policy.name,
            "nodes": policy.status.nodes,
            "unhealthy": policy.status.unhealthy,
            "holdingBack": policy.status.holding_back,
            "dryRun": policy.spec.dry_run,
        }
        for policy in snapshot.all(FencingPolicy)
    ]


def _leader(snapshot: Snapshot) -> str:
    lease = snapshot.leader
    return (lease.spec.holder_identity or "") if lease and not snapshot.controller_trouble else ""


class _DocumentPrinter:
    """Prints the whole report as JSON or YAML, and with --watch again after each change."""

    def __init__(self, form: str, stream: bool) -> None:
        self._form, self._stream = form, stream
        self._shown: object = None

    def show(self, snapshot: Snapshot) -> None:
        states, leader, policies = _states(snapshot), _leader(snapshot), _policies(snapshot)
        paused = pauses.in_force(snapshot)
        summary = leader, policies, paused, [_without_timers(state) for state in states]
        if summary != self._shown:
            self._shown = summary
            if self._stream and self._form == "yaml":
                output.say("---")
            problems = list(filter(None, [snapshot.controller_trouble]))
            output.emit_report(
                self._form, leader=leader, problems=problems, policies=policies, pauses=paused, nodes=states
            )


class _TablePrinter:
    """Prints tables. With --watch it adds a row for each node that changes, and each new message of the controller."""

    def __init__(self, stream: bool) -> None:
        self._table = Table("NODE", "STATE", "POLICY", "DEVICES", "WATCHDOG", "WITNESSES", "REASON")
        if stream:
            self._table.reserve(STATE=len("Maintenance"), WATCHDOG=len("revoked (hardware)"))
        self._leader: str | None = None
        self._shown: dict[str, NodeState] = {}
        self._pauses: list[pauses.Pause] = []

    def show(self, snapshot: Snapshot) -> None:
        first, leader = self._leader is None, _leader(snapshot)
        if leader != self._leader:
            self._leader = leader
            output.say(f"Leader: {leader}" if leader else Text(snapshot.controller_trouble, "bad"))
        before, self._pauses = self._pauses, pauses.in_force(snapshot)
        for pause in self._pauses:
            if pause not in before:
                output.say(Text(pause.summary, "warn"))
        if before and not self._pauses:
            output.say("Fencing is no longer paused.")
        states = _states(snapshot)
        if first:
            _print_policies(snapshot)
            self._table.print(map(_row, states))
            _explain(states)
        else:
            gone = self._shown.keys() - {state.name for state in states}
            for state in (*states, *(node_state(snapshot, name) for name in sorted(gone))):
                self._print_change(self._shown.get(state.name), state, snapshot.now)
        self._shown = {state.name: state for state in states}

    def _print_change(self, old: NodeState | None, new: NodeState, now: float) -> None:
        if old is None or _row(old) != _row(new):
            self._table.print([_row(new)])
        if new.message and new.message != (old and old.message):
            output.say(Text(f"  {times.stamp(now)[11:]} {new.name}: {new.message}", "dim"))


def _explain(states: list[NodeState]) -> None:
    # Failures first, since a large maintenance could crowd them out.
    troubled = sorted((each for each in states if each.state != HEALTHY), key=lambda each: each.state in PHASES)
    if not troubled:
        return
    output.say()
    for state in troubled[:_MOST_EXPLAINED]:
        output.say(state.summary)
    rest = f"{len(troubled) - _MOST_EXPLAINED} more need a look. " if len(troubled) > _MOST_EXPLAINED else ""
    output.say(f"{rest}For the way out: fencing why {troubled[0].name}")


def _print_policies(snapshot: Snapshot) -> None:
    output.say()
    if policies := _policies(snapshot):
        rows = [(each["name"], str(each["nodes"]), str(each["unhealthy"]), _mode(each)) for each in policies]
        Table("POLICY", "NODES", "UNHEALTHY", "MODE").print(rows)
    else:
        output.say("There is no FencingPolicy, so nodes are fenced only on request.")
    output.say()


def _mode(policy: dict[str, Any]) -> Text:
    if policy["holdingBack"]:
        return Text("holding back: a storm", "bad")
    return Text("dry run", "warn") if policy["dryRun"] else Text("automatic")


def _row(state: NodeState) -> list[str | Text]:
    devices, (watchdog, witnesses) = means.devices_cell(state.devices), state.watchdog.cells()
    return [state.name, Text(state.state, state.tone), state.policy, devices, watchdog, witnesses, state.reason]
