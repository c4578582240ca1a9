"""What 1,000 simulated machines cost to start and to answer, as a ratio to release 1's simulator in the same run."""

import compileall
import json
import os
import subprocess
import time
from collections.abc import Iterable
from contextlib import closing
from statistics import median
from typing import Any, NamedTuple

from benchmarks.rig.comparison import WORKING_TREE
from benchmarks.rig.usage import usage
from benchmarks.table import Row
from fencing.errors import FencingError
from fencing_drivers import Power
from fencing_drivers.switch import Switch
from fencing_simulator.lab.processes import FENCING
from tools.releases import Release, unpacked

LIMIT = 1.5
_PASSWORD = "password"


class _Cost(NamedTuple):
    start: float
    answer: float
    answer_cpu: float
    memory: float


_FIGURES = (
    ("until all listen", "s"),
    ("a login and a read of each, over IPMI and Redfish", "s"),
    ("the simulator's CPU for those", "s"),
    ("peak memory", "MiB"),
)


def run(quick: bool) -> Iterable[Row]:
    machines, rounds = (50, 1) if quick else (1000, 4)
    with unpacked() as old:
        costs: dict[Release, list[_Cost]] = {old: [], WORKING_TREE: []}
        for release in costs:
            for package in ("fencing", "simulator"):
                compileall.compile_dir(release.root / package, quiet=1)
        for number in range(rounds):
            # In turns, so that a machine whose speed drifts favours neither.
            for release in reversed(costs) if number % 2 else costs:
                costs[release].append(_measure(release, machines))
    for place, (what, unit) in enumerate(_FIGURES):
        before, now = ([cost[place] for cost in costs[release]] for release in (old, WORKING_TREE))
        ratios = [new / earlier for new, earlier in zip(now, before, strict=True)]
        yield Row(f"{machines:,} machines: {what}", now, unit)
        yield Row(
            "The same against release 1", ratios, "times", f"a median of at most {LIMIT}", median(ratios) <= LIMIT
        )


def _measure(release: Release, machines: int) -> _Cost:
    command = [*FENCING, "simulate", "bmc", f"--machines={machines}", "--username=admin", "-o", "json"]
    environment = {**os.environ, **release.environment, "FENCING_PASSWORD": _PASSWORD}
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as simulator:
        try:
            line = simulator.stdout.readline() if simulator.stdout else b""
            start = time.perf_counter() - began
            if not line:
                raise FencingError(f"the simulator in {release.root} did not start")
            devices = [machine["devices"] for machine in json.loads(line)["machines"]]
            _read(devices[0])  # loads the drivers' libraries
            began, idle = time.perf_counter(), usage(simulator.pid)
            for each in devices:
                _read(each)
            answer, busy = time.perf_counter() - began, usage(simulator.pid)
            return _Cost(start, answer, busy.cpu - idle.cpu, busy.peak)
        finally:
            simulator.terminate()


def _read(devices: dict[str, Any]) -> None:
    for device in (devices["ipmi"], devices["redfish"]):
        secret = {**device["secret"], "password": _PASSWORD}
        with closing(Switch(device["address"], device["options"], secret)) as switch:
            reading = switch.read(30)
        if reading.power is not Power.ON:
            raise FencingError(f"{device['address']} did not read On: {reading.error}")
