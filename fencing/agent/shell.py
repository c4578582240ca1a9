"""Runs the agent's protocol. One loop owns it and the UDP socket; watchdog, API and disk have a thread each.

The feeding thread shares only the newest order with the rest, so nothing that blocks elsewhere can delay a feed, and a
stuck loop ends in the order's proof running out.
"""

import contextlib
import logging
import queue
import select
import signal
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from functools import partial

from fencing.agent.api_server import ApiServer
from fencing.agent.effects import Discard, Effect, Exit, Read, Save, Trouble, Write
from fencing.agent.feeder import Device, Feeder, WatchdogState
from fencing.agent.process import clock
from fencing.agent.protocol import Agent, Identity
from fencing.agent.state_file import StateFile
from fencing.api import crash_notice
from fencing.api.agent_lease import Assignment, endpoint
from fencing.api.witness import CONTROLLER, Send
from fencing.api.witness_seal import MAX_DATAGRAM, REASONS, Rejected, Sealer, new_key

_BURST = 64  # datagrams between two looks at the timers, so that a flood starves nothing else
_LONGEST_WAIT = 2.0
_GATHER = 0.01  # waking costs more than an answer does, so a round's answers are read together
_STALLED = 30.0
log = logging.getLogger(__name__)

Input = Callable[[float], list[Effect]]


