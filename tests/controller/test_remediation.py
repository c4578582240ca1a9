"""Health checkers' requests, made as their source makes them, from the manual's examples and with our shipped role."""

import uuid

import pytest
import yaml

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node
from fencing.api.remediation import FencingRemediation, FencingRemediationTemplate
from fencing.install import manifests, names
from fencing.kube.client import Client, path_of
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

    def fences(self, machine):
        return [fence for fence in self.lab.client.list(NodeFence) if fence.spec.node_name == machine.name]

    def await_phases(self, machine, *phases):
        wait_for(lambda: sorted(fence.status.phase for fence in self.fences(machine)) == list(phases), phases)

    def annotate(self, machine, annotations):
        self.lab.client.patch(Node, machine.name, {"metadata": {"annotations": annotations}})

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
    return checker.lab.add_machine(f"worker-{len(checker.lab.machines)}", heartbeat=5)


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


def test_a_time_out_withdraws_a_fence_that_has_not_acted(checker, machine):
    checker.hold(machine)
    request = checker.ask("NodeHealthCheck", machine.name)
    checker.wait(request, "Unknown", "Pending")
    checker.client.patch(FencingRemediation, request.key, {"metadata": {"annotations": {keys.NHC_TIMED_OUT: "now"}}})
    assert "given up" in checker.wait(request, "False", "Cancelled").status.conditions[0].message
    assert machine.bmc.power_commands == []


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
