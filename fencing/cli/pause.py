"""Pause automatic fencing for a time, and disarm the watchdogs: for work on the network, or to shut a cluster down.

In a pause no policy and no health checker starts a fence, so the pods of a node that dies stay where they are. An
admin's request still works, and a fence that has acted runs to its end. The pause ends by itself, and then every wait
starts again. Start the work only once --wait has returned: an agent that is cut off first cannot disarm.
"""

from __future__ import annotations

import argparse
import math
import time
from typing import TYPE_CHECKING

from fencing.api import durations, keys, times
from fencing.api.fence import NodeFence
from fencing.api.objects import Meta, Node
from fencing.api.pause import FencingPause, PauseSpec, pause_of
from fencing.api.selectors import Selector
from fencing.cli import cluster, fences, options, output, selectors
from fencing.cli.planned.progress import Progress
from fencing.errors import FencingError, UsageError

if TYPE_CHECKING:
    from fencing.kube.client import Client

EXAMPLES = """\
  fencing pause --for 2h --reason "core switch" --wait
  fencing pause --for 30m -l rack=7
  fencing pause --end                           # every pause, or with -l those that have this selector"""
_LONGEST = "8760h"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--for", dest="seconds", type=_length, metavar="D", help="how long it lasts, such as 90m")
    what.add_argument("--end", action="store_true", help="end the pauses now, and delete them")
    parser.add_argument(
        "-l", "--selector", type=selectors.parse, help="only the nodes with these labels, as for kubectl (default: all)"
    )
    parser.add_argument("--reason", type=fences.reason, default="", metavar="TEXT", help="why, for the record")
    options.add_wait(parser, "every agent has disarmed its watchdog")
    fences.add_arguments(parser)


def _length(text: str) -> float:
    if not 1 <= (seconds := options.duration(text)) <= durations.seconds(_LONGEST):
        raise argparse.ArgumentTypeError(f"a pause lasts from 1s to {_LONGEST}")
    return seconds


def run(args: argparse.Namespace) -> int:
    if args.end and args.reason:
        raise UsageError("--reason goes with --for, not with --end")
    client = cluster.connect(args)
    return _end(client, args) if args.end else _begin(client, args)


def _begin(client: Client, args: argparse.Namespace) -> int:
    selector = args.selector or Selector()
    names = [node.name for node in client.list(Node) if selector.matches(node.metadata.labels)]
    if args.selector and not names:
        raise FencingError("no node has these labels, so nothing is paused. See: kubectl get nodes --show-labels")
    nodes = output.listing(names) if args.selector else "every node"
    question = (
        f"Pause fencing of {nodes} for {durations.spoken(args.seconds)}? The pods of one that dies will be stuck."
    )
    output.ask(question, yes=args.yes)
    until = times.stamp(math.ceil(time.time() + cluster.clock_offset(client) + args.seconds))
    pause = client.create(FencingPause(Meta(generate_name="pause-"), PauseSpec(until, selector, args.reason)))
    for fence in client.list(NodeFence):
        if not fence.finished and fence.spec.node_name in names and (fence.acted or not fence.unattended):
            output.warn(f"the fence {fence.name} of {fence.spec.node_name} goes on, and may switch its machine")
    progress = Progress(client, args, "", see="fencing status")
    if progress.report_change(f"fencingpause/{pause.name} created. Fencing of {nodes} is paused until {until}."):
        _follow(progress, pause)
    return progress.print(pause)


def _follow(progress: Progress, pause: FencingPause) -> None:
    for version in progress.versions(pause):
        if disarmed := version.condition(keys.DISARMED):
            if disarmed.reason == "Ended":
                break
            progress.say(disarmed.reason, disarmed.message)
            if disarmed.status == "True":
                return
    raise FencingError(f"the pause {pause.name} ended before every agent had disarmed. Fencing is not paused by it")


def _end(client: Client, args: argparse.Namespace) -> int:
    now, known = time.time() + cluster.clock_offset(client), client.list(FencingPause)
    ending = [pause for pause in known if args.selector in (None, pause.spec.node_selector)]
    others = [pause for pause in known if pause not in ending and pause.active(now)]
    if others and not ending:
        names = output.listing([pause.name for pause in others])
        raise FencingError(f"no pause has this selector. Without -l it ends {names}. See: kubectl get fencingpauses")
    freed = [node for node in client.list(Node) if pause_of(node, ending, now) and not pause_of(node, others, now)]
    if down := [node.name for node in freed if not node.holds(keys.READY)]:
        output.warn(f"these nodes are not Ready, and will be fenced after the policy's wait: {output.listing(down)}")
        output.ask("End the pause all the same?", yes=args.yes)
    tell = output.note if args.output else output.say
    for pause in ending:
        client.delete(pause)
        tell(f"fencingpause/{pause.name} deleted")
    if not ending:
        tell("Fencing is not paused.")
    if others:
        output.warn(f"these pauses go on: {output.listing([pause.name for pause in others])}")
    if args.output:
        output.emit_report(args.output, ended=[pause.name for pause in ending])
    return 0
