"""Waiting for a state. A measurement that never ends is an error that names what it waited for."""

import time
from collections.abc import Callable
from typing import TypeVar

from fencing.errors import FencingError

T = TypeVar("T")


def until(probe: Callable[[], T | None], what: str, timeout: float = 180, pause: float = 0.1) -> T:
    """The first true value of `probe()`."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise FencingError(f"waited {timeout:g} s in vain for {what}")
        time.sleep(pause)
    return value


def sleep_until(moment: float) -> None:
    time.sleep(max(0.0, moment - time.monotonic()))
