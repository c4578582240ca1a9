"""Health checkers' requests, made as their source makes them, from the manual's examples and with our shipped role."""

import time
import uuid

import pytest
import yaml

from fencing.api import keys, times
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.objects import Lease, Meta, Node
from fencing.api.remediation import FencingRemediation, FencingRemediationTemplate
from fencing.install import manifests, names
from fencing.kube.client import STRATEGIC, Client, path_of
from fencing_simulator.lab import Lab
from tests.support.cli import Stage
from tests.support.decided import wait_decided
from tests.support.manual import blocks
from tests.support.wait import wait_for

EXAMPLES = [yaml.safe_load(block.text) for block in blocks("docs/external-remediation.md", "yaml")]


class Checker:
    """Plays NodeHealthCheck and MachineHealthCheck. Each test has a machine of its own in one lab."""

    def __init__(self, lab):
        self.lab, self.stage = lab, Stage(lab.plane)
        lab.plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "machines"}})
        lab.plane.apply(manifests.dry_run_policy(), *(each for each in EXAMPLES if each["kind"].startswith("Fencing")))
        self.client = Client(str(self.stage.kubeconfig_of(names.REMEDIATION, FencingRemediation)))

    def ask(self, check_kind, name, namespace=None, annotations=None):
        check = next(each for each in EXAMPLES if each["kind"] == check_kind)
        reference = check["spec"]["remediationTemplate"]
        home = reference.get("namespace") or check["metadata"]["namespace"]
        template = self.client.request("GET", path_of(FencingRemediationTemplate, f"{home}/{reference['name']}"))
        owner = {"apiVersion": check["apiVersion"], "kind": "Machine", "name": name, "uid": str(uuid.uuid4())}
        if check_kind == "NodeHealthCheck":
            owner |= {"kind": check_kind, "name": check["metadata"]["name"]}
        body = {
            "apiVersion": reference["apiVersion"],
            "kind": reference["kind"].removesuffix("Template"),
            "metadata": {"name": name, "ownerReferences": [owner], "annotations": annotations},
            "spec": template["spec"]["template"]["spec"],
        }
        path = path_of(FencingRemediation, namespace=namespace or home)
        return self.client.typed(FencingRemediation, "POST", path, body)

    def wait(self, request, succeeded, reason):
        """The request, once its conditions say this."""

        def standing():
            latest = self.client.get(FencingRemediation, request.key)
            return {each.type: (each.status, each.reason) for each in latest.status.conditions}

        wanted = {"Succeeded": (succeeded, reason), "Processing": (str(succeeded == "Unknown"), reason)}
        wait_for(lambda: standing() == wanted, lambda: f"{wanted}, not {standing()}")
        return self.client.get(FencingRemediation, request.key)

    def age(self, request, seconds):
        """As if it had said what it says for so long."""
        latest = self.lab.client.request("GET", path_of(FencingRemediation, request.key))
        then = {"lastTransitionTime": times.stamp(time.time() - seconds)}
        conditions = [each | then for each in latest["status"]["conditions"]]
        self.lab.client.patch(FencingRemediation, request.key, {"status": {"conditions": conditions}}, "status")

    def time_out(self, request):
        self.client.patch(FencingRemediation, request.key, {"metadata": {"annotations": {keys.NHC_TIMED_OUT: "now"}}})

    def stands(self, request):
        latest = self.client.get(FencingRemediation, request.key)
        return latest is not None and latest.uid == request.uid

    def await_removal(self, request, after):
        self.age(request, after - 1)
        wait_for(lambda: not self.stands(request), f"{request.key} to be deleted")

    def adopt(self, machine):
        self.annotate(machine, {keys.CAPI_MACHINE: machine.name, keys.CAPI_NAMESPACE: "machines"})

    def cluster_api_pass(self, *unhealthy):
        """The requests that one pass makes. It ends at the first Machine that has one."""
        made = []
        for machine in unhealthy:
            if self.client.get(FencingRemediation, f"machines/{machine.name}"):
                break
            made.append(self.ask("MachineHealthCheck", machine.name))
        return made

    def fences(self, machine):
        return [fence for fence in self.lab.client.list(NodeFence) if fence.spec.node_name == machine.name]

    def await_phases(self, machine, *phases):
        wait_for(lambda: sorted(fence.status.phase for fence in self.fences(machine)) == list(phases), phases)

    def annotate(self, machine, annotations):
        self.lab.client.patch(Node, machine.name, {"metadata": {"annotations": annotations}})
        self.await_nodes_seen()

    def await_nodes_seen(self):
        """A request could overtake a change of its Node, on another watch. A later Node shows how far that has come."""
        later = self.lab.client.create(Node(Meta(generate_name="later-node-")))
        wait_for(lambda: self.lab.client.get(NodeLifecycle, later.name), "the controller to see a later Node")
        self.lab.client.delete(later)

    def hold(self, machine):
        self.stage.lease(keys.MAINTENANCE_LEASES, machine.name, holder="kubeadm-alice")

    def let_go(self, machine):
        self.lab.client.patch(Lease, f"{keys.MAINTENANCE_LEASES}/{machine.name}", {"spec": {"holderIdentity": None}})


