"""The configuration of Metal3, Fence Agents Remediation and Pacemaker."""

import json

import pytest
import yaml

LOGIN = {"username": "admin", "password": "hunter2"}


def node(name, provider_id):
    return json.dumps({"kind": "Node", "metadata": {"name": name}, "spec": {"providerID": provider_id}})


def template(agent, shared, by_node=None):
    spec = {"agent": agent, "sharedparameters": shared, "nodeparameters": by_node}
    kind = {"kind": "FenceAgentsRemediationTemplate", "metadata": {"name": "t"}}
    return json.dumps(kind | {"spec": {"template": {"spec": spec}}})


def cib(*resources):
    text = ""
    for number, (agent, parameters) in enumerate(resources):
        pairs = "".join(f'<nvpair name="{name}" value="{value}"/>' for name, value in parameters.items())
        text += f'<primitive id="r{number}" class="stonith" type="{agent}">'
        text += f"<instance_attributes>{pairs}</instance_attributes></primitive>"
    nodes = '<nodes><node uname="a"/><node uname="b"/></nodes>'
    return f"<cib><configuration>{nodes}<resources>{text}</resources></configuration></cib>"


def test_metal3_hosts(imported, sample):
    result = imported(sample("metal3.yaml"))
    assert result.err == ""
    assert result.pick("nodeName", "address", "options", "login") == [
        ("worker-1", "ipmi://192.0.2.1:6230", {"privilege": "operator"}, LOGIN),
        ("worker-2", "redfish://192.0.2.2/redfish/v1/Systems/System.Embedded.1", {"insecure": "true"}, LOGIN),
    ]


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_a_list_as_kubectl_prints_it(imported, sample, dump):
    text = sample("metal3.yaml")
    listed = dump({"apiVersion": "v1", "kind": "List", "items": list(yaml.safe_load_all(text))})
    assert imported(listed).devices == imported(text).devices


def test_a_secret_may_be_in_another_file_or_missing(imported, sample):
    secret, hosts = sample("metal3.yaml").split("---\n", 1)
    assert imported(hosts, secret).pick("login") == [(LOGIN,)] * 2
    for result in (imported(hosts), imported(hosts, secret.replace("namespace: metal3", "namespace: other"))):
        assert result.pick("secretName", "login") == [("rack-login", None)] * 2
        assert "its Secret is not in the input" in result.err


@pytest.mark.parametrize(
    "provider_id", ["metal3://5e1c0000-0000-4000-8000-000000000001", "metal3://metal3/worker-1/machine-7"]
)
def test_a_node_s_provider_id_says_which_host_it_is(imported, sample, provider_id):
    result = imported(sample("metal3.yaml"), node("db-1", provider_id))
    assert result.pick("nodeName", "address") == [("db-1", "ipmi://192.0.2.1:6230")]
    assert "worker-2: not imported: no Node has this host" in result.err
    assert "several Nodes" in imported(sample("metal3.yaml"), node("a", provider_id), node("b", provider_id)).refusal


def test_far_templates(imported, sample):
    result = imported(sample("far.yaml"))
    assert result.pick("nodeName", "address", "login") == [
        ("worker-1", "ipmi://worker-1-bmc.example.com:6231", LOGIN),
        ("worker-2", "ipmi://worker-2-bmc.example.com:6232", LOGIN | {"password": "y"}),
    ]
    assert "retrycount" in result.err and "decides these itself: action" in result.err


@pytest.mark.parametrize(
    ("agent", "more", "address", "options"),
    [
        ("redfish", {"--systems-uri": "/redfish/v1/Systems/1"}, "redfish://h/redfish/v1/Systems/1", None),
        ("redfish", {"--ssl-insecure": ""}, "redfish://h", {"insecure": "true"}),
        ("ilo4", {"--cipher": "17", "--privlvl": "OPERATOR"}, "ipmi://h", {"cipher": "17", "privilege": "operator"}),
        ("ipmilan", {"--target": "0x82"}, "fence-agent://ipmilan", {"ip": "h", "target": "0x82"}),
        ("vmware_rest", {"--plug": "vm 1"}, "fence-agent://vmware_rest", {"ip": "h", "plug": "vm 1"}),
    ],
)
def test_an_agent_becomes_our_driver_only_if_that_can_say_it_all(imported, agent, more, address, options):
    shared = {"--username": "admin", "--password": "hunter2", **more}
    result = imported(template(f"fence_{agent}", shared, {"--ip": {"w": "h"}}))
    assert result.pick("address", "options", "login") == [(address, options, LOGIN)]


def test_a_template_with_no_nodes_serves_all_if_it_has_their_name(imported):
    shared = {"--ip": "h", "--username": "admin", "--password": "hunter2", "--plug": "{{ .NodeName }}"}
    result = imported(template("fence_vmware_rest", shared))
    assert result.pick("nodeSelector", "options") == [({}, {"ip": "h", "plug": "{node}"})]
    assert "names no node" in imported(template("fence_vmware_rest", shared | {"--plug": "vm"})).refusal


