"""A baseline: Kubernetes alone, with the out-of-service taint added at the very moment of death."""

from collections.abc import Iterable

from benchmarks.rig import deaths
from benchmarks.rig.fleet import HEARTBEAT
from benchmarks.table import Row
from fencing.api import keys
from fencing.api.objects import Node
from fencing_simulator.lab import Lab, Machine

_TAINT = {"key": keys.OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"}


def run(quick: bool) -> Iterable[Row]:
    runs = 2 if quick else 20
    with Lab() as lab:
        machines = [lab.add_machine(f"node-{number}", device=None, heartbeat=HEARTBEAT) for number in range(3 * runs)]
        lab.plane.start_workload_controllers()

        def die(machine: Machine) -> None:
            machine.lose_power()
            lab.client.patch(Node, machine.name, {"spec": {"taints": [_TAINT]}})

        samples = deaths.time_releases(lab, machines[:runs], die, by_fence=False)
    yield Row("Kubernetes alone, tainted out of service at the moment of death: until the pod is gone", samples)
