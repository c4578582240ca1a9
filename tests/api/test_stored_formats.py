"""What version 1 of each format stored still opens whole. A new version adds a folder; none is ever edited.

The keys in the samples were made for them, and guard nothing.
"""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
import yaml

from fencing.agent.state_file import StateFile
from fencing.api import crash_notice, keys, locks
from fencing.api.agent_lease import AgentLease, Report
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Meta, Secret
from fencing.api.policy import FencingPolicy
from fencing.api.witness import CONTROLLER, Ask
from fencing.api.witness_keys import StoredKeys
from fencing.api.witness_seal import Sealer
from fencing.kube.client import path_of

STORED = Path(__file__).parent / "stored" / "1"
KINDS = {kind.KIND.name: kind for kind in (FenceDevice, FencingPolicy, NodeFence, NodeMaintenance, NodeLifecycle)}


def documents(name):
    return list(yaml.safe_load_all((STORED / name).read_text()))


def assert_keeps(opened, stored, where="$"):
    """Every stored value is there. A later version may have added fields."""
    opened = msgspec.to_builtins(opened)
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_keeps(opened[key], value, f"{where}.{key}")
    elif isinstance(stored, list):
        for number, pair in enumerate(zip(opened, stored, strict=True)):
            assert_keeps(*pair, f"{where}[{number}]")
    else:
        assert opened == stored, where


@pytest.mark.parametrize("stored", documents("resources.yaml"), ids=lambda stored: stored["kind"])
def test_a_resource_passes_the_schema_and_opens_whole(cluster, stored):
    kind, strict = KINDS[stored["kind"]], {"fieldValidation": "Strict"}
    made = cluster.client.request("POST", path_of(kind), stored, query=strict)
    name = made["metadata"]["name"]
    made["status"] = stored.get("status", {})
    cluster.client.request("PUT", f"{path_of(kind, name)}/status", made, query=strict)
    opened = cluster.client.get(kind, name)
    assert_keeps(opened.spec, stored["spec"])
    assert_keeps(opened.status, stored.get("status", {}))


def test_the_leases_open_whole():
    leases = {each["metadata"]["name"]: msgspec.convert(each, Lease) for each in documents("leases.yaml")}
    agent, annotations = AgentLease.parse(leases["agent-n2"]), leases["agent-n2"].metadata.annotations
    assert agent.armed and agent.revoked_boot == "n2-boot-1"
    assert_keeps(agent.report, json.loads(annotations[keys.AGENT_REPORT]))
    assert_keeps(agent.assignment, json.loads(annotations[keys.AGENT_ASSIGNMENT]))
    assert locks.holder(leases["n2"], locks.expiry(leases["n2"]) - 1) == locks.OUR_HOLDER


@pytest.fixture
def memory(tmp_path):
    shutil.copy(STORED / "n1.json", tmp_path)
    return StateFile(tmp_path, "n1").load()


def test_the_agents_state_file_opens_whole(memory):
    assert memory.acknowledged and memory.pledges
    assert_keeps(memory, json.loads((STORED / "n1.json").read_text()))


def test_the_stored_keys_open_a_datagram_with_a_signed_revocation(memory):
    text = (STORED / "keys.json").read_bytes()
    stored = StoredKeys.parse(Secret(Meta(keys.CONTROLLER_KEYS_SECRET), data={"keys.json": text}))
    assert_keeps(stored, json.loads(text))
    sealer = Sealer("n1", memory.keys)
    sealer.trust({CONTROLLER: stored.ring.published})
    sender, poll = sealer.open(bytes.fromhex((STORED / "poll.hex").read_text()))
    assert (sender, poll.serial, poll.revocation.subject) == (CONTROLLER, 7, ("n2", "uid-2", "n2-boot-1"))


def test_a_crash_notice_opens_and_matches_the_reports():
    notice = crash_notice.parse((STORED / "crash/notice").read_bytes())
    reports = msgspec.json.decode((STORED / "crash/reports.json").read_bytes(), type=dict[str, Report])
    assert reports["n1"].crash_notices == {"n2": notice}
    assert reports["n2"].crash_digest == crash_notice.digest(notice)


@pytest.mark.parametrize(
    ("old", "new"), [(b"H1 ", b"H2 "), (b"H1 ", b"H1 0"), (b"NF", b"\nNF"), (b" ", b"\xff"), (b"NFCRASH1 ", b"")]
)
def test_a_datagram_of_another_version_or_form_is_no_notice(old, new):
    assert crash_notice.parse((STORED / "crash/notice").read_bytes().replace(old, new)) is None


def test_the_agent_still_writes_the_file_that_an_installed_notifier_reads(tmp_path):
    shutil.copy(STORED / "crash/n2.json", tmp_path)
    file = StateFile(tmp_path, "n2")
    file.save(file.load())
    assert set((STORED / "crash/n2.dump").read_text().splitlines()) <= set(
        (tmp_path / "n2.dump").read_text().splitlines()
    )


def test_a_suspension_is_in_force_only_in_its_own_version_and_for_the_report_that_it_names():
    text = (STORED / "suspension/lease.yaml").read_text()

    def parse(text):
        return AgentLease.parse(msgspec.convert(yaml.safe_load(text), Lease))

    assert parse(text).suspended and parse(text).report.suspendable
    assert not parse(text.replace('"version":1}', '"version":2}')).suspended
    assert not parse(text.replace('{"serial":3', '{"serial":2')).suspended


def test_the_datagrams_of_a_suspendable_agent_open_whole(memory):
    secret = Secret(Meta(keys.CONTROLLER_KEYS_SECRET), data={"keys.json": (STORED / "keys.json").read_bytes()})

    def opened(receiver, name):
        sealer = Sealer(receiver, StoredKeys.parse(secret).ring)
        sealer.trust({"n1": memory.keys.published})
        return sealer.open(bytes.fromhex((STORED / "suspension" / name).read_text()))[1]

    status = opened(CONTROLLER, "acknowledgement.hex")
    assert (status.acknowledged, status.vouched_ago) == (("n2", "uid-2", "n2-boot-1"), 12.5)
    assert opened("n2", "ask.hex") == Ask("uid-1", "n1-boot-1", 100.0, suspendable=True)
