"""One member of the control plane: an etcd member, an API server, a controller manager and a scheduler."""

import contextlib
import http.client
import json
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fencing_simulator.lab.etcd import Etcd
from fencing_simulator.lab.processes import Process, free_port
from fencing_simulator.lab.programs import program
from fencing_simulator.lab.proxy import Proxy

API_SERVER, CONTROLLER_MANAGER, SCHEDULER = "kube-apiserver", "kube-controller-manager", "kube-scheduler"

# Memory is traded for CPU, which is what several labs on one machine run short of.
_GO = {"GOGC": "300"}

# The leader Leases of the controller manager and the scheduler name their host, so it must be the node's name.
_SET_HOST_NAME = "import os, socket, sys; socket.sethostname(sys.argv[1]); os.execv(sys.argv[2], sys.argv[2:])"
_ON_HOST = ("unshare", "--map-root-user", "--uts", sys.executable, "-IS", "-c", _SET_HOST_NAME)
_RESTART_AFTER = 5.0


class Shared(NamedTuple):
    """What the members of one control plane have in common."""

    directory: Path
    admin_token: str
    # The flags of each program that should run on this member, by the program's name.
    programs: Callable[["Member"], dict[str, Sequence[str]]]


class Member:
    """`name` is its node's, and is empty for the default control plane, which runs on no node.

    Clients on other machines reach its API server through `link`, which is silent while its machine is down or cut off.
    """

    def __init__(self, shared: Shared, name: str, ip: str, etcd: Etcd, api_port: int | None = None) -> None:
        self.name, self.ip, self.etcd = name, ip, etcd
        self.api_port = api_port or free_port()
        self.link = Proxy(("127.0.0.1", self.api_port))
        self._shared = shared
        self._processes: dict[str, tuple[Process, float]] = {}
        self._lock = threading.RLock()
        self._powered = self._connected = True
        self._api_stopped = self._api_paused = self._api_was_ready = False

    @property
    def running(self) -> bool:
        """Whether its machine runs and is on the network."""
        return self._powered and self._connected

    @property
    def serving(self) -> bool:
        """Whether its API server has become ready, and no fault has struck it since."""
        if not self.running or self._api_stopped or self._api_paused:
            return False
        self._api_was_ready = self._api_was_ready or self.answers("/readyz", timeout=2)
        return self._api_was_ready

    def stop_api(self) -> None:
        """Its API server alone stops, so connections to it are refused."""
        with self._lock:
            self._api_stopped = True
            self.sync()

    def start_api(self) -> None:
        with self._lock:
            self._api_stopped = False
            self.sync()

    def pause_api(self) -> None:
        """Its API server alone hangs. Connections to it stay open, and nothing answers."""
        with self._lock:
            if API_SERVER in self._processes:
                self._api_paused = True
                self._processes[API_SERVER][0].pause()

    def resume_api(self) -> None:
        with self._lock:
            self._api_paused = False
            if API_SERVER in self._processes:
                self._processes[API_SERVER][0].resume()

    def set_powered(self, powered: bool) -> None:
        """Its programs die with the machine's kernel, without a word to their clients, and start with the next boot."""
        with self._lock:
            if powered == self._powered:
                return
            self._powered = powered
            if powered:
                self._api_stopped = False
                self.link.drop_connections()
            self.sync()

    def set_connected(self, connected: bool) -> None:
        with self._lock:
            self._connected = connected
            self.sync()

    @contextlib.contextmanager
    def etcd_paused(self) -> Iterator[None]:
        with self._lock:
            self.etcd.set_state(running=self._powered, paused=True)
            try:
                yield
            finally:
                self.sync()

    def sync(self) -> None:
        """Run the programs that should run, and no others. One that has exited starts again, as a static pod does."""
        with self._lock:
            self.link.heal() if self.running else self.link.cut()
            wanted = self._shared.programs(self) if self._powered else {}
            # To the other members, an etcd that is paused is the same as one that is cut off.
            self.etcd.set_state(running=bool(wanted), paused=not self._connected)
            if self._api_stopped:
                wanted.pop(API_SERVER, None)
            for name, (process, started) in list(self._processes.items()):
                exited = process.returncode is not None and time.monotonic() - started > _RESTART_AFTER
                if name not in wanted or exited:
                    self._kill(name)
            for name in wanted.keys() - self._processes.keys():
                host = (*_ON_HOST, self.name) if self.name else ()
                log_path = self._shared.directory / f"{name}{f'-{self.name}' if self.name else ''}.log"
                self._processes[name] = Process([*host, program(name), *wanted[name]], log_path, _GO), time.monotonic()

    def wait_until_ready(self) -> None:
        """It gives up without a word if the member's machine fails meanwhile."""
        with self._lock:
            if not self.running:
                return
            api, _ = self._processes[API_SERVER]
        if not self.name:
            self.etcd.wait_until_it_answers()
        paths = ("/readyz", "/api/v1/namespaces/default")
        api.wait_until(lambda: not self.running or all(self.answers(path, timeout=10) for path in paths))

    def answers(self, path: str, containing: str = "", timeout: float = 60) -> bool:
        try:
            status, body = self.send("GET", path, timeout=timeout)
        except (OSError, http.client.HTTPException):
            return False
        return status == 200 and containing.encode() in body

    def send(
        self, method: str, path: str, body: object = None, content_type: str = "", timeout: float = 60
    ) -> tuple[int, bytes]:
        """A request as an admin on the member's own machine."""
        context = ssl.create_default_context(cafile=self._shared.directory / "ca.crt")
        connection = http.client.HTTPSConnection("127.0.0.1", self.api_port, timeout=timeout, context=context)
        try:
            headers = {"Authorization": f"Bearer {self._shared.admin_token}", "Content-Type": content_type}
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()

    def _kill(self, name: str) -> None:
        self._processes.pop(name)[0].kill()
        if name == API_SERVER:
            self._api_paused = self._api_was_ready = False
