"""One episode of the soak: a few faults that overlap at random, and then the wait for the cluster to be whole again."""

import random
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.rig import deaths
from benchmarks.rig.waiting import sleep_until
from benchmarks.soak import faults
from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing.kube.errors import ApiError
from fencing_simulator.lab import Lab, Machine

PATIENCE = 180.0


class Outcome(NamedTuple):
    harmed: list[str]  # a sentence for each healthy node that was fenced or reset
    unended: list[str]  # a sentence for each thing that had not recovered after PATIENCE


class Episode:
    """At most two nodes fail, so each healthy node keeps half of its witnesses, even with no API server.

    At most one of them is in the control plane, which leaves etcd its majority.
    """

    def __init__(self, lab: Lab, controllers: faults.Controllers, pods: list[str], chance: random.Random) -> None:
        self._lab, self._pods = lab, pods
        self._moves: list[tuple[float, Callable[[], object]]] = []
        self._story: list[str] = []
        workers = {node for pod in pods for node in lab.truth.running(pod)} - lab.plane.members.keys()
        hosts = [*sorted(workers), chance.choice(list(lab.plane.members))]
        count = min(len(hosts), chance.choices((0, 1, 2), (1, 6, 3))[0])
        self._victims = [lab.machines[name] for name in chance.sample(hosts, count)]
        for victim in self._victims:
            what, fault = chance.choice(list(faults.OF_A_NODE.items()))
            bmc_is_dead = what in faults.OUTLASTING_THE_WATCHDOG
            seconds = chance.uniform(25, 45) if bmc_is_dead else chance.uniform(2, 35)
            self._plan(f"{victim.name} {what}", fault(victim), chance.uniform(1, 3), seconds)
            if not bmc_is_dead and chance.random() < 0.5:
                self._lie(victim, *chance.choice(list(faults.LIES.items())), chance.uniform(5, 35))
        if chance.random() < 0.3:
            healthy = chance.choice([each for each in lab.machines.values() if each not in self._victims])
            self._lie(healthy, "reads_off", True, chance.uniform(5, 20))
        if not self._victims or chance.random() < 0.8:
            what, trouble = chance.choice(list(faults.OF_THE_CLUSTER.items()))
            self._plan(what, trouble(lab, controllers), chance.uniform(1, 8), chance.uniform(1, 20))

    def __str__(self) -> str:
        return "; ".join(self._story)

    def play(self) -> Outcome:
        healthy = [machine for machine in self._lab.machines.values() if machine not in self._victims]
        earlier = {fence.uid for fence in self._lab.client.list(NodeFence)}
        before = list(map(_history, healthy))
        began = time.monotonic()
        for moment, move in sorted(self._moves, key=lambda each: each[0]):
            sleep_until(began + moment)
            move()
        unended = settle(self._lab, self._pods)
        fences = self._lab.client.list(NodeFence)
        fenced = {fence.spec.node_name for fence in fences if fence.acted and fence.uid not in earlier}
        harmed = [
            f"{machine.name} was healthy, and was fenced or reset"
            for machine, history in zip(healthy, before, strict=True)
            if machine.name in fenced or _history(machine) != history
        ]
        return Outcome(harmed, unended)

    def _lie(self, machine: Machine, lie: str, value: object, seconds: float) -> None:
        self._plan(f"the BMC of {machine.name} has {lie}", faults.lying(machine, lie, value), 0, seconds)

    def _plan(self, what: str, fault: faults.Fault, start: float, seconds: float) -> None:
        self._story.append(f"{what} at {start:.0f}-{start + seconds:.0f} s")
        self._moves += [(start, fault.__enter__), (start + seconds, partial(fault.__exit__, None, None, None))]


def _history(machine: Machine) -> object:
    return machine.boot_id, machine.watchdog_resets, machine.bmc.power_commands


def settle(lab: Lab, pods: list[str]) -> list[str]:
    """Waits for the cluster to be whole, and says what is not. It helps only a machine that went off by itself."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            left = _unrecovered(lab, pods)
        except ApiError as error:
            left = [str(error)]
        if not left or time.monotonic() > deadline:
            return left
        time.sleep(0.5)


def _unrecovered(lab: Lab, pods: list[str]) -> list[str]:
    unfinished = [fence for fence in lab.client.list(NodeFence) if not fence.finished]
    for fence in unfinished:
        if fence.holds(keys.LEFT_OFF) and not fence.spec.rejoin:
            lab.client.patch(NodeFence, fence.name, {"spec": {"rejoin": True}})
        # It lost power while its BMC was silent, so the watchdog gave the proof, and no On is owed.
        bmc = lab.machines[fence.spec.node_name].bmc
        if fence.status.reason == "AwaitingBoot" and not fence.status.commands and not bmc.on:
            bmc.switch_on()
    return [
        *(f"NodeFence {each.name} is {each.status.phase}: {each.status.message}" for each in unfinished),
        *(f"{name} is down" for name, machine in lab.machines.items() if not machine.running),
        *(f"the API server of {name} is down" for name, member in lab.plane.members.items() if not member.serving),
        *(
            f"{node.name} has the taint {taint.key}"
            for node in lab.client.list(Node)
            for taint in node.spec.taints
            if taint.key not in keys.CONTROL_PLANE_LABELS
        ),
        *(f"{pod} does not run" for pod in pods if not lab.truth.running(pod)),
        *([] if deaths.at_rest(lab) else ["not every agent is armed and every device checked"]),
    ]
