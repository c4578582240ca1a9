"""Witness messages as datagrams, authenticated for one sender and one receiver.

    "NF" version | sender's key ID | receiver's key ID | name length | sender's name | MessagePack body | MAC

Each pair derives its MAC keys by X25519 from its published keys, so no secret is ever shared or stored in the API.
A revocation also carries the controller's Ed25519 signature. The body is parsed only after the MAC has been checked.
"""

import base64
import hashlib
import hmac
import os
from collections.abc import Mapping, Sequence

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from msgspec.structs import replace

from fencing.api.witness import CONTROLLER, Answer, Ask, Message, Poll, Revocation
from fencing.api.witness_keys import KeyPair, KeyRing

MAX_DATAGRAM = 1200
_MAGIC, _VERSION = b"NF", 1
_ID, _MAC, _KEY = 8, 16, 32
_NAME_AT = len(_MAGIC) + 1 + 2 * _ID + 1
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Message).decode

REASONS = ("oversized", "malformed", "version", "stranger", "forged", "replayed")


class Rejected(Exception):
    """A datagram that changes nothing. `reason` is one of `REASONS`."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def _raw(key: str) -> bytes:
    try:
        return base64.b64decode(key, validate=True)
    except ValueError:
        return b""


def _derive(key: KeyPair, purpose: bytes) -> bytes:
    return hashlib.blake2b(_raw(key.secret), digest_size=_KEY, person=purpose).digest()


def _exchanger(key: KeyPair) -> X25519PrivateKey:
    return X25519PrivateKey.from_private_bytes(_derive(key, b"exchange"))


def _signer(key: KeyPair) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(_derive(key, b"sign"))


def new_key(signing: bool = False) -> KeyPair:
    key = KeyPair(secret=base64.b64encode(os.urandom(_KEY)).decode(), public="")
    public = _exchanger(key).public_key().public_bytes_raw()
    if signing:
        public += _signer(key).public_key().public_bytes_raw()
    return replace(key, public=base64.b64encode(public).decode())


def _signed_text(revocation: Revocation) -> bytes:
    return _encode(("nodefencing.io revocation", _VERSION, *revocation.subject))


def _mac(key: bytes, text: bytes) -> bytes:
    return hashlib.blake2b(text, key=key, digest_size=_MAC).digest()


class Sealer:
    """Seals and opens the datagrams of one party, given its own keys and the others' public ones."""

    def __init__(self, name: str, ring: KeyRing) -> None:
        self._name = name.encode()
        self.ring = ring
        self._own = {_raw(key.public)[:_ID]: (_exchanger(key), _raw(key.public)) for key in ring.held}
        self._current = _raw(ring.current.public)[:_ID]
        self._known: dict[str, Sequence[str]] = {}
        self._outgoing: dict[str, tuple[bytes, bytes]] = {}
        self._incoming: dict[str, dict[bytes, bytes]] = {}

    def trust(self, public_keys: Mapping[str, Sequence[str]]) -> None:
        """Replace the list of those whom we talk to."""
        for name, known in self._known.items():
            if public_keys.get(name) != known:
                self._outgoing.pop(name, None)
                self._incoming.pop(name, None)
        self._known = dict(public_keys)

    def sign(self, revocation: Revocation) -> Revocation:
        return replace(revocation, signature=_signer(self.ring.current).sign(_signed_text(revocation)))

    def seal(self, to: str, message: Message) -> bytes | None:
        """The datagram, or None if the receiver has no usable key."""
        if to not in self._outgoing:
            theirs = _raw(next(iter(self._known.get(to, ())), ""))
            key = self._mac_key(self._current, theirs, to.encode(), outgoing=True)
            if key is None:
                return None
            header = _MAGIC + bytes([_VERSION]) + self._current + theirs[:_ID] + bytes([len(self._name)]) + self._name
            self._outgoing[to] = header, key
        header, key = self._outgoing[to]
        text = header + _encode(message)
        return text + _mac(key, text)

    def open(self, datagram: bytes) -> tuple[str, Message]:
        """The sender and its message. Raises `Rejected`."""
        if len(datagram) > MAX_DATAGRAM:
            raise Rejected("oversized")
        if len(datagram) <= _NAME_AT + _MAC or not datagram.startswith(_MAGIC):
            raise Rejected("malformed")
        if datagram[len(_MAGIC)] != _VERSION:
            raise Rejected("version")
        body_at = _NAME_AT + datagram[_NAME_AT - 1]
        sender = datagram[_NAME_AT:body_at].decode("latin-1")
        key = self._incoming_key(sender, datagram[len(_MAGIC) + 1 : _NAME_AT - 1])
        if not hmac.compare_digest(_mac(key, datagram[:-_MAC]), datagram[-_MAC:]):
            raise Rejected("forged")
        try:
            message: Message = _decode(datagram[body_at:-_MAC])
        except (ValueError, RecursionError):
            raise Rejected("malformed") from None
        self._check_authority(sender, message)
        return sender, message

    def _check_authority(self, sender: str, message: Message) -> None:
        from_controller, to_controller = sender == CONTROLLER, self._name == CONTROLLER.encode()
        between_agents = isinstance(message, Ask | Answer)
        if from_controller != isinstance(message, Poll) or between_agents == (from_controller or to_controller):
            raise Rejected("forged")
        if isinstance(message, Answer | Poll) and message.revocation and not self._is_signed(message.revocation):
            raise Rejected("forged")

    def _is_signed(self, revocation: Revocation) -> bool:
        for public in self._known.get(CONTROLLER, ()):
            try:
                Ed25519PublicKey.from_public_bytes(_raw(public)[_KEY:]).verify(
                    revocation.signature, _signed_text(revocation)
                )
            except (InvalidSignature, ValueError):
                continue
            return True
        return False

    def _incoming_key(self, sender: str, ids: bytes) -> bytes:
        key = self._incoming.get(sender, {}).get(ids)
        if key is None:
            theirs = next((raw for raw in map(_raw, self._known.get(sender, ())) if raw[:_ID] == ids[:_ID]), b"")
            key = self._mac_key(ids[_ID:], theirs, sender.encode(), outgoing=False)
            if key is None:
                raise Rejected("stranger")
            self._incoming.setdefault(sender, {})[ids] = key
        return key

    def _mac_key(self, own_id: bytes, theirs: bytes, their_name: bytes, outgoing: bool) -> bytes | None:
        """Bound to both names and the direction, so that copying another's public key or reflecting gains nothing."""
        if own_id not in self._own:
            return None
        private, public = self._own[own_id]
        try:
            shared = private.exchange(X25519PublicKey.from_public_bytes(theirs[:_KEY]))
        except ValueError:
            return None
        ends = [(self._name, public), (their_name, theirs)]
        context = _encode(ends if outgoing else ends[::-1])
        return hashlib.blake2b(context, key=shared, digest_size=_KEY, person=b"witness-mac-1").digest()