def test_a_node_that_lacks_a_parameter_gets_no_default(imported):
    text = template("fence_apc", {}, {"--ip": {"a": "h", "b": "h"}, "--plug": {"a": "1"}})
    assert "node b: has no value for plug" in imported(text).refusal


def test_pacemaker_levels(imported, sample):
    result = imported(sample("cib.xml"))
    assert result.pick("nodeName", "level", "address", "options") == [
        ("worker-1", 1, "ipmi://192.0.2.1", None),
        ("worker-1", 2, "fence-agent://apc_snmp", {"ip": "192.0.2.101", "plug": "1"}),
        ("worker-1", 2, "fence-agent://apc_snmp", {"ip": "192.0.2.102", "plug": "1"}),
        ("worker-2", 1, "fence-agent://apc_snmp", {"ip": "192.0.2.101", "plug": "2"}),
        ("worker-2", 1, "fence-agent://apc_snmp", {"ip": "192.0.2.101", "plug": "3"}),
    ]
    assert result.pick("login")[:2] == [({"username": "admin", "password": "a&b"},), ({"community": "hunter2"},)]
    assert "kdump: not imported" in result.err and "pcmk_delay_max" in result.err


def test_half_a_level_is_never_imported(imported, sample):
    stopped = '<meta_attributes><nvpair name="target-role" value="Stopped"/></meta_attributes>'
    result = imported(sample("cib.xml", '<instance_attributes id="pdu-b-i">', f"{stopped}<instance_attributes>"))
    assert [address for name, address in result.pick("nodeName", "address") if name == "worker-1"] == [
        "ipmi://192.0.2.1"
    ]
    assert "its level 3 is not imported" in result.err


def test_with_no_topology_each_device_is_a_level(imported):
    bmc = {"ip": "h", "lanplus": "1", "pcmk_host_list": "a", **LOGIN}
    result = imported(cib(("fence_ipmilan", bmc), ("fence_virsh", {"ip": "kvm", **LOGIN})))
    assert result.pick("nodeName", "level", "options") == [
        ("a", 1, None),
        ("a", 2, {"ip": "kvm", "plug": "a"}),
        ("b", 1, {"ip": "kvm", "plug": "b"}),
    ]


@pytest.mark.parametrize(
    ("more", "cause"), [({}, "does not say which"), ({"pcmk_host_list": "a,b"}, "One would fence the other")]
)
def test_one_bmc_never_serves_two_nodes(imported, more, cause):
    assert cause in imported(cib(("fence_ipmilan", {"ip": "h", **LOGIN, **more}))).refusal


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("metal3.yaml", "ipmi://", "irmc://", "BareMetalHost worker-1: no driver speaks the protocol of irmc://"),
        ("metal3.yaml", "privilegelevel", "bridge", "query may hold only"),
        ("metal3.yaml", "aHVudGVyMgo=", "hunter2", "not text in base64"),
        ("metal3.yaml", "  password: aHVudGVyMgo=\n", "", "needs the keys username and password"),
        ("metal3.yaml", "  online: true", "  bmc: {}", "line 13 repeats the key 'bmc'"),
        ("metal3.yaml", "  online", "\tonline", "line 12 is not valid YAML"),
        ("far.yaml", "name: shared,", "name: other,", "its Secret shared holds parameters"),
        ("far.yaml", ".NodeName", ".Other", "has a template other than"),
        ("far.yaml", "--action: reboot", "--password: hunter2", "both in the template and in a Secret"),
        ("far.yaml", "--action: reboot", "--password-script: /bin/x", "password_script cannot be carried over"),
        ("far.yaml", "--action: reboot", "-p: hunter2", "has no long name"),
        ("cib.xml", "</cib>", "", "is not valid XML"),
        ("cib.xml", "<cib ", "<!DOCTYPE cib []><cib ", "has a DOCTYPE"),
        ("cib.xml", "a&amp;b", "lrm://", "kept outside the CIB"),
        ("cib.xml", "pdu-a,pdu-b", "pdu-a,pdu-c", "names pdu-c, which is no stonith resource"),
        ("cib.xml", "worker-1:1;", "worker-1:1,", "pcmk_host_map is not"),
        ("cib.xml", "worker-[2-9]", "(w+)+x", "too intricate"),
        ("cib.xml", '<nvpair id="bmc-1-ip"', '<rule/><nvpair id="bmc-1-ip"', "depend on a rule"),
        ("cib.xml", "fence_kdump", "external/ssh", "is no ClusterLabs fence agent"),
    ],
)
def test_what_is_unclear_is_named_and_nothing_is_printed(imported, sample, name, old, new, cause):
    refusal = imported(sample(name, old, new)).refusal
    assert cause in refusal and "hunter2" not in refusal
