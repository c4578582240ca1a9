"""One FenceDevice for nodes whose BMCs differ in address and login, set up as the manual says."""

import hashlib

import pytest

from fencing.api.objects import Node
from fencing.errors import FencingError
from fencing_simulator.lab import manifests
from tests.support.cli import run
from tests.support.wait import wait_for

NOTE, VOUCHER = "example.com/bmc", "node-restriction.kubernetes.io/bmc-sha224"
ADDRESS = f"ipmi://{{annotation:{NOTE}}}"


def host_of(machine):
    return machine.bmc.address("ipmi").removeprefix("ipmi://")


def test_each_node_is_fenced_through_its_own_address_and_login(lab, monkeypatch):
    def fencing(*words):
        return run(*words, f"--kubeconfig={lab.plane.kubeconfig}")

    def device(**spec):
        lab.plane.apply(manifests.resource("FenceDevice", "fleet", {"nodeSelector": {}, **spec}))

    def annotate(machine, host, vouch=False):
        labels = {VOUCHER: hashlib.sha224(host.encode()).hexdigest()} if vouch else {}
        lab.client.patch(Node, machine.name, {"metadata": {"annotations": {NOTE: host}, "labels": labels}})

    def await_check(name, words):
        def said():
            return fencing("check", name, "--timeout", "1s").out

        wait_for(lambda: words in said(), said)

    with pytest.raises(FencingError, match="which a node cannot set on itself"):
        device(address="ipmi://{label:node-restriction.kubernetes.io/host}:{label:example.com/port}")
    a, b, c = (lab.add_machine(name, device=None) for name in "abc")
    device(address=ADDRESS, secretName="bmc-{node}")
    for machine in (a, b, c):
        annotate(machine, host_of(machine), vouch=True)
    lab.plane.apply(*(manifests.secret(f"bmc-{each.name}", each.bmc.secret("ipmi")) for each in (b, c)))
    lab.start_controller()
    await_check("a", "there is no Secret bmc-a")
    lab.plane.apply(manifests.secret("bmc-a", a.bmc.secret("ipmi")))
    await_check("a", "1 of 1 node can be fenced")

    for key, value in a.bmc.secret("ipmi").items():
        monkeypatch.setenv(f"FENCING_{key.upper()}", value)
    assert fencing("power", "status", ADDRESS, "--node", "a", "-o", "json").json()["address"] == a.bmc.address("ipmi")
    assert "Say whose with --node" in fencing("power", "status", ADDRESS).error
    assert "another machine than b" in fencing("power", "off", a.bmc.address("ipmi"), "--node", "b").error

    annotate(c, host_of(b))  # as its kubelet could
    await_check("c", f"its label {VOUCHER} does not match")
    assert f"its label {VOUCHER} does not match" in fencing("power", "off", ADDRESS, "--node", "c").error
    a.boot_time = None  # The second command would refuse a fence that is just ending.
    assert fencing("node", "a", "c", "--force").code == 0
    assert fencing("node", "a", "--timeout", "2m").code == 0
    wait_for(lambda: "does not match" in fencing("why", "c").out, "the fence of c to say what is wrong")
    assert (a.bmc.power_commands[0], b.bmc.power_commands, c.bmc.power_commands) == ("off", [], [])
