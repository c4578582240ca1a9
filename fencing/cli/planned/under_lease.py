"""`fencing lease run`: runs a command under a maintenance lease, and stops it before that lease can run out."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from fencing.api import locks
from fencing.api.objects import Lease
from fencing.cli import cluster, output
from fencing.cli.planned import leases
from fencing.errors import FencingError
from fencing.kube.errors import ApiError

if TYPE_CHECKING:
    from fencing.kube.client import Client

LONGEST_GRACE = 10.0
_TICK = 0.05
_FORWARDED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_NOT_EXECUTABLE, _NOT_FOUND, _SIGNALLED = 126, 127, 128


class LeaseRenewer:
    """Renews the lease from a thread of its own, so that a request that hangs cannot delay the stop."""

    def __init__(self, client: Client, taken: Lease) -> None:
        self._client, self._taken = client, taken
        self._seconds = taken.spec.lease_duration_seconds or 0
        self.grace = min(self._seconds / 4, LONGEST_GRACE)
        self._offset = cluster.clock_offset(client)
        self._renewed = self._clocks(locks.renewed(taken) or 0.0)
        self._loss = self._error = ""
        self.done = threading.Event()
        threading.Thread(target=self._run, name="lease", daemon=True).start()

    def _clocks(self, wall: float) -> tuple[float, float]:
        local = wall - self._offset
        return local, time.monotonic() - (time.time() - local)

    @property
    def _age(self) -> float:
        """Time since the last renewal, by two clocks: one stops while a laptop sleeps, and one can be set back."""
        wall, monotonic = self._renewed
        return max(time.time() - wall, time.monotonic() - monotonic)

    @property
    def loss(self) -> str:
        """Why the lease can no longer be counted on. Empty while it can."""
        if not self._loss and self._age > self._seconds - self.grace:
            self._loss = f"it could not be renewed in time: {self._error or 'the API server does not answer'}"
        return self._loss

    def _run(self) -> None:
        while not (self.done.wait(min(leases.POLL, self._seconds / 8)) or self._loss):
            try:
                self._check_and_renew()
            except ApiError as error:
                self._error = str(error)

    def _check_and_renew(self) -> None:
        lease = self._client.get(Lease, self._taken.key, timeout=max(self.grace, 1.0))
        if lease is None or not leases.still_held(lease, self._taken):
            holder = lease and lease.spec.holder_identity
            self._loss = f"{holder[:200]} has taken it" if holder else "someone released or deleted it"
        elif self._age > self._seconds / 4:
            wall = time.time() + self._offset
            renewal = locks.taken(lease, lease.spec.holder_identity or "", self._seconds, wall)
            clocks = self._clocks(wall)
            self._client.update(renewal, timeout=max(self.grace, 1.0))
            self._renewed = clocks


def run(client: Client, taken: Lease, command: Sequence[str]) -> int:
    """The command's exit status, as a shell would give it."""
    try:
        renewer = LeaseRenewer(client, taken)
        try:
            return _supervise(renewer, taken.name, command)
        finally:
            renewer.done.set()
    finally:
        try:
            leases.release(client, taken)
        except FencingError as error:
            # The command's own status matters more, and the lease runs out by itself.
            output.warn(f"the lease of {taken.name} was not released: {error}")


def _supervise(renewer: LeaseRenewer, node_name: str, command: Sequence[str]) -> int:
    if renewer.loss:
        raise FencingError(f"the lease of {node_name} was lost before the command started: {renewer.loss}")
    # The command inherits this. Were it suspended, it would keep the terminal, and no shell could resume it.
    signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    # A signal that ended us as the command starts would leave it running with nobody to renew its lease.
    early: list[int] = []
    for number in _FORWARDED_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup, which the command must inherit.
            signal.signal(number, lambda received, _: early.append(received))
    try:
        # A group of its own, so that whatever a script starts is stopped with it.
        child = subprocess.Popen(command, process_group=0)
    except OSError as error:
        output.error(f"cannot run {command[0][:200]!r}: {error.strerror}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
    for number in _FORWARDED_SIGNALS:
        signal.signal(number, lambda received, _: _signal(child, received))
    for pending in early:
        _signal(child, pending)
    with _terminal_lent_to(child):
        while child.poll() is None and not renewer.loss:
            time.sleep(_TICK)
        if child.returncode is None:
            _stop(child, renewer.grace)
            raise FencingError(f"the lease of {node_name} was lost, so the command was stopped: {renewer.loss}")
    return child.returncode if child.returncode >= 0 else _SIGNALLED - child.returncode


def _signal(child: subprocess.Popen[bytes], number: int) -> bool:
    """Signals the command's process group. False if no process is left in it."""
    try:
        os.killpg(child.pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _stop(child: subprocess.Popen[bytes], grace: float) -> None:
    deadline = time.monotonic() + grace
    _signal(child, signal.SIGTERM)
    while time.monotonic() < deadline and (child.poll() is None or _signal(child, 0)):
        time.sleep(_TICK)
    _signal(child, signal.SIGKILL)
    child.wait()


@contextlib.contextmanager
def _terminal_lent_to(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """Only the foreground group may read the terminal, as ssh and sudo must for a password."""
    terminal = None
    with contextlib.suppress(OSError):
        terminal = os.open(os.ctermid(), os.O_RDWR)
    if terminal is None:
        yield
        return
    lent = os.tcgetpgrp(terminal) == os.getpgrp()
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    try:
        if lent:
            with contextlib.suppress(OSError):
                os.tcsetpgrp(terminal, child.pid)
            # The kernel has stopped it if it read from the terminal before this.
            _signal(child, signal.SIGCONT)
        yield
    finally:
        if lent:
            with contextlib.suppress(OSError):
                os.tcsetpgrp(terminal, os.getpgrp())
        os.close(terminal)
