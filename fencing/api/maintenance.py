"""NodeMaintenance: planned work on some nodes, declared."""

import hashlib
from functools import lru_cache
from typing import Annotated, ClassVar, Literal

from fencing.api.objects import Model, Node
from fencing.api.planned_power import THROUGH, Then
from fencing.api.schema import IMMUTABLE, Conditions, Json, Resource, column, doc, duration, object_name, our_kind, rule
from fencing.api.selectors import Selector

Stage = Literal["Idle", "Cordon", "Drain", "Complete"]
PodType = Literal["Default", "DaemonSet", "Static"]
HIGHEST_PRIORITY = 2**31 - 1
NODES_KEPT, PODS_KEPT = 100, 10
MOST_NAMES = 1000


class DrainEntry(Model, frozen=True):
    pod_priority: Annotated[
        int, doc("It covers pods of this priority or lower.", minimum=-(2**31), maximum=HIGHEST_PRIORITY)
    ] = HIGHEST_PRIORITY
    pod_type: Annotated[PodType, doc("It covers pods of this type. Default is every pod of neither other type.")] = (
        "Default"
    )
    pod_selector: Annotated[Selector | None, doc("If set, it covers only pods with these labels.")] = None


class MaintenanceSpec(Model, frozen=True):
    RULES: ClassVar[tuple[Json, ...]] = (
        rule(
            "[has(self.nodeName), has(self.nodeSelector), has(self.nodeNames)].exists_one(given, given)",
            "set exactly one of nodeName and nodeSelector, or else nodeNames",
        ),
        rule("self.through == '' || self.then == 'Drill'", "through is only for then: Drill"),
        rule(
            "self.then == oldSelf.then || (oldSelf.then == 'None' && has(self.nodeName))",
            "then cannot be changed, only added to a maintenance of one nodeName. Make a new NodeMaintenance",
        ),
    )
    node_name: Annotated[str | None, object_name("The one node that it is for.")] = None
    node_selector: Annotated[Selector | None, doc("The nodes that it is for, as they come and go. {} is all.")] = None
    stage: Annotated[
        Stage,
        doc(
            "Idle only announces the work. Cordon takes the maintenance lease and cordons, Drain also evicts, and "
            "Complete undoes both. Deleting the NodeMaintenance implies Complete.",
            maxLength=8,
            rules=[
                rule(
                    "oldSelf == 'Idle' || self in [oldSelf, 'Complete'] || (oldSelf == 'Cordon' && self == 'Drain')",
                    "moves only forward: Idle, Cordon, Drain, Complete. To start again, make a new NodeMaintenance",
                )
            ],
        ),
    ] = "Idle"
    reason: Annotated[str, doc("Why, for the record.", maxLength=1024)] = ""
    drain_plan: Annotated[
        tuple[DrainEntry, ...],
        doc(
            "The order of the drain. Entries go by podType, then by podPriority, and one entry's pods are gone from "
            "all the nodes before the next starts. Default pods that no entry covers follow the Default entries, low "
            "priority first. DaemonSet and static pods that no entry covers stay.",
            maxItems=32,
            rules=[IMMUTABLE],
        ),
    ] = ()
    node_names: Annotated[
        tuple[Annotated[str, object_name("A node.")], ...] | None,
        doc("The nodes that it is for, by name.", minItems=1, maxItems=MOST_NAMES),
    ] = None
    max_unavailable: Annotated[
        int | str | None,
        doc(
            "How many of its nodes may be out at once: a count, or a percentage, which is rounded down but is at least "
            "one node. A node's place is free once it is Ready on a new boot and uncordoned. Unset means 1 if there is "
            "a `then`, and otherwise all at once.",
            maxLength=10,
            rules=[
                rule(
                    "type(self) == int ? self >= 1 : self.matches('^((100|[1-9][0-9]?)%|[1-9][0-9]{0,8})$')",
                    "must be a count from 1, or a percentage from 1% to 100%",
                )
            ],
        ),
    ] = None
    then: Annotated[
        Then,
        doc(
            "What follows each node's drain. Reboot is a graceful shutdown through its device, and then On. PowerOff "
            "leaves it off until the maintenance is complete. Drill is a real fence.",
            maxLength=8,
        ),
    ] = "None"
    shutdown_timeout: Annotated[str, duration("After this a graceful shutdown becomes a hard Off.", "24h")] = "10m"
    through: Annotated[
        str,
        doc("For Drill: a level's number, or watchdog. Empty means the usual order.", pattern=THROUGH, maxLength=8),
    ] = ""


class PodNote(Model, frozen=True):
    pod: Annotated[str, doc("The pod, as NAMESPACE/NAME.")]
    reason: Annotated[str, doc("Why it is still there, in one word.")]
    message: Annotated[str, doc("The same in a sentence.")]
    budgets: Annotated[tuple[str, ...], doc("The PodDisruptionBudgets that hold it.")] = ()


