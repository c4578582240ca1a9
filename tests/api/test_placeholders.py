"""What a FenceDevice takes from a Node, and what it refuses to."""

import pytest

from fencing.api import placeholders
from fencing.api.device import DeviceSpec, FenceDevice
from fencing.api.objects import Meta

SAFE = "node-restriction.kubernetes.io/"


def resolve(address, options=None, **node):
    return FenceDevice(Meta("d"), DeviceSpec(address, options=options or {})).resolve(Meta("n1", **node), "")


def vouched(value):
    return {"annotations": {"example.com/bmc": value}, "labels": {f"{SAFE}bmc-sha224": placeholders.digest(value)}}


def test_labels_and_annotations_are_filled_into_the_address_and_the_options():
    options = {"plug": f"{{label:{SAFE}outlet}}", "off": "jq '{label: .x}' {node} {target}"}
    filled = resolve(f"ssh://{{label:{SAFE}pdu}}", options, labels={f"{SAFE}pdu": "pdu-1", f"{SAFE}outlet": "4"})
    assert filled == ("ssh://pdu-1", {"plug": "4", "off": "jq '{label: .x}' n1 {target}"})
    assert resolve("ipmi://{annotation:example.com/bmc}", **vouched("[fd00::1]:623"))[0] == "ipmi://[fd00::1]:623"


@pytest.mark.parametrize("key", ["bmc", "kubernetes.io/hostname", f"x.{SAFE}bmc", SAFE[:-1] + ".example.com/bmc"])
def test_any_other_label_is_refused_in_an_option_too(key):
    with pytest.raises(ValueError, match="a node can set"):
        resolve("ssh://pdu", {"target": f"{{label:{key}}}"}, labels={key: "4"})


@pytest.mark.parametrize("value", ["me@host", "a b", "a;b", "$(x)", "{node}", "-o", "a\n", "a?b", "a,b", "a" * 256])
def test_a_value_that_is_not_plain_is_refused_even_from_an_admin(value):
    with pytest.raises(ValueError, match="must be a plain"):
        resolve("ipmi://{annotation:example.com/bmc}", **vouched(value))


@pytest.mark.parametrize("template", ["{node}", "bmc-{node}", "{node}-login", "a-{node}-b-{node}"])
@pytest.mark.parametrize("name", ["n", "bmc-b-login.example.com"])
def test_a_secrets_name_leads_back_to_its_node(template, name):
    assert placeholders.node_in(template, template.replace("{node}", name)) == name
    assert placeholders.node_in(f"x{template}", template.replace("{node}", name)) is None
