"""The notice that a crash kernel sends: a secret of the boot that has crashed.

The agent makes the secret, keeps it on the host's disk for the crash kernel, and publishes only its digest, in the
report that also names its boot. So a notice needs no key and no clock, anyone can check it, and it says one thing that
stays true: that boot has stopped.
"""

import hashlib
import re

PREFIX = b"NFCRASH"
_FORMAT = re.compile(PREFIX + rb"1 [0-9a-f]{64}")


def make(random_text: str) -> str:
    return f"{PREFIX.decode()}1 {hashlib.sha256(random_text.encode()).hexdigest()}"


def parse(datagram: bytes) -> str | None:
    return datagram.decode() if _FORMAT.fullmatch(datagram) else None


def digest(notice: str) -> str:
    return notice and hashlib.sha256(notice.encode()).hexdigest()
