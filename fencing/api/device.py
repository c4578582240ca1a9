"""FenceDevice: how to cut a node's power."""

import hashlib
from functools import lru_cache
from typing import Annotated, ClassVar

from fencing.api import keys, placeholders
from fencing.api.objects import Meta, Model, Node
from fencing.api.placeholders import Placeholder
from fencing.api.safety import upholds
from fencing.api.schema import Conditions, Json, Resource, column, doc, duration, object_name, our_kind, rule
from fencing.api.selectors import Selector

PROBLEMS_KEPT = 100
_CLOUDS = ("aws://", "gce://", "azure://")
_RESTRICTED = rule(
    f"self.matchLabels.all(k, k.startsWith('{keys.NODE_RESTRICTION}')) && "
    f"self.matchExpressions.all(e, e.key.startsWith('{keys.NODE_RESTRICTION}'))",
    f"may select only on {keys.NODE_RESTRICTION} labels, which a node cannot set on itself",
)


class DeviceSpec(Model, frozen=True):
    RULES: ClassVar[tuple[Json, ...]] = (
        rule("has(self.nodeName) != has(self.nodeSelector)", "set exactly one of nodeName and nodeSelector"),
    )
    address: Annotated[
        str,
        doc(
            "Where the device is, such as ipmi://bmc-1.example.com. The scheme picks the driver. {node} is filled in, "
            "and so are {label:KEY} and {annotation:KEY}, where the node cannot have chosen their value. "
            "{providerID} may stand for the whole address of a cloud machine.",
            maxLength=1024,
            rules=[
                rule(
                    "self == '{providerID}' || self.matches('^[a-z][a-z0-9+.-]*://[^ ]+$')",
                    "must be SCHEME://..., such as ipmi://bmc-1.example.com, or {providerID}",
                ),
                rule("!self.matches('^[^/]*//[^/]*@')", "must hold no login: put that in a Secret"),
                rule(
                    f"!self.replace('{{label:{keys.NODE_RESTRICTION}', '').contains('{{label:')",
                    f"may use only {keys.NODE_RESTRICTION} labels, which a node cannot set on itself",
                ),
            ],
        ),
    ]
    node_name: Annotated[str | None, object_name("The node that it serves.")] = None
    node_selector: Annotated[Selector | None, doc("The nodes that it serves. {} is all.", rules=[_RESTRICTED])] = None
    secret_name: Annotated[
        str,
        doc(
            "A Secret in the controller's namespace, with the keys username and password. {node} is filled in.",
            maxLength=253,
        ),
    ] = ""
    level: Annotated[
        int, doc("Levels are tried in order. All devices of a level must be off together.", minimum=1, maximum=100)
    ] = 1
    timeout: Annotated[str, duration("For one attempt, confirmation included.", "1h")] = "30s"
    check_identity: Annotated[bool, doc("False for a board whose system UUID is known to be wrong.")] = True
    options: Annotated[
        dict[str, Annotated[str, doc("An option's value.", maxLength=4096)]],
        doc(
            "Settings that the driver checks. {node}, {label:KEY} and {annotation:KEY} are filled in.", maxProperties=64
        ),
    ] = {}

    @property
    def secret_group(self) -> str:
        """The name of its Secret, or `{node}` if each node has its own."""
        return placeholders.NODE if placeholders.NODE in self.secret_name else self.secret_name


class Problem(Model, frozen=True):
    node: Annotated[str, doc("The node.")]
    reason: Annotated[str, doc("The cause, in one word.")]
    message: Annotated[str, doc("The cause, and what to do.")]


