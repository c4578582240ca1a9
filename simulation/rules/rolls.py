"""A roll has at most maxUnavailable nodes out, and a drill keeps to its path and tells the truth."""

from collections import defaultdict

from fencing.api import keys
from fencing.api.changes import Scope
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node
from fencing.api.planned_power import WATCHDOG
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.steps import Job, Operate
from simulation.model.api import Actor
from simulation.model.clock import Violation
from simulation.model.cluster import Cluster
from simulation.model.controller import Controller
from simulation.rules.ledger import Ledger

MAX_UNAVAILABLE, DRILL = "maxUnavailable", "a drill"


class Rolls:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster, self._ledger, self._api = cluster, ledger, cluster.api
        # By maintenance: the nodes that it has taken, and the boot of each that its turn is to end.
        self._taken: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._allowed: dict[str, int] = {}  # its limit when it last gave out a place
        cluster.decided.append(self._decided)
        cluster.api.listeners[NodeLifecycle].append(self._life_stored)
        cluster.api.listeners[Node].append(self._node_stored)

    def _decided(self, controller: Controller, job: Job) -> None:
        if isinstance(job.step, steps.UpdateStatus) and isinstance(new := job.step.obj, NodeMaintenance):
            old = self._api.get(NodeMaintenance, new.name)
            if old and old.metadata.resource_version == new.metadata.resource_version and _places(new) - _places(old):
                self._judge_places(controller, old, new)

    def _members(self, roll: NodeMaintenance) -> list[str]:
        spec = roll.spec
        return [spec.node_name] if spec.node_name else list(spec.node_names or self._cluster.machines)

    def _judge_places(self, controller: Controller, old: NodeMaintenance, new: NodeMaintenance) -> None:
        known = {name: self._ledger.believable(controller, name, fresh=False) for name in self._members(new)}
        most = str(new.spec.max_unavailable or 1)
        limit = max(1, int(most[:-1]) * sum(map(any, known.values())) // 100) if "%" in most else int(most)
        down = {name for name, nodes in known.items() if all(node and not node.holds(keys.READY) for node in nodes)}
        if len(out := _places(new) | down) > limit:
            raise Violation(MAX_UNAVAILABLE, f"{new.name} allows {limit}, and has {', '.join(sorted(out))} out")
        places = old.status.roll.places if old.status.roll else ()
        if any(place.state == "Failed" and place.name in known for place in places):
            raise Violation(MAX_UNAVAILABLE, f"{new.name} takes another node after one has failed")
        self._allowed[new.name] = max(limit, len(_places(new)))

    def _life_stored(self, old: NodeLifecycle | None, new: NodeLifecycle | None, by: Actor) -> None:
        """The places are the controller's own count. This one goes by the machines."""
        before, change = old and old.status.power, new and new.status.power
        if not (new and change) or change == before:
            return
        self._cluster.reached[f"planned: {change.then}, {change.state}"] += 1
        roll, taken = self._api.get(NodeMaintenance, change.maintenance), self._taken[change.maintenance]
        if roll and change.active and taken.get(new.name) != change.boot_id and not roll.spec.node_name:
            taken[new.name] = change.boot_id
            out = sorted(taken.keys() & self._members(roll))
            if len(out) > self._allowed.get(roll.name, 0) and new.name in out:
                raise Violation(MAX_UNAVAILABLE, f"{roll.name} takes {new.name}, and {', '.join(out)} are not back")

    def _node_stored(self, old: Node | None, new: Node | None, by: Actor) -> None:
        """Only a running kubelet makes a Node Ready on a new boot."""
        for taken in self._taken.values():
            if new and new.holds(keys.READY) and taken.get(new.name) not in (None, new.boot_id):
                del taken[new.name]


def _places(roll: NodeMaintenance) -> set[str]:
    return {place.name for place in roll.status.roll.places} if roll.status.roll else set()


class Drills:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster, self._ledger, self._api = cluster, ledger, cluster.api
        self._through: dict[str, str] = {}  # what the admin asked for, by maintenance
        self._asked_by: dict[str, str] = {}  # the maintenance, by the name of its NodeFence
        self._revoked: set[str] = set()  # the IDs of the boots
        cluster.api.listeners[Lease].append(self._lease_stored)
        cluster.decided.append(self._decided)
        cluster.api.listeners[NodeMaintenance].append(self._maintenance_stored)
        cluster.api.listeners[NodeLifecycle].append(self._life_stored)

    def _maintenance_stored(self, old: NodeMaintenance | None, new: NodeMaintenance | None, by: Actor) -> None:
        if new and new.spec.then == "Drill":
            self._through[new.name] = new.spec.through

    def _life_stored(self, old: NodeLifecycle | None, new: NodeLifecycle | None, by: Actor) -> None:
        before, change = old and old.status.power, new and new.status.power
        if not (new and change and change.then == "Drill"):
            return
        self._asked_by[change.fence] = change.maintenance
        if change.state == "Booting" and before and before.state == "Drilling":
            deeds = next(each for each in reversed(self._ledger.deeds.values()) if each.fence.name == change.fence)
            boot = self._cluster.machines[new.name].boot
            if deeds.cut is None or (boot and boot.id == change.boot_id and not deeds.deceived):
                raise Violation(DRILL, f"{new.name} passes its drill, and was not stopped by it")
            proof = deeds.fence.status.proof
            if not (proof and proof.devices) and change.boot_id not in self._revoked:
                raise Violation(DRILL, f"the watchdog of {new.name} passes its drill, and its agent was never revoked")

    def _lease_stored(self, old: Lease | None, new: Lease | None, by: Actor) -> None:
        if new and keys.REVOKED_BOOT in new.metadata.annotations:
            self._revoked.add(new.metadata.annotations[keys.REVOKED_BOOT])

    def _decided(self, controller: Controller, job: Job) -> None:
        match step := job.step:
            case Operate(operation="off" | "interrupt") if job.task[0] == "fence":
                deeds = self._ledger.last_acted(step.node)
                if deeds and deeds.fence.spec.source == "Drill":
                    level = self._api.all(FenceDevice)[step.device.name].spec.level
                    self._judge_path(deeds.fence, str(level) if step.operation == "off" else "an NMI")
            case steps.UpdateStatus(NodeFence() as fence) if self._ledger.is_current(fence):
                proof, stored = fence.status.proof, self._ledger.deeds[fence.uid].fence
                by_deadline = proof is not None and proof.kind == "WatchdogDeadline" and not stored.status.proof
                if fence.spec.source != "Drill":
                    if by_deadline:
                        self._judge_watchdog(controller, fence.spec.node_name)
                elif by_deadline:
                    raise Violation(DRILL, f"{fence.name} takes the deadline for proof that the watchdog works")
                elif fence.status.watchdog or fence.status.storage:
                    self._judge_path(fence, "the storage" if fence.status.storage else WATCHDOG)

    def _judge_path(self, fence: NodeFence, path: str) -> None:
        through = self._through[self._asked_by[fence.name]]
        if path != through and (through or not (path == WATCHDOG or path.isdecimal())):
            raise Violation(DRILL, f"{fence.name} was to go through {through!r}, and goes through {path!r}")

    def _judge_watchdog(self, controller: Controller, name: str) -> None:
        """It goes by the drills' own fences, not by the results that are copied from them."""
        node, failed = self._api.get(Node, name), ""
        for fence in (deeds.fence for deeds in self._ledger.acted[name]):
            if fence.spec.source == "Drill" and node and fence.spec.node_uid == node.uid and fence.status.watchdog:
                if fence.status.drill_failure:
                    known = int(fence.metadata.resource_version) <= controller.told(Scope(NodeFence))
                    failed = fence.name if known else failed
                elif fence.status.proof and fence.status.proof.kind == "NewBoot":
                    failed = ""
        if failed:
            raise Violation(DRILL, f"the watchdog of {name} gives proof, and has failed {failed}")
