"""Run the controller. Start two, on different nodes: one leads, and the other stands by."""

import argparse
import signal

from fencing import logs
from fencing.cli import options

EXAMPLES = """\
  fencing controller
  fencing controller --node-name control-1 --metrics-address :9740
"""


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
    options.add_cluster(parser)
    options.add_log_format(parser)


def run(args: argparse.Namespace) -> int:
    from fencing.controller.core.view import Settings
    from fencing.controller.shell import Controller
    from fencing.kube.client import Client
    from fencing.serving import bind, serve

    logs.configure(args.log_format)
    controller = Controller(Client(args.kubeconfig, args.context), Settings(args.namespace, args.node_name))
    if args.metrics_address:
        probes = {"/healthz": controller.healthy, "/readyz": controller.ready}
        serve(bind("--metrics-address", args.metrics_address), controller.metrics.registry, probes)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: controller.stop())
    controller.run()
    return 0
