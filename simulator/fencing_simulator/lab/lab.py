"""The lab: a control plane, simulated machines, and the real controller and agents running against them."""

import contextlib
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from fencing.api import keys
from fencing.api.objects import Node, Pod
from fencing.errors import FencingError, UsageError
from fencing.kube.client import path_of
from fencing_simulator.bmc import BmcSimulator
from fencing_simulator.lab import install, manifests, storage
from fencing_simulator.lab.control_plane import ControlPlane
from fencing_simulator.lab.controller import Controller
from fencing_simulator.lab.csi_addons import CsiAddons
from fencing_simulator.lab.machine import Machine, Room
from fencing_simulator.lab.network import Network
from fencing_simulator.lab.processes import FENCING, Process, free_port, loopback_block
from fencing_simulator.lab.truth import Truth
from fencing_simulator.lab.view import View

_TICK = 0.1


class Lab:
    """Use it as a context manager. `directory` has the processes' logs.

    Without a `plane` it starts one of its own, on so many `control_plane_nodes` or on no node. Without `rights` it
    leaves out the service accounts, roles and admission policies, so that Helm can install them.
    """

    def __init__(self, plane: ControlPlane | None = None, control_plane_nodes: int = 0, rights: bool = True) -> None:
        if plane and control_plane_nodes:
            raise UsageError("give a Lab either a control plane or a number of control-plane nodes")
        self._control_plane_nodes, self._rights = control_plane_nodes, rights
        self.machines: dict[str, Machine] = {}
        self.controllers: list[Controller] = []
        self.truth = Truth()
        self._given = plane
        self._stack = contextlib.ExitStack()
        self._first_ip = loopback_block()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self.plane = self._given or stack.enter_context(ControlPlane(nodes=self._control_plane_nodes))
            self.client = self.plane.client
            self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.plane.directory)))
            install.install_resources(self.plane)
            if self._rights:
                install.install_rights(self.plane)
            self.bmcs = stack.enter_context(BmcSimulator())
            self.network = stack.enter_context(contextlib.closing(Network()))
            view = stack.enter_context(contextlib.closing(View(self.client)))
            self._room = Room(self.plane, view, self.truth, self.network)
            stack.callback(storage.start_attacher(self.client).stop)
            stack.callback(self._stop_everything)
            stopped = threading.Event()
            ticker = threading.Thread(target=self._tick, args=(stopped,), name="lab-tick", daemon=True)
            ticker.start()
            stack.callback(ticker.join)
            stack.callback(stopped.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def add_machine(
        self,
        name: str,
        *,
        labels: Mapping[str, str] | None = None,
        device: str | None = "redfish",
        heartbeat: float = 1.0,
        agent: bool = False,
        agent_flags: Sequence[str] = (),
        boot_time: float = 0.3,
        uuid: str | None = None,
    ) -> Machine:
        """A running machine and its Node. `device` is the protocol of its FenceDevice, NAME-bmc, or None for none.

        A name in `plane.members` makes it that control-plane node, with kubeadm's label and taint.
        """
        short = manifests.short_name(name)
        bmc = self.bmcs.add(short, uuid=uuid, protocols=sorted({"ipmi", "redfish", device or "ipmi"}))
        member, role = self.plane.members.get(name), keys.CONTROL_PLANE_LABELS[0]
        ip = member.ip if member else str(self._first_ip + len(self.machines))
        labels = {**({role: ""} if member else {}), **(labels or {})}
        machine = self.machines[name] = Machine(self._room, bmc, ip, labels, heartbeat, boot_time, name)
        machine.wait_until_registered()
        if member:
            self.client.patch(Node, name, {"spec": {"taints": [{"key": role, "effect": "NoSchedule"}]}})
        if device:
            self.add_device(f"{short}-bmc", name, bmc.address(device), bmc.secret(device), options=bmc.options(device))
        if agent:
            self._fit_agent(machine, agent_flags)
        return machine

    def add_device(
        self, name: str, node: str, address: str, login: Mapping[str, str] | tuple[str, str] | None = None, **spec: Any
    ) -> None:
        """Create or replace a FenceDevice. `login` is its Secret's keys, or a user name and a password."""
        if login:
            data = dict(zip(("username", "password"), login, strict=True)) if isinstance(login, tuple) else login
            self.plane.apply(manifests.secret(name, data))
            spec = {"secretName": name, **spec}
        self.plane.apply(manifests.resource("FenceDevice", name, {"nodeName": node, "address": address, **spec}))

    def add_policy(self, name: str = "default", **spec: Any) -> None:
        """Create or replace a FencingPolicy. The keywords are the fields of its spec, as YAML has them."""
        self.plane.apply(manifests.resource("FencingPolicy", name, spec))

    def add_pod(
        self, name: str, node: str, namespace: str = "default", labels: Mapping[str, str] | None = None, **spec: Any
    ) -> Any:
        """A pod bound to `node`, once it runs there."""
        body = manifests.pod(name, namespace, labels or {}, {"nodeName": node, **spec})
        self.client.request("POST", path_of(Pod, namespace=namespace), body)
        self._wait(lambda: node in self.truth.running(name), f"pod {name} did not start on {node}")
        return self.client.request("GET", path_of(Pod, f"{namespace}/{name}"))

    def add_stateful_set(self, name: str, replicas: int = 1, prefer: str | None = None, **pod_spec: Any) -> None:
        """A StatefulSet whose pods each have an attached volume, once they run. It starts the workload controllers."""
        if prefer:
            pod_spec["affinity"] = manifests.preferring(prefer)
        self.plane.apply(*manifests.stateful_set(name, replicas, pod_spec))
        self.plane.start_workload_controllers()
        self._wait(
            lambda: all(self.truth.running(f"{name}-{index}") for index in range(replicas)),
            f"the pods of StatefulSet {name} did not start",
        )

    def add_csi_addons(self) -> CsiAddons:
        """Make the volumes fenceable: CSI-Addons' resources, the NetworkFenceClass `lab`, and what answers them."""
        return self._stack.enter_context(contextlib.closing(CsiAddons(self.plane, self.machines, self.truth)))

    def start_controller(
        self, *args: str, node_name: str | None = None, wait: bool = True, direct: bool = False
    ) -> Controller:
        """Start one more controller. If `node_name` is one of the machines, the controller shares its fate."""
        flags = [*args, *([f"--node-name={node_name}"] if node_name else [])]
        log_path = self.directory / f"controller-{len(self.controllers) + 1}.log"
        controller = Controller(self.plane, flags, log_path, direct)
        self.controllers.append(controller)
        if node_name in self.machines:
            self.machines[node_name].host(controller, controller.proxy)
        if wait:
            controller.wait_until(controller.ready)
        return controller

    def run_controller_on(self, node_name: str) -> Controller:
        """Start a controller on a machine, and another whenever that machine boots, as its kubelet would."""
        self.machines[node_name].after_boot.append(lambda: self.start_controller(node_name=node_name, wait=False))
        return self.start_controller(node_name=node_name)

    def fencing(self, *args: str) -> subprocess.CompletedProcess[str]:
        """Run the command line as an admin."""
        environment = {**os.environ, "KUBECONFIG": str(self.plane.kubeconfig)}
        return subprocess.run([*FENCING, *args], input="", capture_output=True, text=True, timeout=300, env=environment)

    def logs(self) -> dict[str, str]:
        """What each controller and agent has written."""
        return {path.stem: path.read_text(errors="replace") for path in sorted(self.directory.glob("*.log"))}

    def _fit_agent(self, machine: Machine, more_flags: Sequence[str]) -> None:
        name, uplink = machine.name, self.plane.proxy()
        short = manifests.short_name(name)
        pod = f"fencing-agent-{short}"
        everything = [{"operator": "Exists"}]
        self.add_pod(pod, name, install.NAMESPACE, serviceAccountName=install.AGENT_ACCOUNT, tolerations=everything)
        kubeconfig = self.plane.kubeconfig_for(install.NAMESPACE, install.AGENT_ACCOUNT, pod, uplink.url)
        port, machine.agent_metrics_port = free_port(), free_port()
        relay = self.network.relay((machine.ip, port))
        # The name is short, because a socket's whole path may have only 107 bytes.
        watchdog = self.directory / f"watchdog-{len(self.machines)}"
        machine.state_dir = self.directory / short
        machine.state_dir.mkdir()
        flags = [
            f"--node-name={name}",
            f"--kubeconfig={kubeconfig}",
            f"--watchdog={watchdog}",
            f"--listen={machine.ip}:{port}",
            f"--advertise={relay[0]}:{relay[1]}",
            f"--metrics-address={machine.ip}:{machine.agent_metrics_port}",
            f"--state-dir={machine.state_dir}",
            *more_flags,
        ]
        log_path = self.directory / f"agent-{short}.log"
        machine.fit_agent(
            lambda boot_id: Process([*FENCING, "agent", *flags, f"--boot-id={boot_id}"], log_path), watchdog, uplink
        )

    def _wait(self, done: Callable[[], bool], failure: str) -> None:
        deadline = time.monotonic() + 180
        while not done():
            if time.monotonic() > deadline:
                raise FencingError(failure)
            time.sleep(0.01)

    def _tick(self, stopped: threading.Event) -> None:
        while not stopped.wait(_TICK):
            self.truth.tick()
            for machine in list(self.machines.values()):
                machine.tick()

    def _stop_everything(self) -> None:
        for controller in self.controllers:
            controller.kill()
        self.plane.resume_api()
        for machine in self.machines.values():
            machine.close()
