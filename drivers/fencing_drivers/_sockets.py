"""Aborts a TCP connection from another thread."""

import socket
import struct
from contextlib import suppress


def abort(sock: socket.socket | None) -> None:
    """Wake the thread that waits on `sock`. When it closes it, the kernel drops what is unsent, and never resends."""
    if isinstance(sock, socket.socket):
        with suppress(OSError):
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            # A TLS socket's own shutdown would take its state away from under that thread.
            socket.socket.shutdown(sock, socket.SHUT_RDWR)
