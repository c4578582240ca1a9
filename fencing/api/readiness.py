"""Whether a node can be fenced, by what the devices' checks and the agents have stored.

The controller's Fenceable condition, its metrics and `fencing check` all ask here.
"""

from collections.abc import Collection, Iterable
from itertools import groupby
from typing import Literal

from fencing.api import keys
from fencing.api.agent_lease import AgentLease
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.objects import Node

DeviceVerdict = Literal["ok", "failing", "unchecked", "distrusted"]


def by_level(devices: Iterable[FenceDevice]) -> dict[int, list[FenceDevice]]:
    """Takes devices that are sorted by level."""
    return {level: list(members) for level, members in groupby(devices, lambda device: device.spec.level)}


def distrust(device: FenceDevice, fences: Iterable[NodeFence]) -> str:
    """Why one of a node's fences has found the device to lie, if one has."""
    for fence in fences:
        if device.edition in fence.status.distrusted:
            return (
                f"{device.name} read Off while {fence.spec.node_name} was running (NodeFence {fence.name}), so it "
                "gives no proof. Find out what it switches, then edit its FenceDevice or delete that NodeFence."
            )
    return ""


def never_seen_on(device_name: str, node_name: str) -> str:
    return (
        f"{device_name} has no matching system UUID, and has not read On while {node_name} was alive, so its Off is no "
        "proof: a wrong outlet reads Off too. It is trusted once it reads On with the node running."
    )


def device_verdict(device: FenceDevice, node: Node, fences: Iterable[NodeFence]) -> tuple[DeviceVerdict, str]:
    """The verdict on the device for one node, and what is wrong with it."""
    if lie := distrust(device, fences):
        return "distrusted", lie
    try:
        device.resolve(node.metadata, node.spec.provider_id)
    except ValueError as error:
        return "failing", f"{error}."
    status = device.status
    ready = next((each for each in status.conditions if each.type == keys.DEVICE_READY), None)
    if ready is None or ready.status == "Unknown" or status.observed_generation != device.metadata.generation:
        return "unchecked", ""
    for problem in status.problems:
        if problem.node == node.name:
            return "failing", problem.message.removeprefix(f"{device.name}: ")
    if status.failing > len(status.problems):
        return "failing", f"It fails for {status.failing} nodes, too many to list, and this may be one of them."
    if ready.status == "False" and not status.failing:
        return "failing", ready.message
    # A shared device's status is written before each of its nodes has had its turn, and outlasts an edit of a label.
    may_lag = device.spec.node_name is None or device.placeholders
    if may_lag and node.holds(keys.READY) and not device.was_seen_on(node):
        return "unchecked", ""
    if status.identity == "Unknown" and not device.was_seen_on(node):
        return "failing", never_seen_on(device.name, node.name)
    return "ok", ""


def level_works(level: Iterable[FenceDevice], node: Node, fences: Collection[NodeFence]) -> bool:
    return all(device_verdict(device, node, fences)[0] == "ok" for device in level)


def watchdog_problem(agent: AgentLease | None, boot_id: str) -> str:
    """Why the watchdog cannot give proof for this boot, as a clause, or "" if it can."""
    if agent is None:
        return "no agent has reported from the node"
    if not agent.armed:
        hold = agent.assignment.hold if agent.assignment else ""
        return (agent.refusal or hold or "its agent has not armed it yet").rstrip(".")
    if agent.deleting:
        return "its agent's Lease is being deleted"
    return "" if agent.boot_id == boot_id else "its agent last reported from another boot"
