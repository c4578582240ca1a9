"""A machine's watchdog timer, behind the Unix datagram socket that `fencing agent --watchdog` can name."""

import contextlib
import selectors
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path


class Watchdog:
    """Understands `timeout N`, `feed` and `disarm`. Like hardware, it runs on when the kernel has died."""

    def __init__(self, path: Path, on_expiry: Callable[[], None]) -> None:
        self.path = path
        self._on_expiry = on_expiry
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(path))
        self._socket.setblocking(False)
        self._lock = threading.Lock()
        self._timeout = 0.0
        self._deadline: float | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="lab-watchdog", daemon=True)
        self._thread.start()

    @property
    def armed(self) -> bool:
        return self._deadline is not None

    def power_off(self) -> None:
        """Disarm, and forget what a dead agent had sent that we have not read yet."""
        with self._lock:
            self._read_all()
            self._deadline = None

    def close(self) -> None:
        self._closed = True
        self._thread.join()
        self._socket.close()
        self.path.unlink(missing_ok=True)

    def _run(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            while not self._closed:
                selector.select(0.1)
                with self._lock:
                    # The time is taken first, so that a busy lab never overlooks a feed that came in time.
                    now = time.monotonic()
                    self._read_all()
                    expired = self._deadline is not None and now > self._deadline
                    if expired:
                        self._deadline = None
                if expired:
                    self._on_expiry()

    def _read_all(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                match self._socket.recv(64).split():
                    case [b"timeout", seconds] if seconds.replace(b".", b"", 1).isdigit():
                        self._timeout = float(seconds)
                        self._deadline = time.monotonic() + self._timeout
                    case [b"feed"] if self.armed:
                        self._deadline = time.monotonic() + self._timeout
                    case [b"disarm"]:
                        self._deadline = None
