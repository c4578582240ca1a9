"""How the controller, the agent and the command line all open a connection to the API server."""

import itertools
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress


def connect_timeouts() -> Iterator[float]:
    """How long to wait for each attempt at a TLS handshake.

    A Service keeps a dead server's endpoint for some 15 s. The next connection will probably reach a live one, so the
    first attempts are short. They grow, for a server that is only slow.
    """
    return itertools.chain((1.0, 1.0, 1.0, 2.0, 2.0, 4.0), itertools.repeat(8.0))


def verify_as_kubectl_does(context: ssl.SSLContext) -> None:
    """Python 3.13 refuses a CA with no key usage, such as MicroK8s' CA. kubectl also trusts an intermediate CA."""
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN


def interrupt(connection: socket.socket) -> None:
    """End the read or write that another thread is blocked in. It leaves TLS's state alone, which that thread uses."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)
