"""Thousands of light simulated nodes: a Node, a heartbeat through the real API server, and an IPMI BMC for each.

A node that loses power falls silent, and one that gets it back boots at its next heartbeat. Its pods are only
objects: nothing runs them.
"""

import contextlib
import ipaddress
import math
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from benchmarks.rig import objects
from benchmarks.rig.bare import Bare
from benchmarks.rig.waiting import until
from fencing.api import keys, times
from fencing.api.device import FenceDevice
from fencing.api.objects import Lease, Meta, Node, Pod
from fencing.errors import FencingError
from fencing.kube.client import APPLY, MERGE, path_of
from fencing_simulator.bmc import BmcSimulator, Machine
from fencing_simulator.lab import ControlPlane, install, manifests
from fencing_simulator.lab.controller import Controller
from fencing_simulator.lab.processes import free_port

T = TypeVar("T")
HEARTBEAT = 10.0
_HEARTBEAT_THREADS = 24
_SETUP_THREADS = 4
_TICK = 0.01
_GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples spread evenly over a period, however many there are.


@dataclass(eq=False)
class Member:
    name: str
    ip: str
    bmc: Machine
    boot_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    uid: str = ""
    alive: bool = True
    booting: bool = False
    version: str = ""  # of its Lease, if that is known
    lock: threading.RLock = field(default_factory=threading.RLock)


class _Stored(msgspec.Struct):
    metadata: Meta


