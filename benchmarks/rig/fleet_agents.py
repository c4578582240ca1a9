"""Light agents for a fleet: all that the controller sees of one, which is its Lease and its answers to polls.

They neither ask each other nor read their Leases. Real agents do, and `traffic` counts those reads.
"""

import contextlib
import selectors
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.rig.bare import Bare
from benchmarks.rig.fleet import Member, in_parallel
from fencing.api import agent_lease, keys
from fencing.api.agent_lease import AgentLease, Assignment, Report
from fencing.api.changes import Change, Listed, Scope, Seen
from fencing.api.objects import Lease
from fencing.api.witness import CONTROLLER, Poll, Status
from fencing.api.witness_keys import KeyRing
from fencing.api.witness_seal import MAX_DATAGRAM, Rejected, Sealer, new_key
from fencing.kube.client import MERGE, path_of
from fencing.kube.watch import Watch
from fencing_simulator.lab import ControlPlane
from fencing_simulator.lab.install import NAMESPACE


class _Agent:
    def __init__(self, member: Member) -> None:
        self.member = member
        self.sealer = Sealer(member.name, KeyRing(new_key(), new_key()))
        self.assignment: Assignment | None = None
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind((member.ip, 0))
        self._address = f"{member.ip}:{self.socket.getsockname()[1]}"
        self.reported = self.report()

    def report(self) -> Report:
        asked = self.assignment or Assignment(hold="it has no assignment")
        return Report(
            boot_id=self.member.boot_id,
            armed=not asked.hold,
            isolation_timeout=asked.isolation_timeout,
            watchdog_timeout=asked.watchdog_timeout,
            witnesses=asked.witnesses,
            address=self._address,
            keys=self.sealer.ring.published,
            watchdog_kind="simulated",
            pod=f"fencing-agent-{self.member.name}",
            pod_uid=self.member.uid,
        )

    def metadata(self) -> dict[str, object]:
        annotations = {keys.AGENT_REPORT: agent_lease.encode(self.reported)}
        return {"metadata": {"name": agent_lease.lease_name(self.member.name), "annotations": annotations}}


class FleetAgents:
    """`answers` counts the polls that were answered."""

    def __init__(self, plane: ControlPlane) -> None:
        self.answers = 0
        self._api = Bare(plane)
        self._agents: dict[str, _Agent] = {}
        self._selector = selectors.DefaultSelector()
        self._writer = ThreadPoolExecutor(1)
        self._closed = False
        self._watch = Watch(plane.client, Scope(Lease, NAMESPACE), self._follow)
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    @property
    def armed(self) -> bool:
        return all(agent.reported.armed for agent in self._agents.values())

    @property
    def tidy(self) -> bool:
        """No assignment still lists a peer of an earlier group, which the controller would later write away."""
        assignments = (agent.assignment for agent in self._agents.values())
        return all(each and len(each.peers) == len(each.members) for each in assignments)

    def add(self, members: list[Member]) -> None:
        added = [_Agent(member) for member in members]
        for agent in added:
            self._agents[agent.member.name] = agent
            self._selector.register(agent.socket, selectors.EVENT_READ, agent)
        in_parallel(lambda agent: self._api.send("POST", path_of(Lease, namespace=NAMESPACE), agent.metadata()), added)

    def close(self) -> None:
        self._closed = True
        self._watch.stop()
        self._thread.join()
        self._writer.shutdown(cancel_futures=True)
        for agent in self._agents.values():
            agent.socket.close()
        self._selector.close()

    def _follow(self, change: Change) -> None:
        leases = change.objects if isinstance(change, Listed) else [change.obj] if isinstance(change, Seen) else []
        for lease in leases:
            if isinstance(lease, Lease) and (agent := self._agents.get(agent_lease.node_of(lease.name) or "")):
                agent.assignment = AgentLease.parse(lease).assignment
                agent.sealer.trust({CONTROLLER: agent.assignment.controller_keys} if agent.assignment else {})
                self._report_change(agent)

    def _report_change(self, agent: _Agent) -> None:
        if (report := agent.report()) != agent.reported and not self._closed:
            agent.reported = report
            path = path_of(Lease, f"{NAMESPACE}/{agent_lease.lease_name(agent.member.name)}")
            self._writer.submit(self._api.send, "PATCH", path, agent.metadata(), MERGE)

    def _serve(self) -> None:
        while not self._closed:
            for key, _ in self._selector.select(0.1):
                with contextlib.suppress(Rejected):
                    self._answer(key.data)

    def _answer(self, agent: _Agent) -> None:
        datagram, source = agent.socket.recvfrom(MAX_DATAGRAM)
        _, poll = agent.sealer.open(datagram)
        if not (agent.member.alive and isinstance(poll, Poll)):
            return
        if agent.reported.boot_id != agent.member.boot_id:
            self._report_change(agent)
        if answer := agent.sealer.seal(
            CONTROLLER, Status(poll.session, agent.member.boot_id, time.monotonic_ns() // 1000, poll.sent)
        ):
            agent.socket.sendto(answer, source)
            self.answers += 1
