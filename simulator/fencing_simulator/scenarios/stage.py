"""What the scenarios share: the cluster that they start from, and the steps of a fence that they all expect."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from fencing.api import keys
from fencing.api.agent_lease import AgentLease, lease_name
from fencing.api.device import FenceDevice
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Lease
from fencing_simulator.lab import Lab, Machine
from fencing_simulator.lab.install import NAMESPACE
from fencing_simulator.scenarios.timeline import PATIENCE, StepFailed, Timeline

VICTIM = "worker-1"
NODE, POD = f"Node {VICTIM}", "Pod db-0"


@contextlib.contextmanager
def stage(
    lab: Lab, policy: dict[str, Any] | None, nodes: int = 3, agents: bool = False, **machine: Any
) -> Iterator[Timeline]:
    """A healthy cluster with db-0 on worker-1, and its timeline. A scenario that ends with two writers has failed."""
    lab.plane.start_workload_controllers()
    controller = lab.start_controller(wait=False)
    if policy is not None:
        lab.add_policy(**policy)
    for name in [*lab.plane.members, *(f"worker-{number + 1}" for number in range(nodes))]:
        lab.add_machine(name, agent=agents, boot_time=1.0, **machine)
    lab.add_stateful_set("db", prefer=VICTIM)
    controller.wait_until(controller.ready)
    deadline = time.monotonic() + PATIENCE
    while unready := _unready(lab, agents, storage="storageFence" in (policy or {})):
        if time.monotonic() > deadline:
            raise StepFailed(f"after {PATIENCE:g} s, {unready}")
        time.sleep(0.1)
    require(lab.truth.running("db-0") == [VICTIM], f"db-0 did not start on {VICTIM}")
    print(
        f"{len(lab.machines)} nodes are Ready. The StatefulSet pod db-0 runs on {VICTIM}, with its volume attached.\n"
    )
    with contextlib.closing(Timeline(lab.client)) as timeline:
        yield timeline
    require(not lab.truth.two_writers(), "; ".join(lab.truth.two_writers()))


def _unready(lab: Lab, agents: bool, storage: bool) -> str:
    for life in lab.client.list(NodeLifecycle) if storage else ():
        if not life.status.storage_clients:
            return f"the controller has not recorded the storage address of {life.name}"
    for device in lab.client.list(FenceDevice):
        if device.status.power != "On":
            return f"the controller has not read {device.name}"
    for name, machine in lab.machines.items() if agents else ():
        lease = lab.client.get(Lease, f"{NAMESPACE}/{lease_name(name)}")
        if not (lease and machine.watchdog_armed and len(AgentLease.parse(lease).witnesses) == len(lab.machines) - 1):
            return f"the agent of {name} has not armed its watchdog"
        if not machine.probed:
            return f"the controller has not reached the kubelet's port of {name}"
    return ""


def require(holds: object, failure: str) -> None:
    if not holds:
        raise StepFailed(failure)


def admin_runs(lab: Lab, timeline: Timeline, *args: str) -> None:
    timeline.say("admin", f"runs: fencing {' '.join(args)}")
    done = lab.fencing(*args)
    require(done.returncode == 0, f"fencing {args[0]} failed: {done.stderr.strip()}")


def expect_move(lab: Lab, timeline: Timeline) -> str:
    """Wait until db-0 runs on another node, and name that node."""
    timeline.until(lambda: {*lab.truth.running("db-0")} - {VICTIM}, "db-0 to run on another node")
    (node,) = {*lab.truth.running("db-0")} - {VICTIM}
    timeline.expect(POD, f"Running on {node}")
    return node


def expect_release(lab: Lab, timeline: Timeline) -> str:
    """Wait for the fence, the release and the pod's move, and sum them up."""
    timeline.expect(NODE, f"{keys.REQUIRED}=True")
    proof = timeline.expect(NODE, f"{keys.COMPLETE}=True")
    released = timeline.expect(f"NodeFence {VICTIM}", "Released")
    node = expect_move(lab, timeline)
    moved = timeline.expect(POD, f"Running on {node}")
    require(proof.version < moved.version, f"db-0 moved before {keys.COMPLETE}")
    return f"{VICTIM} was released after {released.seconds:.1f} s, and db-0 ran on {node} after {moved.seconds:.1f} s."


def expect_rejoin(timeline: Timeline, machine: Machine, commands: list[str]) -> None:
    timeline.expect(NODE, "new boot ID")
    timeline.expect(NODE, f"{keys.COMPLETE}=False")
    timeline.expect(NODE, f"untainted {keys.OUT_OF_SERVICE}")
    timeline.expect(f"NodeFence {VICTIM}", "Recovered")
    sent = machine.bmc.power_commands
    require(sent == commands, f"the BMC of {VICTIM} received {sent}, not {commands}")
