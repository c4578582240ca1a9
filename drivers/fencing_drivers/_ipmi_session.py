"""An IPMI 2.0 session over UDP: what is sent when, and what is repeated. `_pyghmi.py` makes and reads the packets.

A packet with no answer may have been lost, or the BMC may be slow. So:
- A read is repeated after gaps that double, as ipmitool's grow. An answer to any of its copies counts.
- A step of the login is repeated only once the BMC has answered a later ping, because a repeat restarts the login.
- A power command is sent once. While it has no answer, the power is read instead. `_call.py` decides on any repeat.
"""

import itertools
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from fencing_drivers import _call
from fencing_drivers._config import Place
from fencing_drivers._pyghmi import Codec, Login, Reply, Request
from fencing_drivers.contract import Attempt, ConfigError, DriverError, Unreachable

APP = 0x06
_CAPABILITIES, _CLOSE_SESSION = 0x38, 0x3C
_RMCP_IPMI, _IPMI_1_5, _IPMI_2_0 = b"\x06\x00\xff\x07", 0, 6

# The least and the most seconds before a packet is repeated.
_FIRST_GAP, _FIRST_LOGIN_GAP, _LONGEST_GAP = 0.25, 1.25, 4.0
# Seconds of silence after which a session is given up. A BMC that has restarted ignores its old sessions, and silence
# is the only sign of that. One that has just logged us in, and has yet to answer a read, is more likely slow.
PATIENCE, _NEW_SESSION_PATIENCE = 4.0, 30.0
_LOGOUT_PATIENCE = 0.7


class CommandUnanswered(Unreachable):
    """The BMC answers reads, so the session is still good."""


@dataclass
class _Question:
    request: Request
    reply: Reply | None = None


