"""One BMC's address gives the same device in every format, and is noticed however it is spelled."""

import json

import pytest

LOGIN = {"username": "admin", "password": "hunter2"}
SYSTEM = "/redfish/v1/Systems/1"


def as_csv(addresses):
    rows = "".join(f"{node},{address},admin,hunter2\n" for node, address in addresses.items())
    return f"node,address,username,password\n{rows}"


def as_metal3(addresses):
    hosts = [
        {"kind": "BareMetalHost", "metadata": {"name": node}, "spec": {"bmc": {"address": at, "credentialsName": "s"}}}
        for node, at in addresses.items()
    ]
    secret = {"kind": "Secret", "metadata": {"name": "s"}, "stringData": LOGIN}
    return json.dumps({"kind": "List", "items": [*hosts, secret]})


def as_install_config(addresses):
    hosts = [{"name": node, "bmc": {"address": address, **LOGIN}} for node, address in addresses.items()]
    return json.dumps({"baseDomain": "example.com", "platform": {"baremetal": {"hosts": hosts}}})


def agent_for(address):
    return "fence_ipmilan" if address.lower().startswith(("ipmi", "libvirt")) else "fence_redfish"


def as_far(addresses):
    shared = {"--lanplus": ""} if (agent := agent_for(next(iter(addresses.values())))) == "fence_ipmilan" else {}
    spec = {"agent": agent, "sharedparameters": shared | LOGIN, "nodeparameters": {"--ip": addresses}}
    return json.dumps({"kind": "FenceAgentsRemediationTemplate", "spec": {"template": {"spec": spec}}})


def as_cib(addresses):
    text = ""
    for node, address in addresses.items():
        parameters = {"ip": address, "pcmk_host_list": node, **LOGIN}
        pairs = "".join(f'<nvpair name="{name}" value="{value}"/>' for name, value in parameters.items())
        text += f'<primitive id="{node}" class="stonith" type="{agent_for(address)}">'
        text += f"<instance_attributes>{pairs}</instance_attributes></primitive>"
    return f"<resources>{text}</resources>"


FORMATS = [as_csv, as_metal3, as_install_config, as_far, as_cib]
ADDRESSES = {
    "ipmi:192.0.2.1:6230": ("ipmi://192.0.2.1:6230", None),
    "IPMI://[2001:db8::1]/": ("ipmi://[2001:db8::1]", None),
    "ipmi://a:": ("ipmi://a", None),
    "libvirt://b:6233?privilegelevel=OPERATOR": ("ipmi://b:6233", {"privilege": "operator"}),
    "redfish:c": ("redfish://c", None),
    f"redfish+https://d/{SYSTEM}/": (f"redfish://d{SYSTEM}", None),
    f"redfish-virtualmedia+http://e:8000{SYSTEM}": (f"redfish+http://e:8000{SYSTEM}", None),
    f"redfish-virtualmedia://e{SYSTEM}/vm-a": (f"redfish://e{SYSTEM}/vm-a", None),
    "redfish-uefihttp://f": ("redfish://f", None),
    f"idrac-virtualmedia://g{SYSTEM}": (f"redfish://g{SYSTEM}", None),
    "idrac-redfish+https://h": ("redfish://h", None),
    f"ilo5-redfish://[2001:db8::2]:8443{SYSTEM}": (f"redfish://[2001:db8::2]:8443{SYSTEM}", None),
    "ilo5-virtualmedia://i/redfish/v1/": ("redfish://i/redfish/v1", None),
}


@pytest.mark.parametrize("written_as", FORMATS)
def test_an_address_that_metal3_accepts_is_accepted(imported, written_as):
    for written, expected in ADDRESSES.items():
        assert imported(written_as({"w": written})).pick("address", "options", "login") == [(*expected, LOGIN)]


@pytest.mark.parametrize("written_as", FORMATS)
def test_what_metal3_ignores_in_an_address_is_named(imported, written_as):
    result = imported(written_as({"w": "libvirt://b:6233/vm?abc=def"}))
    assert result.pick("address", "options") == [("ipmi://b:6233", None)]
    assert "the address's query" in result.err and "the address's path" in result.err


@pytest.mark.parametrize("written_as", FORMATS)
def test_a_login_in_an_address_is_refused_and_not_printed(imported, written_as):
    refusal = imported(written_as({"w": "ipmi://admin:s3cret@b"})).refusal
    assert "holds a login" in refusal and "s3cret" not in refusal


@pytest.mark.parametrize("written_as", FORMATS)
@pytest.mark.parametrize(
    "spellings",
    [
        ("ipmi://[2001:db8::1]", "libvirt://[2001:DB8:0::1]:623"),
        ("redfish://bmc.example.com", f"idrac-redfish+http://BMC.example.com.{SYSTEM}"),
    ],
)
def test_one_bmc_under_two_spellings_is_refused_and_both_nodes_are_named(imported, written_as, spellings):
    refusal = imported(written_as(dict(zip(("db-1", "db-2"), spellings, strict=True)))).refusal
    assert "One would fence the other: db-2 and db-1" in refusal


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("ipmi://h,", "redfish://h,"),
        ("ipmi://h,", "fence-agent://ipmilan,ipaddr=h target= lanplus=1"),
        ("fence-agent://apc,ip=pdu plug=4", "fence-agent://fence_apc_snmp,ipaddr=PDU port=04 retry_on=2"),
        ('fence-agent://apc,"ip=pdu plug=3,4"', "fence-agent://apc,ip=pdu plug=4"),
    ],
)
def test_one_device_behind_two_drivers_is_refused(imported, first, second):
    text = f"node,address,options,secret\ndb-1,{first},s\ndb-2,{second},s\n"
    assert "row 3: has the same device as a: row 2" in imported(text).refusal


def test_a_device_is_noticed_across_files_and_in_a_template_for_every_node(imported):
    assert "db-2 and db-1" in imported(as_csv({"db-1": "ipmi://h"}), as_metal3({"db-2": "h:623"})).refusal
    spec = {"agent": "fence_ipmilan", "sharedparameters": {"--ip": "{{.NodeName}}-bmc", **LOGIN}}
    template = json.dumps({"kind": "FenceAgentsRemediationTemplate", "spec": {"template": {"spec": spec}}})
    assert "db-1 and db-2" in imported(template, as_csv({"db-1": "ipmi://h", "db-2": "ipmi://db-1-bmc"})).refusal
    assert len(imported(template, as_csv({"db-1": "ipmi://db-1-bmc"})).devices) == 2


def test_one_node_may_reach_its_bmc_by_two_protocols_and_a_second_spelling_is_left_out(imported):
    rows = "".join(f"w,{address},s,1\n" for address in ("ipmi://h", "redfish://h", "ipmi://H:623"))
    result = imported(f"node,address,secret,level\n{rows}")
    assert result.pick("address") == [("ipmi://h",), ("redfish://h",)]
    assert "row 4: not imported: it repeats a: row 2" in result.err


def test_machines_behind_one_host_are_different_devices(imported):
    apart = {"a": "ipmi://h:6230", "b": "ipmi://h:6231", "c": f"redfish://h{SYSTEM}", "d": f"redfish://h{SYSTEM}0"}
    assert len(imported(as_csv(apart)).devices) == 4
    assert len(imported("node,address\na,{providerID}\nb,{providerID}\n").devices) == 2