@pytest.fixture(scope="module")
def checker(shared_control_plane):
    with Lab(shared_control_plane) as lab:
        lab.start_controller()
        yield Checker(lab)
    shared_control_plane.reset()


@pytest.fixture
def machine(checker):
    made = checker.lab.add_machine(f"worker-{len(checker.lab.machines)}", heartbeat=5)
    wait_for(lambda: checker.lab.client.get(NodeLifecycle, made.name), "the controller to see the Node")
    return made


def test_node_health_check_gets_one_fence_behind_its_own_lease(checker, machine):
    checker.stage.lease(keys.MEDIK8S_LEASES, f"node-{machine.name}", holder="NodeHealthCheck-workers", seconds=600)
    machine.panic()
    request = checker.ask("NodeHealthCheck", "generated-name", annotations={keys.NHC_NODE_NAME: machine.name})
    served = checker.wait(request, "True", "Released")
    checker.await_phases(machine, "Recovered")
    (fence,) = checker.fences(machine)
    assert (fence.name, fence.spec.source, fence.spec.action) == (served.status.fence, "NodeHealthCheck", "Reboot")

    checker.lab.client.delete(fence)
    wait_for(lambda: not checker.fences(machine), "the record to go")
    wait_decided(checker.lab)
    assert not checker.fences(machine)
    assert machine.bmc.power_commands == ["off", "on"]


@pytest.mark.parametrize("project", ["Cluster API", "OpenShift"])
def test_machine_health_check_fences_the_node_of_its_machine(checker, machine, project):
    name = f"machine-of-{machine.name}"
    capi = {keys.CAPI_MACHINE: name, keys.CAPI_NAMESPACE: "machines"}
    checker.annotate(machine, capi if project == "Cluster API" else {keys.OPENSHIFT_MACHINE: f"machines/{name}"})
    checker.wait(checker.ask("MachineHealthCheck", name), "True", "Released")
    checker.await_phases(machine, "Recovered")
    assert checker.fences(machine)[0].spec.source == "MachineHealthCheck"


def test_a_request_that_may_not_name_the_node_fails_and_fences_nothing(checker, machine):
    twin = checker.lab.add_machine("twin", heartbeat=5, labels={keys.MEDIK8S_EXCLUDE: "true"})
    for each in (machine, twin):
        checker.annotate(each, {keys.CAPI_MACHINE: "shared", keys.CAPI_NAMESPACE: "machines"})
    named = {keys.NHC_NODE_NAME: machine.name}
    for reason, request in (
        ("WrongNamespace", checker.ask("NodeHealthCheck", machine.name, "default", named)),
        ("NoNode", checker.ask("MachineHealthCheck", machine.name, annotations=named)),
        ("NoNode", checker.ask("MachineHealthCheck", "shared", "default")),
        ("NoNode", checker.ask("NodeHealthCheck", "odd", annotations={keys.NHC_NODE_NAME: "../\n" * 9999})),
        ("Ambiguous", checker.ask("MachineHealthCheck", "shared")),
        ("Excluded", checker.ask("NodeHealthCheck", twin.name)),
    ):
        checker.wait(request, "False", reason)
    assert checker.fences(machine) == checker.fences(twin) == []


def test_a_time_out_withdraws_a_waiting_fence_and_makes_way_for_a_new_request(checker, machine):
    checker.hold(machine)
    request = checker.ask("NodeHealthCheck", machine.name)
    checker.wait(request, "Unknown", "Pending")
    checker.time_out(request)
    assert "given up" in checker.wait(request, "False", "Cancelled").status.conditions[0].message
    assert machine.bmc.power_commands == []

    checker.await_removal(request, after=60)
    checker.let_go(machine)
    again = checker.ask("NodeHealthCheck", machine.name)
    checker.wait(again, "True", "Released")
    checker.time_out(again)
    checker.age(again, 3600)
    checker.await_phases(machine, "Cancelled", "Recovered")
    wait_decided(checker.lab)
    assert checker.stands(again)


