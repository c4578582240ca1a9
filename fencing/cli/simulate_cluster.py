"""Run a real Kubernetes control plane with simulated machines on loopback, until Ctrl-C.

It needs no root and no Docker. On first use it fetches Kubernetes and etcd from conda-forge, unless they are on PATH.
The controller, an agent on each machine, a default policy and a StatefulSet run too, unless you pass --bare.
"""

import argparse
import json

from fencing.cli import options
from fencing.errors import UsageError

EXAMPLES = """\
  fencing simulate cluster
  fencing simulate cluster --nodes 5 --device ipmi
  fencing simulate cluster --control-plane-nodes 3
  fencing simulate cluster --bare -o json
"""

MOST_NODES = 100
MOST_CONTROL_PLANE_NODES = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--nodes", type=int, default=3, metavar="N", help=f"how many workers, up to {MOST_NODES} (default: 3)")
    add(
        "--control-plane-nodes",
        type=int,
        default=0,
        metavar="N",
        help=f"add so many machines, up to {MOST_CONTROL_PLANE_NODES}, each with an etcd member, an API server, a "
        "controller manager and a scheduler that fail with it (default: the control plane runs on no node)",
    )
    add(
        "--device",
        choices=("redfish", "ipmi", "ssh", "none"),
        default="redfish",
        help="the protocol of each machine's FenceDevice (default: %(default)s)",
    )
    add("--no-agents", action="store_true", help="run no agents")
    add("--bare", action="store_true", help="install no controller, agents, rights, policy or workload")
    options.add_output(parser)


def run(args: argparse.Namespace) -> int:
    if not 1 <= args.nodes <= MOST_NODES:
        raise UsageError(f"--nodes must be between 1 and {MOST_NODES}, not {args.nodes}")
    if not 0 <= args.control_plane_nodes <= MOST_CONTROL_PLANE_NODES:
        raise UsageError(
            f"--control-plane-nodes must be between 0 and {MOST_CONTROL_PLANE_NODES}, not {args.control_plane_nodes}"
        )

    from fencing import logs
    from fencing_simulator.lab import Lab, fault_requests, processes

    logs.configure("text")
    processes.interrupt_on_termination()
    try:
        with Lab(control_plane_nodes=args.control_plane_nodes, rights=not args.bare) as lab:
            lab.bmcs.serve_control()
            lab.plane.start_workload_controllers()
            device = None if args.device == "none" else args.device
            for name in [*lab.plane.members, *(f"worker-{number + 1}" for number in range(args.nodes))]:
                agent = not (args.bare or args.no_agents)
                lab.add_machine(name, device=device, heartbeat=10, boot_time=2, agent=agent)
            if not args.bare:
                lab.add_policy()
                for name in list(lab.plane.members)[:2]:
                    lab.run_controller_on(name)
                if not lab.plane.members:
                    lab.start_controller()
                lab.add_stateful_set("db", prefer="worker-1")
            report = {
                "version": 1,
                "kubeconfig": str(lab.plane.kubeconfig),
                "logs": str(lab.directory),
                "nodes": list(lab.machines),
            }
            if args.output == "yaml":
                import yaml

                print(yaml.safe_dump(report, sort_keys=False), end="...\n", flush=True)
            elif args.output:
                print(json.dumps(report), flush=True)
            else:
                print(
                    f"export KUBECONFIG={lab.plane.kubeconfig}\n",
                    f"Nodes: {', '.join(lab.machines)}",
                    f"Logs: {lab.directory}",
                    f"Break a machine with: kubectl annotate node worker-1 {fault_requests.ANNOTATION}=panic",
                    f"  (or {', '.join(name for name in fault_requests.FAULTS if name != 'panic')})",
                    "Break its BMC with: fencing simulate fault worker-1 ignore_off",
                    "Ready. Ctrl-C stops the lab.",
                    sep="\n",
                    flush=True,
                )
            fault_requests.serve(lab)
    except KeyboardInterrupt:
        return 0
