"""The Python interface: power callbacks, commands on a change, many machines, and what is refused."""

import contextlib
import os
import socket
import subprocess
import sys
import threading

import pytest

from fencing_simulator import BmcSimulator, Faults, SimulatorError
from tests.support.manual import blocks
from tests.support.wait import wait_for


def test_the_bmc_reads_off_only_after_the_callback_has_ended(bmc, connect):
    entered, may_end = threading.Event(), threading.Event()
    bmc.on_power_change(lambda on: (entered.set(), may_end.wait(60)))
    ipmi, redfish = connect(bmc, "ipmi").login(), connect(bmc, "redfish").login()
    ipmi.send("off")
    assert entered.wait(60)
    assert (ipmi.read(), redfish.read(), bmc.on) == ("on", "poweringoff", True)
    may_end.set()
    wait_for(lambda: ipmi.read() == "off")


def test_the_power_is_on_during_every_callback(bmc):
    seen = []
    bmc.on_power_change(lambda on: seen.append((on, bmc.on)))
    bmc.lose_power()
    bmc.lose_power()
    bmc.reset()
    bmc.switch_on()
    bmc.reset()
    assert seen == [(False, True), (True, True), (False, True), (True, True)]
    assert [on for _, on in bmc.power_changes] == [False, True]
    assert bmc.commands == []


@pytest.mark.parametrize(("action", "changes"), [("cycle", [False, True]), ("reset", [])])
def test_a_cycle_and_a_reset_stop_and_start_what_runs(bmc, connect, action, changes):
    seen = []
    bmc.on_power_change(seen.append)
    connect(bmc, "ipmi").login().send(action)
    wait_for(lambda: seen == [False, True])
    assert [on for _, on in bmc.power_changes] == changes


def test_a_blocked_callback_holds_up_no_other_machine(bmc_simulator, bmc, connect):
    may_end = threading.Event()
    bmc.on_power_change(lambda on: may_end.wait(60))
    other = bmc_simulator.add("other")
    other.on_power_change(lambda on: None)
    connect(bmc, "ipmi").login().send("off")
    other.lose_power()
    assert (bmc.on, other.on) == (True, False)
    may_end.set()


def test_commands_follow_the_power(bmc_simulator, tmp_path, monkeypatch):
    monkeypatch.setenv("FENCING_PASSWORD", "secret")
    monkeypatch.setenv("LOG", str(tmp_path / "log"))
    command = 'echo "$FENCING_MACHINE $FENCING_POWER $FENCING_UUID$FENCING_PASSWORD" >> "$LOG"'
    machine = bmc_simulator.add("vm", on_command=command, off_command=command)
    machine.lose_power()
    machine.switch_on()
    assert (tmp_path / "log").read_text() == f"vm off {machine.uuid}\nvm on {machine.uuid}\n"


def test_a_machine_whose_off_command_fails_stays_on(bmc_simulator):
    machine = bmc_simulator.add("vm", off_command="exit 3")
    machine.lose_power()
    assert machine.on


def test_a_machine_whose_off_command_hangs_stays_on(bmc_simulator, monkeypatch):
    monkeypatch.setattr("fencing_simulator.bmc.hooks.TIME_LIMIT", 0.1)
    machine = bmc_simulator.add("vm", off_command="sleep 600; true")
    machine.lose_power()
    assert machine.on


def test_idle_machines_take_no_thread_and_leave_no_socket():
    threads = set(threading.enumerate())
    with BmcSimulator() as simulator:
        machines = [simulator.add(f"m-{number}", protocols=("ipmi", "redfish", "ssh")) for number in range(100)]
        assert [thread.name for thread in set(threading.enumerate()) - threads] == ["bmc-simulator"]
        assert len({machine.uuid for machine in machines}) == 100
        sockets = open_sockets()
    assert len(sockets - open_sockets()) >= 300
    with pytest.raises(SimulatorError, match="has stopped"):
        machines[0].lose_power()


def open_sockets():
    targets = set()
    for fd in os.listdir("/proc/self/fd"):
        # What an earlier test left open may close at any moment.
        with contextlib.suppress(FileNotFoundError):
            targets.add(os.readlink(f"/proc/self/fd/{fd}"))
    return {target for target in targets if target.startswith("socket:")}


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"name": "machine-1"}, "already a machine"),
        ({"name": "a b"}, "no name for a machine"),
        ({"uuid": "7"}, "not a UUID"),
        ({"host": "bmc.example.com"}, "not an IP address"),
        ({"protocols": ["telnet"]}, "protocols must be"),
        ({"protocols": []}, "protocols must be"),
        ({"ipmi_port": 70000}, "between 0 and 65535"),
        ({"password": "x" * 21}, "20 in a password"),
        ({"username": "a:b"}, "no colon"),
    ],
)
def test_a_bad_machine_is_refused(bmc_simulator, bmc, keywords, cause):
    with pytest.raises(SimulatorError, match=cause):
        bmc_simulator.add(**{"name": "new"} | keywords)
    assert list(bmc_simulator.machines) == [bmc.name]


def test_a_port_in_use_is_named_and_the_name_stays_free(bmc_simulator):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(SimulatorError, match=f"cannot serve redfish on 127.0.0.1 port {port}: Address already"):
            bmc_simulator.add("new", redfish_port=port)
    assert bmc_simulator.add("new").on


def test_faults_add_up_and_may_be_text(bmc):
    bmc.set_faults(slow="1m30s", hung="true")
    bmc.set_faults(cipher_suites="3", session_limit="2", late=1)
    assert bmc.faults == Faults(slow=90, hung=True, cipher_suites=(3,), session_limit=2, late=1)


@pytest.mark.parametrize(
    "wrong",
    [{"sloe": 1}, {"slow": -1}, {"slow": "nan"}, {"slow": "soon"}, {"packet_loss": 2}, {"cipher_suites": [0]}],
)
def test_a_bad_fault_is_refused_whole(bmc, wrong):
    with pytest.raises(SimulatorError, match=next(iter(wrong))):
        bmc.set_faults(silent=True, **wrong)
    assert bmc.faults == Faults()


def test_the_example_in_the_manual(bmc, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    exec(blocks("docs/simulator.md", "python")[0].text, example := {})
    example["test_an_accepted_off_proves_nothing"](bmc)


def test_the_pytest_plugin_imports_no_simulator():
    code = "import sys, fencing_simulator.pytest_plugin; print(*sorted(m for m in sys.modules if 'fencing' in m))"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if "editable" not in name] == [
        "fencing_simulator",
        "fencing_simulator.pytest_plugin",
    ]
