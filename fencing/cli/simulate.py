"""Run simulated BMCs or a whole lab cluster, and make their BMCs go wrong while they run."""

import argparse

from fencing.cli import simulate_bmc, simulate_cluster, simulate_fault, simulate_record

EXAMPLES = """\
  fencing simulate bmc --ipmi-port 6230 --redfish-port 8000
  fencing simulate fault machine-1 ignore_off
  fencing simulate record machine-1
  fencing simulate cluster
"""

_SUBCOMMANDS = {
    "bmc": (simulate_bmc, "run machines whose BMCs speak IPMI, Redfish and SSH"),
    "cluster": (simulate_cluster, "run a real control plane with simulated machines"),
    "fault": (simulate_fault, "show, set or clear the faults of a running BMC"),
    "record": (simulate_record, "list the commands that a running BMC has received"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subcommands = parser.add_subparsers(dest="subcommand", metavar="WHAT", required=True)
    for name, (module, summary) in _SUBCOMMANDS.items():
        subcommand = subcommands.add_parser(
            name,
            help=summary,
            description=module.__doc__,
            epilog=f"examples:\n{module.EXAMPLES}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(subcommand)


def run(args: argparse.Namespace) -> int:
    return int(_SUBCOMMANDS[args.subcommand][0].run(args))
