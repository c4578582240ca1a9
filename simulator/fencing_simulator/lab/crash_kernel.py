"""A machine's crash kernel. It does what `kdump/node-fencing-notify` does, from the file that the real agent left."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path

_EVERY = 0.2


class CrashKernel:
    """Calls `dumped` once `dump_time` has passed, unless it was stopped. With None its dump never ends."""

    def __init__(self, ip: str, state_dir: Path | None, dump_time: float | None, dumped: Callable[[], object]) -> None:
        self._ip, self._dump_time, self._dumped = ip, dump_time, dumped
        files = state_dir.glob("*.dump") if state_dir else ()
        self._lines = [line.split(" ", 1) for file in files for line in file.read_text().splitlines()]
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="lab-crash-kernel", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        began, said = time.monotonic(), dict(self._lines)
        witnesses = [value.split() for key, value in self._lines if key == "witness"]
        with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as watchdog:
            udp.bind((self._ip, 0))
            watchdog.setblocking(False)
            while not self._stopped.wait(_EVERY):
                elapsed = time.monotonic() - began
                if self._dump_time is not None and elapsed >= self._dump_time:
                    self._dumped()
                    return
                if elapsed < int(said.get("seconds", 0)):
                    with contextlib.suppress(OSError):
                        for host, port in witnesses:
                            udp.sendto(said["notice"].encode(), (host, int(port)))
                        if "watchdog" in said:
                            watchdog.sendto(b"feed", said["watchdog"])
