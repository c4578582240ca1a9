"""Binds the ports that flags name, and serves /metrics, /healthz and /readyz for the controller and the agent."""

import contextlib
import socket
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from fencing.errors import FencingError

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

_CLIENTS = 4


def bind(flag: str, address: tuple[str, int], kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
    host, port = address
    try:
        if kind is socket.SOCK_STREAM:
            both = not host and socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
            return socket.create_server(address, family=family, dualstack_ipv6=both)
        bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind)
        bound.bind(address)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise FencingError(f"{flag} {host}:{port} cannot be used: {cause}") from None
    return bound


def serve(listener: socket.socket, registry: "CollectorRegistry", probes: Mapping[str, Callable[[], bool]]) -> None:
    """Answers on threads of its own. `probes` says by path whether to answer 200 or 503."""
    # These cost 4 MiB, which an agent with no metrics address need not carry.
    from http.server import BaseHTTPRequestHandler

    from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

    class Handler(BaseHTTPRequestHandler):
        timeout = 2

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._reply(200, generate_latest(registry), CONTENT_TYPE_LATEST)
            elif path in probes:
                self._reply(*((200, b"ok\n") if probes[path]() else (503, b"not ok\n")))
            else:
                self._reply(404, b"not found\n")

        def _reply(self, code: int, body: bytes, content_type: str = "text/plain") -> None:
            self.send_response(code)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    def answer() -> None:
        while True:
            with contextlib.suppress(Exception):
                connection, source = listener.accept()
                with connection:
                    Handler(connection, source, None)  # type: ignore[arg-type]

    # A fixed number of threads, so that many clients cannot make the process grow.
    for _ in range(_CLIENTS):
        threading.Thread(target=answer, name="metrics", daemon=True).start()
