"""`fencing simulate bmc`, `fault` and `record`, and the file of machines."""

import json
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest

from fencing.cli import simulate_fault
from fencing.cli.main import main
from fencing_simulator import BmcSimulator, Faults, SimulatorError
from fencing_simulator.bmc import rack
from fencing_simulator.bmc.event_log import EVENTS
from fencing_simulator.bmc.sensors import SENSORS


@pytest.fixture(autouse=True)
def runtime_directory(monkeypatch):
    """Keeps each test's simulators from those of other tests. It is short, as a socket's path must be."""
    with tempfile.TemporaryDirectory() as path:
        monkeypatch.setenv("XDG_RUNTIME_DIR", path)
        yield Path(path)


@pytest.fixture
def simulate(capsys):
    def run(*words):
        status = main(["simulate", *words])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


def test_the_simulator_serves_until_it_is_told_to_stop(simulate):
    words = ["simulate", "bmc", "--machines", "3", "--password", "s3cret", "--tls", "--fault", "hung", "-o", "json"]
    with subprocess.Popen([sys.executable, "-m", "fencing", *words], stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            ready = json.loads(line)
            assert "s3cret" not in line
            assert [machine["name"] for machine in ready["machines"]] == ["machine-1", "machine-2", "machine-3"]
            devices = ready["machines"][0]["devices"].values()
            assert [device["address"].split("://127.0.0.1:")[0] for device in devices] == ["ipmi", "redfish", "ssh"]
            status, table = simulate("fault", "machine-2", "late=2s", "--by-hand", "off")
            row = table.splitlines()[1].split()
            assert (status, row[:2], row[-2:]) == (0, ["machine-2", "off"], ["late=2.0", "hung"])
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert not Path(ready["control"]).exists()


def test_faults_are_set_and_cleared_while_it_runs(bmc_simulator, bmc, simulate, connect):
    other = bmc_simulator.add("other")
    bmc_simulator.serve_control()
    assert simulate("fault", "machine-*", "silent", "packet-loss=0.5")[0] == 0
    assert (bmc.faults, other.faults) == (Faults(silent=True, packet_loss=0.5), Faults())
    simulate("fault", "machine-1", "ignore_off", "--clear")
    connect(bmc, "ipmi").login().send("off")
    assert [line.split()[1:] for line in simulate("record", "*")[1].splitlines()[1:]] == [
        ["machine-1", "ipmi", "login", "ok"],
        ["machine-1", "ipmi", "off", "ignored"],
    ]
    assert "machine-1-psu2" in simulate("fault", "machine-1", "--restart", "0s", "--add-supply")[1]
    assert bmc.sessions == 0


def test_presets_and_counts(bmc_simulator, bmc, simulate, connect):
    bmc_simulator.serve_control()
    connect(bmc, "redfish").login().read()
    assert simulate("record", bmc.name, "--counts")[1].splitlines()[1].split() == [bmc.name, "2", "1", "0"]
    simulate("fault", bmc.name, "preset=ordinary", "--clear")
    assert bmc.faults == Faults(slow=1, late=3)
    bmc.set_faults(late=9, preset="slow")
    assert bmc.faults == Faults(slow=3, late=9)


def test_log_entries_and_readings_are_set_while_it_runs(bmc_simulator, bmc, simulate):
    bmc_simulator.serve_control()
    assert simulate("fault", bmc.name, "--log", "panic", "--log", "other=a=b", "--reading", "fan=900")[0] == 0
    assert [entry.event for entry in bmc.log_entries] == ["panic", "other"]
    assert (bmc.log_entries[1].message, bmc.readings["fan"]) == ("a=b", 900)


def test_two_simulators_with_one_name_need_a_choice(bmc_simulator, bmc, simulate):
    path = bmc_simulator.serve_control()
    with BmcSimulator() as second:
        twin = second.add(bmc.name)
        second.serve_control()
        status, error = simulate("fault", bmc.name, "silent")
        assert (status, "several simulators" in error, bmc.faults.silent) == (1, True, False)
        simulate("fault", bmc.name, "silent", "--control", str(path))
        assert (bmc.faults.silent, twin.faults.silent) == (True, False)


def test_only_a_dead_socket_is_replaced(bmc_simulator, runtime_directory):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(runtime_directory / "socket"))
    (runtime_directory / "file").write_text("mine")
    assert bmc_simulator.serve_control(runtime_directory / "socket").stat().st_mode & 0o777 == 0o600
    for name in ("socket", "file"):
        with pytest.raises(SimulatorError, match="already in use"):
            bmc_simulator.serve_control(runtime_directory / name)
    assert (runtime_directory / "file").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["fault", "a", "sloe"], 2, "there is no fault 'sloe'"),
        (["fault", "a", "preset=quick"], 2, "Choose from: ordinary, slow"),
        (["fault", "a", "--log", "flood"], 2, "there is no event 'flood'"),
        (["fault", "a", "--log", "other=a\nb"], 2, "one line of printable text"),
        (["fault", "a", "--reading", "fan"], 2, "Give a number from 0 to 25500 RPM"),
        (["fault", "a", "slow"], 2, "fault slow cannot be"),
        (["record", "a"], 1, "no running simulator has a machine 'a'"),
        (["bmc", "--machines", "0"], 2, "--machines"),
        (["bmc", "--machines", "2", "--uuid", "0" * 32], 2, "cannot share one uuid"),
        (["bmc", "--machines", "2", "--file", "x"], 2, "do not go with --file"),
        (["bmc", "--file", "no-such-file"], 1, "no-such-file: cannot be read"),
    ],
)
def test_wrong_use_gets_one_line(simulate, words, status, cause):
    got, text = simulate(*words)
    assert (got, text.count("\n")) == (status, 1)
    assert cause in text