def test_an_admins_cancel_outlasts_both_checkers(checker, machine):
    checker.adopt(machine)
    checker.hold(machine)

    def cancelled(request):
        fence = checker.wait(request, "Unknown", "Pending").status.fence
        checker.lab.client.patch(NodeFence, fence, {"spec": {"cancel": True}})
        return checker.wait(request, "False", "Cancelled")

    of_medik8s = cancelled(checker.ask("NodeHealthCheck", machine.name))
    checker.time_out(of_medik8s)
    checker.age(of_medik8s, 3600)
    checker.await_removal(cancelled(*checker.cluster_api_pass(machine)), after=60)
    checker.wait(*checker.cluster_api_pass(machine), "False", "Repeated")
    assert checker.stands(of_medik8s)


def test_a_machine_that_stays_unhealthy_neither_blocks_cluster_api_nor_is_fenced_again(checker, machine):
    other = checker.lab.add_machine("behind", heartbeat=5)
    checker.adopt(machine)
    checker.adopt(other)
    (first,) = checker.cluster_api_pass(machine)
    checker.wait(first, "True", "Released")
    checker.await_phases(machine, "Recovered")
    assert checker.cluster_api_pass(machine, other) == []

    checker.await_removal(first, after=60)
    repeated, behind = checker.cluster_api_pass(machine, other)
    checker.wait(behind, "True", "Released")
    checker.wait(repeated, "False", "Repeated")
    checker.await_removal(repeated, after=60)
    assert machine.bmc.power_commands == ["off", "on"]

    new_failure = {"type": "KernelDeadlock", "status": "True", "lastTransitionTime": times.stamp(time.time() + 1)}
    checker.lab.client.patch(Node, machine.name, {"status": {"conditions": [new_failure]}}, "status", STRATEGIC)
    checker.await_nodes_seen()
    checker.wait(*checker.cluster_api_pass(machine), "True", "Released")
    checker.await_phases(machine, "Recovered", "Recovered")


def test_a_fence_that_is_held_or_stuck_does_not_block_cluster_api(checker, machine):
    checker.adopt(machine)
    checker.hold(machine)
    machine.bmc.set_faults(stuck_powering_off=True)
    held = checker.wait(*checker.cluster_api_pass(machine), "Unknown", "Pending")
    checker.age(held, 120)
    wait_decided(checker.lab)
    assert checker.stands(held)
    checker.await_removal(held, after=300)
    checker.await_phases(machine, "Cancelled")

    checker.let_go(machine)
    (stuck,) = checker.cluster_api_pass(machine)
    wait_for(lambda: machine.bmc.power_commands, "the Off")
    checker.wait(stuck, "Unknown", "Fencing")
    checker.await_removal(stuck, after=60)
    machine.bmc.clear_faults()
    checker.await_phases(machine, "Cancelled", "Recovered")
    checker.wait(*checker.cluster_api_pass(machine), "False", "Repeated")
    assert machine.boots == 2


def test_a_fence_that_has_acted_outlives_its_request_and_serves_the_next(checker, machine):
    machine.bmc.set_faults(stuck_powering_off=True)
    first = checker.ask("NodeHealthCheck", machine.name)
    wait_for(lambda: machine.bmc.power_commands, "the Off")
    checker.client.delete(first)
    second = checker.ask("NodeHealthCheck", machine.name)
    checker.wait(second, "Unknown", "Fencing")
    machine.bmc.clear_faults()
    checker.wait(second, "True", "Released")
    checker.await_phases(machine, "Recovered")
    assert machine.boots == 2


def test_a_request_deleted_while_no_controller_ran_is_not_carried_out(checker, machine):
    checker.hold(machine)
    request = checker.ask("NodeHealthCheck", machine.name)
    checker.wait(request, "Unknown", "Pending")
    checker.lab.controllers[-1].stop()
    checker.client.delete(request)
    checker.let_go(machine)
    checker.lab.start_controller()
    checker.await_phases(machine, "Cancelled")
    assert machine.bmc.power_commands == []
