"""The fast policy with every core saturated and datagrams lost: no healthy node is fenced, and a dead one still is."""

import contextlib
import os
import sys
import time
from collections.abc import Iterable

from benchmarks.rig import deaths
from benchmarks.table import Row, at_most
from fencing_simulator.lab import Machine
from fencing_simulator.lab.processes import Process

LOSS = 0.05
SPINNERS_PER_CORE = 2


def run(quick: bool) -> Iterable[Row]:
    seconds, groups = (15, 1) if quick else (600, 3)
    with deaths.cluster(groups * deaths.GROUP, triggers=deaths.FAST) as lab, contextlib.ExitStack() as spinners:
        lab.network.loss = LOSS
        for _ in range(SPINNERS_PER_CORE * len(os.sched_getaffinity(0))):
            spinners.callback(Process([sys.executable, "-c", "while True: pass"], lab.directory / "spinner").kill)
        time.sleep(seconds)
        what = f"{len(lab.machines)} nodes at `machineSilent: 3s`, every core saturated, {LOSS:.0%} of datagrams lost"
        yield at_most(f"False fences and resets in {seconds} s: {what}", [len(deaths.harmed_besides(lab, []))], 0, "")
        samples = deaths.time_releases(lab, deaths.spread_over_groups(lab, 2 * groups), Machine.panic)
        # A death that is not fenced ends the benchmark with an error.
        yield Row("Kernel panic to release under that load", samples, goal="every one is fenced", met=True)
