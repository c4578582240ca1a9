"""A table of sessions that end when idle. It needs no timer, so an idle BMC costs nothing."""

import time
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", covariant=True)


class Sessions(Generic[T]):
    def __init__(self, idle_limit: float) -> None:
        self._idle_limit = idle_limit
        self._open: dict[Hashable, tuple[float, T]] = {}

    def add(self, key: Hashable, session: T) -> None:  # type: ignore[misc]  # only its protocol adds to a table
        self._open[key] = (time.monotonic(), session)

    def touch(self, key: Hashable) -> None:
        if key in self._open:
            self._open[key] = (time.monotonic(), self._open[key][1])

    def get(self, key: Hashable) -> T | None:
        self._expire()
        return self._open[key][1] if key in self._open else None

    def all(self) -> dict[Hashable, T]:
        """Oldest first."""
        self._expire()
        return {key: session for key, (_, session) in self._open.items()}

    def remove(self, key: Hashable) -> None:
        self._open.pop(key, None)

    def clear(self) -> None:
        self._open.clear()

    def __len__(self) -> int:
        self._expire()
        return len(self._open)

    def _expire(self) -> None:
        oldest = time.monotonic() - self._idle_limit
        for key in [key for key, (used, _) in self._open.items() if used < oldest]:
            del self._open[key]
