"""Durations as Kubernetes writes them (`90s`, `5m`, `1h30m`), and as a sentence says them."""

import re
from functools import lru_cache

PATTERN = r"^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h))+$"
MAX_LENGTH = 32
_PART = re.compile(r"([0-9.]+)(ms|s|m|h)")
_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}


@lru_cache(maxsize=256)
def seconds(text: str) -> float:
    if len(text) > MAX_LENGTH or not re.fullmatch(PATTERN, text):
        raise ValueError(f"{text[:MAX_LENGTH]!r} is not a duration. Write it like 90s, 5m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))


@lru_cache(maxsize=256)
def spoken(span: float) -> str:
    """The two largest units, such as `41 s`, `2 m` or `1 h 30 m`."""
    left = max(0, round(span))
    parts: list[tuple[int, str]] = []
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s")):
        count, left = divmod(left, size)
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{count} {unit}" for count, unit in parts[:2] if count) or "0 s"