class DeviceStatus(Model, frozen=True):
    observed_generation: Annotated[int, doc("The generation that this status describes.")] = 0
    power: Annotated[str, doc("For a device of one node: On, Off or Unknown.")] = ""
    identity: Annotated[str, doc("For a device of one node: Match, Mismatch or Unknown.")] = ""
    nodes: Annotated[int, doc("How many nodes it serves.")] = 0
    failing: Annotated[int, doc("For how many of them the last check failed.")] = 0
    problems: Annotated[tuple[Problem, ...], doc(f"The first {PROBLEMS_KEPT} failures.")] = ()
    seen_on: Annotated[
        tuple[str, ...],
        doc(
            "A short hash for each node for which it read On, at its present address and options, while that was alive."
        ),
    ] = ()
    conditions: Conditions = ()
    warnings: Annotated[tuple[Problem, ...], doc(f"The first {PROBLEMS_KEPT} findings that are no failure.")] = ()


class FenceDevice(Resource, frozen=True):
    """How to cut a node's power: a BMC, a PDU outlet, a hypervisor or a cloud API."""

    KIND = our_kind("FenceDevice", "fencedevices")
    COLUMNS = (
        column("Node", ".spec.nodeName"),
        column("Level", ".spec.level", "integer"),
        column("Address", ".spec.address"),
        column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
        column("Power", ".status.power"),
        column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    )
    spec: Annotated[DeviceSpec, doc("The device.")]
    status: Annotated[DeviceStatus, doc("The result of its last check.")] = DeviceStatus()

    @property
    def edition(self) -> str:
        """Changes whenever the device is edited or made again."""
        return f"{self.uid}/{self.metadata.generation}"

    @property
    def placeholders(self) -> tuple[Placeholder, ...]:
        """The labels and annotations that it takes from a Node."""
        return placeholders.found_in(self.spec.address, *self.spec.options.values())

    @upholds("5: another value is another device")
    def filled_in(self, node: Meta) -> str:
        """What it takes from the Node's labels and annotations, for comparing. Empty if it takes nothing."""
        wanted = self.placeholders
        return f" {[(*each, value) for each, value in placeholders.values(wanted, node).items()]}" if wanted else ""

    def edition_for(self, node: Meta) -> str:
        """Changes with its edition, and whenever an edit of the Node leads it elsewhere."""
        return self.edition + self.filled_in(node)

    def secret_for(self, node_name: str) -> str:
        return self.spec.secret_name.replace(placeholders.NODE, node_name)

    def serves(self, node: Node) -> bool:
        selector = self.spec.node_selector
        return self.spec.node_name == node.name if selector is None else selector.matches(node.metadata.labels)

    def hash_for(self, node: Node) -> str:
        """The node's entry in `status.seenOn`. It changes with the Node, and with what the device addresses."""
        return _short_hash(
            f"2 {node.uid} {self.spec.address} {sorted(self.spec.options.items())} {self._cloud_id(node)}"
            + self.filled_in(node.metadata)
        )

    @property
    def seen_on(self) -> frozenset[str]:
        return _as_set(self.status.seen_on)

    def was_seen_on(self, node: Node) -> bool:
        """By its stored status. Release 1 hashed the device's edition in place of its address."""
        seen = self.seen_on
        return bool(seen) and (
            self.hash_for(node) in seen or _short_hash(f"{node.uid} {self.edition_for(node.metadata)}") in seen
        )

    def _cloud_id(self, node: Node) -> str:
        return node.spec.provider_id if "{providerID}" in self.spec.address else ""

    def resolve(self, node: Meta, provider_id: str) -> tuple[str, dict[str, str]]:
        """The address and the options for one node. Raises ValueError if the Node lacks what they need.

        A node writes its own providerID, so that may name only a cloud's machine, never a host to send a login to.
        """
        options = {name: placeholders.fill(value, node) for name, value in self.spec.options.items()}
        address = placeholders.fill(self.spec.address, node)
        if "{providerID}" not in address:
            return address, options
        if address != "{providerID}":
            raise ValueError("{providerID} must be the whole address, since a node can write it")
        if not provider_id.startswith(_CLOUDS):
            raise ValueError(f"the Node's providerID {provider_id[:80]!r} starts with none of {', '.join(_CLOUDS)}")
        return provider_id, options


@lru_cache(maxsize=64)
def _as_set(hashes: tuple[str, ...]) -> frozenset[str]:
    return frozenset(hashes)


@lru_cache(maxsize=8192)
def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
