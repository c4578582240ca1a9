"""Flags that several commands share."""

import argparse

from fencing.api import durations

DEFAULT_NAMESPACE = "node-fencing"


def add_cluster(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kubeconfig", metavar="FILE", help="the kubeconfig to use, instead of $KUBECONFIG")
    parser.add_argument("--context", metavar="NAME", help="the kubeconfig's context to use")


def add_namespace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n", "--namespace", default=DEFAULT_NAMESPACE, help="the controller's namespace (default: %(default)s)"
    )


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", choices=("json", "yaml"), help="print this format instead of text")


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
