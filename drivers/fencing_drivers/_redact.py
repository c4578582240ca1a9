"""Turns an error into one short line, without the secrets that a device or a library may have echoed."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, quote_plus

_PUBLIC_KEYS = {"username", "ca.crt", "known_hosts"}
_LONGEST = 400


def redact(text: str, secret: Mapping[str, str]) -> str:
    # Secrets go first: shortening could cut one in half, and the half would no longer be found.
    if text and (forms := sorted({form for form in _forms(secret) if form.strip()}, key=len, reverse=True)):
        text = re.sub("|".join(map(_pattern, forms)), "***", text)
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: _LONGEST * 20]).split())
    return line if len(line) <= _LONGEST else line[: _LONGEST - 3] + "..."


def _pattern(form: str) -> str:
    """A value of a letter or two is hidden only as a whole word, or no sentence would stay readable."""
    return re.escape(form) if len(form) > 3 else rf"(?<![A-Za-z]){re.escape(form)}(?![A-Za-z])"


def _forms(secret: Mapping[str, str]) -> Iterator[str]:
    for key, value in secret.items():
        if key in _PUBLIC_KEYS or not value:
            continue
        raw = value.encode(errors="replace")
        yield from (value, value.strip(), repr(value)[1:-1], repr(raw)[2:-1], json.dumps(value)[1:-1])
        yield from (quote(raw, safe=""), quote_plus(raw), base64.b64encode(raw).decode())
        yield base64.b64encode(secret.get("username", "").encode(errors="replace") + b":" + raw).decode()
        # A key file is echoed a line at a time, whether its line ends are real or escaped.
        yield from (line for line in re.split(r"\\n|[\r\n]", value) if len(line) >= 16)
