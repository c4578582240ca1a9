"""What each node's drain reports to its maintenances. A new leader fills it again from the pods that it finds."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fencing.api.drain import Turn
from fencing.api.maintenance import NodeProgress


class Report(NamedTuple):
    """What a node's task tells its maintenances. Both maps are by a maintenance's UID."""

    progress: NodeProgress
    generations: dict[str, int]
    turns: dict[str, Turn | None]  # the first turn of that plan which has a pod on the node


@dataclass(slots=True)
class DrainProgress:
    """This leader's work on one node's drain."""

    first_pods: frozenset[str]  # by UID
    closed: float | None = None  # since when nothing more can be scheduled on the node
    arrived: dict[str, float] = field(default_factory=dict)  # when each later pod was first seen
    guards: dict[str, tuple[tuple[str, ...], float]] = field(default_factory=dict)  # its budgets' versions, and since
    rounds: dict[str, int] = field(default_factory=dict)  # by workload: how many pods in a row have left
    seen: dict[str, tuple[str, int]] = field(default_factory=dict)  # each pod's workload, and its rounds as it came
    returning: dict[str, str] = field(default_factory=dict)  # by workload: when its first pod to come back was made


@dataclass
class DrainReports:
    reports: dict[str, Report] = field(default_factory=dict)  # by node
    drains: dict[str, DrainProgress] = field(default_factory=dict)  # by node
    # By a maintenance's UID, the first turn that has a pod on any of its nodes. It is missing until all have reported.
    fronts: dict[str, Turn | None] = field(default_factory=dict)


def front_moved(maintenance_uid: str) -> tuple[str, str]:
    """The topic that is notified when a maintenance's drain has moved on to its next turn."""
    return "front", maintenance_uid
