"""The commands of a planned reboot or power-off: what must be true when one is decided, and the On that is owed."""

from fencing.api import keys
from fencing.api.durations import seconds
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Node, Pod
from fencing.api.planned_power import PowerChange
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.steps import Job, Operate
from fencing_drivers import Power
from simulation.model.clock import Violation
from simulation.model.cluster import Cluster
from simulation.model.controller import CLOCKS_DIFFER, Controller
from simulation.model.machine import Machine
from simulation.model.power import Device, Order
from simulation.rules.ledger import Ledger, is_planned
from simulation.rules.planned import PLANNED
from simulation.rules.power import ORDER, OWN_NODE, RIGHT_MACHINE, WRITE_AHEAD
from simulation.rules.proof import INCARNATION

_STORED_AS = {"shutdown": "Asking", "off": "Cutting", "on": "SwitchingOn"}


class PlannedPower:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster, self._ledger, self._api = cluster, ledger, cluster.api
        self._began: dict[tuple[str, str], float] = {}  # when a change was first decided on, by maintenance and boot
        self._awaited: dict[Order, float] = {}  # until when we must expect each shutdown or Off to act
        cluster.decided.append(self._decided)
        cluster.commanded.append(self._commanded)
        cluster.obeyed.append(self._obeyed)
        cluster.switched_on.append(self._switched_on)
        cluster.was_read.append(self._read)

    def _decided(self, controller: Controller, job: Job) -> None:
        match step := job.step:
            case Operate(operation="shutdown") if not is_planned(job):
                raise Violation(ORDER, f"a fence sends {step.node} a graceful shutdown")
            case Operate(operation="on") if is_planned(job):
                self._stored(controller, step)
            case Operate(operation="shutdown" | "off") if is_planned(job):
                self._judge_stop(controller, step, self._stored(controller, step))
            case steps.UpdateStatus(NodeLifecycle() as life) if life.status.power:
                change = life.status.power
                self._began.setdefault((change.maintenance_uid, change.boot_id), self._cluster.clock.now)
            case steps.UpdateStatus(NodeFence() as fence) if fence.spec.source == "Drill":
                if self._ledger.is_first_cut(fence):
                    self._judge_drained(controller, fence.spec.node_name, "is drilled")

    def _stored(self, controller: Controller, step: Operate) -> PowerChange:
        for life in self._ledger.believable_lives(controller, step.node):
            change = life and life.status.power
            if change and change.state == _STORED_AS[step.operation] and step.device.name in change.devices:
                return change
        raise Violation(WRITE_AHEAD, f"{step.device.name} is sent {step.operation!r} before that is stored")

    def _judge_stop(self, controller: Controller, step: Operate, change: PowerChange) -> None:
        name, device, ledger = step.node, step.device.name, self._ledger
        if change.then not in ("Reboot", "PowerOff"):
            raise Violation(PLANNED, f"{name} is stopped, though its maintenance has then: {change.then}")
        nodes = ledger.believable(controller, name, fresh=True)
        if step.boot_id != change.boot_id or not any(node and node.boot_id == change.boot_id for node in nodes):
            raise Violation(INCARNATION, f"{name} is stopped, and is on another boot than {change.boot_id}")
        if name == controller.place:
            raise Violation(OWN_NODE, f"the leader stops {name}, where it runs")
        if other := ledger.known_to_share(controller, device):
            raise Violation(RIGHT_MACHINE, f"{device} is to stop {name}, and {other} has the same address")
        if device not in ledger.read_live:
            raise Violation(RIGHT_MACHINE, f"{device} is to stop {name}, and has never read On")
        due = self._began[change.maintenance_uid, change.boot_id] + seconds(change.shutdown_timeout)
        if step.operation == "off" and self._cluster.clock.now < due - CLOCKS_DIFFER:
            raise Violation(PLANNED, f"the power of {name} is cut before its shutdownTimeout has passed")
        self._judge_drained(controller, name, "is stopped")

    def _judge_drained(self, controller: Controller, name: str, deed: str) -> None:
        if not any(life and life.holds(keys.DRAINED) for life in self._ledger.believable_lives(controller, name)):
            raise Violation(PLANNED, f"{name} {deed} before it is stored as drained")
        boot, deeds = self._cluster.machines[name].boot, self._ledger.last_acted(name)
        for pod in self._api.all(Pod).values() if boot and not (deeds and deeds.deceived) else ():
            if boot and pod.uid in boot.pods and not self._ledger.drained.may_stay(controller, pod):
                raise Violation(PLANNED, f"{name} {deed} while {pod.name} runs on it")

    def _commanded(self, controller: Controller, job: Job, device: Device, order: Order) -> None:
        step = job.step
        if order.on or order.after_a_pause or not (is_planned(job) and isinstance(step, Operate)):
            return
        nodes = self._ledger.believable(controller, step.node, fresh=False)
        if not any(node and node.boot_id == step.boot_id for node in nodes):
            raise Violation(INCARNATION, f"{device.name} is to stop {step.node} after another boot was seen")
        life = self._api.get(NodeLifecycle, step.node)
        if life and life.status.power and device.machine.name == step.node:
            self._cluster.reached["planned: " + ("shutdown" if order.graceful else "hard Off")] += 1
            patience = seconds(life.status.power.shutdown_timeout) - CLOCKS_DIFFER if order.graceful else order.timeout
            self._awaited[order] = order.sent + patience

    def _obeyed(self, device: Device, order: Order) -> None:
        """A machine that stops late, or whose Node is gone, is in one of the windows in docs/simulation.md."""
        node, life = self._api.get(Node, device.owner.name), self._api.get(NodeLifecycle, device.owner.name)
        if self._cluster.clock.now <= self._awaited.pop(order, -1.0) and node and life:
            self._ledger.left_off.add((device.owner.name, device.switch))

    def _switched_on(self, machine: Machine, switch: str) -> None:
        self._ledger.left_off.discard((machine.name, switch))

    def _read(self, job: Job, device: Device, power: Power) -> None:
        """No On is sent to a device that reads On, so one that lies about it has to be switched on by hand."""
        if power is Power.ON and isinstance(job.step, Operate) and job.step.operation == "on":
            self._ledger.left_off.discard((device.owner.name, device.switch))
