"""From a loss of power that takes the BMC with it to the release, which then rests on the watchdog's deadline."""

from collections.abc import Iterable

from benchmarks.rig import deaths
from benchmarks.table import Row, at_most


def run(quick: bool) -> Iterable[Row]:
    runs, what = 2 if quick else 10, "Power loss to release, the BMC dies too"
    yield at_most(what, deaths.death_to_release(runs, deaths.lose_power_and_bmc), 60)
    policy = {"triggers": deaths.FASTEST, "selfFence": deaths.SHORT_WAIT}
    tuned = deaths.death_to_release(runs, deaths.lose_power_and_bmc, "", **policy)
    yield at_most(f"{what}: `machineSilent: 1s`, `isolationTimeout: 3s`, `watchdogTimeout: 2s`", tuned, 12)
