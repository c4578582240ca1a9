"""Child processes that cannot outlive this one, and ports for them.

Every child joins the process group of a keeper: a shell that waits for the end of a pipe that only we hold, and then
kills its whole group. So nothing is left even after a SIGKILL, and Ctrl-C reaches us alone, who stop things in order.
"""

import contextlib
import ipaddress
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fencing.errors import FencingError

FENCING = (sys.executable, "-P", "-m", "fencing")

_lock = threading.Lock()
_keeper: subprocess.Popen[bytes] | None = None
_claims: list[socket.socket] = []
_CLAIMS_KEPT = 200


def _keepers_group() -> int:
    global _keeper
    with _lock:
        if _keeper is None or _keeper.poll() is not None:
            # A group that is orphaned while a member is paused gets SIGHUP, which the keeper has to survive.
            _keeper = subprocess.Popen(
                ["/bin/sh", "-c", "trap '' HUP INT TERM; read -r _; kill -KILL 0"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,
            )
        return _keeper.pid


def free_port() -> int:
    """A loopback port for a child to bind, which stays free until it does, and while it restarts.

    It lies below the range that the kernel gives to outgoing connections. An abstract socket named after it keeps
    other labs on this machine from choosing it too.
    """
    for port in random.SystemRandom().sample(range(20000, 32000), 500):
        claim = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        try:
            claim.bind(f"\0node-fencing-lab-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        with _lock:
            _claims.append(claim)
            if len(_claims) > _CLAIMS_KEPT:
                _claims.pop(0).close()
        return port
    raise FencingError("found no free loopback port between 20000 and 32000")


def loopback_block() -> ipaddress.IPv4Address:
    """The first of 1,024 loopback addresses that no other lab on this machine is likely to have."""
    return ipaddress.IPv4Address("127.1.0.1") + random.SystemRandom().randrange(250 * 64) * 1024


class Process:
    """A running program whose output is appended to `log_path`. `env` is added to our own environment."""

    def __init__(self, argv: Sequence[str | Path], log_path: Path, env: Mapping[str, str] | None = None) -> None:
        self.log_path = log_path
        with log_path.open("ab") as log:
            self._child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **(env or {})},
                process_group=_keepers_group(),
            )
        self.pid = self._child.pid

    @property
    def returncode(self) -> int | None:
        return self._child.poll()

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_until(self, ready: Callable[[], object], timeout: float = 180) -> None:
        """Wait for a program that is starting. If it exits or takes too long, the error has its last words."""
        deadline = time.monotonic() + timeout
        while not ready():
            if self.returncode is not None or time.monotonic() > deadline:
                what = f"was not ready in {timeout:g} s" if self.returncode is None else "stopped as it started"
                last = self.log().strip().rpartition("\n")[2]
                raise FencingError(f"the lab's {self.log_path.stem} {what}: {last}")
            time.sleep(0.1)

    def pause(self) -> None:
        self._child.send_signal(signal.SIGSTOP)
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        self._child.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def stop(self, timeout: float = 30) -> int:
        """Ask it to stop, kill it after `timeout`, and return its exit status."""
        self._child.terminate()
        self.resume()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout)
        self.kill()
        return self._child.returncode


def interrupt_on_termination() -> None:
    """Make SIGTERM and a closed terminal act as Ctrl-C does, so that the lab's files are removed too."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)
