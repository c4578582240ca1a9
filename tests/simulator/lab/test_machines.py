"""The simulated machines, as Kubernetes and a probe from outside see them."""

import contextlib
import http.client
import socket

import pytest

from fencing.api.objects import Lease, Node, Pod, VolumeAttachment
from fencing.errors import FencingError
from tests.support.wait import stays, wait_for

OUT_OF_SERVICE = {"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"}


def heartbeat(lab, name):
    return lab.client.get(Lease, f"kube-node-lease/{name}").spec.renew_time


def port_answers(lab, name):
    status = lab.client.get(Node, name).status
    address = next(each.address for each in status.addresses if each.type == "InternalIP")
    try:
        socket.create_connection((address, status.daemon_endpoints.kubelet_endpoint.port), timeout=0.5).close()
    except TimeoutError:
        return False
    return True


def test_a_machine_registers_with_its_own_identity_and_keeps_beating(lab):
    first, second = lab.add_machine("a", labels={"rack": "7"}, heartbeat=0.2), lab.add_machine("b")
    node = lab.client.get(Node, "a")
    assert node.holds("Ready") and node.metadata.labels["rack"] == "7"
    assert (node.boot_id, node.status.node_info.system_uuid) == (first.boot_id, first.bmc.uuid)
    assert first.ip != second.ip and first.ip.startswith("127.")
    before = heartbeat(lab, "a")
    wait_for(lambda: heartbeat(lab, "a") != before, "a renewal")


@pytest.mark.parametrize(
    ("fault", "pod_runs", "kernel_answers"),
    [("panic", False, False), ("lose_power", False, False), ("hang_kubelet", True, True), ("partition", True, False)],
)
def test_each_fault_silences_the_kubelet(lab, fault, pod_runs, kernel_answers):
    machine = lab.add_machine("a", heartbeat=0.1)
    lab.add_pod("db", "a")
    assert port_answers(lab, "a")
    getattr(machine, fault)()
    last = heartbeat(lab, "a")
    lab.client.delete(lab.client.get(Pod, "default/db"), grace=0)
    stays(lambda: heartbeat(lab, "a") == last, "no renewal", seconds=0.6)
    assert bool(lab.truth.running("db")) == pod_runs
    assert port_answers(lab, "a") == kernel_answers
    assert machine.bmc.on == (fault != "lose_power")


def test_a_healed_machine_learns_that_its_pod_is_gone(lab):
    machine = lab.add_machine("a")
    lab.add_pod("db", "a")
    machine.partition()
    lab.client.delete(lab.client.get(Pod, "default/db"), grace=0)
    machine.heal()
    wait_for(lambda: not lab.truth.running("db"), "the pod to stop")
    assert port_answers(lab, "a") and machine.boots == 1


def test_a_new_boot_refuses_pods_that_do_not_tolerate_a_taint(lab):
    machine = lab.add_machine("a")
    lab.add_pod("db", "a")
    lab.add_pod("daemon", "a", tolerations=[{"operator": "Exists"}])
    old_boot = machine.boot_id
    machine.panic()
    with pytest.raises(FencingError, match="a is not running"):
        machine.hang_kubelet()
    lab.client.patch(Node, "a", {"spec": {"taints": [OUT_OF_SERVICE]}})
    machine.reboot()
    wait_for(lambda: lab.client.get(Pod, "default/db").stopped and lab.truth.running("daemon"), "the pods' fates")
    assert lab.client.get(Node, "a").boot_id == machine.boot_id != old_boot
    assert [run.boot_id for run in lab.truth.runs if run.pod == "db"] == [old_boot]


def test_a_graceful_deletion_is_finished(lab):
    lab.add_machine("a")
    lab.add_pod("db", "a")
    lab.client.delete(lab.client.get(Pod, "default/db"))
    wait_for(lambda: lab.client.get(Pod, "default/db") is None, "the pod to go")
    assert not lab.truth.running("db")


def test_releasing_a_machine_that_still_runs_is_seen_as_two_writers(lab):
    machines = [lab.add_machine(name) for name in "ab"]
    lab.add_stateful_set("db", prefer="a")
    assert [each.spec.node_name for each in lab.client.list(VolumeAttachment)] == ["a"]
    assert lab.truth.two_writers() == []
    writers = set()
    lab.truth.on_write = lambda run: writers.add(run.node)

    machines[0].partition()
    lab.client.patch(Node, "a", {"spec": {"taints": [OUT_OF_SERVICE]}})
    lab.client.delete(lab.client.get(Pod, "default/db-0"), grace=0)

    wait_for(lambda: writers == {"a", "b"}, "writes from both nodes")
    assert lab.truth.two_writers() == ["db-0 started on b while db-0 still ran on a"]
    assert [each.spec.node_name for each in lab.client.list(VolumeAttachment)] == ["b"]


def test_only_a_failure_is_written_to_the_bmcs_log(lab):
    machine = lab.add_machine("a", device=None)
    machine.reboot()
    wait_for(lambda: machine.boots == 2 and machine.running)
    machine.panic()
    machine.panic()
    machine.lose_power()
    assert [entry.event for entry in machine.bmc.log_entries] == ["panic", "power_loss"]


def test_an_agent_serves_its_metrics(lab):
    machine = lab.add_machine("a", device=None, agent=True)

    def metrics():
        connection = http.client.HTTPConnection(machine.ip, machine.agent_metrics_port, timeout=30)
        with contextlib.closing(connection), contextlib.suppress(ConnectionRefusedError):
            connection.request("GET", "/metrics")
            return connection.getresponse().read()

    assert b"fencing_agent_armed 0" in wait_for(metrics)
