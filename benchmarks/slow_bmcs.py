"""From a death to the release under the default policy, with BMCs that take their time."""

from collections.abc import Iterable

from benchmarks.rig.deaths import death_to_release
from benchmarks.table import Row, at_most
from fencing_simulator.lab import Machine

_PROTOCOLS = {"ipmi": "IPMI", "redfish": "Redfish"}
_DEATHS = (
    ("Kernel panic to release", Machine.panic, True, 37),
    ("Power loss to release, no agent", Machine.lose_power, False, 30),
)


def run(quick: bool) -> Iterable[Row]:
    runs = 2 if quick else 6
    for preset in ("slow", "ordinary"):
        for device, protocol in _PROTOCOLS.items():
            for death, fault, agents, goal in _DEATHS:
                what = f"{death}, {preset} BMC, {protocol}"
                samples = death_to_release(runs, fault, preset=preset, device=device, agents=agents)
                yield at_most(what, samples, goal) if preset == "slow" else Row(what, samples)
