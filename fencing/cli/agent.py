"""Run the agent of one node: feed its watchdog only on proof that it has not been revoked, and be a witness."""

import argparse
from pathlib import Path

from fencing import logs
from fencing.cli import options

EXAMPLES = """\
  fencing agent --node-name worker-1
  fencing agent --node-name lab-1 --watchdog /tmp/lab-1.sock --listen 127.0.0.11:9741 --state-dir /tmp/lab-1
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--node-name", required=True, metavar="NAME", help="this machine's Node")
    options.add_namespace(parser)
    parser.add_argument(
        "--watchdog",
        default="/dev/watchdog",
        metavar="PATH",
        help="the watchdog device, or in a lab a Unix datagram socket (default: %(default)s)",
    )
    parser.add_argument(
        "--allow-shared-kernel",
        action="store_true",
        help="arm even if the node is a container, as in kind or k3d, whose watchdog resets the machine under it",
    )
    for flag, meaning in (
        ("--listen", "the UDP address for witnesses (default: the address that reaches the API server, port 9741)"),
        ("--advertise", "the address at which the others reach it, if that is not --listen"),
        ("--metrics-address", "serve /metrics, /healthz and /readyz here"),
    ):
        parser.add_argument(flag, type=options.host_port, metavar="HOST:PORT", help=meaning)
    parser.add_argument(
        "--state-dir", type=Path, metavar="DIR", help="for keys and acknowledgements (default: /var/lib/node-fencing)"
    )
    parser.add_argument("--boot-id", metavar="ID", help="in a lab, the boot ID to use instead of the kernel's")
    options.add_cluster(parser)
    options.add_log_format(parser)


def run(args: argparse.Namespace) -> int:
    from fencing.agent import startup

    logs.configure(args.log_format)
    startup.run(startup.Settings(*(getattr(args, name) for name in startup.Settings._fields)))
    return 0
