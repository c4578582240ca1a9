"""`machineSilent: 1s` with every core saturated and datagrams lost: no healthy node is fenced, and a dead one is."""

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Iterator

from benchmarks.rig import deaths
from benchmarks.rig.waiting import sleep_until, until
from benchmarks.table import Row, at_most
from fencing.api.fence import NodeFence
from fencing_simulator.lab import Lab, Machine
from fencing_simulator.lab.processes import Process

LOSS = 0.05
SPINNERS_PER_CORE = 2
AGENT_AWAY = 3.0  # three times machineSilent, and short enough for the next agent to take over the watchdog


def run(quick: bool) -> Iterable[Row]:
    seconds, groups, crashes, waves = (8, 1, 1, [2]) if quick else (600, 3, 10, [5, 5])
    with deaths.cluster(groups * deaths.GROUP, triggers=deaths.FASTEST) as lab, _load(lab):
        began, machines = time.monotonic(), list(lab.machines.values())
        for number, machine in enumerate(machines[:crashes]):
            sleep_until(began + seconds * number / crashes)
            _crash_agent(machine)
        sleep_until(began + seconds)
        what = f"{len(machines)} nodes at `machineSilent: 1s`, every core saturated, {LOSS:.0%} of datagrams lost"
        yield at_most(f"False fences and resets in {seconds} s: {what}", [len(deaths.harmed_besides(lab, []))], 0, "")
        commands = [float(len(machine.bmc.power_commands)) for machine in machines[:crashes]]
        yield at_most("Power commands when only an agent dies under that load", commands, 0, "")

        victims, samples = list[Machine](), list[float]()
        for count in waves:
            _revive(lab, victims)
            wave = deaths.spread_over_groups(lab, count, spared=victims)
            samples += deaths.time_releases(lab, wave, Machine.panic)
            victims += wave
        yield at_most("Kernel panic to release under that load", samples, 1.5)
        yield at_most("Healthy nodes fenced or reset meanwhile", [len(deaths.harmed_besides(lab, victims))], 0, "")


@contextlib.contextmanager
def _load(lab: Lab) -> Iterator[None]:
    lab.network.loss = LOSS
    with contextlib.ExitStack() as spinners:
        for _ in range(SPINNERS_PER_CORE * len(os.sched_getaffinity(0))):
            spinners.callback(Process([sys.executable, "-c", "while True: pass"], lab.directory / "spinner").kill)
        yield


def _crash_agent(machine: Machine) -> None:
    assert machine.agent
    machine.agent.kill()
    time.sleep(AGENT_AWAY)
    if machine.running:
        machine.start_agent()


def _revive(lab: Lab, machines: list[Machine]) -> None:
    """So that the groups are whole again before more of their members die."""
    for machine in machines:
        machine.boot_time = 0.3
        machine.reboot()
    until(lambda: all(each.watchdog_armed for each in machines), "the machines to boot")
    until(lambda: all(each.finished for each in lab.client.list(NodeFence)), "the fences to end", pause=1)
    until(lambda: deaths.at_rest(lab), "every agent to arm", pause=1)
