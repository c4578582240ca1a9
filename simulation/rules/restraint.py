"""Safety rules 4, 6 and 7: what must be true when a fence first touches a machine."""

import math
from collections import Counter

from fencing.api import keys, locks
from fencing.api.changes import Scope
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node
from fencing.api.witness import HELLO_PERIOD
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.steps import Job
from simulation.model.admin import ADMIN, REQUEST_TAINT
from simulation.model.api import Actor
from simulation.model.clock import Violation
from simulation.model.cluster import Cluster
from simulation.model.controller import Controller
from simulation.model.machine import Machine
from simulation.rules.ledger import FENCES, STALE, Ledger, is_planned

INCARNATION, BLIND, LIMITS = "4 one incarnation", "6 blind means idle", "7 limits"
_ASKED_WITHIN = 4.0  # the last sign of life that the controller knows of may be so much older than the true one
_PLANNED = ("Retirement", "Drill")


def _found_unwell(node: Node) -> bool:
    """A fence marks its node as triaged too, and a retirement does so before any leader has found the node silent."""
    return node.holds(keys.TRIAGED) and not node.holds(keys.REQUIRED)


class Restraint:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster, self._ledger = cluster, ledger
        self._requests: Counter[str] = Counter()  # made on each Node, by its condition or its taint
        self._booted: dict[str, float] = {}
        self._stopped: dict[str, float] = {}
        self._told_to_stop: dict[str, str] = {}  # the boots that planned work is ending, by node
        cluster.api.listeners[NodeLifecycle].append(self._life_stored)
        self._rolled: set[str] = set()  # the nodes that a roll has taken
        cluster.api.listeners[NodeMaintenance].append(self._maintenance_stored)
        cluster.booted.append(self._note_boot)
        cluster.stopped.append(self._note_stop)
        self._members = list(cluster.machines)[: cluster.setup.control_plane]
        cluster.decided.append(self._decided)
        cluster.api.listeners[Node].append(self._node_stored)

    def _node_stored(self, old: Node | None, new: Node | None, by: Actor) -> None:
        if old and new and by == ADMIN:
            asks = new.holds(keys.REQUIRED) and new.condition(keys.REQUIRED) != old.condition(keys.REQUIRED)
            self._requests[new.name] += asks or (
                REQUEST_TAINT in new.spec.taints and REQUEST_TAINT not in old.spec.taints
            )

    def _life_stored(self, old: NodeLifecycle | None, new: NodeLifecycle | None, by: Actor) -> None:
        if old and not (new and new.status.power and new.status.power.active and new.status.power.devices):
            self._told_to_stop.pop(old.name, None)

    def _judge_invitations(self, controller: Controller, name: str) -> None:
        """Someone who has been invited to reboot a node may do so at any moment, so no drill may count on that node."""
        for other in set(self._members) - {name} if name in self._members and len(self._members) == 3 else ():
            changes = [life and life.status.power for life in self._ledger.believable_lives(controller, other)]
            invited = all(each and each.state == "AwaitingAdmin" and not each.unable for each in changes)
            if invited and not self._cluster.setup.roles:
                raise Violation(LIMITS, f"{name} is drilled while someone is invited to reboot {other}")

    def _decided(self, controller: Controller, job: Job) -> None:
        step = job.step
        if isinstance(step, steps.Operate) and is_planned(job):
            if step.operation in ("shutdown", "off"):
                self._judge_quorum(controller, step.node)
                self._told_to_stop[step.node] = step.boot_id
        elif isinstance(step, steps.Operate):
            deeds = self._ledger.last_acted(step.node)
            if step.operation == "off" and deeds:
                self._judge_incarnation(controller, deeds.fence)
                if not deeds.fence.spec.force:
                    self._judge_quorum(controller, step.node)
        elif (
            isinstance(step, steps.UpdateStatus)
            and isinstance(fence := step.obj, NodeFence)
            and self._ledger.is_first_cut(fence)
        ):
            self._judge_first_cut(controller, fence)
        elif isinstance(step, steps.SetConditions) and not step.obj.condition(keys.TRIAGED):
            late = any(each.reason == "HeartbeatLate" for each in step.conditions)
            if late and not self._ledger.was_silent(step.obj.name, self._ledger.heartbeat_late, within=math.inf):
                raise Violation(BLIND, f"{step.obj.name} is said to have missed its heartbeat, and never has")

    def _judge_first_cut(self, controller: Controller, fence: NodeFence) -> None:
        self._judge_incarnation(controller, fence)
        name, spec = fence.spec.node_name, fence.spec
        if spec.cancel or fence.deleting:
            raise Violation(INCARNATION, f"{fence.name} acts after it was withdrawn")
        earlier = [deeds.fence for deeds in self._ledger.acted[name] if deeds.fence.uid != fence.uid]
        if any(each.acted and not each.finished for each in earlier):
            raise Violation(INCARNATION, f"{name} has two fences that act")
        on_node = ("Condition", "Taint")
        if spec.source in on_node and sum(each.spec.source in on_node for each in earlier) >= self._requests[name]:
            raise Violation(INCARNATION, f"a request on {name} that has been served fires again")
        if spec.force:
            return
        if spec.source == "Policy" and not spec.confirmed_off:
            self._judge_cause(controller, name)
        self._judge_lease(name)
        self._judge_storm(controller, fence)
        self._judge_turn(controller, fence)
        if spec.source != "Drill":
            self._judge_repeats(fence)
        else:
            self._judge_invitations(controller, name)

    def _judge_incarnation(self, controller: Controller, fence: NodeFence) -> None:
        bound = (fence.spec.node_uid, fence.spec.boot_id)
        nodes = self._ledger.believable(controller, fence.spec.node_name, fresh=True)
        if not any(node and (node.uid, node.boot_id) == bound for node in nodes):
            raise Violation(INCARNATION, f"{fence.name} acts though the Node or its boot is another")

    def _is_bad(self, node: Node | None) -> float | None:
        """The shortest wait of the triggers that the Node meets."""
        waits = [
            seconds(trigger.wait)
            for trigger in self._ledger.policy.triggers.conditions
            if node and (condition := node.condition(trigger.type)) and condition.status == trigger.status
        ]
        return min(waits, default=None)

    def _judge_cause(self, controller: Controller, name: str) -> None:
        """An automatic fence needs a trigger that was really met, and a wait that this controller has sat through."""
        cluster, ledger, triggers = self._cluster, self._ledger, self._ledger.policy.triggers
        nodes = [node for node in ledger.believable(controller, name, fresh=True) if node]
        if cluster.setup.policy is None or ledger.policy.dry_run or all(node.excluded for node in nodes):
            raise Violation(BLIND, f"{name} is fenced automatically, which its policy or its label forbids")
        on_purpose = all(node.spec.unschedulable for node in nodes) and not self._drains_for_a_roll(controller, name)
        grace = seconds(triggers.planned_grace) if on_purpose else 0.0
        now, waits = cluster.clock.now, []
        if any(self._is_bad(node) for node in nodes):
            for version in ledger.versions[name]:
                if (wait := self._is_bad(version.node)) and now - version.stored >= wait:
                    waits.append(wait)
        if ledger.was_silent(name, ledger.heartbeat_late) and any(
            (controller.term, device.name) in ledger.read_off for device in cluster.devices_of(name)
        ):
            waits.append(ledger.heartbeat_late)
        watched = now - controller.started
        if cluster.agents and self._may_be_silent(name) and not self._answered_within_the_wait(name):
            waits.append(seconds(triggers.machine_silent))
        else:
            watched = controller.watches[Scope(Lease)].longest_live(controller.started)
        if not waits:
            raise Violation(BLIND, f"{name} is fenced automatically, and has met no trigger")
        if watched < min(waits) or now - controller.started < grace:
            raise Violation(BLIND, f"{name} is fenced before this controller has watched it for a whole wait")

    def _drains_for_a_roll(self, controller: Controller, name: str) -> bool:
        """Nobody stops such a node before it is drained, so its cordon earns it no plannedGrace."""
        lives = self._ledger.believable_lives(controller, name)
        return name in self._rolled and any(life and not life.holds(keys.DRAINED) for life in lives)

    def _maintenance_stored(self, old: NodeMaintenance | None, new: NodeMaintenance | None, by: Actor) -> None:
        if new and new.rolls:
            self._rolled |= {
                name for name in self._cluster.machines if new.spec.node_name == name or new.place_of(name)
            }

    def _is_down_on_purpose(self, controller: Controller, name: str) -> bool:
        """A node that planned work has stopped, or drills, counts towards no storm."""
        changes = (life.status.power for life in self._ledger.believable_lives(controller, name) if life)
        return any(change and change.active and change.state != "AwaitingAdmin" for change in changes)

    def _may_be_silent(self, name: str) -> bool:
        """A kernel that answers is not silent, whatever has become of its agent."""
        network, lately = self._cluster.network, self._cluster.clock.now - STALE
        cut_off = network.troubled or network.mended > lately or network.slowness or network.mishaps
        return bool(cut_off or not self._cluster.machines[name].up or self._booted.get(name, lately) > lately)

    def _answered_within_the_wait(self, name: str) -> bool:
        """Nothing had touched the network, the machine or its agent, until it stopped a moment ago."""
        cluster, network = self._cluster, self._cluster.network
        untouched = not (network.troubled or network.loss or network.slowness or name in self._booted)
        if not untouched or network.mended > 0 or cluster.machines[name].up:
            return False
        wait = seconds(self._ledger.policy.triggers.machine_silent)
        return cluster.clock.now - cluster.agents[name].last_spoke < wait - _ASKED_WITHIN

    def _died_a_whole_wait_ago(self, other: str, judged: NodeFence) -> bool:
        """If the wait for a silent machine is the longer, a storm that began with it has had time to show."""
        wait, machine = seconds(self._ledger.policy.triggers.machine_silent), self._cluster.machines[other]
        silent = judged.spec.source == "Policy" and "answers nobody" in judged.spec.reason
        dead = not machine.up and self._cluster.clock.now - self._stopped[other] > wait + STALE
        return silent and dead and wait > self._ledger.heartbeat_late

    def _agent_speaks_for(self, other: str, judged: str) -> bool:
        """A node whose agent may have answered lately is well, but only when a silent machine is judged."""
        cluster = self._cluster
        if not cluster.agents or not self._may_be_silent(judged):
            return False
        return cluster.machines[other].up or cluster.clock.now - self._stopped[other] < HELLO_PERIOD + STALE

    def _note_stop(self, machine: Machine) -> None:
        self._stopped[machine.name] = self._cluster.clock.now

    def _note_boot(self, machine: Machine) -> None:
        self._booted[machine.name] = self._cluster.clock.now

    def _judge_lease(self, name: str) -> None:
        lease = self._cluster.api.get(Lease, locks.key_of(name))
        node = self._cluster.api.get(Node, name)
        if (
            lease
            and node
            and node.as_owner() in lease.metadata.owner_references
            and lease.spec.holder_identity != locks.OUR_HOLDER
        ):
            raise Violation(LIMITS, f"{name} is fenced while its lease is held by {lease.spec.holder_identity}")

    def _judge_storm(self, controller: Controller, fence: NodeFence) -> None:
        name = fence.spec.node_name
        cluster, ledger, limits = self._cluster, self._ledger, self._ledger.policy.limits
        told = controller.told(FENCES)
        unhealthy = set() if fence.spec.source in _PLANNED else {name}
        for other in cluster.machines.keys() - {name}:
            nodes = ledger.believable(controller, other, fresh=False)
            requested = any(
                deeds.made <= told and deeds.fence.spec.node_name == other and deeds.fence in cluster.unfinished
                for deeds in ledger.deeds.values()
                if deeds.fence.spec.source not in _PLANNED
            )
            # A request that meets the fence of a drill or a retirement is its duplicate.
            planned = any(each.spec.source in _PLANNED and each.spec.node_name == other for each in cluster.unfinished)
            requested = requested and not planned
            silent = cluster.clock.now - cluster.machines[other].heartbeats[-1] > ledger.heartbeat_late
            if not requested and (self._agent_speaks_for(other, name) or self._is_down_on_purpose(controller, other)):
                continue
            certain = requested or self._died_a_whole_wait_ago(other, fence)
            if all(node and (certain or self._is_bad(node) or (silent and _found_unwell(node))) for node in nodes):
                unhealthy.add(other)
        if limits.topology_key:
            domains = {cluster.machines[each].labels[limits.topology_key] for each in unhealthy}
            storm = len(domains) > limits.max_unhealthy_domains
        else:
            share = str(limits.max_unhealthy)
            storm = len(unhealthy) > (int(share[:-1]) * len(cluster.machines) / 100 if "%" in share else int(share))
        if storm and len(unhealthy) > 1:
            raise Violation(LIMITS, f"{name} is fenced in a storm of {', '.join(sorted(unhealthy))}")

    def _judge_turn(self, controller: Controller, own: NodeFence) -> None:
        ledger, name = self._ledger, own.spec.node_name
        others = [ledger.deeds[each.uid] for each in self._cluster.unfinished if each.spec.node_name != name]
        cutting = [deeds for deeds in others if deeds.cut_unforced]
        taken = sum(not deeds.place_freed for deeds in cutting)
        if taken >= ledger.policy.limits.max_concurrent and not ledger.deeds[own.uid].place_freed:
            raise Violation(LIMITS, f"{name} is fenced though every place of maxConcurrent is taken")
        for fence in (deeds.fence for deeds in cutting if name in self._members):
            other = fence.spec.node_name
            known = all(ledger.believable(controller, other, fresh=False))
            if other in self._members and known and not any(entry.name == "LeftOff" for entry in fence.status.steps):
                raise Violation(LIMITS, f"the control-plane nodes {name} and {other} are fenced at once")
        self._judge_quorum(controller, name)

    def _judge_quorum(self, controller: Controller, name: str) -> None:
        if name not in self._members:
            return
        ledger, now = self._ledger, self._cluster.clock.now
        members, ready = set(), set()
        for other in self._members:
            nodes = ledger.believable(controller, other, fresh=False)
            heard = now - self._cluster.machines[other].heartbeats[-1] < ledger.heartbeat_late + STALE
            heard = heard or self._agent_speaks_for(other, name)
            ending = self._told_to_stop.get(other)
            up = any(node and node.holds(keys.READY) and node.boot_id != ending for node in nodes)
            counts = other != name and heard and up
            members |= {other} if counts or all(nodes) else set()
            ready |= {other} if counts else set()
        labels = {each: self._cluster.machines[each].labels for each in self._members}
        etcd = {each for each in labels if keys.ETCD_LABEL in labels[each]}
        if etcd and not etcd & members:
            return  # Without their Nodes, nothing tells where etcd runs.
        etcd = etcd or set(labels)
        if name in etcd and 2 * len(ready & etcd) <= len(members & etcd):
            raise Violation(LIMITS, f"{name} is fenced while only {len(ready & etcd)} other nodes of etcd are Ready")
        if name in self._cluster.servers.hosts and ready.isdisjoint(self._cluster.servers.hosts):
            raise Violation(LIMITS, f"{name} is fenced while no other API server's node is Ready")

    def _judge_repeats(self, fence: NodeFence) -> None:
        limit, kept = self._ledger.policy.limits.max_fences_per_node, self._cluster.api.all(NodeFence)
        since = self._cluster.clock.now - seconds(limit.within) / 2
        earlier = [deeds for deeds in self._ledger.acted[fence.spec.node_name] if deeds.fence.spec.source != "Drill"]
        recent = sum(deeds.cut is not None and deeds.cut > since and deeds.fence.name in kept for deeds in earlier)
        if recent + 1 >= limit.count and fence.status.action == "Reboot":
            raise Violation(LIMITS, f"{fence.spec.node_name} has reached maxFencesPerNode, and is to be rebooted again")
