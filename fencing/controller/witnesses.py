"""The witness monitor's I/O: datagrams to and from the agents, and probes of the kubelets' ports.

It is one thread, which never waits for any one machine.
"""

import contextlib
import errno
import logging
import math
import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from fencing.api.agent_lease import endpoint
from fencing.api.witness import CONTROLLER, Poll, Send, Status
from fencing.api.witness_seal import MAX_DATAGRAM, Rejected, Sealer
from fencing.controller.core.agents.monitor import Output, Probe, WitnessMonitor, monitor_of
from fencing.controller.core.agents.roster import Roster
from fencing.controller.core.engine import Engine
from fencing.controller.core.runtime.steps import Collect

PROBES_AT_ONCE = 256
_BURST = 256  # datagrams between two looks at the timers, so that a flood starves nothing else
_GATHER = 0.01  # so that the answers to a batch of polls are taken together
_LONGEST_WAIT = 1.0
_SIGNS_OF_LIFE = (0, errno.ECONNREFUSED, errno.ECONNRESET)
log = logging.getLogger(__name__)


class Witnesses:
    """The engine is touched only under `lock`. `wake` asks for it to be run, and `rejected` hears of bad datagrams."""

    def __init__(
        self, engine: Engine, lock: threading.Lock, wake: Callable[[], object], rejected: Callable[[str], object]
    ) -> None:
        self._engine, self._lock, self._wake, self._rejected = engine, lock, wake, rejected
        self._monitor: WitnessMonitor | None = None  # as of this turn
        self._sealer: Sealer | None = None
        self._trusted: tuple[Roster | None, int] = None, 0
        self._collects: deque[Collect] = deque()
        self._udp: dict[socket.AddressFamily, socket.socket] = {}
        self._probes: dict[socket.socket, Probe] = {}
        self._unreached: set[str] = set()
        self._selector = selectors.DefaultSelector()
        self._bell, self._bell_pull = socket.socketpair()
        self._bell_pull.setblocking(False)
        self._selector.register(self._bell, selectors.EVENT_READ)
        self._wake_at = 0.0
        self._closed = False
        threading.Thread(target=self._run, name="witnesses", daemon=True).start()

    def collect(self, step: Collect) -> None:
        self._collects.append(step)
        self._ring()

    def engine_ran(self) -> None:
        """Call it under the lock."""
        if (monitor := monitor_of(self._engine.context)) and monitor.wake_at < self._wake_at:
            self._ring()

    def close(self) -> None:
        self._closed = True
        self._ring()

    def _ring(self) -> None:
        with contextlib.suppress(OSError):
            self._bell_pull.send(b"\0")

    def _run(self) -> None:
        while not self._closed:
            due = min([self._wake_at, *(probe.sent + probe.timeout for probe in self._probes.values())])
            self._selector.select(max(0.0, min(due - time.monotonic(), _LONGEST_WAIT)))
            try:
                with self._lock:
                    self._turn()
                time.sleep(_GATHER)
            except Exception:
                log.exception("An internal error in talking to the agents. It is tried again.")
                time.sleep(_LONGEST_WAIT)
        for each in (*self._udp.values(), *self._probes, self._bell, self._bell_pull):
            each.close()
        self._selector.close()

    def _turn(self) -> None:
        # The clock is read before the sockets, so however late we are, no probe that was answered counts as failed.
        looked = time.monotonic()
        monitor = self._monitor = monitor_of(self._engine.context)
        self._refresh_keys()
        for key, _ in self._selector.select(0):
            ready = key.fileobj
            assert isinstance(ready, socket.socket)
            if ready is self._bell:
                ready.recv(4096)
            elif ready not in self._probes:
                self._receive(ready)
            elif ready.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) in _SIGNS_OF_LIFE:
                self._end_probe(ready, True)
            else:
                # "No route" is no reply from the machine, and shows no more than waiting would.
                self._selector.unregister(ready)
        for connection, probe in list(self._probes.items()):
            if probe.sent + probe.timeout <= looked:
                self._end_probe(connection, False)
        while self._collects:
            step = self._collects.popleft()
            self._apply(monitor.collect(time.monotonic(), step) if monitor else ())
        self._apply(monitor.tick(time.monotonic()) if monitor else ())
        self._wake_at = monitor.wake_at if monitor else math.inf

    def _refresh_keys(self) -> None:
        roster = self._monitor.roster if self._monitor else None
        if roster is None or roster.ring is None:
            self._sealer = None
        elif self._sealer is None or roster is not self._trusted[0] or roster.edition != self._trusted[1]:
            if self._sealer is None or self._sealer.ring != roster.ring:
                self._sealer = Sealer(CONTROLLER, roster.ring)
            self._sealer.trust({name: entry.lease.report.keys for name, entry in roster.entries.items()})
            self._trusted = roster, roster.edition

    def _receive(self, udp: socket.socket) -> None:
        for _ in range(_BURST):
            try:
                datagram = udp.recv(MAX_DATAGRAM + 1)
                if self._sealer is None:
                    continue
                sender, status = self._sealer.open(datagram)
            except OSError:
                return
            except Rejected as rejection:
                self._rejected(rejection.reason)
                continue
            assert isinstance(status, Status)
            outputs = self._monitor.received(time.monotonic(), sender, status) if self._monitor else None
            if outputs is None:
                self._rejected("replayed")
            else:
                self._apply(outputs)

    def _apply(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            if isinstance(output, Send):
                self._send(output)
            elif isinstance(output, Probe):
                self._start_probe(output)
            else:
                self._engine.handle(output, time.monotonic())
                self._wake()

    def _send(self, send: Send) -> None:
        roster, sealer, poll = self._trusted[0], self._sealer, send.message
        entry = roster and roster.entries.get(send.to)
        address = entry and endpoint(entry.lease.report.address)
        if not (sealer and address and isinstance(poll, Poll)):
            return
        if poll.revocation:
            poll = replace(poll, revocation=sealer.sign(poll.revocation))
        with contextlib.suppress(OSError):
            family = _family(address)
            if family not in self._udp:
                self._udp[family] = _socket(family, socket.SOCK_DGRAM)
                self._selector.register(self._udp[family], selectors.EVENT_READ)
            if datagram := sealer.seal(send.to, poll):
                self._udp[family].sendto(datagram, address)

    def _start_probe(self, probe: Probe) -> None:
        """One that cannot be sent is no evidence either way."""
        if len(self._probes) >= PROBES_AT_ONCE:
            return
        try:
            connection = _socket(_family(probe.address), socket.SOCK_STREAM)
        except OSError:
            return
        outcome = connection.connect_ex(probe.address)
        # Its time runs from now, or a pause before this line would leave the machine none to answer in.
        self._probes[connection] = probe._replace(sent=time.monotonic())
        if outcome == errno.EINPROGRESS:
            self._selector.register(connection, selectors.EVENT_WRITE)
        elif outcome not in (errno.EHOSTUNREACH, errno.ENETUNREACH):
            self._end_probe(connection, outcome in _SIGNS_OF_LIFE or None)

    def _end_probe(self, connection: socket.socket, answered: bool | None) -> None:
        with contextlib.suppress(KeyError):
            self._selector.unregister(connection)
        connection.close()
        probe = self._probes.pop(connection)
        if answered is False and not probe.about and probe.node not in self._unreached:
            self._unreached.add(probe.node)
            log.warning(
                "The agent of %s answers, but its kubelet's port %s:%d does not. "
                "Until it does, machineSilent waits for heartbeatLate too. Let the controller reach that port.",
                probe.node,
                *probe.address,
            )
        if self._monitor and answered is not None:
            self._apply(self._monitor.probed(time.monotonic(), probe, answered))


def _family(address: tuple[str, int]) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address[0] else socket.AF_INET


def _socket(family: socket.AddressFamily, kind: socket.SocketKind) -> socket.socket:
    made = socket.socket(family, kind)
    made.setblocking(False)
    return made
