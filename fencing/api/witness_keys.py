"""The keys of one agent or of the controller, and how they rotate.

A key is published one rotation before it is used, and kept for one after. So two parties whose views of each other
are one rotation apart still understand each other, even if the API server goes away in between.
"""

from typing import Self

import msgspec

from fencing.api.objects import Secret


class KeyPair(msgspec.Struct, frozen=True):
    secret: str
    public: str

    def __repr__(self) -> str:
        return f"KeyPair(public={self.public!r})"


class KeyRing(msgspec.Struct, frozen=True):
    current: KeyPair
    following: KeyPair
    previous: KeyPair | None = None

    @property
    def published(self) -> tuple[str, ...]:
        return self.current.public, self.following.public

    @property
    def held(self) -> tuple[KeyPair, ...]:
        return tuple(key for key in (self.current, self.following, self.previous) if key)

    def rotated(self, fresh: KeyPair) -> Self:
        return type(self)(current=self.following, following=fresh, previous=self.current)


KEYS_FORMAT = 1
_FIELD = "keys.json"


class StoredKeys(msgspec.Struct, frozen=True):
    """The controller's keys, as their Secret holds them."""

    version: int
    ring: KeyRing
    rotated: float  # on the wall clock

    @classmethod
    def parse(cls, secret: Secret) -> "StoredKeys | None":
        try:
            stored = msgspec.json.decode(secret.data.get(_FIELD, b""), type=cls)
        except (ValueError, RecursionError):
            return None
        return stored if stored.version == KEYS_FORMAT else None

    @property
    def data(self) -> dict[str, bytes]:
        return {_FIELD: msgspec.json.encode(self)}
