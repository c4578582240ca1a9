"""The controller's keys, in a Secret that every leader shares. Agents rotate their own whenever these rotate.

A Secret that is deleted or damaged is made anew. That is safe, since no proof rests on the controller's keys lasting.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from fencing.api import keys
from fencing.api.objects import Meta, Secret
from fencing.api.witness_keys import KEYS_FORMAT, KeyRing, StoredKeys
from fencing.controller.core.agents.roster import Roster
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext
from fencing.controller.core.runtime.reconciler import Reconciler
from fencing.controller.core.runtime.result import NOTHING, At, Result, Wake
from fencing.controller.core.runtime.steps import Announce, Create, Update

ROTATE_EVERY = 30 * 86400.0


def keep(ctx: ReconcileContext, _: str) -> Result:
    roster, new_key = ctx.memory.observed.part(Roster), ctx.settings.new_key
    blank = Secret(Meta(keys.CONTROLLER_KEYS_SECRET, ctx.settings.namespace))
    secret = ctx.cache.all(Secret).get(blank.key)
    stored = StoredKeys.parse(secret) if secret else None
    wakes = NOTHING
    if stored and stored.ring != roster.ring:
        roster.ring, roster.edition = stored.ring, roster.edition + 1
        wakes = Result(*(Wake("assignment", name) for name in roster.entries))
    due = stored.rotated + ROTATE_EVERY - ctx.wall_offset if stored else ctx.now
    if not roster.entries or ctx.now < due:
        return Result(wakes, At(due))
    ring = stored.ring.rotated(new_key()) if stored else KeyRing(new_key(), new_key())
    data = StoredKeys(KEYS_FORMAT, ring, ctx.wall).data
    if secret is None:
        return Result(Create(replace(blank, data=data)))
    done = "rotated" if stored else "made anew, since they could not be read"
    news = Announce((), "KeysRotated", f"The keys in Secret {secret.name} are {done}.", warning=not stored)
    return Result(wakes, Update(replace(secret, data=data), news=news))


def _ours(cache: ClusterCache, old: Secret | None, new: Secret | None) -> Iterable[str]:
    secret = new or old
    return ("",) if secret and secret.name == keys.CONTROLLER_KEYS_SECRET else ()


RECONCILER = Reconciler("keys", keep, {Secret: _ours}, observes=True)
