"""From an admin's request to the release, step by step, with a BMC that obeys at once and reports the node's UUID."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import pairwise

from benchmarks.rig.fleet import Fleet, Member, fleet
from benchmarks.rig.observer import Observer
from benchmarks.table import Row, at_most
from fencing.api.changes import Scope
from fencing.api.fence import FenceSpec, NodeFence
from fencing.api.objects import Meta
from fencing_simulator.lab import ControlPlane

PODS = 10
_STEPS = {
    "Fencing": "bound to the boot, and let through the limits",
    "PoweringOff": "lease taken, Node marked, BMC identified, Off stored",
    "Fenced": "Off sent and read back, proof stored",
    "Released": "Node tainted, pods deleted, release stored",
}


def run(quick: bool) -> Iterable[Row]:
    runs = 8 if quick else 20
    with ControlPlane() as plane, fleet(plane) as nodes:
        nodes.grow(3 * runs)
        nodes.start_controller()
        nodes.wait_until_checked()
        timelines = list(fence_each(nodes, nodes.members[:runs]))
    yield at_most(f"Request to release, {PODS} pods", [sum(each) for each in timelines], 1)
    for number, (step, what) in enumerate(_STEPS.items()):
        yield Row(f"Step {number + 1}, to {step}: {what}", [each[number] for each in timelines])


def fence_each(nodes: Fleet, victims: list[Member]) -> Iterator[list[float]]:
    """Asks for one fence after another, and gives the seconds that each of its steps took."""
    client = nodes.plane.client
    nodes.add_pods(victims, PODS)
    with closing(Observer(client, Scope(NodeFence))) as observer:
        for victim in victims:
            # The last fence's Events and its On are over, as they would be before a real request.
            time.sleep(0.5)
            moments = [time.monotonic()]
            client.create(NodeFence(Meta(victim.name), FenceSpec(victim.name)))
            moments += [observer.reached(victim.name, step) for step in _STEPS]
            yield [end - start for start, end in pairwise(moments)]
