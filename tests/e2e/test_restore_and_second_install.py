"""A restore of etcd, and a second install, on a real API server."""

from fencing.api.objects import Node
from fencing_simulator.lab.install import NAMESPACE
from fencing_simulator.lab.processes import FENCING, Process
from tests.support.fences import ask, metric, wait_checked, wait_phase
from tests.support.wait import wait_for


def test_fencing_goes_on_after_etcd_is_restored(private_lab):
    lab = private_lab
    lab.add_machine("a")
    controller = lab.start_controller()
    wait_checked(lab, "a")
    backup = lab.plane.back_up_etcd()
    for number in range(400):
        lab.client.patch(Node, "a", {"metadata": {"labels": {"count": str(number)}}})
    lab.plane.restore_etcd(backup)
    ask(lab, "a")
    wait_phase(lab, "a", "Recovered")
    assert "etcd was restored" in controller.log() or "after a restore" in controller.log()
    wait_for(lambda: controller.ready() and metric(controller, "fencing_blind") == 0, "it to say that it sees again")


def test_a_second_install_does_nothing_and_says_why(lab):
    lab.add_machine("a")
    first = lab.start_controller()
    wait_checked(lab, "a")
    flags = [f"--kubeconfig={lab.plane.kubeconfig}", "--namespace=default"]
    second = Process([*FENCING, "controller", *flags], lab.directory / "second.log")
    try:
        wait_for(lambda: f"another install runs in the namespace {NAMESPACE}" in second.log(), "its reason")
        ask(lab, "a")
        wait_phase(lab, "a", "Recovered")
        assert "This controller leads" not in second.log()
        assert metric(first, "fencing_leader") == 1
    finally:
        second.kill()
