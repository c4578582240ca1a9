"""Reads when a kubelet last sent a heartbeat. The API server's time is used, since the node's clock may be wrong."""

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
        """The server's time has only whole seconds, so the kubelet's finer one is used if the two agree."""
        claimed = times.parse(self.spec.renew_time)
        stamped = max(filter(None, (times.parse(write.time) for write in self.metadata.managed_fields)), default=None)
        return claimed if stamped is None or (claimed and 0 <= claimed - stamped < 1) else stamped
