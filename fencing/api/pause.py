"""FencingPause: a time in which some nodes are fenced only on an admin's request, and their watchdogs are disarmed."""

from collections.abc import Iterable
from typing import Annotated

from fencing.api import times
from fencing.api.objects import Model, Node
from fencing.api.schema import Conditions, Resource, StatusCondition, column, doc, our_kind
from fencing.api.selectors import Selector
from fencing.api.waits import WaitReason

PAUSED = "Paused"
NAMES_KEPT = 10
_RFC_3339 = r"^[2-8]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$"


class PauseSpec(Model, frozen=True):
    until: Annotated[
        str, doc("When it ends by itself, such as 2030-01-01T06:00:00Z.", format="date-time", pattern=_RFC_3339)
    ]
    node_selector: Annotated[Selector, doc("The nodes that it is for, as they come and go. Empty is all.")] = Selector()
    reason: Annotated[str, doc("Why, for the record.", maxLength=1024)] = ""


class PauseStatus(Model, frozen=True, omit_defaults=False):
    observed_generation: Annotated[int, doc("The generation that this status describes.")] = 0
    nodes: Annotated[int, doc("How many nodes it pauses.")] = 0
    armed: Annotated[int, doc("How many of their agents have not recorded that they are disarmed.")] = 0
    conditions: Conditions = ()


class FencingPause(Resource, frozen=True):
    """Until it ends, no policy and no health checker starts a fence of its nodes, and their watchdogs are disarmed.

    An admin's request still works, and a fence that has acted runs to its end. Afterwards every wait starts again.
    """

    KIND = our_kind("FencingPause", "fencingpauses")
    COLUMNS = (
        column("Until", ".spec.until"),
        column("Nodes", ".status.nodes", "integer"),
        column("Active", '.status.conditions[?(@.type=="Active")].status'),
        column("Disarmed", '.status.conditions[?(@.type=="Disarmed")].status'),
        column("Reason", ".spec.reason"),
        column("Message", '.status.conditions[?(@.type=="Disarmed")].message', wide=True),
    )
    spec: Annotated[PauseSpec, doc("The pause.")]
    status: Annotated[PauseStatus, doc("How far it has taken effect.")] = PauseStatus()

    @property
    def ends(self) -> float:
        return times.parse(self.spec.until) or 0.0

    def active(self, wall: float) -> bool:
        return not self.deleting and wall < self.ends

    def selects(self, node: Node) -> bool:
        return self.spec.node_selector.matches(node.metadata.labels)

    def condition(self, name: str) -> StatusCondition | None:
        """None until the controller has described the present spec."""
        current = self.status.observed_generation == self.metadata.generation
        return next((each for each in self.status.conditions if current and each.type == name), None)

    @property
    def why(self) -> WaitReason:
        because = f" ({self.spec.reason[:200]})" if self.spec.reason else ""
        until = times.stamp(self.ends)
        return WaitReason(PAUSED, f"FencingPause {self.name}{because} holds automatic fencing back until {until}.")


def pause_of(node: Node, pauses: Iterable[FencingPause], wall: float) -> FencingPause | None:
    """Of the node's active pauses, the one that ends last."""
    active = (pause for pause in pauses if pause.active(wall) and pause.selects(node))
    return max(active, key=lambda pause: (pause.ends, pause.name), default=None)
