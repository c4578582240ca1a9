"""From a death until the node's StatefulSet pod runs elsewhere with its volume, at `machineSilent: 1s`.

The lab's storage attaches and blocks at once, so a real one adds its own time. The machines die one after another, and
stay dead.
"""

import contextlib
import random
import time
from collections.abc import Iterable
from typing import Any

from benchmarks.rig import deaths
from benchmarks.rig.observer import Observer
from benchmarks.rig.waiting import until
from benchmarks.table import Row, at_most
from fencing.api.changes import Scope
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Pod
from fencing.errors import FencingError
from fencing_simulator.lab import Lab, Machine, csi_addons

_STORAGE = {"classes": [csi_addons.CLASS], "podSelector": {}}
_RUNS_AGAIN = "The same, until the pod runs on another node with its volume"


def run(quick: bool) -> Iterable[Row]:
    runs, lost = 2 if quick else 10, deaths.lose_power_and_bmc
    for preset in ("", "ordinary"):
        released, running = _moves(runs, Machine.panic, preset)
        yield Row(f"Kernel panic to the pod's release, {preset or 'instant'} BMC", released)
        yield Row(_RUNS_AGAIN, running)
    released, running = _moves(runs, lost, selfFence=deaths.SHORT_WAIT)
    yield Row("The BMC dies too, with `isolationTimeout: 3s` and `watchdogTimeout: 2s`: to the pod's release", released)
    yield Row(_RUNS_AGAIN, running)
    released, running = _moves(runs, lost, storageFence=_STORAGE)
    yield Row("The BMC dies too, with a storage fence: to the pod's release", released)
    yield at_most(_RUNS_AGAIN, running, 3)


def _moves(runs: int, fault: deaths.Fault, preset: str = "", **policy: Any) -> tuple[list[float], list[float]]:
    with deaths.cluster(max(deaths.GROUP, 3 * runs), triggers=deaths.FASTEST, **policy) as lab:
        if "storageFence" in policy:
            lab.add_csi_addons()
            until(lambda: all(each.status.storage_clients for each in lab.client.list(NodeLifecycle)), "the addresses")
        victims = deaths.spread_over_groups(lab, runs)
        spare = next(name for name, machine in lab.machines.items() if machine not in victims)
        for victim in victims:
            victim.boot_time = None
            lab.add_stateful_set(victim.name, affinity=_first_on(victim.name, spare))
            if preset:
                victim.bmc.set_faults(preset=preset)
        with contextlib.closing(Observer(lab.client, Scope(Pod, "default"))) as observer:
            released, running = zip(*(_time_move(lab, observer, victim, fault) for victim in victims), strict=True)
        if wrong := lab.truth.two_writers() or [f"{name} was harmed" for name in deaths.harmed_besides(lab, victims)]:
            raise FencingError(wrong[0])
    return list(released), list(running)


def _first_on(name: str, spare: str) -> dict[str, object]:
    """No pod moves to a later victim, which would then have two."""
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [each]}]} for each in (name, spare)]
    return {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms},
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": terms[0]}],
        }
    }


def _time_move(lab: Lab, observer: Observer, victim: Machine, fault: deaths.Fault) -> tuple[float, float]:
    pod = f"{victim.name}-0"
    if lab.truth.running(pod) != [victim.name]:
        raise FencingError(f"{pod} did not start on {victim.name}")
    time.sleep(1 + random.random())  # At any point between two of the witnesses' probes.
    died = time.monotonic()
    fault(victim)
    moved = until(lambda: [run for run in lab.truth.runs if run.pod == pod][1:], f"{pod} to run elsewhere")
    return observer.gone[f"default/{pod}"] - died, moved[0].start - died
