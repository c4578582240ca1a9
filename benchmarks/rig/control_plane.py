"""A lab whose control plane runs on three nodes, in which one failure after another is timed."""

import contextlib
import random
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.rig import deaths
from benchmarks.rig.fleet import HEARTBEAT
from benchmarks.rig.observer import Observer
from benchmarks.rig.waiting import until
from fencing.api.changes import Scope
from fencing.api.fence import NodeFence
from fencing.api.objects import Pod
from fencing.errors import FencingError
from fencing.kube.candidate import RENEW_EVERY
from fencing.kube.client import Client
from fencing.kube.errors import ApiError
from fencing_simulator.lab import Lab, Machine
from fencing_simulator.lab.controller import Controller

WORKERS = 3
NO_REPEAT_LIMIT = {"maxFencesPerNode": {"count": 10, "within": "1s"}}
ON_CONTROL_PLANE: dict[str, Any] = {"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]}


@contextlib.contextmanager
def cluster(**policy: Any) -> Iterator[Lab]:
    """With agents at `machineSilent: 3s`, and one controller that runs on no node."""
    with Lab(control_plane_nodes=3) as lab:
        lab.plane.start_workload_controllers()
        lab.add_policy(triggers=deaths.FAST, limits=NO_REPEAT_LIMIT, **policy)
        for name in [*lab.plane.members, *(f"worker-{number}" for number in range(WORKERS))]:
            lab.add_machine(name, device="ipmi", heartbeat=HEARTBEAT, agent=True)
        lab.start_controller()
        yield lab


def settle(lab: Lab) -> None:
    """Waits for the cluster to be whole, and then for a random point between two of the leader's renewals."""

    def whole() -> bool:
        with contextlib.suppress(ApiError):
            return (
                all(member.serving for member in lab.plane.members.values())
                and all(fence.finished for fence in lab.client.list(NodeFence))
                and all(machine.watchdog_armed and machine.probed for machine in lab.machines.values())
                and deaths.at_rest(lab)
            )
        return False

    until(whole, "the cluster to be whole", 300, pause=0.5)
    time.sleep(RENEW_EVERY * (1 + random.random()))


def server_of(lab: Lab, controller: Controller) -> Machine:
    """The machine whose API server the controller uses."""
    return lab.machines[until(lambda: controller.api_server, "the controller to choose an API server")]


@contextlib.contextmanager
def timing(lab: Lab, victim: Machine, *struck: Machine) -> Iterator["Stopwatch"]:
    """Gives the victim a pod, and watches it through an API server that is not the victim's or one of `struck`."""
    spared = [each for name, each in lab.plane.members.items() if lab.machines[name] not in (victim, *struck)]
    client = Client(str(lab.plane.write_kubeconfig(server=f"https://127.0.0.1:{spared[0].api_port}")))
    pod = f"app-{len(lab.truth.runs)}"
    lab.add_pod(pod, victim.name)
    boots = {machine: machine.boots for machine in lab.machines.values() if machine is not victim}
    with contextlib.closing(Observer(client, Scope(NodeFence), Scope(Pod, "default"))) as observer:
        observer.steps.clear()  # those of earlier runs
        yield Stopwatch(lab, observer, victim, pod)
    if harmed := [machine.name for machine, before in boots.items() if machine.boots != before]:
        raise FencingError(f"{harmed[0]} was healthy, and was fenced or reset")


class Stopwatch:
    def __init__(self, lab: Lab, observer: Observer, victim: Machine, pod: str) -> None:
        self._lab, self._observer, self._victim, self._pod = lab, observer, victim, pod
        self.died = 0.0

    def panic_to_release(self) -> float:
        """Seconds from the victim's panic, now, until its fence says Released and its pod has left the API."""
        self.died = time.monotonic()
        self._victim.panic()
        released = self._observer.reached(self._victim.name, "Released")
        gone = until(lambda: self._observer.gone.get(f"default/{self._pod}"), f"{self._pod} to go")
        if any(run.end is None or run.end > gone for run in self._lab.truth.runs if run.pod == self._pod):
            raise FencingError(f"{self._pod} was released while it still ran")
        return max(released, gone) - self.died
