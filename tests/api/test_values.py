import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fencing.api import durations, identity
from fencing.api.device import DeviceSpec, FenceDevice
from fencing.api.objects import Meta, Node, Pod, PodSpec, Taint, Toleration
from fencing.api.policy import NO_POLICY, FencingPolicy, PolicySpec, policy_for
from fencing.api.selectors import Requirement, Selector

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
MACHINE = uuid.UUID("4c4c4544-0042-3510-8054-b7c04f384d32")


@pytest.mark.parametrize(("text", "span"), [("90s", 90), ("5m", 300), ("1h30m", 5400), ("1.5s", 1.5), ("1500ms", 1.5)])
def test_durations_are_read_as_kubernetes_reads_them(text, span):
    assert durations.seconds(text) == span


@pytest.mark.parametrize("text", ["", "5", "5 m", "-1s", "1d", "5m\n", "\N{ARABIC-INDIC DIGIT FIVE}s", "1s" * 100])
def test_a_malformed_duration_is_refused(text):
    with pytest.raises(ValueError, match="not a duration"):
        durations.seconds(text)


@pytest.mark.parametrize(
    "same", [MACHINE.bytes, MACHINE.bytes_le, MACHINE.bytes[::-1], MACHINE.bytes_le[::-1]], ids=bytes.hex
)
def test_a_uuid_matches_in_every_byte_order(same):
    assert identity.compare(str(MACHINE).upper(), str(uuid.UUID(bytes=same))) == "Match"


@seeded
@given(st.uuids(version=4))
def test_another_uuid_never_matches(other):
    assert identity.compare(str(MACHINE), str(other)) == "Mismatch"


@pytest.mark.parametrize("text", [None, "", "Not Settable", "0" * 32, "f" * 32, "03000200-0400-0500-0006-000700080009"])
def test_a_placeholder_is_unknown_even_beside_itself(text):
    assert identity.compare(text, text) == identity.compare(str(MACHINE), text) == "Unknown"


def test_the_highest_priority_wins_and_then_the_first_name():
    def policy(name, priority, selector=Selector()):  # noqa: B008
        return FencingPolicy(Meta(name), PolicySpec(selector, priority))

    node = Node(Meta("n", labels={"rack": "7"}))
    elsewhere = policy("a", 9, Selector(match_expressions=(Requirement("rack", "NotIn", ("7",)),)))
    assert policy_for(node, [policy("d", 1), elsewhere, policy("b", 0), policy("c", 1)]).name == "c"
    assert policy_for(node, [elsewhere]) is NO_POLICY


@pytest.mark.parametrize(
    ("toleration", "tolerates"),
    [
        (Toleration(operator="Exists"), True),
        (Toleration("key", "Exists", effect="NoExecute"), True),
        (Toleration("key", value="value"), True),
        (Toleration("key", value="other"), False),
        (Toleration("key", "Exists", effect="NoSchedule"), False),
        (Toleration("other", "Exists"), False),
    ],
)
def test_tolerations_are_matched_as_kubernetes_matches_them(toleration, tolerates):
    pod = Pod(Meta("p"), PodSpec(tolerations=(toleration,)))
    assert pod.tolerates(Taint("key", "NoExecute", "value")) is tolerates


@pytest.mark.parametrize(
    ("address", "provider_id"), [("{providerID}", "redfish://127.0.0.9"), ("ipmi://{providerID}", "127.0.0.9")]
)
def test_a_node_cannot_choose_where_a_login_is_sent(address, provider_id):
    with pytest.raises(ValueError, match="providerID"):
        FenceDevice(Meta("d"), DeviceSpec(address)).resolve(Meta("n"), provider_id)
