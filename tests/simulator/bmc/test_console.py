"""The SSH console answers as libvirt and Proxmox do."""

import pytest

from tests.support.bmc_clients import Failed
from tests.support.wait import wait_for


@pytest.mark.parametrize(
    ("status", "off", "identity", "readings"),
    [
        (
            "LC_ALL=C virsh -c qemu:///system domstate --domain worker-1",
            "sudo -n virsh destroy -- 'worker-1'",
            "virsh domuuid worker-1",
            ("running", "shut off"),
        ),
        ("qm status 100", "qm stop 100 --skiplock 1", "qm config 100", ("status: running", "status: stopped")),
    ],
)
def test_a_hypervisors_commands(machine, connect, status, off, identity, readings):
    client = connect(machine, "ssh").login()
    assert client.call(status) == readings[0]
    assert client.call(identity).endswith(machine.uuid)
    client.call(off)
    wait_for(lambda: client.call(status) == readings[1])


def test_dominfo(machine, connect):
    machine.lose_power()
    assert connect(machine, "ssh").login().call("virsh dominfo worker-1").splitlines() == [
        "Name:           worker-1",
        f"UUID:           {machine.uuid}",
        "State:          shut off",
        "Managed save:   no",
    ]


def test_nothing_else_runs(machine, connect, tmp_path):
    client = connect(machine, "ssh").login()
    for line in ("virsh destroy worker-2", "virsh destroy", f"touch {tmp_path}/x", "power off; true", "'", " "):
        with pytest.raises(Failed):
            client.call(line)
    assert machine.on
    assert list(tmp_path.iterdir()) == []
