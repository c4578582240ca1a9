"""A machine and its kubelet. What runs here is the truth that the rules judge by."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from fencing.api import keys, times
from fencing.api.objects import (
    Condition,
    DaemonEndpoints,
    KubeletEndpoint,
    Lease,
    LeaseSpec,
    Meta,
    Node,
    NodeAddress,
    NodeInfo,
    NodeStatus,
    Pod,
)
from simulation.model.api import Api
from simulation.model.base import Base
from simulation.model.clock import EPOCH
from simulation.model.requests import with_conditions

HEARTBEAT = 10.0
CHASSIS = "chassis"
OUTLETS = ("a", "b")


@dataclass(eq=False)
class Boot:
    """One run of a kernel. It lasts until the power goes or the machine is reset, hung or not."""

    id: str
    up: bool = False  # it is past its firmware, and its kernel has not hung
    hung: bool = False
    networked: bool = False  # it is a crash kernel, which answers probes
    kubelet: object = None  # tells one run of the kubelet from the next; None while there is none
    healthy: bool = True  # what the kubelet reports as Ready
    may_register: bool = True
    hasty: bool = False  # its kubelet starts the pods before it has seen the Node's taints
    pods_wait: bool = False  # its kubelet found pods before it had registered its Node
    pods: set[str] = field(default_factory=set)  # the UIDs of the pods that run


class Machine:
    def __init__(self, base: Base, name: str, number: int, labels: dict[str, str]) -> None:
        self._base, self._api, self._clock = base, base.api, base.clock
        self.name, self.labels = name, labels
        self.address = f"10.0.0.{number}"
        self.uuid = str(uuid.UUID(int=0x5EED0000_0000_4000_8000_A1B2C3D40000 + number))
        self.switches = dict.fromkeys((CHASSIS, *OUTLETS), True)
        self.boot: Boot | None = None
        self.heartbeats: list[float] = []  # when its kubelet's Lease was stored
        self.stuck_until = 0.0  # its kubelet's connection leads to an API server that has failed
        self.ignores_shutdown = self.hangs_in_shutdown = self.fails_to_boot = False
        self.longest_shutdown = 4.0
        self.haste = 0.2  # the share of its boots that are `hasty`
        self.log: list[tuple[float, str]] = []  # what its BMC has logged, and when
        base.machines_by_address[self.address] = self
        self._boots = 0
        self._lease_key = f"{keys.KUBELET_LEASES}/{name}"

    def join(self) -> None:
        """It has been running for a while when the story begins."""
        self._boots += 1
        boot = self.boot = Boot(f"{self.name}-boot-{self._boots}", up=True, kubelet=object())
        self._report(boot)
        self._renew()
        self._clock.after(self._base.between(0, HEARTBEAT), self._beat, boot, boot.kubelet)

    @property
    def fed(self) -> bool:
        """Whether an outlet supplies it, and so its BMC."""
        return self.switches["a"] or self.switches["b"]

    @property
    def up(self) -> bool:
        return self.boot is not None and self.boot.up

    @property
    def well(self) -> bool:
        boot = self.boot
        return boot is not None and boot.up and boot.kubelet is not None and boot.healthy

    def switch(self, name: str, on: bool) -> None:
        self.switches[name] = on
        if on:
            self._base.switched_on(self, name)
        powered = self.fed and self.switches[CHASSIS]
        if self.boot and not powered:
            self._end("is off")
        elif powered and not self.boot:
            self._begin()

    def lose_power(self) -> None:
        self.switch(CHASSIS, False)

    def shut_down(self, power_off: Callable[[], None]) -> None:
        """A press of the power button, which only a running kernel hears."""
        if self.boot and self.boot.up and not self.ignores_shutdown:
            self._clock.after(self._base.between(0.2, self.longest_shutdown), self._halt, self.boot, power_off)

    def _halt(self, boot: Boot, power_off: Callable[[], None]) -> None:
        if boot is self.boot and boot.up:
            (self.hang if self.hangs_in_shutdown else power_off)()

    def switch_on(self) -> None:
        for name in self.switches:
            self.switch(name, True)

    def reset(self, cause: str = "someone") -> None:
        if self.boot:
            self._end(f"is reset by {cause}")
            self._begin()

    def hang(self) -> None:
        """A hung kernel answers nobody. It could still be writing, so its pods count as running."""
        if self.boot and self.boot.up:
            self._base.trace.note(self.name, "hangs")
            self.boot.up, self.boot.hung, self.boot.kubelet = False, True, None
            self._base.stopped(self)

    def stop_kubelet(self) -> None:
        if self.boot and self.boot.kubelet:
            self._base.trace.note(self.name, "its kubelet hangs")
            self.boot.kubelet = None

    def start_kubelet(self) -> None:
        """Its first status, its first heartbeat and its first pods come in any order."""
        boot = self.boot
        if boot and boot.up:
            run = boot.kubelet = object()
            boot.may_register = boot.healthy = True
            for action in (self._first_report, self._first_beat, self._tend_pods):
                self._clock.after(self._base.random.random() ** 2 * 1.5, action, boot, run)

    def turn_unready(self) -> None:
        if self.boot and self.boot.kubelet:
            self.boot.healthy = False
            self._first_report(self.boot, self.boot.kubelet)

    def pods_changed(self) -> None:
        if self.boot and self.boot.kubelet:
            self._clock.after(self._base.between(0.0, 1.0), self._tend_pods, self.boot, self.boot.kubelet)

    def _begin(self) -> None:
        self._boots += 1
        self.boot = Boot(f"{self.name}-boot-{self._boots}")
        self.stuck_until = 0.0
        self._base.trace.note(self.name, f"starts {self.boot.id}")
        self._clock.after(self._base.between(1.0, 6.0), self._come_up, self.boot)

    def _come_up(self, boot: Boot) -> None:
        if boot is self.boot and self.fails_to_boot:
            self._base.trace.note(self.name, "fails to boot")
            boot.hung = True
        elif boot is self.boot:
            boot.up, boot.hasty = True, self._base.random.random() < self.haste
            self.start_kubelet()
            self._base.booted(self)

    def _end(self, how: str) -> None:
        self._base.trace.note(self.name, how)
        if boot := self.boot:
            self.boot, boot.up, boot.kubelet = None, False, None
            self._base.stopped(self)

    def _first_report(self, boot: Boot, run: object) -> None:
        if boot.kubelet is run and self._base.network.reaches_api(self.name):
            self._report(boot)

    def _first_beat(self, boot: Boot, run: object) -> None:
        self._beat(boot, run, report=False)

    def _beat(self, boot: Boot, run: object, report: bool = True) -> None:
        if boot.kubelet is not run:
            return
        network = self._base.network
        if not network.reaches_api(self.name) or self._clock.now < self.stuck_until:
            self._clock.after(self._base.between(0.2, 7.0), self._beat, boot, run)
            return
        if report:
            self._report(boot)
        # A heartbeat that is on its way is stored even if the machine stops meanwhile.
        self._clock.after(network.delay(), self._renew)
        self._clock.after(HEARTBEAT, self._beat, boot, run)

    def _renew(self) -> None:
        api, node = self._api, self._api.get(Node, self.name)
        if node is None or not self._base.network.reaches_api(self.name):
            return
        self.heartbeats.append(self._clock.now)
        spec = LeaseSpec(self.name, 40, None, times.micro_stamp(EPOCH + self._clock.now))
        if lease := api.get(Lease, self._lease_key):
            api.put(lease, Lease(lease.metadata, spec), "kubelet")
        else:
            api.create(
                Lease(Meta(self.name, keys.KUBELET_LEASES, owner_references=(node.as_owner(),)), spec), "kubelet"
            )

    def _report(self, boot: Boot) -> None:
        api, status = self._api, "True" if boot.healthy else "False"
        node = api.get(Node, self.name)
        old = node and node.condition(keys.READY)
        may_register, boot.may_register = boot.may_register, False
        if (node is None and not may_register) or (node and old and (node.boot_id, old.status) == (boot.id, status)):
            return
        ready = old if old and old.status == status else Condition(keys.READY, status, "", "", self._clock.stamp())
        info = NodeInfo(boot.id, self.uuid)
        if node:
            api.put(
                node, with_conditions(replace(node, status=replace(node.status, node_info=info)), [ready]), "kubelet"
            )
        else:
            reachable_at = (NodeAddress("InternalIP", self.address),), DaemonEndpoints(KubeletEndpoint(10250))
            api.create(
                Node(Meta(self.name, labels=self.labels), status=NodeStatus((ready,), info, *reachable_at)), "kubelet"
            )
            if boot.pods_wait:
                self.pods_changed()

    def annotate_itself(self, key: str, value: str) -> None:
        """Kubernetes lets a kubelet write any annotation of its own Node."""
        if node := self._api.get(Node, self.name):
            meta = replace(node.metadata, annotations={**node.metadata.annotations, key: value})
            self._api.put(node, replace(node, metadata=meta), "kubelet")

    def _tend_pods(self, boot: Boot, run: object) -> None:
        if boot.kubelet is not run:
            return
        api = self._api
        if not self._base.network.reaches_api(self.name):
            self._base.network.when_api_answers(self.name, self._tend_pods, boot, run)
            return
        node = api.get(Node, self.name)
        pods = [pod for pod in api.all(Pod).values() if pod.spec.node_name == self.name]
        boot.pods &= {pod.uid for pod in pods if not pod.deleting}
        boot.pods_wait = bool(pods) and node is None
        hasty, boot.hasty = boot.hasty, False
        for pod in pods if node else ():
            if pod.deleting:
                stopped = _in_phase(api, pod, "Failed")
                if api.get(Pod, pod.key):  # Any write removes a pod that a force-delete has left half done.
                    api.delete(stopped, "kubelet", force=True)
            elif pod.uid not in boot.pods and not pod.stopped:
                assert node is not None
                if hasty or all(pod.tolerates(t) for t in node.spec.taints if t.effect == "NoExecute"):
                    boot.pods.add(pod.uid)
                    _in_phase(api, pod, "Running")
                else:
                    _in_phase(api, pod, "Failed")


def _in_phase(api: Api, pod: Pod, phase: str) -> Pod:
    ready = Condition(keys.READY, str(phase == "Running"))
    return api.put(pod, replace(pod, status=replace(pod.status, phase=phase, conditions=(ready,))), "kubelet")
