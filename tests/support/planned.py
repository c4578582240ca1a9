"""Declaring planned work and following it through the API, for tests that run a real controller."""

import time

from fencing.api import keys, locks
from fencing.api.drain import PodDisruptionBudget
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node, Pod
from fencing.kube.client import APPLY, STRATEGIC, path_of
from fencing.kube.errors import ApiError
from fencing_simulator.lab import manifests
from tests.support.wait import wait_for

HELD = "example.com/held"


def declare(lab, name, stage="Drain", **spec):
    """Create or change a NodeMaintenance. By default it is for the node of the same name."""
    nodes = {} if "nodeSelector" in spec else {"nodeName": name}
    lab.plane.apply(manifests.resource("NodeMaintenance", name, {"stage": stage, **nodes, **spec}))


def move(lab, name, stage):
    lab.client.patch(NodeMaintenance, name, {"spec": {"stage": stage}})


def wait_maintenance(lab, name, reason):
    """The NodeMaintenance, once its condition Drained has this reason."""

    def said():
        found = lab.client.get(NodeMaintenance, name)
        current = found.status.observed_generation == found.metadata.generation
        return found, next((each for each in found.status.conditions if current and each.type == keys.DRAINED), None)

    def reached():
        found, drained = said()
        return found if drained and drained.reason == reason else None

    return wait_for(reached, lambda: f"NodeMaintenance {name} to say {reason}, not {said()[1]}")


def lifecycle(lab, node):
    return wait_for(lambda: lab.client.get(NodeLifecycle, node), f"the NodeLifecycle of {node}")


def wait_lifecycle(lab, node, **status):
    """The NodeLifecycle, once these fields of its status have these values."""

    def reached():
        found = lifecycle(lab, node)
        return found if all(getattr(found.status, name) == value for name, value in status.items()) else None

    return wait_for(reached, lambda: f"{node} to have {status}, not {lifecycle(lab, node).status}", 90)


def retire(lab, node, value=True):
    lifecycle(lab, node)
    lab.client.patch(NodeLifecycle, node, {"spec": {"retire": value}})


def set_hook(lab, node, owner, point=None, name=None):
    """Apply the owner's one hook, as a controller would. Without a `point` the hook is removed."""
    lifecycle(lab, node)
    spec = {"lifecycleHooks": {point: [{"name": name, "owner": owner}]}} if point else {}
    body = manifests.resource("NodeLifecycle", node, spec)
    lab.client.request("PATCH", path_of(NodeLifecycle, node), body, content_type=APPLY, query={"fieldManager": owner})


def wait_gone(lab, node):
    wait_for(lambda: not lab.client.get(Node, node), lambda: f"{node} to go: {lifecycle(lab, node).status}", 90)


def holder(lab, node):
    return locks.holder(lab.client.get(Lease, locks.key_of(node)), time.time())


def take_lease(lab, node, name, seconds=3600):
    def stored():
        return lab.client.get(Lease, locks.key_of(node))

    return lab.client.update(locks.taken(wait_for(stored, "the maintenance lease"), name, seconds, time.time()))


def release_lease(lab, node):
    lab.client.patch(Lease, locks.key_of(node), {"spec": {"holderIdentity": None}})


def cordoned(lab, node):
    return lab.client.get(Node, node).spec.unschedulable


def add_pod(lab, name, node, priority=0, metadata=None, held=False, **spec):
    """A running pod labelled app=NAME. One that is `held` stays in the API, terminating, until `let_go`."""
    if priority:
        spec["priorityClassName"] = f"p{priority}"
        about = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": f"p{priority}"}}
        lab.plane.apply({**about, "value": priority})
    body = manifests.pod(name, "default", {"app": name}, {"nodeName": node, **spec})
    body["metadata"] |= {**(metadata or {}), "finalizers": [HELD] if held else []}

    def created():
        # Admission learns of a new PriorityClass through a watch of its own.
        try:
            return lab.client.request("POST", path_of(Pod, namespace="default"), body)
        except ApiError as error:
            assert "PriorityClass" in str(error)

    wait_for(created)
    wait_for(lambda: lab.truth.running(name), f"{name} to run")


def let_go(lab, name):
    lab.client.patch(Pod, f"default/{name}", {"metadata": {"finalizers": None}})


def untouched(lab, *names):
    return all((pod := lab.client.get(Pod, f"default/{name}")) and not pod.deleting for name in names)


def wait_evicted(lab, name):
    wait_for(lambda: not untouched(lab, name), f"{name} to be evicted")


def set_budget(lab, name, app, allowed):
    """A budget over the pods labelled `app`, with the status that Kubernetes' disruption controller would write."""
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": app}}}
    metadata = {"name": name, "namespace": "default"}
    lab.plane.apply({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})
    counts = {"disruptionsAllowed": allowed, "currentHealthy": 1 + allowed, "desiredHealthy": 1, "expectedPods": 2}
    status = {"status": {"observedGeneration": 1, **counts}}
    lab.client.patch(PodDisruptionBudget, f"default/{name}", status, "status", STRATEGIC)
