"""The bytes of IPMI over LAN (IPMI v2.0, chapter 13): packets, messages, and a session's signing and encryption."""

import hmac
import os
import struct
from typing import NamedTuple

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

HEADER = b"\x06\x00\xff\x07"
MESSAGE, OPEN_SESSION, RAKP_1, RAKP_3 = 0x00, 0x10, 0x12, 0x14
_PLUS = 0x06
_SEALED = 0xC0  # encrypted and signed
_PLUS_HEADER = struct.Struct("<BBIIH")
_OLD_HEADER = struct.Struct("<BIIB")
_ASF = b"\x00\x00\x11\xbe"


class Malformed(ValueError):
    """A packet that a BMC drops with no reply."""


class Suite(NamedTuple):
    algorithms: tuple[int, int, int]  # authentication, integrity, confidentiality
    digest: str
    signature_size: int

    def mac(self, key: bytes, text: bytes) -> bytes:
        return hmac.digest(key, text, self.digest)


SUITES = {3: Suite((1, 1, 1), "sha1", 12), 17: Suite((3, 4, 1), "sha256", 16)}


class Packet(NamedTuple):
    plus: bool  # RMCP+, or the v1.5 format in which a client asks what a BMC can do
    kind: int
    sealed: bool
    session: int
    payload: bytes
    raw: bytes

    @classmethod
    def parse(cls, raw: bytes) -> "Packet":
        if len(raw) < 16 or raw[0] != HEADER[0] or raw[3] != HEADER[3]:
            raise Malformed("not IPMI")
        if raw[4] == _PLUS:
            _, kind, session, _, size = _PLUS_HEADER.unpack_from(raw, 4)
            packet = cls(True, kind & 0x3F, kind & _SEALED == _SEALED, session, raw[16 : 16 + size], raw)
        else:
            authentication, _, session, size = _OLD_HEADER.unpack_from(raw, 4)
            if authentication or session:
                raise Malformed("a v1.5 session")
            packet = cls(False, MESSAGE, False, 0, raw[14 : 14 + size], raw)
        if len(packet.payload) != size:
            raise Malformed("cut short")
        return packet

    def answer(self, payload: bytes) -> bytes:
        """The reply outside any session, in the request's format."""
        if not self.plus:
            return HEADER + _OLD_HEADER.pack(0, 0, 0, len(payload)) + payload
        kind = MESSAGE if self.kind == MESSAGE else self.kind + 1
        return HEADER + _PLUS_HEADER.pack(_PLUS, kind, 0, 0, len(payload)) + payload


class Message(NamedTuple):
    responder: int
    function: int  # the network function and the responder's LUN
    requester: int
    sequence: int  # the sequence number and the requester's LUN
    command: int
    data: bytes

    @classmethod
    def parse(cls, raw: bytes) -> "Message":
        if len(raw) < 7 or sum(raw[:3]) & 0xFF or sum(raw[3:]) & 0xFF or raw[1] & 0x04:
            raise Malformed("not a request")
        return cls(raw[0], raw[1], raw[3], raw[4], raw[5], raw[6:-1])

    @property
    def name(self) -> tuple[int, int]:
        return self.function >> 2, self.command

    def answer(self, result: bytes) -> bytes:
        """`result` starts with the completion code."""
        head = bytes([self.requester, self.function & 0xFC | 0x04 | self.sequence & 0x03])
        body = bytes([self.responder, self.sequence & 0xFC | self.function & 0x03, self.command]) + result
        return head + bytes([-sum(head) & 0xFF]) + body + bytes([-sum(body) & 0xFF])


class Keys:
    """What both ends derive from the session integrity key."""

    def __init__(self, suite: Suite, session_key: bytes) -> None:
        self._suite = suite
        self._signing = suite.mac(session_key, b"\x01" * 20)
        self._aes = algorithms.AES(suite.mac(session_key, b"\x02" * 20)[:16])

    def unseal(self, packet: Packet) -> bytes:
        size = self._suite.signature_size
        if not packet.sealed or not hmac.compare_digest(packet.raw[-size:], self._sign(packet.raw[4:-size])):
            raise Malformed("not signed by this session")
        if len(packet.payload) < 32 or len(packet.payload) % 16:
            raise Malformed("not whole blocks")
        padded = Cipher(self._aes, modes.CBC(packet.payload[:16])).decryptor().update(packet.payload[16:])
        return padded[: -1 - padded[-1]]

    def seal(self, session: int, sequence: int, message: bytes) -> bytes:
        pad = -(len(message) + 1) % 16
        vector = os.urandom(16)
        padded = message + bytes([*range(1, pad + 1), pad])
        payload = vector + Cipher(self._aes, modes.CBC(vector)).encryptor().update(padded)
        signed = _PLUS_HEADER.pack(_PLUS, _SEALED | MESSAGE, session, sequence, len(payload)) + payload
        fill = -(len(signed) + 2) % 4
        signed += b"\xff" * fill + bytes([fill, 0x07])
        return HEADER + signed + self._sign(signed)

    def _sign(self, text: bytes) -> bytes:
        return self._suite.mac(self._signing, text)[: self._suite.signature_size]


def pong(raw: bytes) -> bytes | None:
    """The answer to an ASF presence ping, if `raw` is one."""
    if len(raw) < 12 or raw[0] != 0x06 or raw[3:9] != b"\x06" + _ASF + b"\x80":
        return None
    return raw[:8] + bytes([0x40, raw[9], 0, 16]) + _ASF + bytes(4) + b"\x81" + bytes(7)
