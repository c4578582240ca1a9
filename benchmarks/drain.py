"""`fencing maintain --wait` and `kubectl drain` in turns on one node, each from its start until it exits."""

import time
from collections.abc import Callable, Iterable
from statistics import median

from benchmarks.rig import objects
from benchmarks.rig.bare import Bare
from benchmarks.rig.fleet import HEARTBEAT, in_parallel
from benchmarks.rig.waiting import until
from benchmarks.table import Row
from fencing.api.objects import Pod
from fencing.errors import FencingError
from fencing.kube.client import path_of
from fencing_simulator.lab import Lab

PODS = 100
NODE = "node-0"


def run(quick: bool) -> Iterable[Row]:
    ours, theirs = [], []
    with Lab() as lab:
        lab.add_machine(NODE, heartbeat=HEARTBEAT)
        lab.start_controller(direct=True)
        for _ in range(1 if quick else 5):
            ours.append(_timed(lab, lambda: _fencing(lab, "maintain")))
            _fencing(lab, "resume")
            theirs.append(_timed(lab, lambda: lab.plane.kubectl("drain", NODE, "--force")))
            lab.plane.kubectl("uncordon", NODE)
    met = median(ours) <= median(theirs)
    yield Row(f"`fencing maintain --wait`, {PODS} pods", ours, goal="a median of at most kubectl's", met=met)
    yield Row(f"`kubectl drain`, {PODS} pods", theirs)


def _fencing(lab: Lab, command: str) -> None:
    done = lab.fencing(command, NODE, "--wait", "--yes")
    if done.returncode:
        raise FencingError(done.stderr.strip())


def _timed(lab: Lab, drain: Callable[[], object]) -> float:
    api, names = Bare(lab.plane), [f"pod-{number}" for number in range(PODS)]
    in_parallel(lambda name: api.send("POST", path_of(Pod, namespace="default"), objects.pod(name, NODE)), names)
    until(lambda: all(pod.status.phase == "Running" for pod in lab.client.list(Pod)), "the pods to run", pause=0.5)
    began = time.monotonic()
    drain()
    seconds = time.monotonic() - began
    if left := lab.client.list(Pod):
        raise FencingError(f"pod {left[0].name} was not drained, so the times do not compare")
    return seconds
