"""A storage fence against a real Ceph. The lab's CSI-Addons stands in for ceph-csi, and writes Ceph's blocklist."""

import errno

import pytest

from fencing.api import keys
from tests.support.ceph import ceph
from tests.support.fences import ask, fences_of, wait_phase, wait_storage_addresses
from tests.support.wait import wait_for

pytestmark = pytest.mark.system
ADDRESSES = {"a": "198.51.100.11", "b": "198.51.100.12"}


def test_no_write_of_the_old_client_lands_after_the_first_write_of_the_new_one(lab, tmp_path):
    with ceph(tmp_path) as storage:
        addons = lab.add_csi_addons()
        addons.on_change = storage.set_blocked
        addons.addresses = {name: f"{address}/32" for name, address in ADDRESSES.items()}
        hosts = {name: storage.plug_in(address) for name, address in ADDRESSES.items()}
        lab.add_policy(storageFence={"classes": ["lab"], "podSelector": {}})
        lab.start_controller(wait=False)
        machine, _ = (lab.add_machine(name, device=None) for name in ADDRESSES)
        lab.add_stateful_set("db", prefer="a")
        wait_storage_addresses(lab, *ADDRESSES)
        old, old_said = storage.start_writer(hosts["a"], "old")

        machine.partition()
        at_partition = storage.counters()["old"]
        wait_for(lambda: storage.counters()["old"] > at_partition, "the old client to write behind the partition")
        ask(lab, "a")
        wait_for(lambda: "b" in lab.truth.running("db-0"), "db-0 to run on b")
        _, new_said = storage.start_writer(hosts["b"], "new")
        before_its_first_write = new_said()[0]
        wait_for(lambda: {"wrote": 1} in new_said(), "the new client's first write")
        tried = len(old_said())
        wait_for(lambda: len(old_said()) > tried + 20, "the old client to go on trying")

        now = storage.counters()
        assert now["old"] == before_its_first_write["old"] and now["new"] > before_its_first_write["new"] == 0
        assert old_said()[tried:][:20] == [{"errno": errno.ESHUTDOWN}] * 20
        (fence,) = fences_of(lab, "a")
        assert fence.holds(keys.ISOLATED) and fence.status.proof is None and machine.running

        old.kill()
        machine.reboot()
        machine.heal()
        wait_phase(lab, "a", "Recovered")
        assert storage.counters(hosts["a"])["old"] == now["old"]
