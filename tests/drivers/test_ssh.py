"""What is particular to SSH: host keys, presets, and the user's own commands."""

import threading

import paramiko
import pytest

from fencing_drivers import ConfigError, Outcome, Power, _ssh_shell
from tests.support import peers
from tests.support.wait import wait_for

OWN = {"status": "power status", "off": "power off", "on": "power on"}


@pytest.fixture
def console(bmc_simulator):
    return bmc_simulator.add("worker-1", protocols=("ssh",))


@pytest.fixture(scope="module")
def sshd():
    with peers.openssh() as peer:
        yield peer


@pytest.mark.parametrize("options", [{"preset": "proxmox", "target": "101"}, OWN], ids=["proxmox", "own"])
def test_other_commands_than_libvirt_s(bmc_simulator, connect, options):
    machine = bmc_simulator.add("101", protocols=("ssh",))
    switch = connect(machine.address("ssh"), options, machine.secret("ssh"))
    assert switch.read(60).uuid == (machine.uuid if "preset" in options else None)
    assert [switch.set(want, 60).error for want in (Power.OFF, Power.ON)] == ["", ""]
    assert machine.power_commands == ["off", "on"]


def test_a_domain_that_is_not_found_is_not_off(console, reach):
    outcome = reach(console, "ssh", {"target": "worker-2", "uri": "qemu:///system"}).read(60)
    assert (outcome.power, outcome.cause) == (Power.UNKNOWN, "DeviceError")


@pytest.mark.parametrize(
    ("preset", "state", "details", "power"),
    [
        ("libvirt", "shut off", "shut off (destroyed)", Power.OFF),
        ("libvirt", "shut off", "shut off (migrated)", Power.UNKNOWN),
        ("libvirt", "shut off", "shut off (saved)", Power.UNKNOWN),
        ("libvirt", "shut off", "running (booted)", Power.UNKNOWN),
        ("proxmox", "status: stopped", "cores: 2\nlock: backup", Power.OFF),
        ("proxmox", "status: stopped", "cores: 2\nlock: suspended", Power.UNKNOWN),
        ("proxmox", "status: stopped", "cores: 2\nvmstate: local-lvm:vm-101-state-suspend", Power.UNKNOWN),
    ],
)
def test_a_machine_that_has_moved_or_is_saved_is_not_off(console, connect, monkeypatch, preset, state, details, power):
    def hypervisor(shell, attempt, command):
        if "dominfo" in command:
            return _ssh_shell.Result(0, "Managed save:   no", "")
        return _ssh_shell.Result(0, details if "--reason" in command or "config" in command else state, "")

    monkeypatch.setattr(_ssh_shell.Shell, "run", hypervisor)
    monkeypatch.setattr("fencing_drivers._call._BACK_OFF", (0.0,))
    options = {"preset": preset, "target": "vm" if preset == "libvirt" else "101"}
    outcome = connect(console.address("ssh"), options, console.secret("ssh"), identify=False).read(60)
    assert outcome.power is power
    assert power is Power.OFF or details.splitlines()[-1] in outcome.error


def test_another_host_key_gets_no_login(console, reach):
    key = paramiko.ECDSAKey.generate()
    outcome = reach(console, "ssh", known_hosts=f"* {key.get_name()} {key.get_base64()}").set(Power.OFF, 60)
    assert (outcome.cause, console.commands) == ("BadConfig", [])
    assert "host key" in outcome.error


def test_known_hosts_is_read_as_openssh_reads_it(console, reach):
    name, key = console.secret("ssh")["known_hosts"].strip().split(" ", 1)
    for hosts in (paramiko.HostKeys.hash_host(name), f"other,{name}", "127.0.0.1", "127.0.0.*"):
        assert reach(console, "ssh", known_hosts=f"# a comment\n\n{hosts} {key}\r\n").read(60).error == "", hosts
    for text in ("", f"other {key}", f"*,!*127* {key}", f"{name} {key}\n@revoked * {key}", f"|1|x {key}"):
        with pytest.raises(ConfigError, match="ssh-keyscan"):
            reach(console, "ssh", known_hosts=text)


def test_an_idle_connection_gives_its_thread_back(console, reach, monkeypatch):
    monkeypatch.setattr(_ssh_shell, "_IDLE_LIMIT", 0.1)
    switch = reach(console, "ssh")
    assert switch.read(60).error == ""
    transport = switch._idle._shell._transport
    wait_for(lambda: transport not in threading.enumerate(), "paramiko's thread to end")
    assert switch.read(60).error == ""


@pytest.mark.parametrize(
    ("options", "secret", "says"),
    [
        ({}, {}, "status is missing"),
        ({"preset": "xen", "target": "a"}, {}, "one of libvirt, proxmox"),
        ({"preset": "libvirt"}, {}, "needs the option target"),
        ({"preset": "libvirt", "target": "--all"}, {}, "dash"),
        ({"preset": "libvirt", "target": "7"}, {}, "changes at each start"),
        ({"preset": "libvirt", "target": "a", "off": "true"}, {}, "exclude each other"),
        ({"preset": "proxmox", "target": "web"}, {}, "numeric ID"),
        ({**OWN, "off": "cut {target}"}, {}, "target is missing"),
        ({**OWN, "off": "cut '{target}'", "target": "a b"}, {}, "must not be in quotes"),
        ({**OWN, "offText": "ON"}, {}, "must differ"),
        (OWN, {"ssh-privatekey": "nonsense"}, "not an Ed25519, ECDSA or RSA key"),
    ],
)
def test_bad_configuration_is_named(console, connect, options, secret, says):
    with pytest.raises(ConfigError, match=says):
        connect(console.address("ssh"), options, console.secret("ssh") | secret)


