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


def test_a_systems_path_may_have_several_segments(imported, sample):
    result = imported(sample("nested-system.yaml"))
    assert result.pick("address") == [("redfish://192.0.2.1:9000/redfish/v1/Systems/pool/vm-a",)]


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


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("nodeSecretNames", "nodeSecrets"),
        ("nodeparameters", "nodeParameters"),
        ("sharedSecretName: all", "sharedsecretname: all"),
    ],
)
def test_a_nodes_own_secret_wins_however_the_template_is_spelled(imported, sample, old, new):
    result = imported(sample("far-node-secrets.yaml", old, new))
    assert result.err == ""
    assert result.pick("nodeName", "address", "login") == [
        ("a", "ipmi://192.0.2.1", {"username": "fencer", "password": "common"}),
        ("b", "ipmi://192.0.2.2", {"username": "fencer", "password": "special"}),
    ]


def test_the_default_shared_secret_serves_a_template_that_names_none(imported, sample):
    text = sample("far-node-secrets.yaml", "      sharedSecretName: all\n", "")
    result = imported(text.replace("name: all", "name: fence-agents-credentials-shared"))
    assert result.devices == imported(sample("far-node-secrets.yaml")).devices
    assert "the default one is used" in result.err


def test_a_request_is_read_only_if_there_is_no_template(imported, sample):
    spec = {"agent": "fence_ilo5", "sharedparameters": {"--ip": "{{.NodeName}}-bmc", **LOGIN}}
    request = json.dumps({"kind": "FenceAgentsRemediation", "metadata": {"name": "w"}, "spec": spec})
    assert imported(request).pick("nodeName", "address") == [("w", "ipmi://w-bmc")]
    both = imported(request, sample("far.yaml"))
    assert both.devices == imported(sample("far.yaml")).devices and "only when there is no template" in both.err


def test_nodes_that_a_template_serves_without_naming_them_are_not_dropped_in_silence(imported, sample):
    text = sample("far-node-secrets.yaml", "nodeparameters:\n        --ip: {a: 192.0.2.1, b: 192.0.2.2}", "")
    result = imported(text.replace('--lanplus: ""', '--ip: "{{.NodeName}}-bmc"'))
    assert result.pick("nodeName") == [("b",)] and "Add any others by hand" in result.err


def test_a_plug_with_a_comma_stays_one_plug(imported):
    shared = {"--ip": "h", "--plug-separator": "+", **LOGIN}
    result = imported(template("fence_vmware_rest", shared, {"--plug": {"w": "db,old"}}))
    assert result.pick("options") == [({"ip": "h", "plug": "db,old", "plug_separator": "+"},)]


@pytest.mark.parametrize(
    ("agent", "parameter"),
    [("xvm", "domain"), ("virt", "port"), ("virsh", "uuid"), ("drac5", "module_name"), ("lpar", "partition")],
)
def test_no_node_gets_a_device_for_another_nodes_machine(imported, sample, agent, parameter):
    text = sample("xvm-domains.xml").replace("fence_xvm", f"fence_{agent}").replace('"domain"', f'"{parameter}"')
    assert "a pcmk_host_list" in imported(text).refusal


@pytest.mark.parametrize(("parameter", "option"), [("domain", "plug"), ("uuid", "uuid")])
def test_with_a_host_list_each_node_gets_its_own_machine_alone(imported, parameter, option):
    result = imported(cib(*(("fence_xvm", {parameter: f"vm-{name}", "pcmk_host_list": name}) for name in "ab")))
    assert result.pick("nodeName", "options") == [("a", {option: "vm-a"}), ("b", {option: "vm-b"})]
    assert "would fence the other" in imported(cib(("fence_xvm", {parameter: "vm", "pcmk_host_list": "a b"}))).refusal


def test_two_hypervisors_may_both_serve_every_node(imported):
    result = imported(cib(*(("fence_virsh", {"ip": host, **LOGIN}) for host in ("kvm-1", "kvm-2"))))
    assert [(name, options["plug"]) for name, options in result.pick("nodeName", "options")] == [
        *[("a", "a")] * 2,
        *[("b", "b")] * 2,
    ]


def test_a_mapped_plug_that_a_parameter_overrides_is_named(imported):
    result = imported(cib(("fence_apc", {"ip": "h", "plug": "7", "pcmk_host_map": "a:3", **LOGIN})))
    assert result.pick("options") == [({"ip": "h", "plug": "7"},)] and "pcmk_host_map are not imported" in result.err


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
        ("metal3.yaml", "OPERATOR", "OPERATOR&privilegelevel=USER", "gives privilegelevel twice"),
        ("far-node-secrets.yaml", "nodeSecretNames", "nodeSecretName", "may hold a node's parameters"),
        ("far-node-secrets.yaml", "      agent:", "      nodeSecrets: {b: all}\n      agent:", "under two spellings"),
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
