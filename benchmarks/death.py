"""From a kernel panic to the release under the fast policies, and the same death under Pacemaker."""

from collections.abc import Iterable
from statistics import median

from benchmarks.rig import deaths, pacemaker
from benchmarks.table import Row, at_most
from fencing_simulator.lab import Machine


def run(quick: bool) -> Iterable[Row]:
    fastest = deaths.death_to_release(2 if quick else 10, Machine.panic, triggers=deaths.FASTEST)
    yield at_most("Kernel panic to release, `machineSilent: 1s`", fastest, 1.5)
    ours = deaths.death_to_release(2 if quick else 20, Machine.panic, triggers=deaths.FAST)
    yield at_most("Kernel panic to release, `machineSilent: 3s`", ours, 5)
    theirs = pacemaker.measure(1 if quick else 5)
    yield Row("Pacemaker with `fence_ipmilan`: death to the resource's start elsewhere", theirs)
    yield at_most("Our time as a share of Pacemaker's median", [each / median(theirs) for each in ours], 0.5, "")
