"""A leader whose renewals are stored, and never come back on its watch."""

from fencing.api.changes import Bookmark, Listed
from fencing.controller.blindness import Blindness
from fencing.controller.core.engine import Engine
from fencing.controller.core.reconcilers import reconcilers
from fencing.controller.core.runtime import events
from fencing.controller.core.runtime.cache import LEASES
from fencing.controller.core.runtime.context import Settings


def test_a_blind_leader_reconnects_then_resigns_and_is_ready_once_it_sees():
    engine, done = Engine(Settings("node-fencing"), reconcilers()), {}
    blindness = Blindness(engine, lambda: done.setdefault("reconnect", now), lambda: done.setdefault("resign", now))
    engine.handle(Listed(LEASES, [], 1), 0)
    engine.handle(events.Elected("term"), 0)
    for now in range(130):
        engine.handle(events.Renewed(now, now + 2), now)
        if now <= 100:
            engine.handle(Bookmark(LEASES, now + 2), now)
        blindness.check(now)
    assert blindness.blind and done == {"reconnect": 116, "resign": 126}
    engine.handle(events.Deposed(), 130)
    engine.handle(Bookmark(LEASES, 500), 131)
    blindness.check(131)
    assert not blindness.blind
