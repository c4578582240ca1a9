"""The means by which a node can be fenced: its levels of devices, and its watchdog."""

from itertools import groupby
from typing import Literal

from msgspec import Struct

from fencing.api import keys
from fencing.api.device import FenceDevice
from fencing.api.objects import Node
from fencing.cli.output import Text, listing
from fencing.cli.reports.snapshot import Snapshot

DeviceState = Literal["ok", "failing", "unchecked", "distrusted"]


class Device(Struct, frozen=True, rename="camel"):
    name: str
    level: int
    state: DeviceState
    problem: str = ""


class Watchdog(Struct, frozen=True, rename="camel"):
    state: Literal["armed", "revoked", "not armed", "no agent"]
    kind: str = ""
    witnesses: tuple[str, ...] = ()
    wait_seconds: float = 0
    problem: str = ""

    @property
    def usable(self) -> bool:
        return self.state in ("armed", "revoked")

    def cells(self) -> tuple[Text, str]:
        """For the columns WATCHDOG and WITNESSES."""
        if not self.usable:
            return Text(self.state, "dim" if self.state == "no agent" else "warn"), ""
        return Text(f"{self.state} ({self.kind})" if self.kind else self.state), str(len(self.witnesses))


def devices_of(snapshot: Snapshot, node: Node) -> tuple[Device, ...]:
    return tuple(
        Device(device.name, device.spec.level, *_verdict(snapshot, node, device)) for device in snapshot.devices(node)
    )


def _verdict(snapshot: Snapshot, node: Node, device: FenceDevice) -> tuple[DeviceState, str]:
    for fence in snapshot.fences.get(node.name, ()):
        if device.edition in fence.status.distrusted:
            return "distrusted", (
                f"It read Off while the node was alive (fencing history {fence.name}). "
                "Find out which machine it switches. To trust it again, edit the FenceDevice."
            )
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
    # A shared device's status is written before each of its nodes has had its turn.
    if device.spec.node_name is None and node.holds(keys.READY) and device.hash_for(node) not in status.seen_on:
        return "unchecked", ""
    return "ok", ""


def working_levels(devices: tuple[Device, ...]) -> list[list[str]]:
    """The devices' names for each level that could give proof, in the order in which they are tried."""
    levels = (list(level) for _, level in groupby(devices, lambda device: device.level))
    return [[device.name for device in level] for level in levels if all(device.state == "ok" for device in level)]


def devices_cell(devices: tuple[Device, ...]) -> Text:
    names = ",".join(each.name if each.state == "ok" else f"{each.name}({each.state})" for each in devices)
    return Text(names, "" if all(each.state == "ok" for each in devices) else "warn")


def watchdog_of(snapshot: Snapshot, node: Node) -> Watchdog:
    agent = snapshot.agent(node.name)
    if agent is None:
        return Watchdog("no agent", problem="no agent has reported from it")
    if not agent.armed:
        hold = agent.assignment.hold if agent.assignment else ""
        problem = agent.refusal or hold or "its agent has not armed it yet"
    elif agent.deleting:
        problem = "its agent's Lease is being deleted"
    elif agent.boot_id != node.boot_id:
        problem = "its agent last reported from another boot"
    else:
        state: Literal["armed", "revoked"] = "revoked" if agent.revoked_boot == agent.boot_id else "armed"
        return Watchdog(state, agent.watchdog_kind, agent.witnesses, agent.wait())
    return Watchdog("not armed", agent.watchdog_kind, problem=problem)


def how(devices: tuple[Device, ...], watchdog: Watchdog) -> list[str]:
    """Each means that works, in the order in which they are tried."""
    return [*(listing(level) for level in working_levels(devices)), *(["watchdog"] if watchdog.usable else [])]
