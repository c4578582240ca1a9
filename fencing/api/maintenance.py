"""NodeMaintenance: planned work on some nodes, declared."""

from typing import Annotated, ClassVar, Literal

from fencing.api.objects import Model, Node
from fencing.api.schema import IMMUTABLE, Conditions, Json, Resource, column, doc, object_name, our_kind, rule
from fencing.api.selectors import Selector

Stage = Literal["Idle", "Cordon", "Drain", "Complete"]
PodType = Literal["Default", "DaemonSet", "Static"]
HIGHEST_PRIORITY = 2**31 - 1
NODES_KEPT, PODS_KEPT = 100, 10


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
        rule("has(self.nodeName) != has(self.nodeSelector)", "set exactly one of nodeName and nodeSelector"),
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


class MaintenanceStatus(Model, frozen=True, omit_defaults=False):
    observed_generation: Annotated[int, doc("The generation that this status describes.")] = 0
    selected: Annotated[int, doc("How many nodes it selects.")] = 0
    drained: Annotated[int, doc("How many of them are drained.")] = 0
    nodes: Annotated[
        tuple[NodeProgress, ...], doc(f"Each node's progress. Past {NODES_KEPT} nodes, those that are held up first.")
    ] = ()
    conditions: Conditions = ()


class NodeMaintenance(Resource, frozen=True):
    """Planned work on some nodes. It cordons and drains them, and keeps fencing away while they are down."""

    KIND = our_kind("NodeMaintenance", "nodemaintenances")
    COLUMNS = (
        column("Stage", ".spec.stage"),
        column("Nodes", ".status.selected", "integer"),
        column("Drained", ".status.drained", "integer"),
        column("Reason", ".spec.reason"),
        column("Message", '.status.conditions[?(@.type=="Drained")].message', wide=True),
    )
    spec: Annotated[MaintenanceSpec, doc("The work.")]
    status: Annotated[MaintenanceStatus, doc("How far it has come.")] = MaintenanceStatus()

    @property
    def stage(self) -> Stage:
        return "Complete" if self.deleting else self.spec.stage

    @property
    def under_way(self) -> bool:
        return self.stage in ("Cordon", "Drain")

    def selects(self, node: Node) -> bool:
        selector = self.spec.node_selector
        return selector.matches(node.metadata.labels) if selector else self.spec.node_name == node.name
