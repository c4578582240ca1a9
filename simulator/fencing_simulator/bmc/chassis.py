"""The true power of one machine, and whoever follows it.

Invariant: while anything behind the machine may run, `on` is true. So Off is stored after every follower has stopped
its part, and On before any starts.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor

log = logging.getLogger("fencing.simulator")

MAX_RECORD = 100_000


class Chassis:
    def __init__(self, name: str, uuid: str, on: bool, workers: Executor) -> None:
        self.name = name
        self.uuid = uuid
        self.supplies = [on]
        self.followers: list[Callable[[bool], object]] = []
        self.changes: deque[tuple[float, bool]] = deque(maxlen=MAX_RECORD)
        self._workers = workers
        self._one_change = asyncio.Lock()

    @property
    def on(self) -> bool:
        return any(self.supplies)

    async def switch(self, on: bool, supply: int | None = None) -> None:
        """Switch one supply, or all. Changes take effect in the order in which they were asked for."""
        async with self._one_change:
            wanted = [on if supply in (None, index) else old for index, old in enumerate(self.supplies)]
            was_on, stays_on = self.on, any(wanted)
            if was_on and not stays_on and not await self._tell(False):
                return
            self.supplies[: len(wanted)] = wanted
            if was_on != stays_on:
                self.changes.append((time.monotonic(), stays_on))
                log.info("%s is %s", self.name, "on" if stays_on else "off")
                if stays_on:
                    await self._tell(True)

    async def reset(self) -> None:
        """Stop and start what runs, while the power stays on."""
        async with self._one_change:
            if self.on and await self._tell(False):
                log.info("%s is reset", self.name)
                await self._tell(True)

    async def add_supply(self) -> int:
        async with self._one_change:
            self.supplies.append(self.on)
            return len(self.supplies) - 1

    async def _tell(self, on: bool) -> bool:
        for follower in tuple(self.followers):
            try:
                await asyncio.get_running_loop().run_in_executor(self._workers, follower, on)
            except Exception as error:
                log.error("%s failed to %s, and counts as on: %s", self.name, "start" if on else "stop", error)
                return False
        return True
