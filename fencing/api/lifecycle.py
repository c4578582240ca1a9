"""NodeLifecycle: where a node is in its life, the signal that it is going away, and the hooks that hold that up."""

from typing import Annotated, Literal

from msgspec import field

from fencing.api import keys
from fencing.api.maintenance import DrainEntry
from fencing.api.objects import Model, Node
from fencing.api.planned_power import DrillResult, PowerChange
from fencing.api.records import Incident
from fencing.api.schema import Conditions, Resource, StatusCondition, column, doc, keyed_list, our_kind
from fencing.api.storage_records import StorageClients

Phase = Literal["Joining", "Healthy", "Triaged", "Fencing", "Fenced", "Rejoining", "Maintenance", "Retiring"]


class Hook(Model, frozen=True):
    name: Annotated[str, doc("What must be done first, such as EtcdQuorum.", pattern=r"^\S+$", maxLength=253)]
    owner: Annotated[str, doc("Who does it, and then removes the hook.", pattern=r"\S", maxLength=512)]


class Hooks(Model, frozen=True):
    pre_drain: Annotated[
        tuple[Hook, ...], keyed_list("A retirement does not drain while one is left.", "name", maxItems=64)
    ] = ()
    pre_terminate: Annotated[
        tuple[Hook, ...],
        keyed_list("A retirement does not power off or delete the Node while one is left.", "name", maxItems=64),
    ] = ()

    @property
    def all(self) -> tuple[Hook, ...]:
        return self.pre_drain + self.pre_terminate


class LifecycleSpec(Model, frozen=True):
    # With a default, the controller would own the field, and a server-side apply of it would conflict.
    retire: Annotated[bool | None, doc("True: this node is going away for good. Unset means false.")] = None
    lifecycle_hooks: Annotated[
        Hooks, doc("Hooks have no order and no time-out, and only their owner removes them.")
    ] = Hooks()


class ReturningWorkload(Model, frozen=True):
    name: Annotated[str, doc("Its kind, namespace and name.")]
    since: Annotated[str, doc("When its first pod to come back was made.", format="date-time")]


class DrainRecord(Model, frozen=True):
    began: Annotated[str, doc("When the drain was asked for.", format="date-time")]
    reached: Annotated[
        tuple[DrainEntry, ...], doc("The pods that are being evicted. It only grows, so a drain never goes backwards.")
    ] = ()
    returning: Annotated[
        tuple[ReturningWorkload, ...], doc("Workloads whose pods came back after an eviction, and now stay.")
    ] = ()


class LifecycleStatus(Model, frozen=True):
    phase: Annotated[Phase | None, doc("Where the node is in its life.")] = None
    reason: Annotated[str, doc("What its planned work is doing or waiting for, in one word.")] = ""
    message: Annotated[str, doc("The same in a sentence.")] = ""
    was_ready: Annotated[bool, doc("The node has been Ready.")] = False
    joined: Annotated[bool, doc("It has been Ready, and its startup taints have gone.")] = False
    shutdown_boot: Annotated[str | None, doc("The ID of the boot that announced a graceful shutdown.")] = None
    drain: Annotated[DrainRecord | None, doc("Set while a maintenance or its retirement wants it drained.")] = None
    retiring_since: Annotated[str | None, doc("When its retirement began.", format="date-time")] = None
    storage_clients: Annotated[
        StorageClients | None, doc("The addresses from which it reaches the storage of its policy's storageFence.")
    ] = None
    boot_id: Annotated[str, doc("The boot that the node was last seen on.")] = field(default="", name="bootID")
    incidents: Annotated[tuple[Incident, ...], doc("The newest 20 things that happened to it without a fence.")] = ()
    conditions: Conditions = ()
    power: Annotated[PowerChange | None, doc("Its present or last planned reboot, power-off or drill.")] = None
    drills: Annotated[tuple[DrillResult, ...], doc("What drills have shown of its devices and its watchdog.")] = ()


class NodeLifecycle(Resource, frozen=True):
    """The life of the Node of the same name, from joining to gone. The controller makes it, and the Node owns it."""

    KIND = our_kind("NodeLifecycle", "nodelifecycles")
    COLUMNS = (
        column("Phase", ".status.phase"),
        column("Fenceable", '.status.conditions[?(@.type=="Fenceable")].status'),
        column("Retire", ".spec.retire", "boolean"),
        column("Message", ".status.message", wide=True),
    )
    spec: Annotated[LifecycleSpec, doc("What is asked of the node.")] = LifecycleSpec()
    status: Annotated[LifecycleStatus, doc("Where it stands.")] = LifecycleStatus()

    @property
    def drains(self) -> bool:
        """Whether its retirement has come to the drain."""
        return bool(self.spec.retire) and not self.spec.lifecycle_hooks.pre_drain

    @property
    def switched_by_us(self) -> bool:
        """Whether planned work is stopping or starting the machine, with no pod on it that waits for a fence."""
        change, undrained = self.status.power, self.status.drain is not None and not self.holds(keys.DRAINED)
        return change is not None and change.active and change.state != "AwaitingAdmin" and not undrained

    def belongs_to(self, node: Node) -> bool:
        """False for one that an earlier Node of the same name has left behind."""
        return any(owner.uid == node.uid for owner in self.metadata.owner_references)

    def condition(self, name: str) -> StatusCondition | None:
        return next((each for each in self.status.conditions if each.type == name), None)

    def holds(self, name: str) -> bool:
        condition = self.condition(name)
        return condition is not None and condition.status == "True"


def hook_names(hooks: tuple[Hook, ...]) -> str:
    return ", ".join(f"{hook.name} of {hook.owner}" for hook in hooks)
