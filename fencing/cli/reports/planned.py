"""What planned work is doing to a node."""

from typing import NamedTuple

from fencing.api import keys
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Node
from fencing.cli.output import sentence
from fencing.cli.reports.snapshot import Snapshot

PHASES = {"Joining": "is joining", "Maintenance": "is in maintenance", "Retiring": "is retiring"}


class Work(NamedTuple):
    """`phase` is one of PHASES, or empty. `message` is the controller's, and is among the sentences."""

    phase: str = ""
    message: str = ""
    sentences: tuple[str, ...] = ()
    maintained: bool = False
    retiring: bool = False


def work_on(snapshot: Snapshot, node: Node) -> Work:
    maintenances = [each for each in snapshot.maintenances if each.stage != "Complete" and each.selects(node)]
    maintenances = [each for each in maintenances if not each.is_done_with(node.name)]
    sentences = [_about(each, node) for each in maintenances]
    maintained = any(each.holds(node.name) for each in maintenances)
    lifecycle = snapshot.get(NodeLifecycle, node.name)
    if lifecycle is None or not lifecycle.belongs_to(node):
        return Work(sentences=tuple(sentences), maintained=maintained)
    status, retiring = lifecycle.status, bool(lifecycle.spec.retire or lifecycle.status.retiring_since)
    phase = status.phase if status.phase and status.phase in PHASES else ""
    if retiring and phase != "Retiring":
        sentences.append("It is to be retired.")
    return Work(phase, status.message, (*sentences, sentence(status.message)), maintained, retiring)


def _about(maintenance: NodeMaintenance, node: Node) -> str:
    because = f": {sentence(maintenance.spec.reason)}" if maintenance.spec.reason else "."
    does = f"is at stage {maintenance.stage}" if maintenance.under_way else "announces work on it"
    if maintenance.under_way and not maintenance.holds(node.name):
        rolled = (each.message for each in maintenance.status.conditions if each.type == keys.ROLLED)
        return f"It waits for its turn in NodeMaintenance {maintenance.name}{because} {next(rolled, '')}".rstrip()
    return f"NodeMaintenance {maintenance.name} {does}{because}"
