"""The pauses that are in force, for `status`, `why` and `check`."""

from msgspec import Struct

from fencing.api import keys, times
from fencing.api.objects import Node
from fencing.api.pause import FencingPause, pause_of
from fencing.cli.output import count
from fencing.cli.reports.snapshot import Snapshot


class Pause(Struct, frozen=True):
    """`message` is the controller's, on the agents."""

    name: str
    until: str
    reason: str
    nodes: int
    disarmed: bool
    message: str

    @property
    def summary(self) -> str:
        because = f" ({self.reason})" if self.reason else ""
        extent = f"Fencing of {count(self.nodes, 'node')} is paused until {self.until}"
        return f"{extent} by FencingPause {self.name}{because}. {self.message}"


def in_force(snapshot: Snapshot) -> list[Pause]:
    return [_described(snapshot, pause) for pause in snapshot.pauses if pause.active(snapshot.now)]


def _described(snapshot: Snapshot, pause: FencingPause) -> Pause:
    said, nodes = pause.condition(keys.DISARMED), sum(map(pause.selects, snapshot.all(Node)))
    message = said.message if said else "No controller has taken it up yet."
    disarmed = said is not None and said.status == "True"
    return Pause(pause.name, times.stamp(pause.ends), pause.spec.reason, nodes, disarmed, message)


def why_paused(snapshot: Snapshot, node: Node) -> str:
    pause = pause_of(node, snapshot.pauses, snapshot.now)
    return pause.why.message if pause else ""
