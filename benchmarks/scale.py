"""The controller as a fleet grows to 5,000 nodes: start-up, memory, CPU, writes, and the time to serve a request."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from statistics import median

from benchmarks import request
from benchmarks.rig.audit import Audit, audited_plane, other_writes
from benchmarks.rig.fleet import HEARTBEAT, Fleet, fleet
from benchmarks.rig.fleet_agents import FleetAgents
from benchmarks.rig.observer import Observer
from benchmarks.rig.usage import usage
from benchmarks.rig.waiting import until
from benchmarks.table import Row, at_most
from fencing.api.changes import Scope
from fencing.api.fence import FenceSpec, NodeFence
from fencing.api.objects import Meta
from fencing.errors import FencingError
from fencing_simulator.lab.controller import Controller

PODS_EACH = 20
# The share of the heartbeats and polls that must really have happened, or the figure for CPU would be too low.
LEAST_LOAD = 0.95


@dataclass
class _Figures:
    nodes: int
    start_up: list[float] = field(default_factory=list)
    peak: list[float] = field(default_factory=list)
    cpu: list[float] = field(default_factory=list)
    writes: int = 0


def run(quick: bool) -> Iterable[Row]:
    small, middle, large = (20, 40, 80) if quick else (500, 2000, 5000)
    runs = 1 if quick else 3
    measured = []
    with audited_plane() as (plane, audit), fleet(plane) as nodes, closing(FleetAgents(plane)) as agents:
        for size in (small, middle, large):
            figures = _Figures(size)
            measured.append(figures)
            agents.add(nodes.grow(size - len(nodes.members)))
            controller = _install(nodes, agents, audit)
            for number in range(runs):
                figures.peak.append(usage(controller.pid).peak)
                controller.stop()
                controller = _start(nodes, figures, f"absent-{size}-{number}")
            _steady_state(nodes, agents, audit, controller, figures, runs)
            if size == small:
                yield _pods(nodes, controller)
            if size == middle:
                timelines = request.fence_each(nodes, nodes.members[-4 * runs :])
                yield at_most(f"Request to release with {size:,} nodes", [sum(each) for each in timelines], 1)
                until(lambda: all(fence.finished for fence in plane.client.list(NodeFence)), "rejoins", pause=1)
            _relist(nodes, audit, controller)
            figures.peak.append(usage(controller.pid).peak)
            controller.stop()
            yield from _rows(figures, with_goals=size == middle)
    yield from _growth(measured[0], measured[-1])
    yield at_most("Writes in steady state but the leader's Lease, at each size", [m.writes for m in measured], 0, "")


def _install(nodes: Fleet, agents: FleetAgents, audit: Audit) -> Controller:
    """Starts a controller, and waits until it has set up the new nodes: their objects, BMCs and agents."""
    controller = nodes.start_controller()
    nodes.wait_until_checked()
    until(lambda: agents.armed, "every agent to arm", 600, pause=1)
    audit.wait_for_quiet(2)
    return controller


def _start(nodes: Fleet, figures: _Figures, absent: str) -> Controller:
    """Times a start, which ends when the controller answers a waiting request for a node that does not exist."""
    client = nodes.plane.client
    client.create(NodeFence(Meta(absent), FenceSpec(absent)))
    with closing(Observer(client, Scope(NodeFence))) as observer:
        began = time.monotonic()
        controller = nodes.start_controller()
        figures.start_up.append(observer.reached(absent, "Cancelling") - began)
    return controller


def _steady_state(
    nodes: Fleet, agents: FleetAgents, audit: Audit, controller: Controller, figures: _Figures, periods: int
) -> None:
    until(lambda: agents.tidy, "the agents' groups to settle", 300, pause=1)
    audit.wait_for_quiet(HEARTBEAT / 2, 120)
    heartbeats, answers = nodes.heartbeats, agents.answers
    for _ in range(periods):
        began, used = time.monotonic(), _cpu_seconds(controller)
        time.sleep(HEARTBEAT)
        figures.cpu.append((_cpu_seconds(controller) - used) / (time.monotonic() - began))
    figures.writes = other_writes(audit.calls())
    for what, count in (("heartbeats", nodes.heartbeats - heartbeats), ("polls", agents.answers - answers)):
        if (load := count / (periods * figures.nodes)) < LEAST_LOAD:
            raise FencingError(f"this machine drove {load:.0%} of the {what} of {figures.nodes} nodes. Free its cores")


def _cpu_seconds(controller: Controller) -> float:
    """By Linux's CPU clock of that process. /proc counts in steps of 10 ms, which is much of a small fleet's cost."""
    return time.clock_gettime(~controller.pid << 3 | 2)


def _pods(nodes: Fleet, controller: Controller) -> Row:
    before = usage(controller.pid).resident
    nodes.add_pods(nodes.members, PODS_EACH)
    added = max(0.0, usage(controller.pid).resident - before)
    return at_most(f"Memory that {PODS_EACH * len(nodes.members):,} more pods add", [added], 1, "MiB")


def _relist(nodes: Fleet, audit: Audit, controller: Controller) -> None:
    """Makes the controller list everything again, by restarting the API server, which ends every watch.

    A watch that had seen the very last write could resume after one restart, so the controller is paused for two.
    """
    controller.pause()
    for _ in range(2):
        nodes.plane.stop_api()
        nodes.plane.start_api()
    audit.calls()
    controller.resume()
    awaited = {"nodes", "leases", "fencedevices", "secrets"}

    def watching_again() -> bool:
        for call in audit.calls():
            if call.verb == "list" and not call.name:
                listed.add(call.resource)
            elif call.verb == "watch" and not call.name and call.resource in listed:
                awaited.discard(call.resource)
        return not awaited and "fencing_watch_live 1" in controller.metrics()

    listed: set[str] = set()
    until(watching_again, "the controller to list everything again", 90, pause=0.5)


def _rows(figures: _Figures, with_goals: bool) -> Iterator[Row]:
    at = f"{figures.nodes:,} nodes"
    yield Row(f"{at}: start-up, until the first request is answered", figures.start_up)
    for what, samples, limit, unit in (
        (f"{at}: peak memory, start-up and relisting included", figures.peak, 150, "MiB"),
        (f"{at}: CPU in steady state", figures.cpu, 0.1, "cores"),
    ):
        yield at_most(what, samples, limit, unit) if with_goals else Row(what, samples, unit)


def _growth(small: _Figures, large: _Figures) -> Iterator[Row]:
    for what, before, after in (
        ("start-up", small.start_up, large.start_up),
        ("peak memory", small.peak, large.peak),
        ("CPU", small.cpu, large.cpu),
    ):
        factor = median(after) / median(before)
        what = f"Growth of {what} from {small.nodes:,} to {large.nodes:,} nodes"
        yield at_most(what, [factor], large.nodes / small.nodes, "times")
