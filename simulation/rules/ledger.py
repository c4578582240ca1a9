"""What has really happened, kept for the rules: each Node's versions, each fence's deeds and each device's readings."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from fencing.api.changes import Scope
from fencing.api.device import FenceDevice
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Node
from fencing.api.policy import PolicySpec
from fencing.controller.core.methods.power.restore import NOT_SWITCHED_ON
from fencing.controller.core.runtime.steps import Job, Operate
from fencing_drivers import Power
from simulation.model.api import Actor
from simulation.model.cluster import Cluster
from simulation.model.controller import Controller
from simulation.model.power import Device
from simulation.rules.drained import DrainedPods

STALE = 13.0
"""How old a fresh read may be when it is acted on: a slow reply, a pause within the leader's term, and two seconds."""
NODES, FENCES = Scope(Node), Scope(NodeFence)


class Version(NamedTuple):
    number: int
    stored: float
    node: Node | None


class Reading(NamedTuple):
    taken: float
    true: bool
    miswired: bool  # the device's address led to another machine


@dataclass(eq=False)
class Deeds:
    """One NodeFence."""

    fence: NodeFence  # as it was last stored
    made: int  # the version at which it was created
    cut: float | None = None  # when it first stored an Off, a revocation or a block
    cut_unforced: bool = False
    proven: bool = False  # a proof has been stored, whatever became of it
    deceived: bool = False  # by a lie that no fencing system can survive
    place_freed: bool = False
    stored_by: dict[tuple[str, str], str] = field(default_factory=dict)  # the first term to store a device's command


def is_planned(job: Job) -> bool:
    """Whether the job is planned work's own. A drill's commands, and a retirement's, are those of a fence."""
    return job.task[0] == "planned"


def _cuts(fence: NodeFence) -> bool:
    """The On that an admin's rejoin sends to a machine that was found off is a command too, but cuts nothing."""
    if fence.status.storage or (fence.status.crash and fence.status.crash.interrupted):
        return True
    return bool(fence.status.watchdog) or any(command.state == "OffSent" for command in fence.status.commands)


