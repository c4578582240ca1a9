"""Reboot nodes a few at a time: drain each, shut it down gracefully through its device, and switch it on again.

The controller does the rolling, so this command may be closed. A machine that hangs on the way down has its power
cut, and one with no device that can shut it down waits, drained, for you to reboot it. A node that does not come back
stops the roll. To end one early: fencing resume NAME, with the name of its NodeMaintenance.
"""

import argparse

from fencing.api.maintenance import MaintenanceSpec
from fencing.cli import options
from fencing.cli.planned import rolls

EXAMPLES = """\
  fencing reboot worker-3 --wait
  fencing reboot -l example.com/rack=7 --max-unavailable 2 --reason "kernel 6.12\""""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    rolls.add_arguments(parser, "the nodes to reboot")
    options.add_shutdown_timeout(parser)


def run(args: argparse.Namespace) -> int:
    client, nodes = rolls.find_nodes(args)
    work = MaintenanceSpec(then="Reboot", shutdown_timeout=args.shutdown_timeout or MaintenanceSpec().shutdown_timeout)
    return rolls.run(client, args, nodes, work, "reboot " + ("it" if len(nodes) == 1 else "them"))
