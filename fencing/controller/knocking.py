"""Trying a kubelet's port, for the record. Nothing is sent over the connection."""

import socket
import threading
from collections.abc import Callable

from fencing.controller.core.runtime.steps import KNOCK_TIMEOUT


def knock(address: tuple[str, int], done: Callable[[bool | None], object]) -> None:
    """`done` hears whether the machine's kernel answered. A refusal is an answer too."""

    def connect() -> None:
        try:
            socket.create_connection(address, KNOCK_TIMEOUT).close()
        except OSError as error:
            done(isinstance(error, ConnectionRefusedError | ConnectionResetError))
        else:
            done(True)

    try:
        threading.Thread(target=connect, name="knock", daemon=True).start()
    except RuntimeError:
        done(None)
