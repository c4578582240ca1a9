"""A simulated machine: a BMC, and the kubelet, watchdog and programs that live and die with its power."""

import logging
import threading
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from fencing.errors import FencingError
from fencing_simulator import bmc as bmcs
from fencing_simulator.lab.control_plane import ControlPlane
from fencing_simulator.lab.crash_kernel import CrashKernel
from fencing_simulator.lab.kubelet import Host, Kubelet
from fencing_simulator.lab.kubelet_port import KubeletPort
from fencing_simulator.lab.network import Network
from fencing_simulator.lab.processes import Process
from fencing_simulator.lab.proxy import Proxy
from fencing_simulator.lab.truth import Truth
from fencing_simulator.lab.view import View
from fencing_simulator.lab.watchdog import Watchdog

log = logging.getLogger("fencing.lab")


class Room(NamedTuple):
    """What the machines of one lab share."""

    plane: ControlPlane
    view: View
    truth: Truth
    network: Network


class Machine:
    """Made by `Lab.add_machine`. `boot_time` is the time from power to kubelet, and None means that it never boots."""

    def __init__(
        self,
        room: Room,
        bmc: bmcs.Machine,
        ip: str,
        labels: Mapping[str, str],
        heartbeat: float,
        boot_time: float,
        name: str = "",
    ) -> None:
        self.name, self.bmc, self.ip, self.system_uuid = name or bmc.name, bmc, ip, bmc.uuid
        self.boot_time: float | None = boot_time
        self.boot_id = ""
        self.boots = 0
        self.watchdog_resets = 0
        self.dump_time: float | None = 5.0  # of its crash kernel. With None, a dump never ends
        self.state_dir: Path | None = None  # of its agent
        self._crash_kernel: CrashKernel | None = None
        self.agent: Process | None = None
        self.before_power_change: Callable[[bool], object] = lambda on: None
        self.after_boot: list[Callable[[], object]] = []
        self.agent_metrics_port: int | None = None
        self._room = room
        self._member = room.plane.members.get(self.name)
        self._port = KubeletPort(ip)
        self._host = Host(self.name, ip, self._port.port, bmc.uuid, labels, heartbeat)
        self._lock = threading.RLock()
        self._kubelet: Kubelet | None = None
        self._booting: threading.Timer | None = None
        self._connected = True
        self._processes: list[Process] = []
        self.uplinks: list[Proxy] = []  # the links to the API server of its agent and of the processes that it hosts
        self._watchdog: Watchdog | None = None
        self._launch_agent: Callable[[str], Process] | None = None
        self._boot()
        bmc.on_power_change(self._on_power)
        bmc.on_interrupt(self._on_interrupt)

    @property
    def probed(self) -> bool:
        """Whether its kubelet's port has ever taken a connection, as fast detection needs it to have."""
        return self._port.has_answered

    @property
    def running(self) -> bool:
        """Whether its kernel runs, and so its pods."""
        return self._kubelet is not None

    @property
    def watchdog_armed(self) -> bool:
        return self._watchdog is not None and self._watchdog.armed

    def panic(self) -> None:
        """The kernel stops, with the power still on. Only the watchdog or the BMC gets it going again."""
        if self._stop_kernel():
            self.bmc.add_log_entry("panic")

    def crash(self) -> None:
        """The kernel panics into a crash kernel, which sends its notice, writes a dump and restarts the machine."""
        with self._lock:
            self._live_kubelet()
            self._stop_kernel()
            self._start_crash_kernel()
        self.bmc.add_log_entry("panic")

    def hang_kubelet(self, hung: bool = True) -> None:
        """The kubelet alone stops, until the next boot. The pods and the agent go on."""
        kubelet = self._live_kubelet()
        kubelet.hung = hung
        kubelet.settle()
        kubelet.wake.set()

    def set_ready(self, ready: bool, message: str = "") -> None:
        """What the kubelet says of the node, until the next boot."""
        kubelet = self._live_kubelet()
        kubelet.ready = (ready, message)
        kubelet.wake.set()

    def lose_power(self) -> None:
        self.bmc.lose_power()

    def reboot(self) -> None:
        self.bmc.reset()

    def partition(self, side: object = None) -> None:
        """Cut it off from all but machines on the same `side`. Its pods go on, and its BMC can still be reached."""
        self._connect(False, side or self)

    def heal(self) -> None:
        self._connect(True, None)

    def start_agent(self) -> Process:
        """Start the agent again, as a kubelet would after it has stopped or crashed."""
        with self._lock:
            if self._launch_agent is None or not self.running:
                raise FencingError(f"{self.name} is not running, or was added without an agent")
            if self.agent is None or self.agent.returncode is not None:
                self.agent = self._launch_agent(self.boot_id)
                self._processes.append(self.agent)
            return self.agent

    def host(self, process: Process, uplink: Proxy) -> None:
        """Make a process share this machine's fate: it dies with the kernel, and is cut off with the machine."""
        with self._lock:
            self._processes.append(process)
            self.uplinks.append(uplink)
            if not self._connected:
                uplink.cut()
            if not self.running:
                process.kill()

    def fit_agent(self, launch: Callable[[str], Process], watchdog_path: Path, uplink: Proxy) -> None:
        self._watchdog = Watchdog(watchdog_path, self._on_watchdog)
        self._launch_agent = launch
        self.uplinks.append(uplink)
        self.start_agent()

    def wait_until_registered(self) -> None:
        if not self._live_kubelet().registered.wait(120):
            raise FencingError(f"the kubelet of {self.name} could not register its Node")

    def tick(self) -> None:
        self._port.tick()

    def close(self) -> None:
        """Stop it for good. Its BMC may still be switched, to no effect."""
        self.boot_time = None
        self._member = None  # The control plane may outlive the lab.
        self._stop_kernel()
        if self._watchdog:
            self._watchdog.close()
        self._port.close()

    def _on_interrupt(self) -> None:
        """A kernel that has stopped after `panic` takes an NMI into its crash kernel. Any other ignores it."""
        with self._lock:
            if self.bmc.on and not (self.running or self._booting or self._crash_kernel) and self.boot_time is not None:
                self._start_crash_kernel()

    def _start_crash_kernel(self) -> None:
        self._crash_kernel = CrashKernel(self.ip, self.state_dir, self.dump_time, self.bmc.reset)

    def _stop_kernel(self) -> bool:
        """Whether it was running."""
        with self._lock:
            if self._booting:
                self._booting.cancel()
                self._booting = None
            if self._crash_kernel:
                self._crash_kernel.stop()
                self._crash_kernel = None
            kubelet, self._kubelet = self._kubelet, None
            self._port.set_answering(False)
            while self._processes:
                self._processes.pop().kill()
            if kubelet:
                kubelet.die()
            if self._member:
                self._member.set_powered(False)
            return kubelet is not None

    def _live_kubelet(self) -> Kubelet:
        if (kubelet := self._kubelet) is None:
            raise FencingError(f"{self.name} is not running")
        return kubelet

    def _connect(self, connected: bool, side: object) -> None:
        with self._lock:
            self._connected = connected
            self._room.network.place(self.ip, side)
            self._port.set_answering(connected and self.running)
            for uplink in self.uplinks:
                uplink.heal() if connected else uplink.cut()
            if self._kubelet:
                self._kubelet.connected = connected
                self._kubelet.settle()
                self._kubelet.wake.set()
            if self._member:
                self._member.set_connected(connected)

    def _on_power(self, on: bool) -> None:
        self.before_power_change(on)
        with self._lock:
            self._stop_kernel()
            if self._watchdog:
                self._watchdog.power_off()
            if on and self.boot_time is not None:
                self._booting = threading.Timer(self.boot_time, self._finish_boot)
                self._booting.daemon = True
                self._booting.start()

    def _on_watchdog(self) -> None:
        self.bmc.add_log_entry("watchdog_reset")
        self.watchdog_resets += 1
        self.bmc.reset()

    def _finish_boot(self) -> None:
        with self._lock:
            if threading.current_thread() is not self._booting:
                return
            self._booting = None
            self._boot()
        for start in self.after_boot:
            try:
                start()
            except FencingError as error:
                log.warning("%s: a program did not start after the boot: %s", self.name, error)

    def _boot(self) -> None:
        room = self._room
        self.boot_id = str(uuid.uuid4())
        self.boots += 1
        self._port.set_answering(self._connected)
        if self._member:
            self._member.set_powered(True)
        self._kubelet = Kubelet(self._host, self.boot_id, room.plane.client, room.view, room.truth, self._connected)
        if self._launch_agent:
            self.start_agent()
