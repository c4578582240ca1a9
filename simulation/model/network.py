"""Who can reach whom, how long a message takes, and what becomes of a request to the API server."""

import math
from collections import Counter
from collections.abc import Callable
from random import Random
from typing import Any, Literal

from simulation.model.clock import Clock

API = "api"
OUTSIDE = "outside"
"""Where a controller runs that is on no node."""


class Network:
    """A place is a node's name, API or OUTSIDE. Cuts are counted, so that faults may overlap."""

    def __init__(self, clock: Clock, random: Random, latency: float) -> None:
        self._clock, self._random = clock, random.random
        self.latency = latency
        self.slowness = 0.0  # the share of messages that take seconds
        self.mishaps = 0.0  # the share of requests that are refused, lose their reply, or land after their time-out
        self.loss = 0.0  # the share of datagrams that are lost
        self.mended = -math.inf  # when a fault last ended
        self._cuts: Counter[tuple[str, str]] = Counter()
        self._waiting: list[tuple[str, Callable[..., object], tuple[Any, ...]]] = []

    @property
    def troubled(self) -> bool:
        return bool(self._cuts)

    def delay(self) -> float:
        draw = self._random()
        if draw < self.slowness:
            return self._random() ** 2 * 4.0
        return self.latency * (0.02 + draw * draw)

    def calm(self, share: Literal["slowness", "mishaps"]) -> None:
        setattr(self, share, 0.0)
        self.mended = self._clock.now

    def datagram(self, source: str, target: str, deliver: Callable[..., object], *arguments: Any) -> None:
        """It may be lost, or come twice with the second one seconds late."""
        draw = self._random()
        if not self.carries(source, target) or (self.loss and self._random() < self.loss):
            return
        self._clock.after(0.0002 + draw * draw * self.latency / 2, deliver, *arguments)
        if draw < self.loss / 4:
            self._clock.after(self._random() * 10.0, deliver, *arguments)

    def carries(self, source: str, target: str) -> bool:
        cuts = self._cuts
        if not cuts or source == target:
            return True
        return not ((source, target) in cuts or (source, "*") in cuts or ("*", target) in cuts)

    def reaches_api(self, place: str) -> bool:
        return not self._cuts or (self.carries(place, API) and self.carries(API, place))

    def when_api_answers(self, place: str, action: Callable[..., object], *arguments: Any) -> None:
        if self.reaches_api(place):
            action(*arguments)
        else:
            self._waiting.append((place, action, arguments))

    def cut(self, *links: tuple[str, str]) -> Callable[[], None]:
        """Cuts each link one way, where `*` is everywhere. Returns what mends them."""
        self._cuts.update(links)

        def mend() -> None:
            self._cuts -= Counter(links)
            self.mended = self._clock.now
            waiting, self._waiting = self._waiting, []
            for place, action, arguments in waiting:
                self._clock.after(self._random() * 2.0, self.when_api_answers, place, action, *arguments)

        return mend

    def isolate(self, place: str) -> Callable[[], None]:
        return self.cut((place, "*"), ("*", place))
