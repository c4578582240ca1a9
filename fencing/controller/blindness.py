"""Safety rule 6: a controller that is blind reconnects, and then resigns, so that one that can see may lead."""

import logging
import math
from collections.abc import Callable

from fencing.controller.core.engine import Engine
from fencing.controller.core.runtime.cache import LEASES

BLIND_AFTER = 15.0  # in a cluster that works, some Lease changes sooner, be it through a takeover
RESIGN_AFTER = 25.0
_RECONNECTS_APART = 30.0
log = logging.getLogger(__name__)


class Blindness:
    """A leader sees while its renewals come back on its watch, and a standby while its watch of the Leases moves."""

    def __init__(self, engine: Engine, reconnect: Callable[[], None], resign: Callable[[], None]) -> None:
        self._engine, self._reconnect, self._resign = engine, reconnect, resign
        self.blind = False
        self._position = 0
        self._sighted = self._reconnected = -math.inf

    def check(self, now: float) -> None:
        engine = self._engine
        before, self._position = self._position, engine.cache.tables[LEASES].position
        if before != self._position and (engine.ctx is None or not before):
            self._sighted = now
        self._sighted = max(self._sighted, engine.freshness.through)
        was_blind, self.blind = self.blind, now - self._sighted > BLIND_AFTER
        if was_blind and not self.blind:
            log.info("This controller sees the cluster again.")
        if self.blind and now - self._reconnected > _RECONNECTS_APART:
            log.warning(
                "This controller is blind: its watch has not been live for %d s. It reconnects.", now - self._sighted
            )
            self._reconnected = now
            self._reconnect()
        # A new leader gets the time to see its first renewal come back.
        if engine.ctx and now - self._sighted > RESIGN_AFTER and now - engine.ctx.memory.began > BLIND_AFTER:
            self._resign()
