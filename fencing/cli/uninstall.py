"""Remove fencing from a cluster, and leave its Nodes and pods as they were before the install.

It waits for retirements and for fences that have acted, withdraws the other fences, disarms the agents, deletes what
was installed, and removes our finalizers, taints, cordons and conditions. The FenceDevices, their Secrets, the policies
and the history go with it. It needs a cluster admin's rights, and can be run again if it was cut short.
"""

import argparse

from fencing.cli import cluster, options, output

EXAMPLES = """\
  fencing uninstall --dry-run
  fencing uninstall
  fencing uninstall --timeout 20m               # servers that were just fenced may take long to boot"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="say what would be done, and change nothing")
    parser.add_argument(
        "--timeout",
        type=options.duration,
        default="1m",
        metavar="D",
        help="how long to wait for fences and retirements under way (default: %(default)s)",
    )
    parser.add_argument("--force", action="store_true", help="then abandon them, which may leave a machine off")
    options.add_yes(parser)
    options.add_namespace(parser)
    options.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    from fencing.cli.removal.steps import Uninstall

    client = cluster.connect(args)
    uninstall = Uninstall(client, args.namespace, args.timeout, args.force)
    output.say(f"On the cluster at {client.server}:")
    for line in uninstall.describe():
        output.say(f"  {line}")
    if args.dry_run:
        return 0
    output.ask("Remove fencing, with its devices, policies and history?", yes=args.yes, word="uninstall")
    uninstall.run()
    output.say(output.Text("Fencing is removed.", "good"))
    return 0
