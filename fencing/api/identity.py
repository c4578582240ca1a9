"""Safety rule 5, the right machine: comparing a device's system UUID with the Node's."""

import uuid
from functools import lru_cache
from typing import Literal

Identity = Literal["Match", "Mismatch", "Unknown"]

# Firmware defaults that many boards share.
_PLACEHOLDERS = frozenset(
    uuid.UUID(text).bytes
    for text in (
        "03000200-0400-0500-0006-000700080009",
        "12345678-1234-5678-90ab-cddeefaabbcc",
        "01234567-89ab-cdef-0123-456789abcdef",
        "00112233-4455-6677-8899-aabbccddeeff",
        "4c4c4544-0000-2010-8020-80c04f202020",
    )
)


@lru_cache(maxsize=1024)
def canonical(text: str | None) -> bytes | None:
    """The same value for both byte orders of a UUID, or None if it is missing, malformed or a placeholder."""
    try:
        parsed = uuid.UUID((text or "").strip())
    except ValueError:
        return None
    if len(set(parsed.bytes)) == 1 or not _PLACEHOLDERS.isdisjoint((parsed.bytes, parsed.bytes_le)):
        return None
    return min(parsed.bytes, parsed.bytes_le)


@lru_cache(maxsize=1024)
def compare(node_uuid: str | None, device_uuid: str | None) -> Identity:
    ours, theirs = canonical(node_uuid), canonical(device_uuid)
    if ours is None or theirs is None:
        return "Unknown"
    # A BMC that follows the IPMI specification to the letter sends all sixteen bytes in reverse.
    sent = uuid.UUID((device_uuid or "").strip())
    backwards = [canonical(order[::-1].hex()) for order in (sent.bytes, sent.bytes_le)]
    return "Match" if ours in (theirs, *backwards) else "Mismatch"
