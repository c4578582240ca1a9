"""A TCP proxy on loopback that plays a bad network between one client and the API server."""

import contextlib
import socket
import threading
import time


class Proxy:
    """Forwards `url` to `target` until told otherwise. TLS passes through untouched."""

    def __init__(self, target: tuple[str, int], host: str = "127.0.0.1") -> None:
        self._target = target
        self._listener = socket.create_server((host, 0))
        self.port: int = self._listener.getsockname()[1]
        self.url = f"https://{host}:{self.port}"
        self._flowing = threading.Event()
        self._flowing.set()
        self._refusing = False
        self._delay = 0.0
        self._sockets: set[socket.socket] = set()
        threading.Thread(target=self._accept, name="lab-proxy", daemon=True).start()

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
        _shut(self._listener)
        self._listener.close()

    def _accept(self) -> None:
        while True:
            try:
                client, _ = self._listener.accept()
            except ConnectionAbortedError:
                continue
            except OSError:
                return
            threading.Thread(target=self._serve, args=(client,), name="lab-proxy", daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket() as server, contextlib.suppress(OSError):
            self._sockets.update((client, server))
            try:
                self._flowing.wait()
                if self._refusing:
                    return
                server.connect(self._target)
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