class Fleet:
    """Made by `fleet`. `heartbeats` counts those that the API server took."""

    def __init__(self, plane: ControlPlane, bmcs: BmcSimulator) -> None:
        self.plane = plane
        self.members: list[Member] = []
        self.heartbeats = 0
        self._bmcs, self._api = bmcs, Bare(plane)
        self._kubelet_port = free_port()  # Nothing listens there, so a probe is refused, as by a kernel that runs.
        self._controllers: list[Controller] = []
        self._slots: list[list[Member]] = [[] for _ in range(round(HEARTBEAT / _TICK))]
        self._due: queue.SimpleQueue[Member | None] = queue.SimpleQueue()
        self._waiting: set[Member] = set()
        self._closed = threading.Event()
        self._threads = [
            threading.Thread(target=each)
            for each in (self._schedule_heartbeats, *[self._send_heartbeats] * _HEARTBEAT_THREADS)
        ]
        for thread in self._threads:
            thread.start()

    def grow(self, count: int) -> list[Member]:
        """Adds `count` nodes, each with a FenceDevice and a Secret of its own."""
        first = len(self.members)
        added = in_parallel(self._add, range(first, first + count))
        self.members += added
        return added

    def add_pods(self, members: Iterable[Member], each: int) -> None:
        pods = [objects.pod(f"{member.name}-{number}", member.name) for member in members for number in range(each)]
        in_parallel(lambda pod: len(self._api.send("POST", path_of(Pod, namespace="default"), pod)), pods)

    def start_controller(self) -> Controller:
        """Starts a controller, and waits until it leads. Any earlier one must have stopped."""
        earlier = self._leader()
        log = self.plane.directory / f"controller-{uuid.uuid4()}.log"
        controller = Controller(self.plane, [], log, direct=True)
        self._controllers.append(controller)
        controller.wait_until(lambda: self._leader() not in (None, earlier), 600)
        return controller

    def wait_until_checked(self) -> None:
        """Waits until the controller has read every BMC as On."""

        def checked() -> bool:
            return all(device.status.seen_on for device in self.plane.client.list(FenceDevice))

        until(
            checked, "the controller to check every device", 180 + len(self.members) / 4, 1 + len(self.members) / 1000
        )

    def lose_power_together(self, members: list[Member]) -> None:
        """Each sends a last heartbeat first, so that the controller misses them all at the same moment."""

        def last_heartbeat(member: Member) -> None:
            with member.lock:
                self._heartbeat(member)
                member.alive = False

        in_parallel(last_heartbeat, members)
        for member in members:
            member.bmc.lose_power()

    def close(self) -> None:
        for controller in self._controllers:
            controller.kill()
        self._closed.set()
        for _ in range(_HEARTBEAT_THREADS):
            self._due.put(None)
        for thread in self._threads:
            thread.join()

    def _leader(self) -> str | None:
        lease = self.plane.client.get(Lease, f"{install.NAMESPACE}/{keys.LEADER_LEASE}")
        return (lease.spec.holder_identity or None) if lease else None

    def _add(self, number: int) -> Member:
        name = f"node-{number:04}"
        bmc = self._bmcs.add(name, protocols=["ipmi"])
        member = Member(name, str(ipaddress.IPv4Address("127.0.1.1") + number), bmc)
        bmc.on_power_change(lambda on: _switch(member, on))
        node = objects.node(name, number, (member.ip, self._kubelet_port), bmc.uuid, member.boot_id)
        member.uid = self._api.json("POST", path_of(Node), node)["metadata"]["uid"]
        self._heartbeat(member)
        self._slots[int(number * _GOLDEN % 1 * len(self._slots))].append(member)
        device = {"nodeName": name, "address": bmc.address("ipmi"), "secretName": name}
        self._api.send(
            "POST", f"/api/v1/namespaces/{install.NAMESPACE}/secrets", manifests.secret(name, bmc.secret("ipmi"))
        )
        self._api.send("POST", path_of(FenceDevice), manifests.resource("FenceDevice", f"{name}-bmc", device))
        return member

    def _schedule_heartbeats(self) -> None:
        tick = int(time.monotonic() / _TICK)
        while not self._closed.wait(max(0.0, tick * _TICK - time.monotonic())):
            for member in self._slots[tick % len(self._slots)]:
                if member not in self._waiting:
                    self._waiting.add(member)
                    self._due.put(member)
            tick += 1

    def _send_heartbeats(self) -> None:
        while (member := self._due.get()) and not self._closed.is_set():
            # The first try may find a connection that an outage has closed. One that fails twice shows in `heartbeats`.
            for _ in range(2):
                with contextlib.suppress(FencingError):
                    self._heartbeat(member)
                    break
            self._waiting.discard(member)

    def _heartbeat(self, member: Member) -> None:
        """Renews the Lease by an update, as a kubelet does, or by an apply if its version is not known."""
        with member.lock:
            if member.booting:
                member.boot_id = str(uuid.uuid4())
                status = {"status": {"nodeInfo": {"bootID": member.boot_id}}}
                self._api.send("PATCH", path_of(Node, member.name) + "/status", status, MERGE)
                member.alive, member.booting = True, False
            if not member.alive:
                return
            name, version, member.version = member.name, member.version, ""
            owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": member.uid}
            lease = {
                "apiVersion": Lease.KIND.api_version,
                "kind": "Lease",
                "metadata": {"name": name, "ownerReferences": [owner]}
                | ({"resourceVersion": version} if version else {}),
                "spec": {
                    "holderIdentity": name,
                    "leaseDurationSeconds": 40,
                    "renewTime": times.micro_stamp(time.time()),
                },
            }
            path = path_of(Lease, f"{keys.KUBELET_LEASES}/{name}") + "?fieldManager=kubelet"
            if version:
                reply = self._api.send("PUT", path, lease)
            else:
                reply = self._api.send("PATCH", f"{path}&force=true", lease, APPLY)
            member.version = msgspec.json.decode(reply, type=_Stored).metadata.resource_version
            self.heartbeats += 1


def _switch(member: Member, on: bool) -> None:
    with member.lock:
        member.alive, member.booting = False, on


def in_parallel(work: Callable[..., T], items: Iterable[object]) -> list[T]:
    pool = ThreadPoolExecutor(_SETUP_THREADS)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def fleet(plane: ControlPlane, **policy: object) -> Iterator[Fleet]:
    """An empty fleet, with fencing installed. The keywords are the fields of its policy's spec."""
    install.install_resources(plane)
    install.install_rights(plane)
    plane.apply(manifests.resource("FencingPolicy", "default", policy))
    with BmcSimulator() as bmcs, contextlib.closing(Fleet(plane, bmcs)) as made:
        yield made
