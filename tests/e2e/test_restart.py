"""A controller that is killed at any step finishes the fence after a restart.

One kill serves for every step. Many nodes are fenced at once, and a webhook stops each fence after a different number
of writes, so that each is left as a controller that died at that point would leave it.
"""

import collections
import math
import threading

from fencing.api import keys
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from tests.support.fences import (
    assert_off_release_on,
    fences_of,
    record_switching,
    set_condition,
    unmarked,
    wait_phase,
)
from tests.support.wait import wait_for
from tests.support.webhook import controller_writes

DEVICE_TIMEOUT = 5


class Rations:
    """Lets through so many writes for each node's fence, and no more."""

    def __init__(self):
        self.allowed = {}
        self.written = collections.defaultdict(list)
        self.stopped = set()
        self.on_write = lambda node, step: None
        self._lock = threading.Lock()

    def __call__(self, request):
        body, kind = request.get("object") or request["oldObject"], request["kind"]["kind"]
        lock = kind == "Lease" and request["namespace"] == keys.MAINTENANCE_LEASES and request["operation"] == "UPDATE"
        if not (lock or kind in ("Node", "NodeFence", "Pod")):
            return True
        node = body["spec"].get("nodeName") or body["metadata"]["name"]
        with self._lock:
            if len(self.written[node]) >= self.allowed.get(node, math.inf):
                self.stopped.add(node)
                return False
            self.written[node].append(
                body["status"].get("reason") if kind == "NodeFence" and "status" in body else kind
            )
            self.on_write(node, self.written[node][-1])
        return True


def add_machine(lab, name):
    machine = lab.add_machine(name, heartbeat=2)
    lab.add_pod(f"{name}-app", name)
    lab.client.patch(FenceDevice, f"{name}-bmc", {"spec": {"timeout": f"{DEVICE_TIMEOUT}s"}})
    return machine


def switched_once(bmc):
    """One Off and one On. A busy lab may take the device's whole time-out to stop a machine, which earns more Offs."""
    first_off = next(command.time for command in bmc.commands if command.action == "off")
    overdue = bmc.power_changes[0][0] - first_off > DEVICE_TIMEOUT - 1
    *offs, last = bmc.power_commands
    return last == "on" and (set(offs) == {"off"} if overdue else offs == ["off"])


def test_a_controller_killed_at_any_step_finishes_every_fence_after_a_restart(lab):
    rations, first = Rations(), lab.start_controller(wait=False)
    lab.add_policy(limits={"maxUnhealthy": "100%", "maxConcurrent": 100})
    with controller_writes(lab.plane, rations):
        add_machine(lab, "pilot")
        set_condition(lab, "pilot", keys.REQUIRED)
        wait_phase(lab, "pilot", "Recovered")
        rations.allowed = {f"after-{count}": count for count in range(len(rations.written["pilot"]))}
        # These two die between storing a power command and sending it.
        unsent = {"off-unsent": "PoweringOff", "on-unsent": "PoweringOn"}
        machines = {name: add_machine(lab, name) for name in [*rations.allowed, *unsent]}
        records = {name: record_switching(lab, machine) for name, machine in machines.items()}

        def swallow_the_command(node, step):
            if node in unsent and step == unsent[node]:
                machines[node].bmc.set_faults(silent=True)
                rations.allowed[node] = 0

        rations.on_write = swallow_the_command
        for name in machines:
            set_condition(lab, name, keys.REQUIRED)

        def finished():
            return {fence.spec.node_name for fence in lab.client.list(NodeFence) if fence.finished}

        wait_for(lambda: rations.stopped | finished() >= machines.keys(), "every fence to reach its step", 120)
        first.kill()
        phases = {fence.status.phase for fence in lab.client.list(NodeFence)}
        assert phases == {"Pending", "Fencing", "Fenced", "Released", "Recovered"}
        assert machines["off-unsent"].bmc.on and not machines["on-unsent"].bmc.on

    for name in unsent:
        machines[name].bmc.clear_faults()
    lab.start_controller()

    for name in machines:
        wait_phase(lab, name, "Recovered")
        assert_off_release_on(records[name], f"{name}-app")
        assert unmarked(lab, name) and len(fences_of(lab, name)) == 1
        assert name in unsent or switched_once(machines[name].bmc), machines[name].bmc.power_commands