class NodeProgress(Model, frozen=True, omit_defaults=False):
    name: Annotated[str, doc("The node.")]
    reason: Annotated[str, doc("What the work is doing or waiting for there, in one word.")] = ""
    message: Annotated[str, doc("The same in a sentence.")] = ""
    cordoned: Annotated[bool, doc("Whether we hold its maintenance lease, and it is cordoned.")] = False
    drained: Annotated[bool, doc("Whether every pod that is to go has gone.")] = False
    pods_left: Annotated[int, doc("How many pods are still to go.")] = 0
    pods: Annotated[tuple[str, ...], doc(f"The first {PODS_KEPT} of them.")] = ()
    blockers: Annotated[tuple[PodNote, ...], doc(f"The first {PODS_KEPT} pods that hold the drain up.")] = ()
    staying: Annotated[
        tuple[PodNote, ...], doc(f"The first {PODS_KEPT} pods that the plan names and a drain cannot stop.")
    ] = ()


class Place(Model, frozen=True):
    name: Annotated[str, doc("The node.")]
    uid: Annotated[str, doc("Its Node's UID.")]
    state: Annotated[
        Literal["Working", "Back", "Failed"],
        doc("Back is being uncordoned, and Failed stops the roll. Unset means Working."),
    ] = "Working"
    message: Annotated[str, doc("How its turn ended.")] = ""


class Roll(Model, frozen=True, omit_defaults=False):
    places: Annotated[tuple[Place, ...], doc("The nodes whose turn it is.")] = ()
    done: Annotated[tuple[str, ...], doc("A short hash of the name of each node that has had its turn.")] = ()
    back: Annotated[int, doc("How many of its nodes have had their turn.")] = 0
    finished: Annotated[bool, doc("Every node has had its turn. It then counts as Complete, for good.")] = False


@lru_cache(maxsize=8192)
def name_hash(node_name: str) -> str:
    return hashlib.sha256(node_name.encode()).hexdigest()[:12]


class MaintenanceStatus(Model, frozen=True, omit_defaults=False):
    observed_generation: Annotated[int, doc("The generation that this status describes.")] = 0
    selected: Annotated[int, doc("How many nodes it selects.")] = 0
    drained: Annotated[int, doc("How many of them are drained.")] = 0
    nodes: Annotated[
        tuple[NodeProgress, ...], doc(f"Each node's progress. Past {NODES_KEPT} nodes, those that are held up first.")
    ] = ()
    conditions: Conditions = ()
    roll: Annotated[Roll | None, doc("Set if it has a `then` or a `maxUnavailable`.")] = None


class NodeMaintenance(Resource, frozen=True):
    """Planned work on some nodes. It cordons and drains them, and keeps fencing away while they are down."""

    KIND = our_kind("NodeMaintenance", "nodemaintenances")
    COLUMNS = (
        column("Stage", ".spec.stage"),
        column("Nodes", ".status.selected", "integer"),
        column("Drained", ".status.drained", "integer"),
        column("Reason", ".spec.reason"),
        column("Then", ".spec.then"),
        column("Back", ".status.roll.back", "integer"),
        column("Message", '.status.conditions[?(@.type=="Drained")].message', wide=True),
    )
    spec: Annotated[MaintenanceSpec, doc("The work.")]
    status: Annotated[MaintenanceStatus, doc("How far it has come.")] = MaintenanceStatus()

    @property
    def stage(self) -> Stage:
        return "Complete" if self.deleting or (self.status.roll and self.status.roll.finished) else self.spec.stage

    @property
    def under_way(self) -> bool:
        return self.stage in ("Cordon", "Drain")

    def selects(self, node: Node) -> bool:
        selector = self.spec.node_selector
        if selector:
            return selector.matches(node.metadata.labels)
        return self.spec.node_name == node.name or node.name in (self.spec.node_names or ())

    @property
    def rolls(self) -> bool:
        """Whether its nodes take turns, each of which ends with a new boot."""
        return self.spec.then != "None" or self.spec.max_unavailable is not None

    def limit(self, nodes: int) -> int:
        most = str(self.spec.max_unavailable or 1)
        return max(1, int(most[:-1]) * nodes // 100 if most.endswith("%") else int(most))

    def place_of(self, node_name: str) -> Place | None:
        places = self.status.roll.places if self.status.roll and self.rolls else ()
        return next((place for place in places if place.name == node_name), None)

    def is_done_with(self, node_name: str) -> bool:
        return self.rolls and self.status.roll is not None and name_hash(node_name) in self.status.roll.done

    def holds(self, node_name: str) -> bool:
        """For a node that it selects: whether that is to be cordoned now."""
        if not (self.under_way and self.rolls):
            return self.under_way
        if place := self.place_of(node_name):
            return place.state != "Back"
        # A single node needs no place, so adding a `then` does not uncordon it for a moment.
        return self.spec.node_name is not None and not self.is_done_with(node_name)
