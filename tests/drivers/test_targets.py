"""Which devices switch the same thing."""

import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fencing_drivers.targets import target_of, targets_of

UUID = "4c4c4544-0042-3510-8052-b4c04f4d4e32"
AZURE = "azure:///subscriptions/s1/resourceGroups/shop/providers/Microsoft.Compute/virtualMachines"


def agent(name, **options):
    return f"fence-agent://{name}", options


def ssh(host, **options):
    return f"ssh://{host}", options


# The spellings in one group are the same target, and no two groups are.
GROUPS = [
    [
        "ipmi://bmc-1",
        "ipmi://BMC-1.:0623/",
        ("ipmi://bmc-1:623", {"cipher": "3"}),
        "redfish://bmc-1",
        "redfish+http://bmc-1:80/redfish/v1/",
        "redfish://bmc-1:443/redfish/v1/Systems/1/",
        "redfish://bmc-1/redfish/v1/Systems/System.Embedded.1",
        agent("ipmilan", ip="bmc-1", lanplus="1"),
        agent("fence_idrac/", ipaddr="bmc-1", ipport="623", plug="ignored"),
        agent("ilo4", port="bmc-1"),
        agent("ilo5_ssh", ip="bmc-1"),
        agent("redfish", ip="bmc-1", systems_uri="/redfish/v1/Systems/1"),
    ],
    ["ipmi://bmc-2"],
    ["ipmi://bmc-1:6230", agent("ipmilan", ip="bmc-1", ipport="6230")],
    ["ipmi://bmc-1:6231"],
    ["redfish://bmc-1:6230"],
    [agent("ipmilan", ip="bmc-1", target="0x82")],
    ["ipmi://[2001:db8::1]", "ipmi://[2001:DB8:0:0::0001]:623", agent("ipmilan", ip="2001:db8:0::1")],
    ["ipmi://192.0.2.1", "ipmi://[::ffff:192.0.2.1]"],
    ["redfish://bmc-1/redfish/v1/Systems/2", agent("redfish", ip="bmc-1", **{"systems-uri": "redfish/v1/systems/2/"})],
    ["redfish://bmc-1/redfish/v1/Systems/0"],
    ["redfish://bmc-1/redfish/v1/Systems/pool/vm-a", "redfish://bmc-1/redfish/v1/Systems/pool/vm%2Da"],
    ["redfish://bmc-1/redfish/v1/Systems/pool/vm-A"],
    [f"redfish://bmc-1/redfish/v1/Systems/{UUID}", f"redfish://bmc-1/redfish/v1/Systems/{UUID.upper()}"],
    ["redfish://pdu/redfish/v1/PowerEquipment/RackPDUs/1/Outlets/A1"],
    ["redfish://pdu/redfish/v1/PowerEquipment/RackPDUs/1/Outlets/A2"],
    [
        agent("apc_snmp", ip="pdu", plug="4"),
        agent("tripplite_snmp", ipaddr="PDU", port="04", udpport="161", snmp_version="2c"),
        agent("apc_snmp", ip="udp:pdu:161", plug="4", power_wait="3"),
        agent("apc", ip="pdu", ipport="23", plug="1:4"),
        agent("apc", ip="pdu", plug="4", switch="1"),
    ],
    [agent("apc_snmp", ip="pdu", plug="40")],
    [agent("apc_snmp", ip="pdu", plug="4", ipport="1161"), agent("apc_snmp", ip="pdu:1161", plug="4")],
    [agent("apc", ip="pdu", plug="2:4"), agent("apc", ip="pdu", plug="4", switch="2")],
    [agent("apc", ip="pdu", plug="4,5"), agent("apc", ip="pdu", plug="05;4", plug_separator=";")],
    [
        ssh("kvm", preset="libvirt", target="web"),
        ssh("KVM:22", preset="libvirt", target="web", uri="qemu:///system"),
        ssh("jump", preset="libvirt", target="web", uri="qemu+ssh://root@kvm/system"),
        ssh("kvm", off="sudo virsh  destroy {target}", target="web"),
        agent("virsh", ip="kvm", plug="web"),
    ],
    [ssh("kvm", preset="libvirt", target="Web")],
    [ssh("kvm", preset="libvirt", target="web", uri="lxc:///")],
    [ssh("kvm", preset="libvirt", target=UUID), agent("virsh", ip="kvm", uuid=UUID.upper())],
    [ssh("pve", preset="proxmox", target="0101"), agent("pve", ip="pve", ipport="8006", plug="101")],
    [ssh("jump", off="pdu-a off {target}", target="04"), ssh("jump", off="pdu-a off 4", status="other")],
    [ssh("jump", off="pdu-b off {target}", target="4")],
    ["aws:///us-east-1a/i-01234567", "aws:///us-east-1b/i-01234567", agent("aws", plug="i-01234567", region="x")],
    ["aws:///us-east-1a/i-01234568"],
    ["gce://shop/zone-a/web", agent("gce", project="shop", zone="zone-a", plug="web")],
    ["gce://shop/zone-b/web"],
    [
        f"{AZURE}/web",
        f"{AZURE.upper()}/Web/",
        agent("azure_arm", subscriptionId="s1", resourceGroup="shop", plug="web"),
    ],
    [f"{AZURE}/db"],
    [agent("kubevirt", namespace="a", plug="web"), agent("kubevirt", namespace="a", port="web", power_timeout="9")],
    [agent("kubevirt", namespace="b", plug="web")],
    [agent("lpar", ip="hmc", managed="a", plug="web")],
    [agent("lpar", ip="hmc", managed="b", plug="web")],
    [agent("dummy", status_file="/a")],
    [agent("dummy", status_file="/b")],
    [("acme://pdu", {"outlet": "4"}), ("acme://PDU/", {"outlet": "04"})],
    [("acme://pdu", {"outlet": "5"})],
]


def targets(group):
    return {target_of(*((one, {}) if isinstance(one, str) else one)) for one in group}


@pytest.mark.parametrize("group", [group for group in GROUPS if len(group) > 1], ids=lambda group: str(group[0])[:50])
def test_spellings_of_one_target_are_equal(group):
    assert len(targets(group)) == 1


def test_different_targets_differ():
    assert len(set().union(*map(targets, GROUPS))) == len(GROUPS)


def test_a_list_of_plugs_overlaps_with_each_of_them():
    assert targets_of(*agent("apc", ip="pdu", plug="4")) < targets_of(*agent("apc", ip="pdu", plug="3, 04"))


@settings(derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(["", "ipmi://", "redfish://", "ssh://", "aws://", "fence-agent://apc", "fence-agent://", "x://"]),
    text := st.text("a01:/[]%.@,²\n\0\ud800", max_size=10),
    st.dictionaries(st.sampled_from(["ip", "ipport", "plug", "plug_separator", "uri", "off", "preset"]), text),
)
def test_any_text_has_a_target(scheme, rest, options):
    assert isinstance(target_of(scheme + rest, options), str)


def test_no_library_and_no_io_is_loaded():
    program = """
import sys
before = set(sys.modules)
from fencing_drivers.targets import target_of
target_of("ipmi://bmc-1", {}), target_of("aws:///us-east-1a/i-01234567", {})
assert not {"socket", "subprocess", "threading", "pyghmi", "botocore"} & (set(sys.modules) - before)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
