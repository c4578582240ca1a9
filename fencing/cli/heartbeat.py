"""A kubelet's Lease with the API server's own time of its last write, so that a node's wrong clock misleads nobody."""

from fencing.api import times
from fencing.api.objects import Lease, Meta, Model


class _Write(Model, frozen=True):
    time: str | None = None


class _StampedMeta(Meta, frozen=True):
    managed_fields: tuple[_Write, ...] = ()


class Heartbeat(Lease, frozen=True):
    metadata: _StampedMeta

    @property
    def last(self) -> float | None:
        """When it was renewed. The server's stamp has whole seconds only, so the kubelet's stands if the two agree."""
        claimed = times.parse(self.spec.renew_time)
        stamped = max(filter(None, (times.parse(write.time) for write in self.metadata.managed_fields)), default=None)
        return claimed if stamped is None or (claimed and 0 <= claimed - stamped < 1) else stamped
