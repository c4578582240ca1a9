"""The model of the API server is held to the real one: the same steps through both give the same results."""

import msgspec
import pytest
from msgspec.structs import replace

from fencing.api import keys
from fencing.api.changes import Scope, pods_on
from fencing.api.drain import BudgetSpec, PodDisruptionBudget
from fencing.api.fence import FenceSpec, FenceStatus, NodeFence
from fencing.api.objects import Condition, Lease, LeaseSpec, Meta, Node, NodeSpec, NodeStatus, Pod, Taint
from fencing.api.selectors import Selector
from fencing.controller.core.runtime import steps
from fencing.controller.core.runtime.steps import Job
from fencing.controller.requests import Requests
from fencing.kube.client import path_of, to_json
from simulation.model.api import Api, with_meta
from simulation.model.base import NAMESPACE
from simulation.model.clock import Clock
from simulation.model.kubernetes import pod_of
from simulation.model.requests import carry_out

STAMP = "2027-01-15T08:00:00Z"
READY = Condition(keys.READY, "True", "KubeletReady", "", STAMP)


class Server:
    """Keeps what each step gave, with UIDs and versions numbered in the order in which they first appear."""

    def __init__(self, carry_out, add_pod):
        self._carry_out, self._add_pod = carry_out, add_pod
        self._numbers = {}
        self.results = []

    def do(self, step):
        done = self._carry_out(Job("term", ("test", ""), step, 0.0))
        self.results.append(
            {
                "step": type(step).__name__,
                "seen": [self._plain(obj) for obj in done.seen],
                "gone": [self._number(obj.uid) for obj in done.gone],
                "removed": [self._number(obj.uid) for obj in done.removed],
                "listed": done.listed
                and sorted((self._plain(obj) for obj in done.listed.objects), key=lambda o: o["name"]),
                "conflict": done.conflict,
                "error": bool(done.error),
                "refused": [self._number(uid) for uid in done.refused],
            }
        )
        return done.seen[0] if done.seen else None

    def pod(self, sort, node="n1"):
        pod = with_meta(pod_of(sort, node), namespace="default")
        self._add_pod(pod)
        return self.do(steps.Read(Pod, pod.key))

    def _number(self, token):
        return self._numbers.setdefault(token, len(self._numbers))

    def _plain(self, obj):
        meta = obj.metadata
        return {
            "name": obj.key,
            "uid": self._number(meta.uid),
            "version": self._number(meta.resource_version),
            "generation": None if isinstance(obj, Pod) else meta.generation,
            "deleting": (obj.deleting, meta.deletion_grace_period_seconds),
            "marks": (meta.labels, meta.annotations, meta.finalizers),
            # Admission adds to a pod's spec, and no step writes that.
            "spec": None if isinstance(obj, Pod) else obj.spec,
            "status": self._status(obj),
        }

    @staticmethod
    def _status(obj):
        if isinstance(obj, Node | Pod):
            conditions = (each for each in obj.status.conditions if each.reason != "EvictionByEvictionAPI")
            return getattr(obj.status, "phase", ""), sorted(conditions, key=repr)
        return getattr(obj, "status", None)


def a_lease_is_compared_and_swapped(server):
    blank = Lease(Meta("lock", NAMESPACE))
    first = server.do(steps.Create(blank))
    server.do(steps.Create(blank))
    server.do(steps.Update(first))
    second = server.do(steps.Update(replace(first, spec=LeaseSpec("us", 60))))
    server.do(steps.Update(replace(first, spec=LeaseSpec("them", 60))))
    server.do(steps.Delete(first))
    server.do(steps.Delete(first))
    server.do(steps.Read(Lease, blank.key, second))
    server.do(steps.Create(blank))
    server.do(steps.Read(Lease, blank.key, second))
    server.do(steps.Update(replace(second, spec=LeaseSpec("late", 60))))
    server.do(steps.Delete(second))


def a_fence_keeps_spec_and_status_apart_and_outlasts_its_deletion(server):
    fencing = FenceStatus("Fencing")
    made = server.do(steps.Create(NodeFence(Meta("f", finalizers=(keys.FENCE_FINALIZER,)), FenceSpec("n1"), fencing)))
    forced = replace(made.spec, force=True)
    begun = server.do(steps.UpdateStatus(replace(made, spec=forced, status=fencing)))
    server.do(steps.UpdateStatus(begun))
    server.do(steps.UpdateStatus(replace(made, status=FenceStatus("Fenced"))))
    edited = server.do(steps.Update(replace(begun, spec=forced, status=FenceStatus("Released"))))
    deleting = server.do(steps.Delete(edited))
    server.do(steps.Delete(edited))
    ended = server.do(steps.UpdateStatus(replace(deleting, status=FenceStatus("Cancelled"))))
    server.do(steps.Relist(Scope(NodeFence)))
    server.do(steps.Update(with_meta(ended, finalizers=())))
    server.do(steps.UpdateStatus(ended))
    server.do(steps.Relist(Scope(NodeFence)))


