"""From a worker's panic to its release, 5 s after the API server that we use has hung."""

import time
from collections.abc import Iterable

from benchmarks.rig import control_plane
from benchmarks.table import Row, at_most


def run(quick: bool) -> Iterable[Row]:
    samples = []
    with control_plane.cluster() as lab:
        for number in range(2 if quick else 10):
            control_plane.settle(lab)
            host = control_plane.server_of(lab, lab.controllers[0])
            victim = lab.machines[f"worker-{number % control_plane.WORKERS}"]
            with control_plane.timing(lab, victim, host) as stopwatch:
                lab.plane.members[host.name].pause_api()
                time.sleep(5)
                samples.append(stopwatch.panic_to_release())
                lab.plane.members[host.name].resume_api()
    yield at_most("Panic to release: a worker, 5 s after our API server has hung", samples, 10)
