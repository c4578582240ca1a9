"""Liveness: once the faults stop, every fence and roll ends, every node comes back, and nothing of ours is left behind.

An operator helps, but only where the product says that it waits for one, and the truth agrees.
"""

from collections.abc import Iterator

from fencing.api import keys, locks
from fencing.api.csi_addons import NetworkFence
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node, Pod
from fencing.api.schema import StatusCondition
from simulation.model import pauses, rolls
from simulation.model.admin import Admin
from simulation.model.clock import Violation
from simulation.model.cluster import Cluster
from simulation.model.machine import OUTLETS, Machine
from simulation.model.network import OUTSIDE
from simulation.rules.ledger import Ledger

PATIENCE = 600.0
_ROUND = 3.0
_NOT_AUTOMATIC = ("Storm", "Quorum", "Excluded", "DryRun")
_AS_OFF_AS_IT_GETS = ("Off", "PoweredOff", "AwaitingShutdown", "NotStopped", "StartedAgain")
_PLANNED_TAINTS = (keys.RETIRING_TAINT, keys.DRAINING_TAINT)
_OUR_TAINTS = (keys.TRIAGED_TAINT, keys.REQUIRED_TAINT, keys.COMPLETE_TAINT, keys.OUT_OF_SERVICE)


def _rolled(roll: NodeMaintenance) -> StatusCondition:
    found = (each for each in roll.status.conditions if each.type == keys.ROLLED)
    return next(found, StatusCondition(keys.ROLLED, "False"))


