"""A TCP proxy on loopback that plays a bad network between one client and the API server."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable

Address = tuple[str, int]


class Listener:
    """Calls `serve` with each connection to `address`, on a thread of its own."""

    def __init__(self, address: Address, serve: Callable[[socket.socket], None]) -> None:
        self._socket = socket.create_server(address)
        self.port: int = self._socket.getsockname()[1]
        threading.Thread(target=self._accept, args=(serve,), name="lab-proxy", daemon=True).start()

    def close(self) -> None:
        _shut(self._socket)
        self._socket.close()

    def _accept(self, serve: Callable[[socket.socket], None]) -> None:
        while True:
            try:
                client, _ = self._socket.accept()
            except ConnectionAbortedError:
                continue
            except OSError:
                return
            threading.Thread(target=serve, args=(client,), name="lab-proxy", daemon=True).start()


class Proxy:
    """Forwards `url` to `target` until told otherwise. TLS passes through untouched.

    A `target` that is a function is asked anew for each connection, as a balancer is.
    """

    def __init__(self, target: Address | Callable[[], Address], host: str = "127.0.0.1", port: int = 0) -> None:
        self._target = target
        self._flowing = threading.Event()
        self._flowing.set()
        self._refusing = False
        self._delay = 0.0
        self._sockets: set[socket.socket] = set()
        self._listener = Listener((host, port), self.carry)
        self.port = self._listener.port
        self.url = f"https://{host}:{self.port}"

    @property
    def connections(self) -> int:
        return len(self._sockets) // 2

    def cut(self) -> None:
        """Nothing arrives, and nobody is told. As with TCP, what was sent meanwhile arrives after `heal`."""
        self._flowing.clear()

    def refuse(self) -> None:
        """End every connection, and each new one at once."""
        self._refusing = True
        self.drop_connections()

    def slow(self, seconds: float) -> None:
        """Hold back each piece of the server's answers for so long."""
        self._delay = seconds

    def heal(self) -> None:
        self._refusing, self._delay = False, 0.0
        self._flowing.set()

    def drop_connections(self) -> None:
        """End the open connections, and lose whatever they hold back."""
        for each in list(self._sockets):
            _shut(each)

    def close(self) -> None:
        self.refuse()
        self._flowing.set()
        self._listener.close()

    def carry(self, client: socket.socket, target: Address | None = None) -> None:
        """Forward one connection until it ends, under this proxy's faults."""
        with client, socket.socket() as server, contextlib.suppress(OSError):
            self._sockets.update((client, server))
            try:
                self._flowing.wait()
                if self._refusing:
                    return
                server.connect(target or (self._target() if callable(self._target) else self._target))
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                answers = threading.Thread(target=self._pump, args=(server, client, True), daemon=True)
                answers.start()
                self._pump(client, server, False)
                answers.join()
            finally:
                self._sockets.difference_update((client, server))

    def _pump(self, source: socket.socket, sink: socket.socket, delayed: bool) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                if delayed and self._delay:
                    time.sleep(self._delay)
                self._flowing.wait()
                sink.sendall(data)
        self._flowing.wait()
        _shut(source)
        _shut(sink)


def _shut(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
