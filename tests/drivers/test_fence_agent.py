"""The bridge to fence agents, with small programs that stand for an agent."""

import os
import sys
from pathlib import Path

import pytest

from fencing_drivers import ConfigError, Power
from tests.support import peers
from tests.support.wait import wait_for
from tests.support.web import certificate, serve


@pytest.fixture
def agent(tmp_path, monkeypatch, connect):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("fencing_drivers._call._BACK_OFF", (0.0,))

    def install(script, options=(), secret=(), name="test"):
        (tmp_path / f"fence_{name}").write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}\n")
        (tmp_path / f"fence_{name}").chmod(0o755)
        return connect(f"fence-agent://{name}", options, secret)

    return install


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("script", "power"),
    [
        ("echo 'Status: ON'", Power.ON),
        ("echo 'a warning' >&2; echo 'Status: OFF'; exit 2", Power.OFF),
        ("exit 2", Power.OFF),
        ("echo 'unknown argument' >&2; exit 2", Power.UNKNOWN),
        ("echo 'usage: fence_test'; exit 2", Power.UNKNOWN),
        ("if then", Power.UNKNOWN),
        ("echo 'Status: ON'; exit 2", Power.UNKNOWN),
        ("echo 'Status: OFF'; exit 1", Power.UNKNOWN),
        ("echo 'Status: OFF'", Power.UNKNOWN),
        ("yes", Power.UNKNOWN),
    ],
)
def test_only_a_clear_off_is_off(agent, script, power):
    assert agent(script).read(60).power is power


def test_the_login_goes_on_standard_input_and_nowhere_else(agent, tmp_path, monkeypatch):
    monkeypatch.setenv("FENCING_PASSWORD", "ambient")
    monkeypatch.setenv("PYTHONPATH", "ambient")
    secret = {"username": "LAB\\admin", "password": "s3cret '$x ", "ca.crt": "not for agents"}
    outcome = agent('tee input >&2; (env; echo "$#") > rest; exit 1', {"plug": "web 1"}, secret).read(60)
    lines = ["action=status", "plug=web 1", "username=LAB\\admin", 'password="s3cret \'$x "']
    assert (tmp_path / "input").read_text().splitlines() == lines
    rest = (tmp_path / "rest").read_text()
    assert rest.endswith("\n0\n") and "s3cret" not in rest and "ambient" not in rest
    assert "***" in outcome.error and "s3cret" not in outcome.error


def test_a_hung_agent_is_killed_with_its_children(agent, tmp_path):
    away = f"{sys.executable} -S -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(100)'"
    switch = agent(f"echo $$ > pids; sleep 100 & echo $! >> pids; {away} >> pids")
    pids = tmp_path / "pids"
    for timeout in (1, 5, 30):  # a busy machine may need longer to start all three
        assert switch.read(timeout).cause == "Unreachable"
        if pids.exists() and len(started := pids.read_text().split()) == 3:
            break
    assert len(started) == 3
    wait_for(lambda: not any(map(alive, started)), "all three to be gone")


def test_a_child_that_is_left_behind_delays_nothing_and_is_killed(agent, tmp_path):
    assert agent("sleep 100 & echo $! > pid").read(60).power is Power.ON
    wait_for(lambda: not alive((tmp_path / "pid").read_text().strip()), "the child to be gone")


@pytest.mark.parametrize(
    "name",
    [
        "action",
        "option",
        "password_script",
        "passwd-script",
        "Password_Script",
        "snmp_priv_passwd_script",
        "ipmitool_path",
        "ssh-path",
        "exec",
        "ssh_options",
        "use_sudo",
        "runonfail",
        "openrc",
        "debug_file",
        "debug",
        "status_file",
        "missing_as_off",
        "network_fencing",
        "network-fencing",
        "baremetalsolution",
        "password",
        "help",
        "a=b",
        "#a",
    ],
)
def test_options_that_are_not_about_the_device_are_refused(agent, name):
    with pytest.raises(ConfigError, match="is not passed to a fence agent"):
        agent("exit 0", {name: "x"})


@pytest.mark.parametrize("value", ["a\naction=reboot", "a\rb", "-oX=y", "a -x", "a b", "a'b", "$(a)", "a;b", "\\-x"])
def test_a_value_stays_one_value(agent, value):
    with pytest.raises(ConfigError, match="the option ip"):
        agent("exit 0", {"ip": value})
    with pytest.raises(ConfigError, match="the secret's username"):
        agent("exit 0", secret={"username": value})


def test_a_password_cannot_start_another_option(agent):
    with pytest.raises(ConfigError, match="line break"):
        agent("exit 0", secret={"password": "x\naction=reboot"})


@pytest.mark.parametrize("name", ["", "../sh", "test/x", "test;x", "Test", "ack_manual", "test.sh"])
def test_only_an_agent_can_be_named(connect, name):
    with pytest.raises(ConfigError, match="must name a fence agent"):
        connect(f"fence-agent://{name}")


