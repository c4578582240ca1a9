"""The means by which a node can be fenced: its levels of devices, and its watchdog."""

from typing import Literal

from msgspec import Struct

from fencing.api import planned_power, readiness, times
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Node
from fencing.cli.output import Text, listing
from fencing.cli.reports.snapshot import Snapshot


class Device(Struct, frozen=True, rename="camel"):
    name: str
    level: int
    state: readiness.DeviceVerdict
    problem: str = ""


class Watchdog(Struct, frozen=True, rename="camel"):
    state: Literal["armed", "revoked", "not armed", "no agent", "failed drill"]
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


class Drill(Struct, frozen=True, rename="camel"):
    """What drills have shown of one device, or of the watchdog if `device` is empty."""

    device: str
    proven: str | None = None
    age_seconds: int | None = None
    seconds: float | None = None
    failure: str = ""

    @property
    def path(self) -> str:
        return self.device or "its watchdog"


def drills_of(snapshot: Snapshot, node: Node, watchdog: Watchdog) -> list[Drill]:
    """An entry for each of the node's present means, drilled or not."""
    results = {each.device: each for each in _drill_results(snapshot, node)}
    names = [device.name for device in snapshot.devices(node)]
    drills = []
    for name in [*names, *([""] if watchdog.usable or "" in results else [])]:
        result = results.get(name, planned_power.DrillResult())
        proven = times.parse(result.proven)
        age, took = (None, None) if proven is None else (max(0, round(snapshot.now - proven)), result.seconds)
        drills.append(Drill(name, result.proven, age, took, result.failure))
    return drills


def _drill_results(snapshot: Snapshot, node: Node) -> tuple[planned_power.DrillResult, ...]:
    life = snapshot.get(NodeLifecycle, node.name)
    return life.status.drills if life and life.belongs_to(node) else ()


def devices_of(snapshot: Snapshot, node: Node) -> tuple[Device, ...]:
    fences = snapshot.fences.get(node.name, [])
    return tuple(
        Device(device.name, device.spec.level, *readiness.device_verdict(device, node, fences))
        for device in snapshot.devices(node)
    )


def devices_cell(devices: tuple[Device, ...]) -> Text:
    names = ",".join(each.name if each.state == "ok" else f"{each.name}({each.state})" for each in devices)
    return Text(names, "" if all(each.state == "ok" for each in devices) else "warn")


def watchdog_of(snapshot: Snapshot, node: Node) -> Watchdog:
    agent = snapshot.agent(node.name)
    if agent and (failure := planned_power.watchdog_failure(_drill_results(snapshot, node))):
        return Watchdog("failed drill", agent.watchdog_kind, problem=failure)
    if (problem := readiness.watchdog_problem(agent, node.boot_id)) or agent is None:
        return (
            Watchdog("not armed", agent.watchdog_kind, problem=problem)
            if agent
            else Watchdog("no agent", problem=problem)
        )
    state: Literal["armed", "revoked"] = "revoked" if agent.revoked_boot == agent.boot_id else "armed"
    return Watchdog(state, agent.watchdog_kind, agent.witnesses, agent.wait())


def how(snapshot: Snapshot, node: Node, watchdog: Watchdog) -> list[str]:
    """Each means that works, in the order in which they are tried."""
    fences, levels = snapshot.fences.get(node.name, []), readiness.by_level(snapshot.devices(node)).values()
    working = [listing([each.name for each in level]) for level in levels if readiness.level_works(level, node, fences)]
    return [*working, *(["watchdog"] if watchdog.usable else [])]
