"""From a kernel panic to the release with BMCs that take their time, while Pacemaker fences through the same kind."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.rig import deaths, pacemaker
from benchmarks.table import Row, at_most
from fencing_simulator.lab import Machine


def run(quick: bool) -> Iterable[Row]:
    """Pacemaker waits for minutes, so each of its deaths has a cluster of its own, and ours run meanwhile."""
    runs, peers, presets = (2, 1, ("ordinary",)) if quick else (10, 2, ("ordinary", "slow"))
    with ThreadPoolExecutor(peers * len(presets)) as pool:
        theirs = {preset: [pool.submit(pacemaker.measure, 1, preset) for _ in range(peers)] for preset in presets}
        for preset in presets:
            ours = deaths.death_to_release(runs, Machine.panic, preset, triggers=deaths.FASTEST)
            yield Row(f"Kernel panic to release, `machineSilent: 1s`, {preset} BMC", ours)
            times = [each for cluster in theirs[preset] for each in cluster.result()]
            yield Row(f"Pacemaker, {preset} BMC: death to the resource's start elsewhere", times)
            shares = [each / min(times) for each in ours]
            yield at_most(f"Our time as a share of Pacemaker's best, {preset} BMC", shares, 0.5, "")
