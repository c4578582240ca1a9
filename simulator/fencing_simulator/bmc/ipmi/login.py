"""How an RMCP+ session opens: Open Session, then the four RAKP messages (IPMI v2.0, 13.17 to 13.23)."""

import hmac
import os
import secrets
from dataclasses import dataclass

from fencing_simulator.bmc import rmcp
from fencing_simulator.bmc.accounts import Account, Role
from fencing_simulator.bmc.device import Device
from fencing_simulator.bmc.sessions import Sessions

_IDLE_LIMIT = 60.0
_MAX_HANDSHAKES = 256
_NO_RESOURCES, _BAD_ROLE, _BAD_NAME, _BAD_SIGNATURE, _NO_SUITE = 0x01, 0x09, 0x0D, 0x0F, 0x11


@dataclass
class Session:
    id: int
    client_id: int
    keys: rmcp.Keys
    highest_privilege: int
    privilege: int = Role.ReadOnly
    sent: int = 0


@dataclass
class _Handshake:
    client_id: bytes
    suite: rmcp.Suite
    nonce: bytes
    client_nonce: bytes = b""
    user: bytes = b""  # the role, the name's length and the name, as every signature covers them
    account: Account | None = None
    password: bytes = b""
    done: bool = False


class Logins:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._handshakes = Sessions[_Handshake](_IDLE_LIMIT)
        self.sessions = Sessions[Session](_IDLE_LIMIT)
        device.count_sessions_of(self.sessions)
        device.on_restart.append(self._handshakes.clear)

    def answer(self, kind: int, request: bytes) -> bytes:
        if kind == rmcp.OPEN_SESSION and len(request) >= 32:
            return self._open(request)
        handshake = self._handshakes.get(request[4:8])
        if handshake and kind == rmcp.RAKP_1 and len(request) >= 28 and not handshake.done:
            return self._challenge(handshake, request)
        if handshake and kind == rmcp.RAKP_3 and handshake.account:
            return self._admit(handshake, handshake.account, request)
        raise rmcp.Malformed("no step of a login")

    def _open(self, request: bytes) -> bytes:
        client_id = request[4:8]
        asked = tuple(request[at] & 0x3F for at in (12, 20, 28))
        offered = [rmcp.SUITES[number] for number in self._device.faults.cipher_suites]
        suite = next((suite for suite in offered if suite.algorithms == asked), None)
        if suite is None:
            return _head(request, _NO_SUITE, client_id)
        if self._device.full:
            return self._refuse(request, _NO_RESOURCES, client_id)
        if len(self._handshakes) >= _MAX_HANDSHAKES:
            self._handshakes.remove(next(iter(self._handshakes.all())))
        own_id = (1 + secrets.randbelow(0x7FFFFFFF)).to_bytes(4, "little")
        self._handshakes.add(own_id, _Handshake(client_id, suite, os.urandom(16)))
        chosen = b"".join(bytes([kind, 0, 0, 8, number, 0, 0, 0]) for kind, number in enumerate(suite.algorithms))
        return bytes([request[0], 0, request[1] & 0x0F or Role.Administrator, 0]) + client_id + own_id + chosen

    def _challenge(self, handshake: _Handshake, request: bytes) -> bytes:
        role, name = request[24], request[28 : 28 + request[27]]
        if not 1 <= role & 0x0F <= Role.Administrator:
            return self._refuse(request, _BAD_ROLE, handshake.client_id)
        # A client whose RAKP 2 was lost asks again, and that is still one login.
        if handshake.account is None or handshake.user[2:] != name:
            handshake.account = self._device.accounts.start_login(name, self._device.faults)
        if handshake.account is None:
            return self._refuse(request, _BAD_NAME, handshake.client_id)
        handshake.password = handshake.account.password.encode()
        handshake.client_nonce = request[8:24]
        handshake.user = bytes([role, len(name)]) + name
        ours = handshake.nonce + self._device.uuid.bytes_le
        signed = handshake.client_id + request[4:8] + handshake.client_nonce + ours + handshake.user
        return _head(request, 0, handshake.client_id) + ours + self._sign(handshake, signed)

    def _admit(self, handshake: _Handshake, account: Account, request: bytes) -> bytes:
        own_id, suite = request[4:8], handshake.suite
        expected = self._sign(handshake, handshake.nonce + handshake.client_id + handshake.user)
        if request[1] or not hmac.compare_digest(request[8:], expected) or self._device.faults.refuse_login:
            self._handshakes.remove(own_id)
            return self._refuse(request, _BAD_SIGNATURE, handshake.client_id)
        session_key = self._sign(handshake, handshake.client_nonce + handshake.nonce + handshake.user)
        # A client whose RAKP 4 was lost asks again, and must not get a second session.
        if not handshake.done:
            self._device.accounts.finish_login(account)
            if self._device.full:
                self._handshakes.remove(own_id)
                return self._refuse(request, _NO_RESOURCES, handshake.client_id)
            handshake.done = True
            number, client = int.from_bytes(own_id, "little"), int.from_bytes(handshake.client_id, "little")
            highest = min(handshake.user[0] & 0x0F, account.role)
            session = Session(number, client, rmcp.Keys(suite, session_key), highest, min(Role.ReadOnly, highest))
            self.sessions.add(number, session)
            self._device.record("ipmi", "login")
        check = suite.mac(session_key, handshake.client_nonce + own_id + self._device.uuid.bytes_le)
        return _head(request, 0, handshake.client_id) + check[: suite.signature_size]

    def _sign(self, handshake: _Handshake, text: bytes) -> bytes:
        return handshake.suite.mac(handshake.password, text)

    def _refuse(self, request: bytes, status: int, client_id: bytes) -> bytes:
        self._device.record("ipmi", "login", "refused")
        return _head(request, status, client_id)


def _head(request: bytes, status: int, client_id: bytes) -> bytes:
    return bytes([request[0], status, 0, 0]) + client_id
