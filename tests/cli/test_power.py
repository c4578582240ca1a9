"""`fencing power`, against the BMC simulator."""

import json

import pytest
import yaml

from fencing.cli.main import main


@pytest.fixture
def power(capsys, monkeypatch):
    monkeypatch.setenv("FENCING_USERNAME", "admin")
    monkeypatch.setenv("FENCING_PASSWORD", "password")
    return lambda *words: (main(["power", *words]), *capsys.readouterr())


@pytest.mark.parametrize("protocol", ["ipmi", "redfish"])
def test_it_prints_the_confirmed_state_and_logs_out(power, bmc, protocol):
    printed = [power(action, bmc.address(protocol)) for action in ("status", "off", "status", "off", "on")]
    assert printed == [(0, f"{state}\n", "") for state in ("on", "off", "off", "off", "on")]
    assert (bmc.power_commands, bmc.sessions) == (["off", "on"], 0)


@pytest.mark.parametrize(("form", "parse"), [("json", json.loads), ("yaml", yaml.safe_load)])
def test_structured_output_has_the_uuid(power, bmc, form, parse):
    report = parse(power("status", bmc.address("ipmi"), "-o", form)[1])
    assert report == {"version": 1, "address": bmc.address("ipmi"), "power": "on", "uuid": bmc.uuid, "sent": False}


def test_the_identity_can_be_left_unread(power, bmc):
    assert power("off", bmc.address("ipmi"), "--skip-identity") == (0, "off\n", "")
    assert "identity" not in [command.action for command in bmc.commands]


def test_options_and_secret_files(power, bmc_simulator, tmp_path):
    machine = bmc_simulator.add("worker-1", protocols=("ssh",))
    words = ["off", machine.address("ssh"), "-O", "preset=libvirt", "-O", "target=worker-1"]
    assert power(*words) == (2, "", "error: the known_hosts is missing: add --secret-file known_hosts=FILE\n")
    (tmp_path / "hosts").write_text(machine.secret("ssh")["known_hosts"], encoding="utf-16")  # as PowerShell does
    assert power(*words, "-S", f"known_hosts={tmp_path}/hosts") == (0, "off\n", "")


@pytest.mark.parametrize("fault", ["ignore_off", "stuck_powering_off", "silent"])
def test_an_off_that_is_not_confirmed_fails_and_prints_no_state(power, bmc, fault):
    bmc.set_faults(**{fault: True})
    status, out, err = power("off", bmc.address("redfish"), "--timeout", "1s")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert err.startswith(f"error: {bmc.address('redfish')}: ")


def test_a_refused_login_says_where_to_look(power, bmc, monkeypatch):
    monkeypatch.setenv("FENCING_PASSWORD", "hunter2")
    status, _, err = power("status", bmc.address("ipmi"))
    assert status == 1 and "refused the login. Check FENCING_USERNAME" in err and "hunter2" not in err
    monkeypatch.delenv("FENCING_PASSWORD")
    assert power("status", bmc.address("ipmi")) == (2, "", "error: the password is missing: set FENCING_PASSWORD\n")


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["-O", "cipher"], "KEY=VALUE"),
        (["-O", "cipher=3", "-O", "cipher=17"], "twice"),
        (["-O", "speed=1"], "no option 'speed'"),
        (["-S", "kg=no-such-file"], "cannot be read"),
        (["-S", "kg=/dev/zero"], "larger than 1 MB"),
    ],
)
def test_wrong_usage_is_one_line_and_sends_nothing(power, bmc, words, says):
    status, out, err = power("off", bmc.address("ipmi"), *words)
    assert (status, out, err.count("\n"), bmc.commands) == (2, "", 1, []) and says in err
