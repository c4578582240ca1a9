"""The controller's keys, in a Secret that every leader shares. Agents rotate their own whenever these rotate.

A Secret that is deleted or damaged is made anew. That is safe, since no proof rests on the controller's keys lasting.
"""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from fencing.api import keys
from fencing.api.objects import Meta, Secret
from fencing.api.witness_keys import KeyRing
from fencing.controller.core.agents.roster import Roster
from fencing.controller.core.runtime.cache import ClusterCache
from fencing.controller.core.runtime.context import ReconcileContext, Reconciler
from fencing.controller.core.runtime.steps import Announce, Create, Step, Update

ROTATE_EVERY = 30 * 86400.0
_FORMAT = 1
_FIELD = "keys.json"


class _Stored(msgspec.Struct, frozen=True):
    version: int
    ring: KeyRing
    rotated: float  # on the wall clock


def _decode(secret: Secret) -> _Stored | None:
    try:
        stored = msgspec.json.decode(secret.data.get(_FIELD, b""), type=_Stored)
    except (ValueError, RecursionError):
        return None
    return stored if stored.version == _FORMAT else None


def keep(ctx: ReconcileContext, _: str) -> Step | None:
    roster, new_key = ctx.memory.part(Roster), ctx.settings.new_key
    blank = Secret(Meta(keys.CONTROLLER_KEYS_SECRET, ctx.settings.namespace))
    secret = ctx.cache.all(Secret).get(blank.key)
    stored = secret and _decode(secret)
    if stored and stored.ring != roster.ring:
        roster.ring = stored.ring
        roster.edition += 1
        for name in roster.entries:
            ctx.wake("assignment", name)
    if not roster.entries or (stored and not ctx.after(stored.rotated + ROTATE_EVERY - ctx.wall_offset)):
        return None
    ring = stored.ring.rotated(new_key()) if stored else KeyRing(new_key(), new_key())
    data = {_FIELD: msgspec.json.encode(_Stored(_FORMAT, ring, ctx.wall))}
    if secret is None:
        return Create(replace(blank, data=data))
    done = "rotated" if stored else "made anew, since they could not be read"
    news = Announce((), "KeysRotated", f"The keys in Secret {secret.name} are {done}.", warning=not stored)
    return Update(replace(secret, data=data), news=news)


def _ours(cache: ClusterCache, old: Secret | None, new: Secret | None) -> Iterable[str]:
    secret = new or old
    return ("",) if secret and secret.name == keys.CONTROLLER_KEYS_SECRET else ()


RECONCILER = Reconciler("keys", keep, {Secret: _ours})
