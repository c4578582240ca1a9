"""Labs whose machines run real agents, and a check that nothing is released while the fenced boot still runs."""

import contextlib

from fencing.api import agent_lease, keys
from fencing.api.agent_lease import AgentLease
from fencing.api.changes import Gone, Scope, Seen
from fencing.api.objects import Lease, Node, Pod
from fencing.kube.watch import Watch
from fencing_simulator.lab.install import NAMESPACE
from tests.support.wait import wait_for

ISOLATION, TIMEOUT = 5, 3
RESET_WITHIN = ISOLATION + TIMEOUT + 1
"""An agent with no proof is reset within this many seconds, so one that outlasts them had proof."""


def times(**changes):
    """A policy's `selfFence`: short, yet with room for a busy machine."""
    return {"isolationTimeout": f"{ISOLATION}s", "watchdogTimeout": f"{TIMEOUT}s", **changes}


def own_policy(lab, node, **spec):
    lab.add_policy(node, priority=1, nodeSelector={"matchLabels": {"kubernetes.io/hostname": node}}, **spec)


def lease_of(lab, node):
    return lab.client.get(Lease, f"{NAMESPACE}/{agent_lease.lease_name(node)}")


def agent_of(lab, node):
    lease = lease_of(lab, node)
    return lease and AgentLease.parse(lease)


def start(lab, names, **options):
    """A controller, and machines whose agents are armed. They have no BMC unless `device` names one."""
    machines = [lab.add_machine(name, agent=True, **{"device": None, **options}) for name in names]
    lab.start_controller()
    wait_armed(lab)
    wait_for(lambda: all(machine.probed for machine in machines), "the controller to reach each kubelet's port")
    return machines


def wait_armed(lab, machines=None):
    """Until each of the machines, or all, is armed on its present boot, in one group with all the others."""
    machines = machines or list(lab.machines.values())

    def unsettled():
        for machine in machines:
            agent = agent_of(lab, machine.name)
            given = agent and agent.assignment
            if not (given and agent.armed and machine.watchdog_armed and agent.boot_id == machine.boot_id):
                return agent or machine.name
            if agent.revoked_boot or agent.witnesses != given.witnesses or len(given.members) != len(machines) - 1:
                return agent
        return None

    wait_for(lambda: not unsettled(), lambda: f"every agent to arm, but for {unsettled()}", 120)


def resets(lab):
    return {name: machine.watchdog_resets for name, machine in lab.machines.items() if machine.watchdog_resets}


@contextlib.contextmanager
def no_early_release(lab, *machines):
    """Gives each machine the pod NAME-app, and fails if that or its Node is released while its present boot runs.

    The pod has no grace period, so an eviction alone would take it out of the API.
    """
    boots = {machine.name: machine.boot_id for machine in machines}
    signs = []

    def note(change):
        match change:
            case Gone(obj=Pod() as pod):
                name = pod.spec.node_name
            case Seen(obj=Node() as node) if node.holds(keys.COMPLETE) or node.tainted(keys.OUT_OF_SERVICE):
                name = node.name
            case _:
                return
        if name in boots:
            machine = lab.machines[name]
            signs.append((name, machine.running and machine.boot_id == boots[name]))

    with contextlib.ExitStack() as watches:
        for kind in (Node, Pod):
            watches.callback(Watch(lab.client, Scope(kind), note).stop)
        for name in boots:
            lab.add_pod(f"{name}-app", name, terminationGracePeriodSeconds=0)
        lab.plane.start_workload_controllers(node_monitor_grace=600)
        yield
        wait_for(lambda: {name for name, _ in signs} == boots.keys(), "a sign of each release")
    assert not any(early for _, early in signs), f"released while it ran: {signs}"
