"""One BMC, apart from any protocol: its accounts, sessions and record, and what each fault does to a command."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Literal
from uuid import UUID, uuid5

import msgspec

from fencing_simulator.bmc import inventory
from fencing_simulator.bmc.accounts import Account, Accounts
from fencing_simulator.bmc.chassis import MAX_RECORD, Chassis
from fencing_simulator.bmc.faults import Faults
from fencing_simulator.bmc.sessions import Sessions

Protocol = Literal["ipmi", "redfish", "ssh"]
PowerAction = Literal["off", "on", "cycle", "reset", "shutdown", "restart", "interrupt"]
Action = Literal["login", "logout", "status", "identity"] | PowerAction
Outcome = Literal["ok", "ignored", "delayed", "refused", "error"]
Reading = Literal["On", "Off", "PoweringOff"]

MAX_SESSIONS = 256
_CUTS_POWER = ("off", "shutdown", "cycle")
# A reply waits this long for the machine's power callbacks, so that a quick one has finished before the next read.
_REPLY_WITHIN = 0.25


class Command(msgspec.Struct, frozen=True):
    """One command that reached a BMC. `time` is a reading of `time.monotonic()`."""

    time: float
    protocol: Protocol
    action: Action
    outcome: Outcome


class Device:
    def __init__(
        self, name: str, chassis: Chassis, supply: int, username: str, password: str, host: str = "127.0.0.1"
    ) -> None:
        self.name = name
        self.host = host
        self.chassis = chassis
        self.supply = supply
        self.accounts = Accounts(username, password)
        self.faults = Faults()
        self.commands: deque[Command] = deque(maxlen=MAX_RECORD)
        self.round_trips: deque[float] = deque(maxlen=MAX_RECORD)
        self.sessions_opened = 0
        self.on_restart: list[Callable[[], None]] = []
        self._tables: list[Sessions[object]] = []
        self._down_until = 0.0
        self._random: random.Random | None = None
        self._unstuck = asyncio.Event()
        self._powering_off = 0
        self._delays_used = 0
        self._work: set[asyncio.Task[None]] = set()

    def set_faults(self, faults: Faults) -> None:
        if faults.lock_after != self.faults.lock_after:
            self.accounts.unlock_all()
        if faults.obey_after != self.faults.obey_after:
            self._delays_used = 0
        self.faults = faults
        if faults.refuse_login:
            self._end_sessions()
        if faults.stuck_powering_off:
            self._unstuck.clear()
        else:
            self._unstuck.set()

    def restart(self, seconds: float) -> None:
        self._down_until = time.monotonic() + seconds
        self._end_sessions()
        for drop_connections in self.on_restart:
            drop_connections()

    @property
    def silent(self) -> bool:
        return self.faults.silent or time.monotonic() < self._down_until

    async def wait_while_silent(self) -> None:
        while self.silent:
            await asyncio.sleep(0.2)

    def loses_packet(self) -> bool:
        if not self.faults.packet_loss:
            return False
        self._random = self._random or random.Random(self.name)
        return self._random.random() < self.faults.packet_loss

    def hears_request(self) -> bool:
        """Whether the request that has just arrived gets through. One that does counts as a round trip."""
        if self.silent or self.loses_packet():
            return False
        self.round_trips.append(time.monotonic())
        return True

    async def delay_reply(self, part_of_login: bool) -> None:
        if delay := self.faults.slow + (0 if part_of_login else self.faults.slow_commands):
            await asyncio.sleep(delay)

    def record(self, protocol: Protocol, action: Action, outcome: Outcome = "ok") -> None:
        self.sessions_opened += (action, outcome) == ("login", "ok")
        self.commands.append(Command(time.monotonic(), protocol, action, outcome))

    def check_login(self, username: bytes, password: bytes) -> Account | None:
        return self.accounts.check(username, password, self.faults)

    def count_sessions_of(self, table: Sessions[object]) -> None:
        self._tables.append(table)

    @property
    def sessions(self) -> int:
        return sum(len(table) for table in self._tables)

    @property
    def full(self) -> bool:
        limit = self.faults.session_limit
        return self.sessions >= (MAX_SESSIONS if limit is None else min(limit, MAX_SESSIONS))

    @property
    def uuid(self) -> UUID:
        true = UUID(self.chassis.uuid)
        return uuid5(true, "another machine") if self.faults.wrong_identity else true

    @property
    def mac_address(self) -> bytes:
        return inventory.mac_address(self.chassis.uuid, "bmc", self.supply)

    def identify(self, protocol: Protocol) -> UUID:
        self.record(protocol, "identity")
        return self.uuid

    def read(self, protocol: Protocol) -> Reading | None:
        self.record(protocol, "status", "error" if self.faults.errors else "ok")
        return self.reading

    @property
    def reading(self) -> Reading | None:
        """The power as this BMC reports it, or None for an error."""
        if self.faults.errors:
            return None
        if self.faults.reads_off or not self.chassis.supplies[self.supply]:
            return "Off"
        return "PoweringOff" if self._powering_off else "On"

    async def power(self, protocol: Protocol, action: PowerAction) -> asyncio.Task[None] | None:
        """Take a power command. Returns its work, which may outlast the reply, or None for an error."""
        outcome = self._outcome(action)
        self.record(protocol, action, outcome)
        work = None
        if outcome != "error":
            work = self._start(asyncio.sleep(0) if outcome == "ignored" else self._obey(action, self._delay(action)))
            if outcome != "delayed":
                await asyncio.wait([work], timeout=_REPLY_WITHIN)
        if self.faults.late_replies:
            await asyncio.sleep(self.faults.late_replies)
        return work

    @property
    def in_flight(self) -> int:
        return sum(not work.done() for work in self._work)

    def _outcome(self, action: PowerAction) -> Outcome:
        faults = self.faults
        if faults.errors:
            return "error"
        if faults.hung and action in ("shutdown", "restart"):
            return "ignored"
        if action in _CUTS_POWER:
            if faults.ignore_off:
                return "ignored"
            if faults.late or faults.stuck_powering_off:
                return "delayed"
        return "delayed" if faults.obey_after else "ok"

    def _delay(self, action: PowerAction) -> float:
        """How long this command waits. It takes the next entry of `obey_after`, whose last serves for the rest."""
        delays = self.faults.obey_after or (0.0,)
        self._delays_used = min(self._delays_used + 1, len(delays))
        return delays[self._delays_used - 1] + (self.faults.late if action in _CUTS_POWER else 0)

    async def _obey(self, action: PowerAction, delay: float) -> None:
        if delay:
            await asyncio.sleep(delay)
        if action in _CUTS_POWER:
            self._powering_off += 1
            try:
                if self.faults.stuck_powering_off:
                    await self._unstuck.wait()
                await self.chassis.switch(False, self.supply)
            finally:
                self._powering_off -= 1
        if action in ("on", "cycle"):
            await self.chassis.switch(True, self.supply)
        if action in ("reset", "restart"):
            await self.chassis.reset()
        if action == "interrupt":
            await self.chassis.interrupt()

    def _start(self, work: Coroutine[object, object, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        return task

    def _end_sessions(self) -> None:
        for table in self._tables:
            table.clear()
