"""The whole model, wired together."""

from random import Random

from msgspec.structs import replace

from fencing.api import keys, locks
from fencing.api.device import DeviceSpec, FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Meta, Node, Pod, RoleBinding, ServiceAccount, Subject
from fencing.api.policy import FencingPolicy
from simulation.model.agent import ACCOUNT, AgentHost
from simulation.model.api import Actor
from simulation.model.api_servers import ApiServers
from simulation.model.base import NAMESPACE, Base
from simulation.model.controller import Controller
from simulation.model.crash import CrashKernels
from simulation.model.kubernetes import Kubernetes
from simulation.model.machine import Machine
from simulation.model.power import Device
from simulation.model.setup import PLUGS, SPEEDS, Setup
from simulation.model.storage import Storage
from simulation.model.witnesses import Witnesses


class Cluster(Base):
    def __init__(self, setup: Setup, random: Random) -> None:
        super().__init__(random, setup.latency, setup.methods)
        self.setup = setup
        self.machines: dict[str, Machine] = {}
        self.devices: dict[str, Device] = {}
        self.agents: dict[str, AgentHost] = {}
        self.controllers: list[Controller] = []
        self._started = 0
        for number in range(1, setup.nodes + 1):
            self._add_machine(number)
        if setup.policy:
            self.api.create(FencingPolicy(Meta("policy"), setup.policy), "admin")
        self.kubernetes = Kubernetes(self, self.machines, setup.pods, setup.monitor_grace)
        if setup.policy and setup.policy.expire_leader_leases:
            self.kubernetes.leads("n1")
        self.storage = Storage(self, self.machines) if setup.policy and setup.policy.storage_fence else None
        self.servers = ApiServers(self, self.machines, self.controllers)
        for kind in (Node, NodeFence, NodeLifecycle, NodeMaintenance, Pod):
            self.api.listeners[kind].append(self.trace.stored)
        self.api.listeners[Lease].append(self._lease_stored)
        self.crash_kernels = CrashKernels(self, self.agents)
        self.stopped.append(self._machine_stopped)
        self.booted.append(self._machine_booted)
        if setup.agents:
            self.agents.update({name: AgentHost(self, each, self.agents) for name, each in self.machines.items()})
            for name in setup.old_agents:
                self.agents[name].of_release_1 = True
            self.api.create(ServiceAccount(Meta(ACCOUNT, NAMESPACE)), "admin")
            self.install_agents()
        for turn, place in enumerate(setup.controllers):
            self.clock.after(0.3 * turn, self.start_controller, place)

    @property
    def leader(self) -> Controller | None:
        return next((each for each in self.controllers if each.term), None)

    @property
    def unfinished(self) -> list[NodeFence]:
        return [fence for fence in self.api.all(NodeFence).values() if not fence.finished]

    def devices_of(self, name: str) -> list[Device]:
        return [device for device in self.devices.values() if device.owner.name == name]

    def readdress(self, device: Device, like: Device) -> None:
        """An admin gives the device's FenceDevice the address that `like` began with, in another spelling."""
        stored = self.api.all(FenceDevice)[device.name]
        self.trace.note("admin", f"gives {device.name} the address of {like.name}")
        address = f"model://{like.name if like is device else like.name.upper()}"
        self.api.update(replace(stored, spec=replace(stored.spec, address=address)), "admin")

    def start_controller(self, place: str) -> None:
        machine = self.machines.get(place)
        if machine is None or machine.up:
            self._started += 1
            controller = Controller(self, f"c{self._started}", place, self.controllers, self.devices)
            if self.agents:
                Witnesses(self, controller, self.agents)

    def restart_controllers(self) -> None:
        """Starts those that are missing, where their machines run."""
        running = [each.place for each in self.controllers]
        for place in self.setup.controllers:
            if place in running:
                running.remove(place)
            else:
                self.start_controller(place)

    def install_agents(self) -> None:
        """Gives them their rights, and starts those that are missing."""
        if not self.api.all(RoleBinding):
            subject = Subject("ServiceAccount", ACCOUNT, NAMESPACE)
            self.api.create(RoleBinding(Meta(ACCOUNT, NAMESPACE), (subject,)), "admin")
        for host in self.agents.values():
            host.installed = True
            host.start()

    def _add_machine(self, number: int) -> None:
        setup, name = self.setup, f"n{number}"
        labels = {keys.ZONE: f"zone-{number % setup.zones}"}
        if number <= setup.control_plane:
            labels |= dict.fromkeys(setup.roles.get(name, keys.API_SERVER_LABELS[:1]), "")
        machine = self.machines[name] = Machine(self, name, number, labels)
        machine.join()
        self.api.create(locks.blank(self.api.all(Node)[name]), "")
        for plug in PLUGS[setup.wiring_of.get(name, setup.wiring)]:
            device = Device(self, f"{name}-{plug.suffix}", machine, plug.switch, plug.tells_uuid)
            if setup.speed != "uneven" or plug.switch == "b":
                device.reply_time, device.off_time = SPEEDS[setup.speed]
            device.unwired = device.name in setup.unwired
            self.devices[device.name] = device
            spec = DeviceSpec(f"model://{device.name}", name, level=plug.level, timeout=f"{setup.device_timeout}s")
            self.api.create(FenceDevice(Meta(device.name), spec), "admin")

    def _lease_stored(self, old: Lease | None, new: Lease | None, by: Actor) -> None:
        if by and by != "kubelet":
            self.trace.stored(old, new, by)

    def _machine_booted(self, machine: Machine) -> None:
        self.restart_controllers()
        if self.agents:
            self.agents[machine.name].booted()

    def _machine_stopped(self, machine: Machine) -> None:
        if self.agents:
            self.agents[machine.name].machine_stopped()
        for controller in [each for each in self.controllers if each.place == machine.name]:
            controller.crash()