def test_the_help_and_the_manual_name_every_fault_event_and_sensor():
    manual = (Path(__file__).parents[3] / "docs/simulator.md").read_text()
    for field in msgspec.structs.fields(Faults):
        assert field.name in simulate_fault.__doc__
        assert f"| `{field.name}" in manual
    for name in (*EVENTS, *SENSORS):
        assert name in simulate_fault.__doc__
        assert f"`{name}`" in manual


def test_a_file_of_machines(bmc_simulator, tmp_path):
    (tmp_path / "rack.yaml").write_text("""
        defaults: {password: 0123, username: from-file, protocols: [ipmi], faults: {slow: 1ms}}
        machines:
          - {name: worker, count: 2}
          - {name: db, power: off, supplies: 2, username: own, faults: {hung: true}}
    """)
    rack.fill(bmc_simulator, rack.read(str(tmp_path / "rack.yaml"), {"username": "flag"}))
    assert [(m.name, m.on, m.username, m.password, m.faults.hung) for m in bmc_simulator.machines.values()] == [
        ("worker-1", True, "flag", "0123", False),
        ("worker-2", True, "flag", "0123", False),
        ("db", False, "own", "0123", True),
        ("db-psu2", False, "own", "0123", True),
    ]
    assert {machine.faults.slow for machine in bmc_simulator.machines.values()} == {0.001}


def test_a_file_may_list_as_many_machines_as_the_limit(tmp_path):
    (tmp_path / "rack.yaml").write_text("defaults: {tls: true}\nmachines:\n" + "- {name: a}\n" * rack.MAX_MACHINES)
    assert len(rack.read(str(tmp_path / "rack.yaml"), {})) == rack.MAX_MACHINES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "one YAML document"),
        ("machines: []", "length >= 1"),
        ("version: 2\nmachines: [{}]", "version"),
        ("machines: [{name: a}, {nmae: b}]", "machine 2: .*unknown field `nmae`"),
        ("machines: [{faults: {slow: [1]}}]", "machine 1: fault slow"),
        ("machines:\n- name: a\n  name: b", "line 3 repeats the key 'name'"),
        ("machines: [", "not valid YAML"),
        ("machines: " + "[" * 50, "nested more than 40 deep"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)), "past 1000000 values"),
        ("machines: [" + "{}," * 5001 + "the rest is never read: [", "5000 machines at most"),
        ("#" * 2_000_001, "larger than 2 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "rack.yaml").write_text(text)
    with pytest.raises(SimulatorError, match=f"rack.yaml: .*{cause}"):
        rack.read(str(tmp_path / "rack.yaml"), {})
