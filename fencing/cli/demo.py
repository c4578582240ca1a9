"""Watch fencing at work on an embedded cluster: a real Kubernetes control plane, with simulated machines and BMCs.

It needs no root and no Docker, and touches no cluster of yours. On first use it fetches Kubernetes and etcd from
conda-forge, unless they are on PATH. It prints what it sees in the API, and exits 1 if any step fails.

scenarios:
"""

import argparse
import sys

from fencing.errors import FencingError

SCENARIOS = {
    "panic": "a kernel panics, its peers notice, and its pod is released in seconds",
    "manual": "a node hangs, and an admin asks for a fence",
    "hang": "a kubelet hangs, and the policy fences its node",
    "partition": "a node with no BMC is cut off, and its watchdog resets it",
    "dead-bmc": "a node dies with its BMC, and a storage fence moves its pod in seconds",
    "control-plane": "one of three control-plane nodes dies, with the API server in use and etcd's leader",
    "storm": "three of five nodes fail, and none is fenced",
    "api-outage": "the API server goes away, and no node is fenced or reset",
    "maintenance": "a node is drained and switched off on purpose, and is not fenced",
}
__doc__ = (__doc__ or "") + "".join(f"  {name:<14} {summary}\n" for name, summary in SCENARIOS.items())

EXAMPLES = """\
  fencing demo
  fencing demo partition
  fencing demo manual --logs
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scenario", nargs="?", choices=SCENARIOS, default="panic", metavar="SCENARIO", help="default: panic"
    )
    parser.add_argument("--logs", action="store_true", help="afterwards, print the controller's and the agents' logs")


def run(args: argparse.Namespace) -> int:
    print(f"Scenario {args.scenario}: {SCENARIOS[args.scenario]}.", flush=True)
    print("Starting etcd, Kubernetes and the fencing controller, with simulated machines.", flush=True)

    import logging

    from fencing_simulator import scenarios
    from fencing_simulator.lab import Lab, processes

    # Hides the warnings of the lab's own watches when a scenario stops the API server.
    logging.getLogger().addHandler(logging.NullHandler())
    processes.interrupt_on_termination()
    with Lab(control_plane_nodes=scenarios.CONTROL_PLANE_NODES.get(args.scenario, 0)) as lab:
        try:
            summary = scenarios.SCENARIOS[args.scenario](lab)
        except FencingError as error:
            hint = "" if args.logs else ". Run it again with --logs to see why"
            raise FencingError(f"the demo failed: {error}{hint}") from None
        finally:
            for name, text in lab.logs().items() if args.logs else ():
                print(f"\n{name}:\n{text}", end="", file=sys.stderr)
    print(f"\n{summary}\nPassed. At no time did db-0 run on two nodes.")
    return 0