class Recovery:
    def __init__(self, cluster: Cluster, ledger: Ledger) -> None:
        self._cluster, self._ledger, self._api = cluster, ledger, cluster.api
        self._admin = Admin(cluster)
        self._edited: dict[str, float] = {}  # when each node's devices were last edited

    def run(self) -> None:
        cluster = self._cluster
        cluster.trace.note("", "--- the faults have stopped ---")
        end, turns = cluster.clock.now + PATIENCE, self._turns()
        while trouble := next(self._troubles(), ""):
            if self._turns() > turns:
                end, turns = cluster.clock.now + PATIENCE, self._turns()
            if cluster.clock.now > end:
                raise Violation("every fence ends", f"{PATIENCE:g} s after the last fault, {trouble}")
            self._help()
            cluster.clock.run(_ROUND)

    def _turns(self) -> int:
        """How many turns of rolls have ended. Each node of a roll gets the whole patience."""
        return sum(len(each.status.roll.done) for each in self._api.all(NodeMaintenance).values() if each.status.roll)

    def _troubles(self) -> Iterator[str]:
        for name, switch in sorted(self._ledger.left_off):
            yield f"planned work has switched {name} off ({switch}), and not on again"
        for life in self._api.all(NodeLifecycle).values():
            if life.status.power and life.status.power.active:
                yield f"{life.name} is still {life.status.power.state}: {life.status.message}"
        for roll in rolls.under_way(self._cluster):
            yield f"{roll.name} has not finished: {_rolled(roll).message}"
        for fence in self._api.all(NodeFence).values():
            if not fence.finished or fence.metadata.finalizers:
                yield f"{fence.name} is still {fence.status.phase}: {fence.status.message}"
        for name, machine in self._cluster.machines.items():
            node, lease = self._api.get(Node, name), self._api.get(Lease, locks.key_of(name))
            if not (machine.well and machine.boot and node and node.boot_id == machine.boot.id):
                yield f"{name} has not come back"
            elif any(map(node.holds, (keys.TRIAGED, keys.REQUIRED, keys.COMPLETE))) or any(
                map(node.tainted, _OUR_TAINTS)
            ):
                yield f"{name} still carries our marks"
            if node and (node.spec.unschedulable or node.deleting or any(map(node.tainted, _PLANNED_TAINTS))):
                yield f"planned work on {name} has not ended"
            if lease and lease.spec.holder_identity == locks.OUR_HOLDER:
                yield f"we still hold the maintenance lease of {name}"
        for block in self._api.all(NetworkFence).values():
            yield f"NetworkFence {block.name} is still there, {block.spec.fence_state}"
        if self._cluster.storage and self._cluster.storage.blocklist:
            yield f"the storage still blocks {min(self._cluster.storage.blocklist)}"
        for pause in pauses.active(self._cluster):
            yield f"{pause.name} has not disarmed every agent"
        for lease in self._api.all(Lease).values():
            if keys.SUSPENSION in lease.metadata.annotations:
                yield f"{lease.name} still carries a suspension"
        for life in self._api.all(NodeLifecycle).values():
            if life.spec.retire:
                yield f"{life.name} is still retiring: {life.status.message}"
        for pod in self._api.all(Pod).values():
            if keys.POD_FINALIZER in pod.metadata.finalizers:
                yield f"{pod.name} still carries our finalizer"

    def _help(self) -> None:
        cluster = self._cluster
        fences = {name: self._admin.active_fence(name) for name in cluster.machines}
        own_node = any(fence and fence.status.reason == "OwnNode" for fence in fences.values())
        own_node |= any(life.status.reason == "OwnNode" for life in self._api.all(NodeLifecycle).values())
        if not cluster.controllers or (own_node and all(each.place != OUTSIDE for each in cluster.controllers)):
            cluster.start_controller(OUTSIDE)
        in_trouble = cluster.unfinished or not all(each.well for each in cluster.machines.values())
        for pause in pauses.active(cluster):
            if in_trouble or pauses.disarmed(pause):
                pauses.end(cluster, pause.name)
        for roll in rolls.under_way(cluster):
            if self._needs_ending(roll):
                self._admin.advance(roll.name, "Complete")
        for life in list(self._api.all(NodeLifecycle).values()):
            self._help_change(life, cluster.machines[life.name])
        for name, fence in fences.items():
            # A request that waits for a maintenance leaves its node as it would be with none.
            if fence and fence.status.reason != "Maintenance":
                self._help_fence(fence, cluster.machines[name])
            else:
                self._help_node(cluster.machines[name])

    def _needs_ending(self, roll: NodeMaintenance) -> bool:
        """It has failed, or has switched its nodes off as it was asked to, or the control plane can never spare one."""
        lives = [life for life in self._api.all(NodeLifecycle).values() if roll.place_of(life.name)]
        in_the_dark = (
            life.status.reason == "NoDevice" and not self._cluster.machines[life.name].boot for life in lives
        )
        if _rolled(roll).reason == "Failed" or any(in_the_dark):
            return True
        if any(life.status.reason in _AS_OFF_AS_IT_GETS for life in lives):
            return roll.spec.then == "PowerOff"
        blocked = _rolled(roll).reason == "Quorum" or any(life.status.reason == "Quorum" for life in lives)
        return blocked and self._cluster.setup.roles.get("n2") == (keys.ETCD_LABEL,) and self._all_well()

    def _all_well(self) -> bool:
        return all(each.well for each in self._cluster.machines.values())

    def _help_change(self, life: NodeLifecycle, machine: Machine) -> None:
        reason, change = life.status.reason, life.status.power
        if reason == "Unreachable" and not machine.fed:
            # A failed drill sends no On to outlets that read On, and the BMC has gone with them.
            for outlet in OUTLETS:
                machine.switch(outlet, True)
        elif reason in ("AwaitingReboot", "NoDevice") and change and machine.boot and machine.boot.id == change.boot_id:
            machine.reset()
        elif reason in ("AwaitingReboot", "NotBack", "NotReady", "NodeSilent", "Quorum"):
            self._repair(machine)

    def _help_node(self, machine: Machine) -> None:
        node = self._api.get(Node, machine.name)
        triaged = node and node.condition(keys.TRIAGED)
        held = triaged and triaged.holds and triaged.reason in _NOT_AUTOMATIC
        if node is None or held or self._cluster.setup.policy is None:
            self._repair(machine)
        if node is None and machine.well and machine.boot and not machine.boot.may_register:
            machine.start_kubelet()
        # A block outlives a fence whose Node was deleted, and the fence says that only a new boot lifts it.
        blocked = (each.spec.boot_id for each in self._api.all(NodeFence).values() if each.finished and each.blocks)
        if node and machine.boot and machine.boot.id in blocked:
            machine.reset()

    def _help_fence(self, fence: NodeFence, machine: Machine) -> None:
        admin, name, status = self._admin, machine.name, fence.status
        if status.reason in ("LeftOff", "AwaitingAdmin") and not fence.spec.rejoin:
            admin.amend(name, rejoin=True)
        elif status.reason == "Unreachable" and status.phase == "Released" and self._lost_supply(fence, machine):
            for outlet in OUTLETS:
                machine.switch(outlet, True)
            self._repair(machine)
        elif status.reason == "AwaitingBoot" or (status.phase == "Released" and not machine.fed):
            self._repair(machine)
        elif status.reason in ("Storm", "Quorum"):
            admin.amend(name, force=True)
        elif status.reason == "AwaitingPods" and keys.POD_FINALIZER in status.message:
            self._repair(machine)
        elif status.reason == "AwaitingPods" and status.release == "None":
            for pod in list(self._api.all(Pod).values()):
                if pod.spec.node_name == name and not pod.spec.tolerations:
                    self._api.delete(pod, "another tool", force=True)
        elif status.reason == "AwaitingUnblock":
            return
        elif status.reason == "Distrusted":
            self._edit_devices(name)
        elif (
            status.all_levels_failed and status.phase == "Fencing" and not self._can_be_proven(machine, status.message)
        ):
            machine.lose_power()
            admin.confirm(name)

    def _edit_devices(self, name: str) -> None:
        """An edit voids the reading that is under way, so a slow device is given time to answer."""
        cluster = self._cluster
        if cluster.clock.now > self._edited.get(name, -PATIENCE) + 3 * cluster.setup.device_timeout:
            self._edited[name] = cluster.clock.now
            for device in cluster.devices_of(name):
                self._admin.edit_device(device.name)

    def _lost_supply(self, fence: NodeFence, machine: Machine) -> bool:
        """Its outlets are off, and not by this fence: another node's devices may have had their address."""
        outlets = {device.name for device in self._cluster.devices_of(machine.name) if device.switch in OUTLETS}
        return not machine.fed and outlets.isdisjoint(command.device for command in fence.status.commands)

    def _can_be_proven(self, machine: Machine, said: str) -> bool:
        answers = any(device.answers for device in self._cluster.devices_of(machine.name))
        return answers and not any(words in said for words in ("has not read On while", "until it has read On"))

    def _repair(self, machine: Machine) -> None:
        """Never a machine that we switched off and owe an On."""
        boot = machine.boot
        owed = machine.name in self._ledger.owed_on or any(name == machine.name for name, _ in self._ledger.left_off)
        if boot is None and not owed:
            machine.switch_on()
        elif boot and (boot.hung or (boot.up and not machine.well)):
            machine.reset()
