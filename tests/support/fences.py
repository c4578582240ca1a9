"""Asking for fences and following them through the API, for tests that run a real controller."""

import contextlib
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from fencing.api import keys
from fencing.api.device import FenceDevice
from fencing.api.fence import FenceSpec, NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Lease, Meta, Node, Pod
from fencing.kube.client import STRATEGIC
from fencing.kube.errors import ApiError
from tests.support.wait import wait_for

CONDITIONS = (keys.TRIAGED, keys.REQUIRED, keys.COMPLETE)


def ask(lab, node, **spec):
    """Create a NodeFence, as an admin would. The keywords are those of FenceSpec."""
    return lab.client.create(NodeFence(Meta(generate_name=f"{node}-"), FenceSpec(node, **spec)))


def fences_of(lab, node):
    """Oldest first."""
    found = [fence for fence in lab.client.list(NodeFence) if fence.spec.node_name == node]
    return sorted(found, key=lambda fence: (fence.metadata.creation_timestamp, int(fence.metadata.resource_version)))


def wait_fence(lab, node, wanted, what, timeout=90):
    """The first of the node's fences for which `wanted(fence)` is true, once there is one."""

    def failure():
        found = [f"{each.status.phase}, {each.status.reason}: {each.status.message}" for each in fences_of(lab, node)]
        return f"a fence of {node} {what}. It has {found}"

    return wait_for(lambda: next(filter(wanted, fences_of(lab, node)), None), failure, timeout)


def wait_phase(lab, node, phase, timeout=90):
    return wait_fence(lab, node, lambda fence: fence.status.phase == phase, f"to be {phase}", timeout)


def wait_reason(lab, node, reason, timeout=90):
    return wait_fence(lab, node, lambda fence: fence.status.reason == reason, f"to say {reason}", timeout)


def steps(fence):
    return [entry.name for entry in fence.status.steps]


def condition(lab, node, name):
    """The Node's condition if it holds, or else None."""
    found = lab.client.get(Node, node).condition(name)
    return found if found and found.holds else None


def wait_triaged(lab, node, reason):
    def triaged():
        found = condition(lab, node, keys.TRIAGED)
        return found if found and found.reason == reason else None

    return wait_for(triaged, lambda: f"{node} to be triaged for {reason}, not {condition(lab, node, keys.TRIAGED)}", 90)


def set_condition(lab, node, name, status="True", **fields):
    patch = {"status": {"conditions": [{"type": name, "status": status, **fields}]}}
    lab.client.patch(Node, node, patch, "status", STRATEGIC)


def taints(lab, node):
    """Each as KEY:EFFECT."""
    return {f"{taint.key}:{taint.effect}" for taint in lab.client.get(Node, node).spec.taints}


def unmarked(lab, node):
    """Whether the Node has no taint at all, and none of our conditions holds."""
    found = lab.client.get(Node, node)
    return not found.spec.taints and not any(map(found.holds, CONDITIONS))


def pods_on(lab, node):
    return sorted(pod.name for pod in lab.client.list(Pod, fields=f"spec.nodeName={node}"))


def wait_checked(lab, *nodes):
    """Wait until the controller has read each node's BMC as On, which makes a later Off worth acting on."""
    for node in nodes:
        wait_for(lambda name=f"{node}-bmc": lab.client.get(FenceDevice, name).status.seen_on, f"a check of {node}-bmc")


def wait_storage_addresses(lab, *nodes):
    def recorded():
        return {life.name for life in lab.client.list(NodeLifecycle) if life.status.storage_clients}

    wait_for(lambda: recorded().issuperset(nodes), "the controller to record the nodes' storage addresses")


def wait_heartbeat(lab, node):
    """Until the node's kubelet has renewed its Lease once more."""

    def renewed():
        return lab.client.get(Lease, f"{keys.KUBELET_LEASES}/{node}").spec.renew_time

    last = renewed()
    wait_for(lambda: renewed() != last, f"a heartbeat of {node}")


def metric(controller, name, **labels):
    """The sum of the samples that have this name and these labels."""
    samples = [each for family in text_string_to_metric_families(controller.metrics()) for each in family.samples]
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


class Switched(NamedTuple):
    """What the API held as a machine's power changed, before its BMC could read Off or its kubelet start."""

    on: bool
    node: Node | None
    fence: NodeFence | None
    pods: list[str]


def observe(lab, node, on):
    fence = next((each for each in fences_of(lab, node) if not each.finished), None)
    return Switched(on, lab.client.get(Node, node), fence, pods_on(lab, node))


def record_switching(lab, machine):
    """A list that gains a `Switched` at each change of the machine's power."""
    record = []

    def note(on):
        # A callback that raises would keep the machine on.
        with contextlib.suppress(ApiError):
            record.append(observe(lab, machine.name, on))

    machine.before_power_change = note
    return record


def assert_off_release_on(record, pod):
    """Off, release, On: in that order, each once, and each stored before it was taken."""
    assert [each.on for each in record] == [False, True]
    off, on = record
    assert "OffSent" in [command.state for command in off.fence.status.commands]
    assert pod in off.pods and off.fence.status.proof is None
    assert not off.node.holds(keys.COMPLETE) and not off.node.tainted(keys.OUT_OF_SERVICE)
    assert "PoweringOn" in steps(on.fence)
    assert pod not in on.pods and on.fence.status.phase == "Released"


def not_ready_for(wait, **triggers):
    """A policy's `triggers`, which fence a node once it has not been Ready for `wait`."""
    return {"conditions": [{"type": "Ready", "status": each, "for": wait} for each in ("False", "Unknown")], **triggers}


def untouched(lab, *machines):
    """Whether none of them has a fence, or has had a power command."""
    fenced = {fence.spec.node_name for fence in lab.client.list(NodeFence)}
    return not any(machine.name in fenced or machine.bmc.power_commands for machine in machines)
