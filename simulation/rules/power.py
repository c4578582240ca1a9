"""Safety rules 2, 3, 5 and 8, as far as they order the power commands."""

from collections import defaultdict
from collections.abc import Sequence

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Pod
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.steps import Job, Operate
from fencing_drivers import Power
from simulation.model.admin import FOREIGN_FINALIZER
from simulation.model.clock import Violation
from simulation.model.cluster import Cluster
from simulation.model.controller import Controller
from simulation.model.machine import Machine
from simulation.model.power import Device, Order
from simulation.rules.ledger import Deeds, Ledger, is_planned

ORDER, WRITE_AHEAD, RIGHT_MACHINE, OWN_NODE = "2 off, release, on", "3 write ahead", "5 right machine", "8 own node"


class PowerOrder:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster, self._ledger = cluster, ledger
        self._unsettled: defaultdict[str, list[float]] = defaultdict(list)  # until when each Off may land, by device
        cluster.decided.append(self._decided)
        cluster.commanded.append(self._commanded)
        cluster.was_read.append(self._read)
        cluster.booted.append(self._booted)

    def _decided(self, controller: Controller, job: Job) -> None:
        step = job.step
        if is_planned(job):
            self._judge_planned(step)
        elif isinstance(step, Operate) and step.operation in ("off", "on"):
            deeds, state = self._ledger.last_acted(step.node), "OffSent" if step.operation == "off" else "OnSent"
            if deeds is None or (step.device.name, state) not in deeds.stored_by:
                raise Violation(WRITE_AHEAD, f"{step.device.name} is switched {step.operation} before that is stored")
            if step.operation == "on":
                self._judge_on(controller, deeds, step)
            elif step.node == controller.place:
                raise Violation(OWN_NODE, f"the leader switches off {step.node}, where it runs")
            elif other := self._ledger.known_to_share(controller, step.device.name):
                raise Violation(RIGHT_MACHINE, f"{step.device.name} is sent an Off, and {other} has the same address")
        elif isinstance(step, steps.UpdateStatus) and isinstance(fence := step.obj, NodeFence):
            stored = self._ledger.deeds[fence.uid].fence
            if not self._ledger.is_current(fence):
                return
            if fence.status.ending and not stored.status.ending and stored.status.commands:
                self._judge_settled(stored, "ends")
            if fence.status.watchdog and not stored.status.watchdog and fence.spec.node_name == controller.place:
                raise Violation(OWN_NODE, f"the leader revokes {controller.place}, where it runs")

    def _judge_planned(self, step: object) -> None:
        """Only that its Offs have settled. `planned_power` has the rest."""
        if isinstance(step, Operate) and step.operation == "on":
            self._judge_devices([step.device.name], "planned work switches the machine on")
        elif isinstance(step, steps.UpdateStatus) and isinstance(life := step.obj, NodeLifecycle):
            stored, after = self._cluster.api.get(NodeLifecycle, life.name), life.status.power
            current = stored and stored.metadata.resource_version == life.metadata.resource_version
            before = stored.status.power if stored and current else None
            if before and before.owes_an_on and not (after and after.owes_an_on):
                self._judge_devices(before.devices, f"planned work lets {life.name} go")

    def _judge_on(self, controller: Controller, deeds: Deeds, step: Operate) -> None:
        cluster, fence, device = self._cluster, deeds.fence, step.device.name
        cut_by = deeds.stored_by.get((device, "OffSent"))
        if not fence.spec.rejoin:
            if cut_by is None or device not in self._ledger.read_live:
                raise Violation(ORDER, f"{device} was found off, and is switched on")
            if fence.status.action != "Reboot" or fence.spec.action == "PowerOff":
                raise Violation(ORDER, f"{device} is switched on under the action PowerOff")
        if cut_by not in (None, controller.term) and cluster.clock.now < controller.elected + step.timeout:
            raise Violation(WRITE_AHEAD, f"a new leader switches {device} on before one time-out has passed")
        self._judge_settled(fence, "switches the machine on")
        node = self._ledger.versions[step.node][-1].node
        # A failed drill, and a fence whose Node or boot has gone before its release, owe the On and release nothing.
        gives_up = fence.status.drill_failure and not fence.status.proof
        if node and not gives_up and (node.uid, node.boot_id) == (fence.spec.node_uid, fence.spec.boot_id):
            for pod in cluster.api.all(Pod).values():
                ended = pod.deleting and pod.stopped and pod.metadata.finalizers == (FOREIGN_FINALIZER,)
                if pod.spec.node_name == step.node and not (pod.spec.tolerations or ended):
                    raise Violation(ORDER, f"{device} is switched on while {pod.name} is still in the API")
            taint = keys.COMPLETE_TAINT if fence.status.release == "None" else keys.OUT_OF_SERVICE
            if not any(
                each and each.tainted(taint) for each in self._ledger.believable(controller, step.node, fresh=False)
            ):
                raise Violation(WRITE_AHEAD, f"{device} is switched on before the Node's taint is stored")

    def _judge_settled(self, fence: NodeFence, deed: str) -> None:
        self._judge_devices([command.device for command in fence.status.commands], f"the fence {deed}")

    def _judge_devices(self, devices: Sequence[str], deed: str) -> None:
        for device in devices:
            if self._cluster.clock.now < max(self._unsettled[device], default=0.0):
                raise Violation(ORDER, f"{deed} while an Off sent to {device} may still take effect")

    def _commanded(self, controller: Controller, job: Job, device: Device, order: Order) -> None:
        cluster, name = self._cluster, device.owner.name
        cluster.reached[f"sent {'On' if order.on else 'Off'}"] += not order.graceful
        assert isinstance(job.step, Operate)
        if device.machine.name != job.step.node and device.tells_uuid:
            raise Violation(RIGHT_MACHINE, f"{device.name} gets a command, and names the UUID of {device.machine.name}")
        if order.after_a_pause:
            cluster.reached["a command was sent after a pause"] += 1
        elif order.on:
            self._ledger.owed_on.discard(name)
        elif not order.graceful:
            offs = self._unsettled[device.name]
            offs[:] = [*(until for until in offs if until > order.sent), order.sent + order.timeout]
            cluster.reached["several Offs in flight"] += len(offs) > 1
            deeds = None if is_planned(job) else self._ledger.last_acted(name)
            if deeds and deeds.fence.status.action == "Reboot" and not device.fault and device.machine is device.owner:
                self._ledger.owed_on.add(name)

    def _read(self, job: Job, device: Device, power: Power) -> None:
        if power is Power.OFF and len(self._unsettled[device.name]) == 1:
            self._unsettled[device.name].clear()
        elif power is Power.ON and isinstance(job.step, Operate) and job.step.operation == "on":
            self._ledger.owed_on.discard(device.owner.name)

    def _booted(self, machine: Machine) -> None:
        self._ledger.owed_on.discard(machine.name)
