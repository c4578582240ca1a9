"""The fences and planned work that an uninstall would cut short, and what to say of each."""

from typing import NamedTuple

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Node
from fencing.cli.removal.marks import listed
from fencing.kube.client import Client


class Obstacle(NamedTuple):
    node: str
    message: str


def unfinished(client: Client) -> list[NodeFence]:
    return [fence for fence in listed(client, NodeFence) if not fence.finished]


def obstacles(client: Client) -> list[Obstacle]:
    """The work that must end first. A fence that has acted counts, unless it only waits for an admin."""
    fences = [fence for fence in unfinished(client) if fence.acted and not _waits_only_for_an_admin(fence)]
    fenced = [Obstacle(fence.spec.node_name, describe(fence)) for fence in fences]
    return [*fenced, *retirements(client), *power_changes(client), *blocks(client)]


def blocks(client: Client) -> list[Obstacle]:
    """Only the controller unblocks a node's storage when that node is back."""
    return [
        Obstacle(
            fence.spec.node_name,
            f"{fence.spec.node_name} is cut off from its storage by NetworkFence {block.network_fence}. "
            "Once that machine has rebooted or is off, set its fenceState to Unfenced.",
        )
        for fence in listed(client, NodeFence)
        for block in fence.blocks
    ]


def power_changes(client: Client) -> list[Obstacle]:
    """Only the controller sends the On that these machines are owed."""
    return [
        Obstacle(life.name, f"NodeMaintenance {change.maintenance} may leave {life.name} off. {life.status.message}")
        for life in listed(client, NodeLifecycle)
        if (change := life.status.power) and change.owes_an_on
    ]


def retirements(client: Client) -> list[Obstacle]:
    """Deleted Nodes count too: without our finalizer they would go at once, with no drain and no hooks."""
    nodes = {node.name: node for node in client.list(Node)}
    waits = {
        name: "" for name, node in nodes.items() if node.deleting and keys.RETIRE_FINALIZER in node.metadata.finalizers
    }
    for life in listed(client, NodeLifecycle):
        if life.spec.retire and life.name in nodes and life.belongs_to(nodes[life.name]):
            waits[life.name] = life.status.message
    return [Obstacle(name, f"{name} is retiring. {message}") for name, message in waits.items()]


def maintenances(client: Client) -> list[str]:
    return [each.name for each in listed(client, NodeMaintenance) if each.under_way]


def _waits_only_for_an_admin(fence: NodeFence) -> bool:
    status = fence.status
    owed_on = any(command.state != "On" for command in status.commands) and not fence.holds(keys.LEFT_OFF)
    return status.phase == "Released" and not owed_on and (fence.holds(keys.LEFT_OFF) or status.rejoin == "Manual")


def describe(fence: NodeFence) -> str:
    return f"The fence {fence.name} of {fence.spec.node_name} is {fence.status.phase}. {fence.status.message}"


def left_behind(fence: NodeFence) -> str:
    name = fence.spec.node_name
    if not fence.acted:
        return f"{name} was not fenced"
    if not fence.status.proof:
        return f"{name} may be on or off, and its pods were not released"
    pods = "" if fence.status.phase == "Released" else ", and its pods may not all be released"
    return f"{name} was fenced and has not rejoined{pods}. If its machine is off, switch it on yourself"
