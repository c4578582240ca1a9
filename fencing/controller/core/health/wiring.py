"""Devices that belong to another node: one outlet that two nodes name, and a BMC that reports another node's UUID."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fencing.api import identity
from fencing.api.device import FenceDevice
from fencing.api.objects import Meta
from fencing.api.safety import upholds
from fencing.api.waits import WaitReason
from fencing.controller.core.runtime.context import ReconcileContext
from fencing_drivers.targets import targets_of

_SEARCH_AGAIN = 10.0
_USERS_TOLD = 8  # a node may have several devices for one BMC, and thousands of nodes may name one address


class _Use(NamedTuple):
    node: str
    device: str


@dataclass
class _Index:
    users: dict[str, set[_Use]] = field(default_factory=dict)  # by target
    targets: dict[str, dict[str, frozenset[str]]] = field(default_factory=dict)  # by node, then by device
    # By a device's UUID: when its node was last sought, and which it is.
    owners: dict[str, tuple[float, str]] = field(default_factory=dict)


def update(ctx: ReconcileContext, name: str) -> set[str]:
    """Takes in what the node's devices address. Returns the nodes that now share one of them, or no longer do."""
    index, node = ctx.memory.part(_Index), ctx.cache.nodes.get(name)
    served = ctx.cache.devices_of(name)
    new = {each.name: _targets(each, node.metadata, node.spec.provider_id) for each in served} if node else {}
    old, affected = index.targets.pop(name, {}), set[str]()
    if new:
        index.targets[name] = new
    for device in old.keys() | new.keys():
        for target in old.get(device, frozenset()) ^ new.get(device, frozenset()):
            users = index.users.pop(target, set()) ^ {_Use(name, device)}
            if users:
                index.users[target] = users
            affected |= {use.node for use in users} if len(users) <= _USERS_TOLD else set()
    return affected - {name}


def _targets(device: FenceDevice, node: Meta, provider_id: str) -> frozenset[str]:
    try:
        return targets_of(*device.resolve(node, provider_id))
    except ValueError:
        return frozenset()  # Its check reports that.


@upholds("5: shared devices")
def shared(ctx: ReconcileContext, name: str, device: FenceDevice) -> WaitReason | None:
    node = ctx.cache.nodes.get(name)
    return shared_for(ctx, node.metadata, node.spec.provider_id, device) if node else None


def shared_for(ctx: ReconcileContext, node: Meta, provider_id: str, device: FenceDevice) -> WaitReason | None:
    """As `shared`, by what a fence keeps of a Node that may be gone."""
    users, name = ctx.memory.part(_Index).users, node.name
    # Not from the index: a fence sees an edit of its device before the index does.
    for target in sorted(_targets(device, node, provider_id)):
        if other := min((use for use in users.get(target, ()) if use.node != name), default=None):
            both = f"{device.name} of {name} and {other.device} of {other.node} switch the same thing"
            return WaitReason(
                "SharedDevice", f"{both}, so neither is used: fencing one would cut the other. Correct one."
            )
    return None


def whose(ctx: ReconcileContext, node_name: str, node_uuid: str, device_uuid: str) -> str:
    """For a device that reports another UUID than its node's: a sentence that names its real node, if there is one."""
    owners = ctx.memory.part(_Index).owners
    if device_uuid not in owners or ctx.now > owners[device_uuid][0] + _SEARCH_AGAIN:
        uuids = ((node.name, node.status.node_info.system_uuid) for node in ctx.cache.nodes.values())
        owners[device_uuid] = (
            ctx.now,
            next((n for n, uuid in uuids if identity.compare(uuid, device_uuid) == "Match"), ""),
        )
    if not (owner := owners[device_uuid][1]):
        return ""
    for device, state in ctx.memory.devices.get(owner, {}).items():
        if state.reading and identity.compare(node_uuid, state.reading.outcome.uuid) == "Match":
            return f" {node_name} and {owner} have each other's BMC: swap its address with that of {device}."
    return f" It is the BMC of {owner}."
