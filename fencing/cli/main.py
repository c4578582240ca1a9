"""The `fencing` program: picks the command, imports only its module, and turns errors into one line.

A command's module has `add_arguments(parser)` and `run(args) -> int`. Its docstring is its help, and `EXAMPLES`
ends that help. It imports anything slow inside `run`, so that `--help` stays quick.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence

from fencing import __version__
from fencing.errors import FencingError, UsageError

COMMANDS = {
    "status": "show which nodes are unhealthy, fenced or in planned work",
    "why": "say what a node is waiting for, and what would unblock it",
    "history": "list past fences, or show the timeline of one",
    "check": "say for each node whether it can be fenced, and what to fix",
    "node": "fence a node",
    "confirm": "give your word that a machine is off",
    "cancel": "withdraw a fence that has not acted yet",
    "rejoin": "let a fenced node come back",
    "maintain": "cordon and drain a node for planned work",
    "resume": "end a node's maintenance",
    "retire": "drain a node, switch it off and delete it",
    "lease": "show, take or release a node's maintenance lease",
    "power": "read or switch one power device, with no cluster",
    "import": "print FenceDevices and Secrets for an inventory or a peer's configuration",
    "manifests": "print what to install",
    "uninstall": "remove fencing from a cluster safely",
    "catalog": "list the labels, taints, conditions and other keys that we read or write",
    "controller": "run the controller",
    "agent": "run the agent of one node",
    "demo": "watch a node fail and be fenced, on an embedded cluster",
    "simulate": "run simulated BMCs, or a whole lab cluster",
    "completion": "print a shell completion script",
}


def build_parser(load: Sequence[str]) -> argparse.ArgumentParser:
    """The parser, with the arguments of the commands in `load`."""
    parser = argparse.ArgumentParser(prog="fencing", description="Node fencing for Kubernetes.")
    parser.add_argument("--version", action="version", version=f"fencing {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter)
        if name in load:
            module = importlib.import_module(f"fencing.cli.{'import_' if name == 'import' else name}")
            command.description = module.__doc__
            command.epilog = f"examples:\n{module.EXAMPLES}"
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    args = build_parser(words[:1]).parse_args(words)
    try:
        return int(args.run(args))
    except FencingError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
