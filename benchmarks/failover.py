"""From a panic to the release, when the dead node held the API server that we use and etcd's leader."""

from collections.abc import Iterable

from benchmarks.rig import control_plane
from benchmarks.table import Row, at_most


def run(quick: bool) -> Iterable[Row]:
    samples = []
    with control_plane.cluster() as lab:
        for _ in range(2 if quick else 10):
            control_plane.settle(lab)
            victim = control_plane.server_of(lab, lab.controllers[0])
            lab.plane.move_etcd_leader(victim.name)
            with control_plane.timing(lab, victim) as stopwatch:
                samples.append(stopwatch.panic_to_release())
    yield at_most("Panic to release: the node held our API server and etcd's leader", samples, 6)
