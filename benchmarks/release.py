"""Our own share of a release, beside a bare client's time for the same calls: one full node, and a whole rack."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from statistics import median

from benchmarks.rig import bare_fence
from benchmarks.rig.fleet import Fleet, Member, fleet
from benchmarks.rig.objects import RACK, RACK_SIZE
from benchmarks.rig.observer import Observer
from benchmarks.table import Row
from fencing.api import times
from fencing.api.changes import Scope
from fencing.api.fence import FenceSpec, NodeFence
from fencing.api.objects import Meta, Pod
from fencing.errors import FencingError
from fencing_simulator.lab import ControlPlane, install

FULL_NODE, RACK_PODS = 110, 30
_Start = Callable[[Fleet, list[Member]], object]


def run(quick: bool) -> Iterable[Row]:
    with ControlPlane() as plane:
        install.install_resources(plane)
        plane.checkpoint()
        pairs = [_both(plane, 1, FULL_NODE, _ask) for _ in range(1 if quick else 9)]
        yield from _compared(f"Proof to release, one node with {FULL_NODE} pods", pairs, 1.5)
        size = 8 if quick else RACK_SIZE
        pairs = [_both(plane, size, RACK_PODS, Fleet.lose_power_together) for _ in range(1 if quick else 3)]
        yield from _compared(
            f"First proof to last release, a rack of {size} nodes with {RACK_PODS} pods each", pairs, 2
        )


def _compared(what: str, pairs: list[tuple[float, float]], limit: float) -> Iterator[Row]:
    ours, bare = map(list, zip(*pairs, strict=True))
    goal = f"a median of at most {limit:g} times the bare client's"
    yield Row(what, ours, goal=goal, met=median(ours) <= limit * median(bare))
    yield Row("The same calls from a bare client", bare)


def _ask(nodes: Fleet, victims: list[Member]) -> None:
    for victim in victims:
        nodes.plane.client.create(NodeFence(Meta(victim.name), FenceSpec(victim.name)))


def _both(plane: ControlPlane, size: int, pods: int, start: _Start) -> tuple[float, float]:
    """The seconds that a new controller takes, and then those that the bare client takes for as many other nodes."""
    with fleet(plane, limits={"topologyKey": RACK, "maxConcurrent": RACK_SIZE}) as nodes:
        victims, others = nodes.grow(size), nodes.grow(size)
        controller = nodes.start_controller()
        nodes.add_pods(victims, pods)
        nodes.wait_until_checked()
        with closing(Observer(plane.client, Scope(NodeFence))) as observer:
            start(nodes, victims)
            released = max(observer.reached(victim.name, "Released") for victim in victims)
            proofs = [times.parse(fence.status.proof.time) for fence in observer.fences.values() if fence.status.proof]
        ours = released + time.time() - time.monotonic() - min(filter(None, proofs))
        controller.kill()
        nodes.add_pods(others, pods)  # only now, so that each finds as many pods in etcd
        bare = bare_fence.proof_to_release(plane, others)
        if left := plane.client.list(Pod):
            raise FencingError(f"pod {left[0].name} was not deleted, so the times do not compare")
    plane.reset()
    return ours, bare