class Shell:
    def __init__(
        self, identity: Identity, udp: socket.socket, api: ApiServer, device: Device, file: StateFile | None
    ) -> None:
        self.agent = Agent(identity, file.load() if file else None, clock(), new_key)
        self.feeder = Feeder(device, clock)
        self.rejected = Counter(dict.fromkeys(REASONS, 0))
        self.requests: Counter[tuple[str, str]] = Counter()
        self._udp, self._api, self._file = udp, api, file
        self._sealer = Sealer(identity.node, self.agent.memory.keys)
        self._assignment: Assignment | None = None
        self._addresses: dict[str, object] = {}
        self._inputs: deque[Input] = deque()
        self._bell, self._bell_pull = socket.socketpair()
        self._order = self.agent.order
        self._new_order = threading.Event()
        self._api_work: queue.SimpleQueue[Read | Write] = queue.SimpleQueue()
        self._disk_work: queue.SimpleQueue[Save] = queue.SimpleQueue()
        self._looped = self._fed = clock()
        self._said: tuple[bool, str] = (False, "")
        self._running = True

    @property
    def healthy(self) -> bool:
        return clock() - min(self._looped, self._fed) < _STALLED

    def run(self) -> None:
        poller = select.poll()
        for source in (self._udp, self._bell):
            source.setblocking(False)
            poller.register(source, select.POLLIN)
        self._bell_pull.setblocking(False)
        signal.set_wakeup_fd(self._bell_pull.fileno(), warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._post(self._stop))
        self._refresh_keys()
        self._apply(self.agent.tick(clock()))
        for work in (self._feed, self._talk_to_api, self._write_to_disk):
            threading.Thread(target=self._guarded, args=[work], name=work.__name__, daemon=True).start()

        udp = self._udp.fileno()
        while self._running:
            wait = min(self.agent.wake_at - clock(), _LONGEST_WAIT)
            for descriptor, _ in poller.poll(max(0.0, wait) * 1000):
                if descriptor == udp:
                    self._receive()
                else:
                    self._bell.recv(4096)
            while self._inputs:
                self._apply(self._inputs.popleft()(clock()))
            now = self._looped = clock()
            if now >= self.agent.wake_at:
                effects = self.agent.tick(now)
                self._apply(effects)
                if sum(isinstance(effect, Send) for effect in effects) > 1:
                    time.sleep(_GATHER)

    def _stop(self, now: float) -> list[Effect]:
        log.info("asked to stop; an armed watchdog is fed until the API server has recorded that")
        return self.agent.stop(now)

    def _post(self, step: Input) -> None:
        self._inputs.append(step)
        with contextlib.suppress(BlockingIOError):
            self._bell_pull.send(b"\0")

    def _guarded(self, work: Callable[[], None]) -> None:
        """A thread's crash ends the process, whose successor takes over, rather than leave it half alive."""
        try:
            work()
        except Exception as error:
            self._post(partial(_raise, error))

    def _receive(self) -> None:
        for _ in range(_BURST):
            try:
                datagram, source = self._udp.recvfrom(MAX_DATAGRAM + 1)
                if notice := crash_notice.parse(datagram):
                    self._apply(self.agent.noticed(clock(), notice))
                    continue
                sender, message = self._sealer.open(datagram)
            except OSError:
                return
            except Rejected as rejection:
                self.rejected[rejection.reason] += 1
            else:
                self._apply(self.agent.received(clock(), sender, message, source))

    def _apply(self, effects: list[Effect]) -> None:
        # The feeder must have the order, and the sealer the keys, before anything that follows from them is sent.
        before, self._order = self._order, self.agent.order
        if before is not self._order and (before.epoch != self._order.epoch or before.until <= clock()):
            self._new_order.set()
        memory = self.agent.memory
        if memory.assignment is not self._assignment or memory.keys is not self._sealer.ring:
            self._refresh_keys()
        for effect in effects:
            if isinstance(effect, Send):
                self._send(effect)
            elif isinstance(effect, Save):
                self._disk_work.put(effect)
            elif isinstance(effect, Discard):
                self.rejected["replayed"] += 1
            elif isinstance(effect, Exit):
                self._running = False
            else:
                self._api_work.put(effect)
        self._narrate()

    def _narrate(self) -> None:
        state = self.agent.armed, self.agent.refusal
        if state == self._said:
            return
        self._said = armed, refusal = state
        if self.agent.revoked:
            log.warning("this boot is revoked: the watchdog is fed no more, and will reset the machine")
        elif armed and not refusal:
            log.info("armed")
        elif refusal and not armed:
            log.info("not armed: %s", refusal)

    def _refresh_keys(self) -> None:
        memory = self.agent.memory
        if memory.keys is not self._sealer.ring:
            self._sealer = Sealer(self.agent.identity.node, memory.keys)
        self._assignment = memory.assignment
        assignment = memory.assignment or Assignment()
        self._sealer.trust({**{p.name: p.keys for p in assignment.peers}, CONTROLLER: assignment.controller_keys})
        self._addresses = {peer.name: endpoint(peer.address) for peer in assignment.peers}

    def _send(self, send: Send) -> None:
        address = send.route or self._addresses.get(send.to)
        datagram = self._sealer.seal(send.to, send.message)
        if datagram and isinstance(address, tuple):
            with contextlib.suppress(OSError):
                self._udp.sendto(datagram, address)

    def _feed(self) -> None:
        told = WatchdogState()
        while True:
            self._new_order.clear()
            state = self.feeder.step(self._order)
            self._fed = clock()
            if state != told:
                told = state
                self._post(partial(self.agent.watchdog_changed, state=state))
            self._new_order.wait(self.feeder.period)

    def _talk_to_api(self) -> None:
        said: dict[str, Trouble | None] = {}
        while True:
            request = self._api_work.get()
            outcome, detail = self._api.perform(request)
            self._post(partial(self.agent.api_answered, outcome=outcome))
            verb = "read" if isinstance(request, Read) else "write"
            trouble = outcome if isinstance(outcome, Trouble) else None
            self.requests[verb, trouble.value if trouble else "ok"] += 1
            if trouble not in (said.get(verb), None, Trouble.CONFLICT, Trouble.GONE):
                log.warning("cannot %s the agent's Lease: %s", verb, detail)
            said[verb] = trouble

    def _write_to_disk(self) -> None:
        said = ""
        while True:
            save, trouble = self._disk_work.get(), ""
            try:
                if self._file:
                    self._file.save(save.memory)
            except OSError as error:
                trouble = f"its state file cannot be written: {error.strerror}"
                if trouble != said:
                    log.warning("%s", trouble)
            said = trouble
            self._post(partial(self.agent.saved, edition=save.edition, trouble=trouble))


def _raise(error: Exception, now: float) -> list[Effect]:
    raise error
