"""What holds for every format: limits, mangled files, and output that a real API server takes."""

import base64
import json
import random
import subprocess

import pytest
import yaml

from fencing.inventory import checks
from tests.support.cli import FENCING, run

SAMPLES = ["inventory.csv", "metal3.yaml", "far.yaml", "cib.xml", "install-config.yaml"]
ALIASES = "kind: List\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(content, cause, id=cause)
        for content, cause in [
            ("", "is empty"),
            ("node,address\n", "holds no power device"),
            ("some words\n", "columns node and address"),
            (b"PK\x03\x04", "is a workbook"),
            (b"kind: \xff", "line 1 is not UTF-8"),
            ("node,address\n".ljust(10_000_001), "larger than 10 MB"),
            ("kind: " + "[" * 50 + "]" * 50, "line 1 is nested more than 40"),
            ("<cib>" * 5000, "nested more than 40"),
            ("node,address\n" + "#\n" * 50_001, "more than 50000 rows"),
            ("<cib>" + "".join(f'<node uname="n{n}"/>' for n in range(2001)) + "</cib>", "more than 2000 nodes"),
            (ALIASES, "past 1000000 values"),
        ]
    ],
)
def test_a_file_that_cannot_be_used_is_named(imported, content, cause):
    refusal = imported(content).refusal
    assert refusal.startswith("error: a: ") and cause in refusal


@pytest.mark.parametrize(
    "content",
    [
        "[bmcs]\nworker-1 bmc_address=192.0.2.1\n",
        "all:\n  hosts:\n    worker-1: {bmc: 192.0.2.1}\n",
        "apiVersion: v2\nname: a-chart\n",
        '{"nodes": [{"pm_addr": "192.0.2.1"}]}',
        '[{"name": "a"}]',
        '<?xml version="1.0"?><cluster><fencedevices/></cluster>',
        "primitive bmc-1 stonith:fence_ipmilan params ip=192.0.2.1\n",
    ],
)
def test_an_unknown_format_is_called_that_with_the_formats_that_we_read(imported, content):
    (line,) = imported(content).refusal.splitlines()
    assert line.startswith("error: a: has an unknown format.")
    assert all(name in line for name in ("CSV", "NetBox", "Metal3", "install-config", "Remediation", "Pacemaker"))


def test_a_missing_file_is_named(tmp_path):
    assert "absent: cannot be read" in run("import", tmp_path / "absent").error


def test_too_many_devices_are_refused(imported, sample, monkeypatch):
    monkeypatch.setattr(checks, "MAX_DEVICES", 3)
    assert "row 5: one import takes 3 devices at most" in imported(sample("inventory.csv")).refusal


def test_standard_input_and_json(imported, sample):
    text = sample("inventory.csv")
    done = subprocess.run([*FENCING, "import", "-", "-o", "json"], input=text.encode(), capture_output=True, check=True)
    assert json.loads(done.stdout)["items"] == list(yaml.safe_load_all(imported(text).out))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mangled_file_is_imported_or_refused_in_our_own_words(imported, sample, name):
    chance, text = random.Random(name), sample(name)
    pieces = ["", "\n", ":", ",", '"', "[", "{}", "[]", "null", "://", "@", " ", "é", "\x1b", "/", "-", "#", "="]
    for _ in range(100):
        at = chance.randrange(len(text))
        result = imported(text[:at] + chance.choice(pieces) + text[at + chance.choice([0, 1, 8, 40]) :])
        assert result.devices if result.code == 0 else result.refusal


def test_the_api_server_takes_the_output_and_keeps_each_password(cluster, imported, sample):
    for name in SAMPLES:
        cluster.kubectl("apply", "--server-side", "--dry-run=server", "-f", "-", stdin=imported(sample(name)).out)
    passwords = [
        "0123",
        "1e3",
        "0o7",
        "y",
        "on",
        "No",
        "null",
        "~",
        "12:30",
        "2026-01-01",
        "a: #b",
        "é😀",
        "*x",
        "a\\n",
    ]
    rows = "".join(f"w{number:02},ipmi://b{number},admin,{word}\n" for number, word in enumerate(passwords))
    printed = imported(f"node,address,username,password\n{rows}").out
    cluster.kubectl("apply", "--server-side", "-f", "-", stdin=printed)
    stored = json.loads(cluster.kubectl("get", "secrets", "-n", "node-fencing", "-o", "json").stdout)["items"]
    assert [base64.b64decode(one["data"]["password"]).decode() for one in stored] == passwords