class IpmiSession:
    def __init__(self, login: Login, cipher: str, privilege: int) -> None:
        self._codec = Codec(login, cipher, privilege)
        self._socket: socket.socket | None = None
        self._sequence = itertools.cycle(range(64))
        # The copies that are on the wire, by their sequence numbers, with the time at which each was sent.
        self._in_flight: dict[int, tuple[_Question, float]] = {}
        self._round_trip = 0.0
        self._slowest = 0.0
        self._is_new = True
        self._one_at_a_time = False
        self.used_at = time.monotonic()

    def open(self, where: Place, attempt: Attempt) -> None:
        """Log in, at the first of the host's addresses that answers."""
        found = socket.getaddrinfo(where.host, where.port, type=socket.SOCK_DGRAM)
        for count, (family, kind, _, _, address) in enumerate(found, start=1):
            last = count == len(found)
            try:
                self._socket = socket.socket(family, kind)
                self._socket.connect(address)
                self._login_step(attempt, attempt.remaining() + 1 if last else attempt.remaining() / (len(found) + 1))
                break
            except (OSError, Unreachable):
                if last:
                    raise
                self.end(None)
        while not self._codec.established:
            self._login_step(attempt, 2 * PATIENCE + 3 * self._slowest)

    def ask(self, attempt: Attempt, *requests: Request) -> list[Reply]:
        """Send requests that are safe to repeat, all at once, so that together they take one round trip."""
        if self._one_at_a_time and len(requests) > 1:
            return [self.ask(attempt, request)[0] for request in requests]
        questions = [_Question(request) for request in requests]
        self._in_flight.clear()
        self.used_at, gap = time.monotonic(), self._first_gap(_FIRST_GAP)
        while unanswered := [one for one in questions if not one.reply]:
            patience = self._patience_left()
            if len(unanswered) < len(questions):
                # The BMC may drop what arrives while it is busy.
                self._one_at_a_time, unanswered = True, unanswered[:1]
            for question in unanswered:
                self._send(attempt, question)
            self._listen(attempt, min(gap, patience), lambda: all(one.reply for one in unanswered))  # noqa: B023
            gap = max(min(2 * gap, _LONGEST_GAP), self._first_gap(_FIRST_GAP))
        self._is_new = False
        return [one.reply for one in questions if one.reply]

    def command(self, attempt: Attempt, request: Request, read: Request, obeyed: Callable[[Reply], bool]) -> Reply:
        """Send `request` once. Returns its reply, or a success if `read` shows that it was obeyed without one."""
        self._in_flight.clear()
        self._send(attempt, question := _Question(request))
        self.used_at = sent_at = time.monotonic()
        probe, gap = _Question(read), self._first_gap(_FIRST_GAP)

        def done() -> bool:
            return bool(question.reply or (probe.reply and obeyed(probe.reply)))

        while True:
            self._listen(attempt, min(gap, self._patience_left()), done)
            if done():
                return question.reply or Reply(0, b"")
            if probe.reply and time.monotonic() - sent_at > _call.REPEAT_UNANSWERED:
                raise CommandUnanswered("the BMC answers reads, but did not answer the command")
            gap = self._first_gap(_FIRST_GAP) if probe.reply else max(gap, min(2 * gap, _LONGEST_GAP))
            probe.reply = None
            self._send(attempt, probe)

    def end(self, attempt: Attempt | None) -> None:
        """Log out. With no attempt to wait in, one packet is sent and not waited for."""
        if not self._socket:
            return
        with self._socket, suppress(OSError, DriverError):
            if packet := self._codec.abandon_packet():
                self._socket.send(packet)
            elif self._codec.established:
                logout = _Question(Request(APP, _CLOSE_SESSION, self._codec.session_id))
                if not attempt:
                    self._socket.send(self._codec.encode(logout.request, next(self._sequence)))
                    return
                # A BMC that has closed the session does not answer a second time, so the wait is short.
                for _ in range(2):
                    if not logout.reply:
                        self._send(attempt, logout)
                        self._listen(attempt, _LOGOUT_PATIENCE / 2, lambda: logout.reply)

    def _login_step(self, attempt: Attempt, patience: float) -> None:
        step, started = self._codec.login_packet, time.monotonic()
        self._write(attempt, step)
        sent_at, pings, gap = started, set[int](), self._first_gap(_FIRST_LOGIN_GAP)
        ping_at = started + gap
        while self._codec.login_packet == step and not self._codec.established:
            if time.monotonic() - started > patience:
                raise Unreachable("the BMC stopped answering")
            if time.monotonic() >= ping_at:
                pings.add(sequence := next(self._sequence))
                self._write(attempt, _ping(sequence))
                gap = max(gap, min(2 * gap, _LONGEST_GAP))
                ping_at = time.monotonic() + gap
            packet = self._receive(attempt, ping_at)
            if packet and packet[4] == _IPMI_2_0:
                self._codec.decode(packet)
            elif packet and _answered_ping(packet) in pings:
                self._write(attempt, step)
                sent_at, pings, gap = time.monotonic(), set(), self._first_gap(_FIRST_LOGIN_GAP)
                ping_at = sent_at + gap
        self._heard(sent_at)

    def _send(self, attempt: Attempt, question: _Question) -> None:
        # A command that is still unanswered keeps its number, however many reads follow it.
        oldest = next(iter(self._in_flight), None)
        sequence = next(one for one in self._sequence if one != oldest)
        self._write(attempt, self._codec.encode(question.request, sequence))
        self._in_flight[sequence] = question, time.monotonic()

    def _listen(self, attempt: Attempt, seconds: float, done: Callable[[], object]) -> None:
        until = time.monotonic() + seconds
        while not done() and time.monotonic() < until:
            packet = self._receive(attempt, until)
            # Within a session, a packet of the unsigned 1.5 format is ignored.
            message = self._codec.decode(packet) if packet and packet[4] == _IPMI_2_0 else None
            if message and message.sequence in self._in_flight:
                question, sent_at = self._in_flight[message.sequence]
                if question.request[:2] == (message.netfn, message.command):
                    del self._in_flight[message.sequence]
                    question.reply = question.reply or message.reply
                    self._heard(sent_at)

    def _write(self, attempt: Attempt, packet: bytes) -> None:
        assert self._socket
        with attempt.sending():
            self._socket.send(packet)

    def _receive(self, attempt: Attempt, until: float) -> bytes | None:
        assert self._socket
        self._socket.settimeout(min(attempt.remaining(), max(0.001, until - time.monotonic())))
        try:
            packet = self._socket.recv(1024)
        except TimeoutError:
            return None
        return packet if len(packet) >= 18 and packet.startswith(_RMCP_IPMI) else None

    def _heard(self, sent_at: float) -> None:
        self.used_at = time.monotonic()
        self._round_trip = self.used_at - sent_at
        self._slowest = max(self._slowest, self._round_trip)

    def _first_gap(self, least: float) -> float:
        return max(least, 1.5 * self._round_trip)

    def _patience_left(self) -> float:
        patience = _NEW_SESSION_PATIENCE if self._is_new else PATIENCE
        if (left := self.used_at + patience + 3 * self._slowest - time.monotonic()) <= 0:
            raise Unreachable("the BMC stopped answering")
        return left


def _ping(sequence: int) -> bytes:
    """Get Channel Authentication Capabilities, for this channel and IPMI 2.0. Every BMC answers it with no session."""
    head, body = bytes([0x20, APP << 2]), bytes([0x81, sequence << 2, _CAPABILITIES, 0x8E, 0x02])
    message = b"".join(part + bytes([-sum(part) & 0xFF]) for part in (head, body))
    return _RMCP_IPMI + bytes(9) + bytes([len(message)]) + message


def _answered_ping(packet: bytes) -> int | None:
    """The sequence number of the ping that `packet` answers. Raises if the answer says that there is no IPMI 2.0."""
    message = packet[14:]
    if packet[4] != _IPMI_1_5 or len(message) < 8 or message[5] != _CAPABILITIES:
        return None
    code, data = message[6], message[7:-1]
    if code == 0xCC or (code == 0 and len(data) >= 4 and not (data[1] & 0x80 and data[3] & 0x02)):
        raise ConfigError("the BMC does not offer IPMI 2.0. For IPMI 1.5 use fence-agent://ipmilan")
    return message[4] >> 2
