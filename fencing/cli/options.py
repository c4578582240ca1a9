"""Flags that several commands share."""

import argparse
import re
from collections.abc import Callable

from fencing.api import durations

DEFAULT_NAMESPACE = "node-fencing"


def add_cluster(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kubeconfig", metavar="FILE", help="the kubeconfig to use, instead of $KUBECONFIG")
    parser.add_argument("--context", metavar="NAME", help="the kubeconfig's context to use")


def add_namespace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n",
        "--namespace",
        type=_namespace,
        default=DEFAULT_NAMESPACE,
        help="the controller's namespace (default: %(default)s)",
    )


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(f"{text[:64]!r} is not the name of a namespace")
    return text


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", choices=("json", "yaml"), help="print this format instead of text")


def add_node(parser: argparse.ArgumentParser, help: str = "the node", *, optional: bool = False) -> None:
    """The positional NAME, as `args.name`, which the shell completes from the cluster."""
    action = parser.add_argument("name", metavar="NAME", nargs="?" if optional else None, help=help)
    action.completer = node_names  # type: ignore[attr-defined]


def add_nodes(parser: argparse.ArgumentParser, help: str, read_selector: Callable[[str], object] = str) -> None:
    """Any number of NAMEs, as `args.names`, or else `-l`, as `args.selector`."""
    action = parser.add_argument("names", metavar="NAME", nargs="*", help=help)
    action.completer = node_names  # type: ignore[attr-defined]
    parser.add_argument(
        "-l", "--selector", type=read_selector, metavar="SELECTOR", help="the nodes with these labels, as for kubectl"
    )


def node_names(parsed_args: argparse.Namespace, **_: object) -> list[str]:
    from fencing.cli import completion

    return completion.node_names(parsed_args)


def add_yes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask. Off a terminal nothing is asked anyway")


def add_wait(parser: argparse.ArgumentParser, until: str) -> None:
    parser.add_argument("--wait", action="store_true", help=f"show each step, until {until}")
    parser.add_argument(
        "--timeout", type=duration, metavar="D", help="stop waiting after this long, such as 5m. Implies --wait"
    )


def add_shutdown_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shutdown-timeout",
        type=_shutdown_timeout,
        metavar="D",
        help="cut the power of a machine that has not shut down after this long (default: 10m)",
    )


def _shutdown_timeout(text: str) -> str:
    if not 0 < duration(text) <= 24 * 3600:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time above 0s and up to 24h")
    return text


def add_log_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--log-format", choices=("text", "json"), default="text", help="default: %(default)s")


def duration(text: str) -> float:
    try:
        return durations.seconds(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def host_port(text: str) -> tuple[str, int]:
    """`HOST:PORT`, `[V6]:PORT`, or `:PORT` for every address."""
    host, colon, port = text.rpartition(":")
    if not colon or not (port.isascii() and port.isdigit() and len(port) <= 5) or int(port) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:9700")
    return host.strip("[]"), int(port)