@pytest.mark.system
@pytest.mark.parametrize(
    ("status", "texts", "power"),
    [
        ("echo ' OFF '", {}, Power.OFF),
        ("echo off; exit 1", {}, Power.UNKNOWN),
        ("echo off; kill -9 $$", {}, Power.UNKNOWN),
        ("echo off >&2", {}, Power.UNKNOWN),
        ("echo powering off", {}, Power.UNKNOWN),
        ("echo error; echo off", {}, Power.UNKNOWN),
        ("echo off; head -c 200000 /dev/zero | tr '\\0' ' '", {}, Power.UNKNOWN),
        ("echo PDU; echo 'Outlet 3:  Off'", {"onText": "Outlet 3: On", "offText": "Outlet 3: Off"}, Power.OFF),
        ("echo up; echo down", {"onText": "up", "offText": "down"}, Power.UNKNOWN),
    ],
)
def test_a_failed_or_unclear_status_is_unknown(sshd, connect, monkeypatch, status, texts, power):
    monkeypatch.setattr("fencing_drivers._call._BACK_OFF", (0.0,))
    assert connect(sshd.address, {**OWN, "status": status, **texts}, sshd.secret).read(60).power is power


@pytest.mark.system
def test_a_target_stays_one_word(sshd, connect, tmp_path):
    target = """it's "a" $(echo b); `echo c` *"""
    options = {**OWN, "target": target, "status": f"printf '%s|' {{target}} > {tmp_path}/seen; echo on"}
    assert connect(sshd.address, options, sshd.secret).read(60).power is Power.ON
    assert (tmp_path / "seen").read_text() == f"{target}|"


@pytest.mark.system
def test_a_domain_with_a_managed_save_is_not_off_even_after_libvirtd_restarts(sshd, connect):
    with peers.libvirtd() as host:
        switch = connect(sshd.address, {"preset": "libvirt", "target": "worker-1", "uri": host.uri}, sshd.secret)
        for want in (Power.OFF, Power.ON):
            assert switch.set(want, 60) == Outcome(want, peers.UUID, sent=True)
        host.virsh("managedsave", "worker-1")
        host.restart()
        assert host.virsh("domstate", "--reason", "worker-1").strip() == "shut off (unknown)"
        for outcome in (switch.read(60), switch.set(Power.OFF, 60)):
            assert (outcome.power, outcome.sent) == (Power.UNKNOWN, False) and "managedsave-remove" in outcome.error
        host.virsh("managedsave-remove", "worker-1")
        assert switch.read(60).power is Power.OFF


@pytest.mark.system
def test_a_proxmox_machine_that_is_locked_for_a_backup_is_stopped(connect, tmp_path):
    (tmp_path / "qm").write_text(f"""#!/bin/sh
case "$*" in
  "status 101") [ -e {tmp_path}/stopped ] && echo "status: stopped" || echo "status: running" ;;
  "config 101") echo "lock: backup" ;;
  "stop 101 --skiplock"*) touch {tmp_path}/stopped ;;
  *) echo "VM is locked (backup)" >&2; exit 255 ;;
esac
""")
    (tmp_path / "qm").chmod(0o755)
    with peers.openssh(config=f'ForceCommand PATH={tmp_path}:$PATH; eval "$SSH_ORIGINAL_COMMAND"') as host:
        assert connect(host.address, {"preset": "proxmox", "target": "101"}, host.secret).set(Power.OFF, 15).error == ""


@pytest.mark.system
@pytest.mark.parametrize(
    "config",
    [
        "KexAlgorithms diffie-hellman-group14-sha1",
        "KexAlgorithms diffie-hellman-group-exchange-sha1",
        "PubkeyAcceptedAlgorithms ssh-rsa\nHostKeyAlgorithms ssh-rsa",
    ],
)
def test_an_old_server_s_algorithm_is_named_and_can_be_allowed(connect, config):
    with peers.openssh(config=config, rsa=True) as host:
        assert connect(host.address, host.options | {"legacyAlgorithms": "true"}, host.secret).read(60).error == ""
        outcome = connect(host.address, host.options, host.secret).read(60)
    assert outcome.cause == "BadConfig" and config.split()[-1] in outcome.error and "legacyAlgorithms" in outcome.error


@pytest.mark.system
@pytest.mark.parametrize(
    ("kex", "says"), [("curve25519-sha256", ""), ("diffie-hellman-group1-sha1", "group1-sha1, which we do not support")]
)
def test_a_key_exchange_that_paramiko_lacks(connect, kex, says):
    with peers.openssh(config=f"KexAlgorithms {kex}") as host:
        error = connect(host.address, host.options, host.secret).read(60).error
    assert says in error and bool(error) == bool(says)


def test_a_server_that_hangs_up_on_a_wrong_password_gets_two_logins(console, reach, monkeypatch):
    logins = []

    def hang_up(transport, *login):
        logins.append(login)
        raise paramiko.AuthenticationException("Authentication failed: transport shut down or saw EOF")

    monkeypatch.setattr(paramiko.Transport, "auth_password", hang_up)
    assert (reach(console, "ssh").set(Power.OFF, 10).cause, len(logins)) == ("Unreachable", 2)
