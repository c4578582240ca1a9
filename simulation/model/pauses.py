"""What an admin does with FencingPauses."""

from fencing.api import keys, times
from fencing.api.objects import Meta
from fencing.api.pause import FencingPause, PauseSpec
from fencing.api.selectors import Selector
from simulation.model.base import Base
from simulation.model.clock import EPOCH


def begin(base: Base, seconds: float, labels: dict[str, str] | None = None) -> str:
    """Pauses the nodes with these labels, or all, and returns the pause's name."""
    spec = PauseSpec(times.micro_stamp(EPOCH + base.clock.now + seconds), Selector(labels or {}))
    base.trace.note("admin", f"pauses {labels or 'every node'} for {seconds:.1f} s")
    return base.api.create(FencingPause(Meta(f"pause-{base.api.version}"), spec), "admin").name


def end(base: Base, name: str) -> None:
    if pause := base.api.get(FencingPause, name):
        base.trace.note("admin", f"ends {name}")
        base.api.delete(pause, "admin")


def active(base: Base) -> list[FencingPause]:
    return [pause for pause in base.api.all(FencingPause).values() if pause.ends > EPOCH + base.clock.now]


def disarmed(pause: FencingPause) -> bool:
    return any((each.type, each.status) == (keys.DISARMED, "True") for each in pause.status.conditions)
