"""The kubelet's port, as a probe from outside sees it."""

import contextlib
import socket
import threading


class KubeletPort:
    """Accepts connections while the kernel runs, and otherwise lets them time out.

    A closed port would refuse them, which is a sign of life. Without root, the way to drop them is a full backlog.
    """

    def __init__(self, ip: str) -> None:
        self._listener = socket.create_server((ip, 0))
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self.has_answered = False
        self._fillers: list[socket.socket] = []
        self._lock = threading.Lock()

    def set_answering(self, answering: bool) -> None:
        with self._lock:
            if self._listener.fileno() < 0:
                return
            if answering:
                self._close_fillers()
                self._listener.listen(socket.SOMAXCONN)
            elif not self._fillers:
                self._listener.listen(0)
                self._fillers = [socket.socket(), socket.socket()]
                for filler in self._fillers:
                    filler.setblocking(False)
                    filler.connect_ex(self._listener.getsockname())
        self.tick()

    def tick(self) -> None:
        """Empty the backlog of a port that answers, so that it never fills by accident."""
        with self._lock, contextlib.suppress(OSError):
            while not self._fillers:
                self._listener.accept()[0].close()
                self.has_answered = True

    def close(self) -> None:
        with self._lock:
            self._close_fillers()
            self._listener.close()

    def _close_fillers(self) -> None:
        while self._fillers:
            self._fillers.pop().close()