class Ledger:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.policy = cluster.setup.policy or PolicySpec()
        self.heartbeat_late = seconds(self.policy.triggers.heartbeat_late)
        self.versions = {name: [Version(0, 0.0, node)] for name, node in cluster.api.all(Node).items()}
        self.drained = DrainedPods(cluster.api)
        self.deeds: dict[str, Deeds] = {}  # by the fence's UID
        self.acted: defaultdict[str, list[Deeds]] = defaultdict(list)  # by node, oldest first
        self.read_off: dict[tuple[str, str], Reading] = {}  # the last Off reading, by term and device
        self.read_off_at: dict[tuple[str, str], Device] = {}  # what gave that reading
        self.read_live: dict[str, float] = {}  # when a device last read anything but Off
        self.owed_on: set[str] = set()  # the nodes that we switched off under Reboot, until we switch them on
        self.left_off: set[tuple[str, str]] = set()  # the machines and switches that planned work has cut
        self._lives: defaultdict[str, list[tuple[int, NodeLifecycle | None]]] = defaultdict(lambda: [(0, None)])
        cluster.api.listeners[NodeLifecycle].append(self._life_stored)
        cluster.api.listeners[Node].append(self._node_stored)
        cluster.api.listeners[NodeFence].append(self._fence_stored)
        cluster.was_read.append(self._read)

    def believable(self, controller: Controller, name: str, *, fresh: bool) -> list[Node | None]:
        """The versions of a Node that the controller may take for the present one, or for a `fresh` read of it."""
        told, oldest = controller.told(NODES), self._cluster.clock.now - STALE
        found = []
        for version in reversed(self.versions[name]):
            found.append(version.node)
            if version.number <= told or (fresh and version.stored < oldest):
                break
        return found

    def believable_lives(self, controller: Controller, name: str) -> list[NodeLifecycle | None]:
        """The same for the node's NodeLifecycle."""
        told, found = controller.told(Scope(NodeLifecycle)), []
        for number, life in reversed(self._lives[name]):
            found.append(life)
            if number <= told:
                break
        return found

    def was_silent(self, name: str, span: float, within: float = STALE) -> bool:
        """Whether the kubelet's Lease went unrenewed for `span`, ending so lately that the end may not be known."""
        now = self._cluster.clock.now
        beats = [*self._cluster.machines[name].heartbeats, now]
        return any(after - before >= span and after >= now - within for before, after in pairwise(beats))

    def known_to_share(self, controller: Controller, name: str) -> str:
        """Another existing node's device at the same address, if the controller has been told of all that."""
        api, told = self._cluster.api, controller.told(Scope(FenceDevice))
        known = {
            each.name: each for each in api.all(FenceDevice).values() if int(each.metadata.resource_version) <= told
        }
        for other in known.values() if name in known else ():
            theirs, ours = other.spec, known[name].spec
            same = theirs.address.lower() == ours.address.lower() and theirs.node_name != ours.node_name
            if same and all(self.believable(controller, theirs.node_name or "", fresh=False)):
                return other.name
        return ""

    def is_current(self, fence: NodeFence) -> bool:
        """Whether a compare-and-swap of this version would succeed now."""
        stored = self._cluster.api.get(NodeFence, fence.name)
        return stored is not None and stored.metadata.resource_version == fence.metadata.resource_version

    def is_first_cut(self, fence: NodeFence) -> bool:
        """Whether storing this status is the first thing that the fence does to its machine."""
        if fence.status.crash and fence.status.crash.noticed:
            return False  # Like a machine that is found off, one that has crashed is under no limit.
        return _cuts(fence) and self.deeds[fence.uid].cut is None and self.is_current(fence)

    def last_acted(self, name: str) -> Deeds | None:
        return self.acted[name][-1] if self.acted[name] else None

    def _node_stored(self, old: Node | None, new: Node | None, by: Actor) -> None:
        node = new or old
        assert node is not None
        if new is None:
            # The record of the On goes with the Node. See the windows in docs/simulation.md.
            self.left_off -= {each for each in self.left_off if each[0] == node.name}
        self.versions[node.name].append(Version(self._cluster.api.version, self._cluster.clock.now, new))

    def _life_stored(self, old: NodeLifecycle | None, new: NodeLifecycle | None, by: Actor) -> None:
        life = new or old
        assert life is not None
        self._lives[life.name].append((self._cluster.api.version, new))

    def _fence_stored(self, old: NodeFence | None, new: NodeFence | None, by: Actor) -> None:
        if new is None:
            return
        if old is None:
            self.deeds[new.uid] = Deeds(new, self._cluster.api.version)
            return
        deeds, status = self.deeds[new.uid], new.status
        deeds.fence = new
        if status is old.status:
            return
        if status.reason != old.status.reason:
            self._cluster.reached[f"fence: {status.reason}"] += 1
            if status.reason == "Retiring" or NOT_SWITCHED_ON in status.message:
                self.owed_on.discard(new.spec.node_name)
        if deeds.cut is None and _cuts(new):
            deeds.cut, deeds.cut_unforced = self._cluster.clock.now, not new.spec.force
        if status.proof and not old.status.proof:
            deeds.proven = True
            self._cluster.reached[f"proof: {status.proof.kind}"] += 1
        deeds.place_freed |= status.all_levels_failed or status.phase not in ("Pending", "Fencing", "Fenced")
        for command in status.commands:
            deeds.stored_by.setdefault((command.device, command.state), status.leader)
        if (deeds.proven or deeds.cut is not None) and deeds not in self.acted[new.spec.node_name]:
            self.acted[new.spec.node_name].append(deeds)

    def _read(self, job: Job, device: Device, power: Power) -> None:
        assert isinstance(job.step, Operate)
        now = self._cluster.clock.now
        if power is Power.OFF:
            miswired = device.machine.name != job.step.node
            true = not (miswired or device.unwired or device.machine.switches[device.switch])
            self.read_off[job.term, job.step.device.name] = Reading(now, true, miswired)
            self.read_off_at[job.term, job.step.device.name] = device
        else:
            self.read_live[device.name] = self.read_live[job.step.device.name] = now
