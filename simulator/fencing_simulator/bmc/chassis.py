"""One machine as it really is, whatever its BMCs say: its power, boot settings, readings and event log.

Invariant: while anything behind the machine may run, `on` is true. So Off is stored after every callback has stopped
its part, and On before any callback starts one.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor

from fencing_simulator.bmc.boot import BootSettings
from fencing_simulator.bmc.event_log import EventLog
from fencing_simulator.bmc.sensors import SENSORS

log = logging.getLogger("fencing.simulator")

MAX_RECORD = 100_000


class Chassis:
    def __init__(self, name: str, uuid: str, on: bool, workers: Executor) -> None:
        self.name = name
        self.uuid = uuid
        self.supplies = [on]
        self.callbacks: list[Callable[[bool], object]] = []
        self.changes: deque[tuple[float, bool]] = deque(maxlen=MAX_RECORD)
        self.interrupt_callbacks: list[Callable[[], object]] = []
        self.log = EventLog()
        self.boot = BootSettings()
        self.last_boot = self.boot.next_boot() if on else None
        self.asset_tag = ""
        self.light_until = 0.0
        self.light_blinks = False
        self._set_readings: dict[str, float] = {}
        self._workers = workers
        self._one_change = asyncio.Lock()

    @property
    def on(self) -> bool:
        return any(self.supplies)

    @property
    def light_on(self) -> bool:
        return time.monotonic() < self.light_until

    def set_light(self, seconds: float, blinks: bool = False) -> None:
        """Turn the identify light on for that long."""
        self.light_until, self.light_blinks = time.monotonic() + seconds, blinks

    def reading(self, name: str) -> float | None:
        """None for a sensor that reads nothing while the power is off."""
        sensor = SENSORS[name]
        if not self.on and sensor.while_off != sensor.while_on:
            return sensor.while_off
        return self._set_readings.get(name, sensor.while_on)

    def set_reading(self, name: str, value: float) -> None:
        sensor, before = SENSORS[name], self.reading(name)
        self._set_readings[name] = value
        after = self.reading(name)
        if any(passed(after) and not passed(before) for passed in (sensor.too_low, sensor.too_high)):
            self.log.add_crossing(sensor, value)

    async def switch(self, on: bool, supply: int | None = None) -> None:
        """Switch one supply, or all. Changes take effect in the order in which they were asked for."""
        async with self._one_change:
            wanted = [on if supply in (None, index) else old for index, old in enumerate(self.supplies)]
            was_on, stays_on = self.on, any(wanted)
            if was_on and not stays_on and not await self._run_callbacks(False):
                return
            self.supplies[: len(wanted)] = wanted
            if was_on != stays_on:
                self.changes.append((time.monotonic(), stays_on))
                log.info("%s is %s", self.name, "on" if stays_on else "off")
                if stays_on:
                    await self._start()

    async def reset(self) -> None:
        """Stop and start what runs, while the power stays on."""
        async with self._one_change:
            if self.on and await self._run_callbacks(False):
                log.info("%s is reset", self.name)
                await self._start()

    async def interrupt(self) -> None:
        """Send a running machine an NMI."""
        if not self.on:
            return
        self.log.add("nmi")
        for callback in tuple(self.interrupt_callbacks):
            try:
                await asyncio.get_running_loop().run_in_executor(self._workers, callback)
            except Exception as error:
                log.error("%s failed to handle an NMI: %s", self.name, error)

    async def add_supply(self) -> int:
        async with self._one_change:
            self.supplies.append(self.on)
            return len(self.supplies) - 1

    async def _start(self) -> None:
        self.last_boot = self.boot.start_boot()
        await self._run_callbacks(True)

    async def _run_callbacks(self, on: bool) -> bool:
        for callback in tuple(self.callbacks):
            try:
                await asyncio.get_running_loop().run_in_executor(self._workers, callback, on)
            except Exception as error:
                log.error("%s failed to %s, and counts as on: %s", self.name, "start" if on else "stop", error)
                return False
        return True
