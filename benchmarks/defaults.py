"""From a death to the release with every time at its default: a lost supply, a panic, and a node cut off."""

from collections.abc import Iterable

from benchmarks.rig.deaths import death_to_release
from benchmarks.table import Row, at_most
from fencing_simulator.lab import Machine


def run(quick: bool) -> Iterable[Row]:
    runs = 2 if quick else 20
    yield at_most("Power loss to release, no agent", death_to_release(runs, Machine.lose_power, agents=False), 17)
    yield at_most("Kernel panic to release", death_to_release(runs, Machine.panic), 30)
    yield at_most("Isolation to release, no BMC", death_to_release(runs, Machine.partition, device=None), 80)
