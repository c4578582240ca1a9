"""From a panic to the release, when the dead node held our leader, the standby's API server and etcd's leader."""

import time
from collections.abc import Iterable

from benchmarks.rig import control_plane
from benchmarks.rig.fleet import HEARTBEAT
from benchmarks.rig.waiting import sleep_until, until
from benchmarks.table import Row, at_most


def run(quick: bool) -> Iterable[Row]:
    samples = []
    with control_plane.cluster() as lab:
        leader = lab.controllers[0]
        until(lambda: "\nfencing_leader 1" in leader.metrics(), "the first controller to lead")
        for _ in range(2 if quick else 10):
            standby, started = lab.start_controller(), time.monotonic()
            control_plane.settle(lab)
            sleep_until(started + HEARTBEAT)  # A standby that has stood for a while has seen every kubelet.
            victim = control_plane.server_of(lab, standby)
            victim.host(leader, leader.proxy)
            lab.plane.move_etcd_leader(victim.name)
            with control_plane.timing(lab, victim) as stopwatch:
                samples.append(stopwatch.panic_to_release())
            leader = standby
    yield at_most("Panic to release: it held our leader too", samples, 10)
