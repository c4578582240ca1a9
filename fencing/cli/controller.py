"""Run the controller. Start two, on different nodes: one leads, and the other stands by."""

import argparse
import re
import signal

from fencing import logs
from fencing.cli import options

EXAMPLES = """\
  fencing controller
  fencing controller --node-name control-1 --metrics-address :9740
"""
_M_MMAP_THRESHOLD = -3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_namespace(parser)
    parser.add_argument(
        "--node-name", default="", metavar="NAME", help="the node that this controller runs on, which it never fences"
    )
    parser.add_argument(
        "--metrics-address",
        type=options.host_port,
        metavar="HOST:PORT",
        help="serve /metrics, /healthz and /readyz here",
    )
    parser.add_argument(
        "--startup-taints",
        type=_taint_keys,
        action="extend",
        default=[],
        metavar="KEY[,KEY]",
        help="a new node is Joining until the taints with these keys are gone",
    )
    options.add_cluster(parser)
    options.add_log_format(parser)


def _taint_keys(text: str) -> list[str]:
    keys = [key.strip() for key in text.split(",") if key.strip()]
    for key in keys:
        if not re.fullmatch(r"[-\w./]{1,317}", key, re.ASCII):
            raise argparse.ArgumentTypeError(f"{key[:80]!r} is not a taint's key. Leave out its value and effect")
    return keys


def _return_large_buffers() -> None:
    """Left to itself, glibc keeps the room of a list's pages for ever, in each thread that has read one."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 256 * 1024)


def run(args: argparse.Namespace) -> int:
    from fencing.controller.core.runtime.context import Settings
    from fencing.controller.shell import Controller
    from fencing.kube.client import Client
    from fencing.serving import bind, serve

    logs.configure(args.log_format)
    _return_large_buffers()
    controller = Controller(
        Client(args.kubeconfig, args.context, direct=True),
        Settings(args.namespace, args.node_name, tuple(args.startup_taints)),
    )
    if args.metrics_address:
        probes = {"/healthz": controller.healthy, "/readyz": controller.ready}
        serve(bind("--metrics-address", args.metrics_address), controller.metrics.registry, probes)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: controller.stop())
    controller.run()
    return 0
