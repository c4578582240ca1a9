"""From a death that takes the BMC too until the pod runs elsewhere with its volume, through a storage fence.

The lab's storage blocks at once, so a real one adds its own time. The machines die one after another, and stay dead.
"""

import contextlib
import random
import time
from collections.abc import Iterable

from benchmarks.rig import deaths
from benchmarks.rig.observer import Observer
from benchmarks.rig.waiting import until
from benchmarks.table import Row, at_most
from fencing.api.changes import Scope
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Pod
from fencing.errors import FencingError
from fencing_simulator.lab import Lab, Machine, csi_addons

_SETTINGS = {"classes": [csi_addons.CLASS], "podSelector": {}}


def run(quick: bool) -> Iterable[Row]:
    runs = 2 if quick else 10
    with deaths.cluster(max(deaths.GROUP, 3 * runs), triggers=deaths.FASTEST, storageFence=_SETTINGS) as lab:
        lab.add_csi_addons()
        until(lambda: all(each.status.storage_clients for each in lab.client.list(NodeLifecycle)), "the addresses")
        victims = deaths.spread_over_groups(lab, runs)
        spare = next(name for name, machine in lab.machines.items() if machine not in victims)
        for victim in victims:
            lab.add_stateful_set(victim.name, affinity=_first_on(victim.name, spare))
        with contextlib.closing(Observer(lab.client, Scope(Pod, "default"))) as observer:
            released, running = zip(*(_time_move(lab, observer, victim) for victim in victims), strict=True)
        if wrong := lab.truth.two_writers() or [f"{name} was harmed" for name in deaths.harmed_besides(lab, victims)]:
            raise FencingError(wrong[0])
    yield Row("The BMC dies too, with a storage fence and `machineSilent: 1s`: to the pod's release", list(released))
    yield at_most("The same, until the pod runs on another node with its volume", list(running), 3)


def _first_on(name: str, spare: str) -> dict[str, object]:
    """No pod moves to a later victim, which would then have two."""
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [each]}]} for each in (name, spare)]
    return {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms},
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": terms[0]}],
        }
    }


def _time_move(lab: Lab, observer: Observer, victim: Machine) -> tuple[float, float]:
    pod = f"{victim.name}-0"
    if lab.truth.running(pod) != [victim.name]:
        raise FencingError(f"{pod} did not start on {victim.name}")
    time.sleep(1 + random.random())  # At any point between two of the witnesses' probes.
    died = time.monotonic()
    deaths.lose_power_and_bmc(victim)
    moved = until(lambda: [run for run in lab.truth.runs if run.pod == pod][1:], f"{pod} to run elsewhere")
    return observer.gone[f"default/{pod}"] - died, moved[0].start - died
