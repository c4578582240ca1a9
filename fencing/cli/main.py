"""The `fencing` program: picks the command, imports only its module, and turns errors into one line.

A command's module has `add_arguments(parser)` and `run(args) -> int`. Its docstring is its help, and `EXAMPLES`
ends that help. It imports anything slow inside `run`, so that `--help` stays quick.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Collection, Sequence
from typing import Any, NoReturn

from fencing import __version__
from fencing.cli import output
from fencing.errors import FencingError, UsageError

COMMANDS = {
    "status": "show which nodes are unhealthy, fenced or in planned work",
    "why": "say what a node is waiting for, and what would unblock it",
    "history": "list past fences and incidents, or report on one fence",
    "check": "say for each node whether it can be fenced, and what to fix",
    "node": "fence a node",
    "confirm": "confirm that a machine is off, which counts as proof",
    "cancel": "withdraw a fence that has not acted yet",
    "rejoin": "let a fenced node come back",
    "maintain": "cordon and drain a node for planned work",
    "resume": "end a node's maintenance",
    "reboot": "drain and reboot nodes, a few at a time",
    "drill": "prove that fencing works, by fencing drained nodes for real",
    "retire": "drain a node, switch it off and delete it",
    "pause": "pause automatic fencing for a time, and disarm the watchdogs",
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
_EXAMPLES = """\
  fencing demo            # see a fence from end to end, with no cluster
  fencing check           # can every node be fenced?
  fencing why worker-3    # what is this node waiting for?

Flags go after the command. Exit status: 0 success, 1 failure, 2 wrong usage."""
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Parser(argparse.ArgumentParser):
    """Wrong usage is one line. No flag may be shortened, so that `--for` never means `--force`."""

    def __init__(self, **settings: Any) -> None:
        settings.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        super().__init__(**{**settings, "allow_abbrev": False})

    def error(self, message: str) -> NoReturn:
        output.error(f"{message.rstrip('.')}. See: {self.prog} --help")
        sys.exit(2)


def build_parser(load: Collection[str], prog: str = "fencing") -> argparse.ArgumentParser:
    """The parser, with the arguments of the commands in `load`."""
    parser = _Parser(prog=prog, description="Node fencing for Kubernetes.", epilog=f"examples:\n{_EXAMPLES}")
    parser.add_argument("--version", action="version", version=f"fencing {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if name in load:
            module = importlib.import_module(f"fencing.cli.{'import_' if name == 'import' else name}")
            command.description = module.__doc__
            command.epilog = f"examples:\n{module.EXAMPLES}"
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    return parser


def parse(words: Sequence[str], prog: str = "fencing") -> argparse.Namespace:
    first = words[0] if words else "--help"
    if first == "help":
        return parse([*words[1:], "--help"], prog)
    parser = build_parser([first], prog)
    if first.startswith("-") and first not in ("-h", "--help", "--version"):
        parser.error(f"flags such as {first.partition('=')[0]} go after the command")
    if not first.startswith("-") and first not in COMMANDS:
        parser.error(f"there is no command {first!r}{output.did_you_mean(first, COMMANDS)}")
    if not words:
        parser.print_help(sys.stderr)
        sys.exit(2)
    args, unknown = parser.parse_known_args(words)
    if unknown:
        # Only the first, and without its value: a misplaced flag may carry a password.
        _Parser(prog=f"{prog} {first}").error(f"unrecognized argument: {unknown[0].partition('=')[0]}")
    return args


def main(argv: Sequence[str] | None = None) -> int:
    if "_ARGCOMPLETE" in os.environ:
        from fencing.cli.completion import complete

        complete(build_parser(os.environ.get("COMP_LINE", "").split()[1:2]))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    prog = "kubectl fence" if os.path.basename(sys.argv[0]) == "kubectl-fence" else "fencing"
    try:
        try:
            args = parse(sys.argv[1:] if argv is None else argv, prog)
            return int(args.run(args))
        finally:
            sys.stdout.flush()
    except FencingError as error:
        output.error(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _drop_unwritten_output()
        return _PIPE_CLOSED
    except OSError as error:
        _drop_unwritten_output()
        output.error(str(error))
        return 1


def complete_for_kubectl() -> None:
    """The program `kubectl_complete-fence`."""
    from fencing.cli.completion import answer_kubectl

    answer_kubectl(build_parser(sys.argv[1:2]), sys.argv[1:])


def _drop_unwritten_output() -> None:
    """Python flushes once more at exit, and would complain again of a closed pipe or a full disk."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
