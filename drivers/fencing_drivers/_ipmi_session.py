"""An IPMI 2.0 session: pyghmi's protocol, on a socket and a clock of our own.

Left to itself, pyghmi runs all sessions in one event loop, shares them through a global table, takes no time-out,
and sends a command again after a new login, however late. Here it frames, signs and encrypts, and nothing else.
"""

import secrets
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pyghmi.ipmi.private.session import Session

from fencing_drivers._config import Place
from fencing_drivers.contract import Attempt, ConfigError, DriverError, LoginRefused, Unreachable

APP = 0x06
OPERATOR, ADMINISTRATOR = 3, 4
_RMCP_IPMI, _RMCP_PLUS = b"\x06\x00\xff\x07", 6
_SET_PRIVILEGE, _CLOSE_SESSION = 0x3B, 0x3C
# The status codes of a login: IPMI 2.0, table 13-15.
_BUSY = {0x01, 0x0B}
_WRONG_ROLE = {0x09, 0x0A}
_WRONG_NAME = {0x0C, 0x0D}
_NO_CIPHER = {0x04, 0x05, 0x06, 0x07, 0x10, 0x11}


class RoleRefused(LoginRefused):
    """The user may still be let in with a lower privilege."""


class IpmiSession(Session):  # type: ignore[misc]
    def __new__(cls, *args: object) -> "IpmiSession":
        return object.__new__(cls)

    def __init__(self, user: bytes, password: bytes, kg: bytes, cipher: str, privilege: int) -> None:
        self.userid, self.password, self.kg, self.privlevel = user, password, kg or password, privilege
        self.nameonly, self.autopriv, self.servermode = 16, False, False
        self.maxtimeout, self.logontries, self._customkeepalives = 0, 0, None
        self.pendingpayloads: deque[object] = deque()
        self.request_entry: list[object] = []
        self._initsession()
        self.localsid = 1 + secrets.randbelow(2**31)
        self.attemptedhash = 1 if cipher == "3" else 256
        self._may_fall_back = cipher == "auto"
        self._socket: socket.socket | None = None
        self._outgoing: bytes | None = None
        self._round_trip = 0.0
        self._answered = False
        self.used_at = time.monotonic()

    def open(self, where: Place, attempt: Attempt) -> None:
        self._greet(where, attempt)
        self._open_rmcpplus_request()
        # A repeated step of the login makes a BMC start afresh, so these are repeated slowly.
        self._exchange(attempt, lambda: self.sessioncontext == "ESTABLISHED", gap=0.75, patience=4.0)
        code, _ = self.request(attempt, APP, _SET_PRIVILEGE, bytes([self.privlevel]))
        if code in (0x80, 0x81):
            raise RoleRefused("the BMC refused the login: the user may not control power")
        if code:
            raise DriverError(f"the BMC answered the login with completion code {code:#04x}")

    def request(self, attempt: Attempt, netfn: int, command: int, data: bytes = b"") -> tuple[int, bytes]:
        """The completion code and the data of the reply."""
        replies = self._queue(netfn, command, data)
        # A BMC that restarted ignores the old session, and silence is the only sign of that.
        self._exchange(attempt, lambda: bool(replies), gap=0.2, patience=1.5)
        return replies[0]["code"], bytes(replies[0]["data"])

    def end(self, attempt: Attempt | None) -> None:
        """Log out. With no attempt to wait in, one packet is sent and not waited for."""
        if not self._socket:
            return
        with self._socket, suppress(OSError, DriverError):
            if self.sessioncontext == "ESTABLISHED":
                replies = self._queue(APP, _CLOSE_SESSION, self.sessionid.to_bytes(4, "little"))
                if attempt:
                    self._exchange(attempt, lambda: bool(replies), gap=0.2, patience=0.7)
                else:
                    self._socket.send(self.netpacket)

    def _greet(self, where: Place, attempt: Attempt) -> None:
        """Find an address of the host that answers, and learn how quick it is."""
        found = socket.getaddrinfo(where.host, where.port, type=socket.SOCK_DGRAM)
        for index, (family, kind, _, _, address) in enumerate(found, start=1):
            last = index == len(found)
            try:
                self._socket = socket.socket(family, kind)
                self._socket.connect(address)
                # Get Channel Authentication Capabilities, for this channel and IPMI 2.0.
                replies = self._queue(APP, 0x38, bytes([0x8E, self.privlevel]))
                patience = attempt.remaining() / (1 if last else len(found) + 1)
                self._exchange(attempt, replies.__len__, gap=0.25, patience=patience + (1 if last else 0))
                break
            except (OSError, Unreachable):
                if last:
                    raise
                self.end(None)
        code, data = replies[0]["code"], replies[0]["data"]
        if code not in (0, 0xCC) or (code == 0 and len(data) < 4):
            raise DriverError(f"the BMC answered the first request with completion code {code:#04x}")
        if code or not (data[1] & 0x80 and data[3] & 0x02):
            raise ConfigError("the BMC does not offer IPMI 2.0. For IPMI 1.5 use fence-agent://ipmilan")
        self.ipmiversion = 2.0

    def _queue(self, netfn: int, command: int, data: bytes) -> list[dict[str, Any]]:
        replies: list[dict[str, Any]] = []
        self.ipmicallback = replies.append
        self.lastpayload = None
        self.request_entry.clear()
        self._send_ipmi_net_payload(netfn, command, data)
        return replies

    def _exchange(self, attempt: Attempt, done: Callable[[], object], gap: float, patience: float) -> None:
        """Send what pyghmi has queued, again after each gap, and hand it what comes back."""
        assert self._socket
        gap, patience = max(gap, 1.5 * self._round_trip), patience + 3 * self._round_trip
        asked_at = sent_at = time.monotonic()
        while not done():
            now = time.monotonic()
            if now - asked_at > patience:
                raise Unreachable("the BMC stopped answering")
            if not self._outgoing and now - sent_at >= gap:
                self.send_payload()
            if self._outgoing:
                packet, self._outgoing = self._outgoing, None
                with attempt.sending():
                    self._socket.send(packet)
                sent_at = now
            self._socket.settimeout(min(attempt.remaining(), max(0.001, sent_at + gap - time.monotonic())))
            with suppress(TimeoutError):
                self._receive(self._socket.recv(1024))
            if self._outgoing or done():
                self.used_at = time.monotonic()
                # The least is the truest: a lost packet makes an exchange look slow.
                took = self.used_at - asked_at
                self._round_trip = min(self._round_trip, took) if self._answered else took
                self._answered, asked_at = True, self.used_at

    def _receive(self, packet: bytes) -> None:
        # Once the login has begun, a packet of the unsigned 1.5 format has no say.
        expected = _RMCP_PLUS if self.ipmiversion == 2.0 else 0
        if len(packet) < 18 or packet[:4] != _RMCP_IPMI or packet[4] != expected:
            return
        try:
            self._handle_ipmi_packet(bytearray(packet), qent=(packet, None, self))
        except DriverError:
            raise
        except Exception:
            return  # pyghmi checks no length: a mangled packet is as good as lost

    # What follows replaces the parts of pyghmi that do I/O, or that lose the reason for a failed login.

    def _xmit_packet(self, *args: object, **kwargs: object) -> None:
        if self.sequencenumber:
            self.sequencenumber += 1
        self._outgoing = bytes(self.netpacket)

    def _req_priv_level(self) -> None:
        pass

    def _got_rmcp_response(self, data: bytearray) -> None:
        if self.sessioncontext != "OPENSESSION" or data[0] != self.rmcptag:
            return
        if not data[1]:
            super()._got_rmcp_response(data)
        elif self._may_fall_back and data[1] not in _BUSY:
            self.attemptedhash, self._may_fall_back = 1, False
            self._open_rmcpplus_request()
        else:
            raise _login_error(data[1])

    def _got_rakp2(self, data: bytearray) -> None:
        if self.sessioncontext == "EXPECTINGRAKP2" and data[0] == self.rmcptag:
            if data[1]:
                raise _login_error(data[1])
            super()._got_rakp2(data)

    def _got_rakp4(self, data: bytearray) -> None:
        if self.sessioncontext == "EXPECTINGRAKP4" and data[0] == self.rmcptag:
            if data[1]:
                raise _login_error(data[1])
            super()._got_rakp4(data)

    def onlogon(self, result: dict[str, str]) -> None:
        """pyghmi comes here when the BMC's own signature does not match."""
        if self.sessioncontext != "FAILED":
            raise LoginRefused("the BMC refused the login: the key kg is wrong or missing")
        if self._socket:
            # RAKP 3 with an error frees the half-open session, which would hold one of the BMC's few places.
            self.lastpayload = None
            self.send_payload(bytes([self.rmcptag, 0x0F, 0, 0]) + self.pendingsessionid.to_bytes(4, "little"), 0x14)
            self._socket.send(self.netpacket)
        raise LoginRefused("the BMC refused the login")


def _login_error(status: int) -> DriverError:
    if status in _BUSY:
        return DriverError("the BMC has no free session")
    if status in _WRONG_ROLE:
        return RoleRefused("the BMC refused the login: the user may not control power")
    if status in _WRONG_NAME:
        # Some BMCs answer so when only the privilege is too high.
        return RoleRefused("the BMC refused the login")
    if status in _NO_CIPHER:
        return ConfigError("the BMC refused the cipher suite. Enable suite 17 or 3 on it, and check the option cipher")
    return DriverError(f"the BMC broke off the login with status {status:#04x}")
