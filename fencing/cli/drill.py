"""Prove that fencing works: drain each node, fence it for real, and bring it back.

The machine loses its power, or is reset by its watchdog, with no shutdown. A drill that fails stops the roll and
leaves its node cordoned. `fencing check` shows when each device and watchdog was last proven.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fencing.api.device import FenceDevice
from fencing.api.maintenance import MaintenanceSpec
from fencing.api.objects import Node
from fencing.api.planned_power import THROUGH, WATCHDOG
from fencing.cli import output
from fencing.cli.planned import rolls
from fencing.errors import FencingError

if TYPE_CHECKING:
    from fencing.kube.client import Client

EXAMPLES = """\
  fencing drill worker-3 --wait                 # in the usual order
  fencing drill worker-3 --through watchdog --wait
  fencing drill -l example.com/rack=7 --through 2   # only the devices of level 2, such as PDUs"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    rolls.add_arguments(parser, "the nodes to drill")
    parser.add_argument(
        "--through",
        type=_path,
        default="",
        metavar="LEVEL|watchdog",
        help="use only this level of devices, or the watchdog, and fail if it does (default: the usual order)",
    )


def _path(text: str) -> str:
    if not re.fullmatch(THROUGH, text):
        raise argparse.ArgumentTypeError(f"{text[:32]!r} is neither a level from 1 to 100 nor {WATCHDOG}")
    return text


def run(args: argparse.Namespace) -> int:
    client, nodes = rolls.find_nodes(args)
    if args.through.isdigit():
        _check_level(client, nodes, int(args.through))
    how = {"": "", WATCHDOG: " by watchdog"}.get(args.through, f" through level {args.through}")
    deed = f"fence {'it' if len(nodes) == 1 else 'them'} for real{how}"
    return rolls.run(client, args, nodes, MaintenanceSpec(then="Drill", through=args.through), deed)


def _check_level(client: Client, nodes: Sequence[Node], level: int) -> None:
    """The drill would fail too, but only after the drain."""
    devices = [device for device in client.list(FenceDevice) if device.spec.level == level]
    if lacking := [node.name for node in nodes if not any(device.serves(node) for device in devices)]:
        raise FencingError(f"no FenceDevice of level {level} serves {output.listing(lacking)}. See: fencing check")
