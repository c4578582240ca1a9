"""The only code that touches the watchdog. It follows the newest order, and checks the proof before every feed.

It runs on a thread of its own and waits for nothing that the network, the disk or the log could hold up.
"""

import enum
from collections.abc import Callable
from typing import Protocol

import msgspec

from fencing.api.agent_lease import WatchdogKind
from fencing.api.safety import upholds

SHORTEST_TIMEOUT = 1
_RETRY_PERIOD = 2.0
_IDLE_PERIOD = 10.0


class Mode(enum.Enum):
    OFF = "off"
    FEED = "feed"
    EXPIRE = "expire"


class Order(msgspec.Struct, frozen=True):
    epoch: int = 0  # rises when any field but `until` changes, so that a state can name the order it follows
    mode: Mode = Mode.OFF
    timeout: int = 0
    until: float = float("-inf")  # when the proof runs out
    take_over: bool = False  # open the device even without proof: to stop it (OFF), or to start it (EXPIRE)


class WatchdogState(msgspec.Struct, frozen=True):
    epoch: int = -1
    open: bool = False
    timeout: int = 0
    kind: WatchdogKind = ""
    refusal: str = ""


class Unusable(Exception):
    """The device cannot be used, and is not open. The text says why."""


class Device(Protocol):
    def inspect(self) -> WatchdogKind:
        """Its kind, found without opening it."""

    def arm(self, timeout: int) -> int:
        """Open it if need be and set its time-out, which feeds it. Returns the longest time to a reset."""

    def feed(self) -> None: ...

    def disarm(self) -> None: ...


class Feeder:
    def __init__(self, device: Device, clock: Callable[[], float]) -> None:
        self._device = device
        self._clock = clock
        self._asked = 0  # the time-out asked of the open device; 0 while it is closed
        self._timeout = 0
        self._kind: WatchdogKind = ""
        self._refusal = ""
        self._expiring = False
        self._taken_over = -1
        self.feeds = 0

    @property
    def period(self) -> float:
        """How long until the next step, unless the order changes."""
        if self._asked:
            return min(self._timeout / 4, 1.0)
        return _RETRY_PERIOD if self._refusal else _IDLE_PERIOD

    def step(self, order: Order) -> WatchdogState:
        try:
            if self._expiring or order.mode is Mode.EXPIRE:
                self._expire(order)
            elif order.mode is Mode.FEED:
                self._feed(order)
            else:
                self._disarm(order)
        except Unusable as why:
            self._asked, self._refusal = 0, str(why)
        return WatchdogState(order.epoch, bool(self._asked), self._timeout, self._kind, self._refusal)

    @upholds("1: feed only with leave")
    def _has_proof(self, order: Order) -> bool:
        return self._clock() < order.until

    def _arm(self, timeout: int) -> None:
        self._timeout = self._device.arm(timeout)
        self._asked, self._refusal = timeout, ""

    def _feed(self, order: Order) -> None:
        if not self._asked:
            self._kind = self._device.inspect()
        if not self._has_proof(order):
            return
        if self._asked == order.timeout:
            self._device.feed()
        else:
            self._arm(order.timeout)
        self.feeds += 1

    def _expire(self, order: Order) -> None:
        """Setting the time-out feeds the device, so it is done once, and only while the last proof lasts."""
        if self._expiring:
            return
        self._expiring = True
        if order.take_over or (self._asked and self._has_proof(order)):
            self._arm(SHORTEST_TIMEOUT)

    def _disarm(self, order: Order) -> None:
        if not self._asked:
            self._kind, self._refusal = self._device.inspect(), ""
            if order.take_over and self._taken_over != order.epoch:
                self._taken_over = order.epoch
                self._arm(order.timeout)
        if self._asked:
            self._device.disarm()
            self._asked = 0
