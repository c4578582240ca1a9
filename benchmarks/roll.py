"""What `fencing reboot` adds to each node's shutdown and boot. The drain of its one pod counts as ours."""

import contextlib
import itertools
import random
from collections.abc import Iterable

from benchmarks.rig import deaths
from benchmarks.rig.observer import Observer
from benchmarks.rig.waiting import until
from benchmarks.table import Row, at_most
from fencing.api.changes import Scope
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Node
from fencing.errors import FencingError

BOOT = 1.0


def run(quick: bool) -> Iterable[Row]:
    for protocol in ("IPMI", "Redfish"):
        added = _roll(protocol.lower(), 2 if quick else 10)
        yield at_most(f"Time that a roll adds to a node's shutdown and boot, {protocol}", added, 2)


def _roll(device: str, count: int) -> list[float]:
    with deaths.cluster(count, agents=False, device=device) as lab:
        # Each shutdown ends at its own point between two of our readings.
        shutdowns = {name: random.uniform(2, 6) for name in lab.machines}
        for name, machine in lab.machines.items():
            machine.boot_time = BOOT
            machine.bmc.set_faults(obey_after=(shutdowns[name], 0))
            lab.add_pod(name, name)
        with contextlib.closing(Observer(lab.client, Scope(Node), Scope(NodeMaintenance))) as observer:
            done = lab.fencing("reboot", *lab.machines, "--yes", "--wait")
            if done.returncode or any(machine.boots != 2 for machine in lab.machines.values()):
                raise FencingError(f"the roll did not reboot each node once: {done.stderr.strip()}")
            until(lambda: len(observer.uncordoned) == count, "every node to be uncordoned")
        (roll,) = lab.client.list(NodeMaintenance)
    # One node's turn lasts from the uncordon of the node before it until its own.
    turns = itertools.pairwise([(roll.name, observer.first_seen[roll.key]), *observer.uncordoned.items()])
    return [ended - began - shutdowns[name] - BOOT for (_, began), (name, ended) in turns]