def a_node_is_patched_only_in_the_version_that_was_read(server):
    blank = Node(Meta("n1", labels={"rack": "7"}), NodeSpec(), NodeStatus((READY,)))
    made = server.do(steps.Create(blank))
    # Admission taints a new Node, so the taints are set before any are compared.
    server.results.clear()
    taints = (Taint(keys.OUT_OF_SERVICE, "NoExecute", "nodeshutdown", STAMP),)
    node = server.do(steps.PatchNode(made, taints, {"note": "a"}, {"rack": None, "row": "1"}, unschedulable=True))
    required = Condition(keys.REQUIRED, "True", "Asked", "A message.", STAMP)
    server.do(steps.SetConditions(made, (required,)))
    node = server.do(steps.SetConditions(node, (required,)))
    node = server.do(steps.SetConditions(node, (Condition(keys.REQUIRED, "False", "Clear", "", STAMP),)))
    server.do(steps.PatchNode(made, ()))
    server.do(steps.PatchNode(node, taints))
    node = server.do(steps.PatchNode(node, (), {"note": None}, None, (keys.RETIRE_FINALIZER,), False))
    deleting = server.do(steps.Delete(made))
    server.do(steps.PatchNode(deleting, finalizers=()))
    server.do(steps.PatchNode(deleting, taints))
    later = server.do(
        steps.Create(replace(blank, spec=NodeSpec((Taint("node.kubernetes.io/not-ready", "NoSchedule"),))))
    )
    server.do(steps.SetConditions(deleting, (required,)))
    server.do(steps.Delete(deleting))
    server.do(steps.Delete(later))


def pods_are_written_by_uid(server):
    db, abrupt, daemon = server.pod("db"), server.pod("abrupt"), server.pod("daemon")
    server.pod("db", "n2")
    server.do(steps.SetPodFinalizer([abrupt], True))
    server.do(steps.SetPodFinalizer([abrupt], True))
    server.do(steps.MarkNotReady([daemon], Condition(keys.READY, "False", "NodeFenced", "Fenced.", STAMP)))
    server.do(steps.DeletePods([db, abrupt]))
    server.do(steps.Relist(pods_on("n1")))
    server.do(steps.DeletePods([db]))
    server.pod("db")
    server.do(steps.DeletePods([db]))
    server.do(steps.SetPodFinalizer([db], True))
    server.do(steps.MarkNotReady([db], replace(READY, status="False")))
    server.do(steps.SetPodFinalizer([abrupt], False))
    server.do(steps.SetPodFinalizer([abrupt], False))
    server.do(steps.Relist(pods_on("n1")))


def a_deleted_pod_that_a_finalizer_keeps_is_set_failed_by_uid(server):
    db, abrupt = server.pod("db"), server.pod("abrupt")
    disrupted = Condition(keys.DISRUPTION_TARGET, "True", "NodeFenced", "Fenced.", STAMP)
    server.do(steps.SetPodFinalizer([db], True))
    server.do(steps.DeletePods([db, abrupt]))
    server.pod("abrupt")
    server.do(steps.FailPods([db, abrupt], disrupted))
    server.do(steps.FailPods([db], disrupted))
    server.do(steps.Relist(pods_on("n1")))
    server.do(steps.SetPodFinalizer([db], False))
    server.do(steps.FailPods([db], disrupted))


def an_eviction_is_graceful_and_a_budget_refuses_it(server):
    db, abrupt, daemon = server.pod("db"), server.pod("abrupt"), server.pod("daemon")
    server.do(steps.EvictPods([db, abrupt]))
    server.do(steps.Relist(pods_on("n1")))
    server.do(steps.SetPodFinalizer([db], True))
    server.do(steps.Create(PodDisruptionBudget(Meta("budget", "default"), BudgetSpec(Selector()))))
    server.results.pop()
    server.do(steps.EvictPods([db, abrupt, daemon]))
    server.do(steps.DeletePods([db]))
    server.do(steps.Relist(pods_on("n1")))


@pytest.fixture
def real(cluster):
    client = cluster.client

    def add_pod(pod):
        body = to_json(pod)
        body["spec"]["containers"] = [{"name": "app", "image": "app"}]
        client.request("POST", path_of(Pod, namespace="default"), body)
        client.patch(Pod, pod.key, {"status": msgspec.to_builtins(pod.status)}, "status")

    return Server(Requests(client, lambda term: True).carry_out, add_pod)


@pytest.mark.parametrize(
    "script",
    [
        a_lease_is_compared_and_swapped,
        a_fence_keeps_spec_and_status_apart_and_outlasts_its_deletion,
        a_node_is_patched_only_in_the_version_that_was_read,
        pods_are_written_by_uid,
        a_deleted_pod_that_a_finalizer_keeps_is_set_failed_by_uid,
        an_eviction_is_graceful_and_a_budget_refuses_it,
    ],
)
def test_the_model_answers_as_the_real_server_does(real, script):
    api = Api(Clock())
    model = Server(lambda job: carry_out(api, job), lambda pod: api.create(pod, "test"))
    script(real)
    script(model)
    for number, (modelled, true) in enumerate(zip(model.results, real.results, strict=True)):
        assert modelled == true, f"result {number}"
