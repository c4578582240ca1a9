"""The adapter for pyghmi, and the only file that uses its private parts. It is pinned exactly.

By default pyghmi runs all sessions in one event loop, shares them through a global table, takes no time-out, and sends
a command again after a new login, however late. Here it only logs in, frames, signs and encrypts, with no I/O.
`_ipmi_session.py` owns the socket and the timers.
"""

import secrets
from collections import deque
from typing import NamedTuple

from pyghmi.ipmi.private.session import Session

from fencing_drivers.contract import ConfigError, DriverError, LoginRefused

_RAKP_3 = 0x14
# The status codes of a login: IPMI 2.0, table 13-15.
_BUSY = {0x01, 0x0B}
_LOST_TRACK = {0x02, 0x08}
_WRONG_ROLE = {0x09, 0x0A}
_WRONG_NAME = {0x0C, 0x0D}
_NO_CIPHER = {0x04, 0x05, 0x06, 0x07, 0x10, 0x11}
_BAD_SIGNATURE = 0x0F


class RoleRefused(LoginRefused):
    """The user may still be let in with a lower privilege."""


class Login(NamedTuple):
    username: bytes
    password: bytes
    kg: bytes


class Request(NamedTuple):
    netfn: int
    command: int
    data: bytes = b""


class Reply(NamedTuple):
    code: int
    data: bytes


class Message(NamedTuple):
    """A reply, with the fields that match it to its request."""

    netfn: int
    command: int
    sequence: int
    reply: Reply


class Codec(Session):  # type: ignore[misc]
    """One RMCP+ session. Until it is `established`, `login_packet` is what to send next."""

    def __new__(cls, *args: object) -> "Codec":
        return object.__new__(cls)

    def __init__(self, login: Login, cipher: str, privilege: int) -> None:
        self.userid, self.password, self.kg = login.username, login.password, login.kg or login.password
        self.privlevel, self.nameonly, self.autopriv, self.servermode = privilege, 16, False, False
        self.maxtimeout, self.logontries, self._customkeepalives = 0, 0, None
        self.pendingpayloads: deque[object] = deque()
        self.request_entry: list[object] = []
        self._initsession()
        self.ipmiversion = 2.0
        self.localsid = 1 + secrets.randbelow(2**31)
        self.attemptedhash = 1 if cipher == "3" else 256
        self._may_fall_back = cipher == "auto"
        self._message: Message | None = None
        self._open_rmcpplus_request()

    @property
    def established(self) -> bool:
        return bool(self.sessioncontext == "ESTABLISHED")

    @property
    def login_packet(self) -> bytes:
        return bytes(self.netpacket)

    @property
    def session_id(self) -> bytes:
        return int(self.sessionid).to_bytes(4, "little")

    def abandon_packet(self) -> bytes | None:
        """After a wrong password, this frees the half-open session, which would hold one of the BMC's few slots."""
        if self.sessioncontext != "FAILED":
            return None
        self.lastpayload = None
        pending = self.pendingsessionid.to_bytes(4, "little")
        self.send_payload(bytes([self.rmcptag, _BAD_SIGNATURE, 0, 0]) + pending, _RAKP_3)
        return bytes(self.netpacket)

    def encode(self, request: Request, sequence: int) -> bytes:
        self.seqlun, self.lastpayload = sequence, None
        self._send_ipmi_net_payload(*request)
        self.request_entry.clear()
        return bytes(self.netpacket)

    def decode(self, packet: bytes) -> Message | None:
        """A signed reply is returned. An answer to the login advances it, or raises."""
        self._message = None
        try:
            self._handle_ipmi2_packet(bytearray(packet))
        except DriverError:
            raise
        except Exception:
            return None  # pyghmi checks no length, and a mangled packet is as good as lost
        return self._message

    # What follows replaces the parts of pyghmi that do I/O, or that lose the reason for a failed login.

    def _xmit_packet(self, *args: object, **kwargs: object) -> None:
        if self.sequencenumber:
            self.sequencenumber += 1

    def _parse_ipmi_payload(self, payload: bytearray) -> None:
        if len(payload) >= 8:
            reply = Reply(payload[6], bytes(payload[7:-1]))
            self._message = Message((payload[1] >> 2) - 1, payload[5], payload[4] >> 2, reply)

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
        """pyghmi calls this when the BMC's own signature does not match."""
        wrong_password = self.sessioncontext == "FAILED"
        raise LoginRefused("the BMC refused the login" + ("" if wrong_password else ": the key kg is wrong or missing"))


def _login_error(status: int) -> DriverError:
    if status in _BUSY:
        return DriverError("the BMC has no free session")
    if status in _LOST_TRACK:
        return DriverError("the BMC lost track of the login")
    if status in _WRONG_ROLE:
        return RoleRefused("the BMC refused the login: the user may not control power")
    if status in _WRONG_NAME:
        # Some BMCs answer so when only the privilege is too high.
        return RoleRefused("the BMC refused the login")
    if status in _NO_CIPHER:
        return ConfigError("the BMC refused the cipher suite. Enable suite 17 or 3 on it, and check the option cipher")
    return LoginRefused(f"the BMC refused the login with status {status:#04x}")
