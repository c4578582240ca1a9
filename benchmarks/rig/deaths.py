"""From a death to the release, on the lab's machines, with the kubelet's real heartbeat.

Many machines die within one period of it, each at its own point: from just after a renewal to just before the next.
"""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.rig.fleet import HEARTBEAT
from benchmarks.rig.observer import Observer
from benchmarks.rig.waiting import sleep_until, until
from fencing.api import agent_lease, keys
from fencing.api.agent_lease import AgentLease
from fencing.api.changes import Scope
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Pod
from fencing.errors import FencingError
from fencing_simulator.lab import ControlPlane, Lab, Machine
from fencing_simulator.lab.install import NAMESPACE

GROUP = 6
FAST = {"machineSilent": "3s"}
FASTEST = {"machineSilent": "1s"}
SHORT_WAIT = {"isolationTimeout": "3s", "watchdogTimeout": "2s"}
Fault = Callable[[Machine], object]


@contextlib.contextmanager
def cluster(
    size: int, plane: ControlPlane | None = None, *, agents: bool = True, device: str | None = "ipmi", **policy: Any
) -> Iterator[Lab]:
    """A lab at rest, with a controller. The keywords are fields of its policy, which lets any number fence at once."""
    with Lab(plane) as lab:
        lab.add_policy(limits={"maxConcurrent": size}, **policy)
        for number in range(size):
            lab.add_machine(f"node-{number}", device=device, heartbeat=HEARTBEAT, agent=agents)
        lab.start_controller(direct=True)
        until(lambda: at_rest(lab), "every device to be checked and every agent to arm", 300, pause=1)
        yield lab


def at_rest(lab: Lab) -> bool:
    leases = _agent_leases(lab)
    return (
        all(device.status.seen_on for device in lab.client.list(FenceDevice))
        and len(leases) == sum(machine.agent is not None for machine in lab.machines.values())
        and all(each.armed and each.assignment and each.witnesses == each.assignment.witnesses for each in leases)
    )


def spread_over_groups(lab: Lab, count: int, spared: Collection[Machine] = ()) -> list[Machine]:
    """So many machines, at most two of any group of witnesses, so that the rest of it can still speak."""
    witnesses = {lease.node: set(lease.witnesses) for lease in _agent_leases(lab)}
    chosen: list[str] = []
    for name in (each.name for each in lab.machines.values() if each not in spared):
        group = witnesses.get(name, set())
        if len(group.intersection(chosen)) < min(2, len(group) // 2) or not group:
            chosen.append(name)
    if len(chosen) < count:
        raise FencingError(f"the groups of {len(lab.machines)} agents can spare only {len(chosen)}, not {count}")
    return [lab.machines[name] for name in chosen[:count]]


def time_releases(lab: Lab, victims: list[Machine], fault: Fault, *, by_fence: bool = True) -> list[float]:
    """Seconds until each one's pod has left the API and, if `by_fence`, its fence says Released. None boots again."""
    for victim in victims:
        victim.boot_time = None
        lab.add_pod(victim.name, victim.name)
    scopes = (Scope(NodeFence), Scope(Lease, keys.KUBELET_LEASES), Scope(Pod, "default"))
    with contextlib.closing(Observer(lab.client, *scopes)) as observer:

        def one(number: int, victim: Machine) -> float:
            renewed = observer.next_change(f"{keys.KUBELET_LEASES}/{victim.name}")
            sleep_until(renewed + HEARTBEAT * number / len(victims))
            died = time.monotonic()
            fault(victim)
            gone = until(lambda: observer.gone.get(f"default/{victim.name}"), f"the pod of {victim.name} to go", 240)
            if any(run.end is None or run.end > gone for run in lab.truth.runs if run.pod == victim.name):
                raise FencingError(f"the pod of {victim.name} was released while it still ran")
            return max(gone, observer.reached(victim.name, "Released") if by_fence else gone) - died

        pool = ThreadPoolExecutor(len(victims))
        try:
            return list(pool.map(one, range(len(victims)), victims))
        finally:
            pool.shutdown(wait=False)


def lose_power_and_bmc(machine: Machine) -> None:
    machine.bmc.set_faults(silent=True)
    machine.lose_power()


def death_to_release(runs: int, fault: Fault, preset: str = "", **options: Any) -> list[float]:
    """On a cluster of its own, in which one machine of three dies. It takes the options of `cluster`.

    `preset` is the speed of the victims' BMCs.
    """
    with cluster(max(GROUP, 3 * runs), **options) as lab:
        victims = spread_over_groups(lab, runs)
        for victim in victims if preset else ():
            victim.bmc.set_faults(preset=preset)
        samples = time_releases(lab, victims, fault)
        if harmed := harmed_besides(lab, victims):
            raise FencingError(f"{harmed[0]} was healthy, and was fenced or reset")
        return samples


def harmed_besides(lab: Lab, victims: list[Machine]) -> list[str]:
    """The other machines that a fence has acted on, or that a watchdog has reset."""
    fenced = {fence.spec.node_name for fence in lab.client.list(NodeFence) if fence.acted}
    others = [machine for machine in lab.machines.values() if machine not in victims]
    return [each.name for each in others if each.name in fenced or each.watchdog_resets or each.bmc.power_commands]


def _agent_leases(lab: Lab) -> list[AgentLease]:
    leases = lab.client.list(Lease, namespace=NAMESPACE)
    return [AgentLease.parse(lease) for lease in leases if agent_lease.node_of(lease.name)]
