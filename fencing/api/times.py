"""Wall-clock times as Kubernetes writes them. They label records; no proof rests on them."""

import time
from datetime import datetime
from functools import lru_cache


@lru_cache(maxsize=64)
def _whole_seconds(epoch: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(epoch))


def stamp(epoch: float) -> str:
    return _whole_seconds(int(epoch)) + "Z"


def micro_stamp(epoch: float) -> str:
    return f"{_whole_seconds(int(epoch))}.{int(epoch % 1 * 1e6):06d}Z"


def parse(text: str | None) -> float | None:
    """Seconds since the epoch, or None for a time that is missing or malformed."""
    try:
        return datetime.fromisoformat(text).timestamp() if text else None
    except (ValueError, OverflowError):
        return None