@pytest.mark.parametrize("name", ["scsi", "fence_mpath", "sbd", "kdump", "brocade", "crosslink", "ovh"])
def test_an_agent_whose_off_leaves_the_machine_running_is_refused(connect, name):
    with pytest.raises(ConfigError, match="does not switch a machine's power"):
        connect(f"fence-agent://{name}")


def test_a_missing_agent_is_named(connect):
    with pytest.raises(ConfigError, match="fence_absent is not installed"):
        connect("fence-agent://absent")


@pytest.mark.system
def test_fence_dummy(connect, tmp_path):
    (state := tmp_path / "state").write_text("on")
    switch = connect("fence-agent://dummy", {"status_file": str(state)}, {"username": "ignored"})
    assert "switches nothing" in switch.check(60).warning
    assert (switch.set(Power.OFF, 60).error, state.read_text()) == ("", "off")


@pytest.mark.system
def test_one_outlet_of_an_snmp_pdu_is_switched(connect):
    with peers.snmp_pdu() as outlets:
        switch = connect(outlets[2].address, outlets[2].options, outlets[2].secret)
        assert [switch.set(want, 60).error for want in (Power.OFF, Power.ON)] == ["", ""]
        assert (outlets[1].changes, outlets[2].changes) == ([], ["off", "on"])
        # This is why a device with no UUID must first have read On.
        assert (
            connect(outlets[2].address, outlets[2].options | {"plug": "9"}, outlets[2].secret).read(60).power
            is Power.OFF
        )


SWITCHING = """read action
case $action in
  action=off) [ -e off ] && echo "Success: Already OFF"; touch off ;;
  action=on) rm -f off ;;
  *) [ ! -e off ] || exit 2 ;;
esac"""


@pytest.mark.parametrize("name", ["virsh", "pve", "vmware_soap", "xenapi", "aws", "azure_arm"])
def test_an_agent_that_calls_a_suspended_machine_off_is_believed_only_after_our_own_off(agent, tmp_path, name):
    switch = agent(SWITCHING, {"plug": tmp_path.name}, name=name)
    assert "gives no proof" in switch.check(60).warning
    assert switch.set(Power.OFF, 60).power is Power.OFF
    switch.close()
    assert (switch.read(60).power, switch.set(Power.ON, 60).power) == (Power.OFF, Power.ON)

    assert switch.read(60).power is Power.ON
    (tmp_path / "off").touch()  # someone suspends it
    for outcome in (switch.set(Power.OFF, 60, after_read=True), switch.read(60), switch.set(Power.OFF, 60)):
        assert outcome.power is Power.UNKNOWN and "suspended" in outcome.error
    assert switch.set(Power.ON, 60).error == ""


def test_a_command_that_the_agent_tired_of_waiting_for_is_not_repeated(agent, tmp_path):
    script = 'read action; [ $action = action=status ] && exit; echo >> offs; echo "Timed out waiting to power OFF" >&2'
    assert agent(f"{script}; exit 1").set(Power.OFF, 1.5).cause == "NotConfirmed"
    assert (tmp_path / "offs").read_text() == "\n"


@pytest.mark.parametrize(("repeats_after", "sends"), [(60.0, 1), (0.0, 2)])
def test_a_command_that_ipmitool_may_have_repeated_counts_twice(agent, monkeypatch, repeats_after, sends):
    monkeypatch.setattr("fencing_drivers.fence_agent._TOOL_REPEATS_AFTER", repeats_after)
    assert agent(SWITCHING, {"power_wait": "0"}, name="ipmilan").set(Power.OFF, 60).sends == sends


@pytest.mark.system
def test_fence_vmware_rest_s_off_counts_unless_vcenter_says_suspended(connect, tmp_path):
    machine = {"vm": "vm-1", "name": "worker-1"}

    def vcenter(request):
        if request.path == "/rest/vcenter/vm" and machine["power_state"] == "broken":
            return 500, {"value": {"messages": [{"default_message": "no"}]}}
        return 200, {"value": [machine] if request.path == "/rest/vcenter/vm" else "session-token-1"}

    with serve(vcenter, certificate(tmp_path)) as server:
        options = {"ip": "127.0.0.1", "ipport": str(server.port), "ssl_insecure": "1", "plug": "worker-1"}
        switch = connect("fence-agent://vmware_rest", options, {"username": "admin", "password": "s3cret"})
        expected = {"POWERED_ON": "On", "POWERED_OFF": "Off", "SUSPENDED": "Unknown", "broken": "Unknown"}
        for machine["power_state"], power in expected.items():
            outcome = switch.read(60)
            assert outcome.power is Power(power) and "session-token" not in outcome.error, outcome
