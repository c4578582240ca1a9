"""What holds alike over IPMI, Redfish and SSH: the power, the login, the record and each fault."""

import time

import pytest

from tests.support.bmc_clients import CLIENTS, NO_ANSWER, Failed, Refused
from tests.support.wait import wait_for


def outcomes(machine, action):
    return [command.outcome for command in machine.commands if command.action == action]


def give_up_soon(client):
    client.timeout = 0.2
    if hasattr(client, "socket"):
        client.socket.settimeout(0.2)


def test_one_protocol_switches_and_all_read_the_same_machine(machine, client, connect):
    readers = [connect(machine, protocol).login() for protocol in CLIENTS]
    for state in ("off", "on"):
        client.send(state)
        wait_for(lambda state=state: machine.on == (state == "on"))
        assert [reader.read() for reader in readers] == [state] * 3
    assert client.uuid() == machine.uuid


def test_every_command_is_recorded_with_its_time(machine, client, protocol):
    start = time.monotonic()
    client.send("off")
    client.read()
    client.logout()
    wait_for(lambda: machine.sessions == 0)
    assert [command.action for command in machine.commands] == ["login", "off", "status", "logout"]
    assert {(command.protocol, command.outcome) for command in machine.commands} == {(protocol, "ok")}
    assert start <= machine.commands[1].time <= machine.power_changes[0][0] <= time.monotonic()
    assert machine.power_commands == ["off"]


@pytest.mark.parametrize("wrong", [{"password": "passwor"}, {"password": "password1"}, {"username": "root"}])
def test_a_wrong_login_is_refused(machine, connect, protocol, wrong):
    with pytest.raises(Refused):
        connect(machine, protocol).login(**wrong)
    assert outcomes(machine, "login") == ["refused"]
    assert machine.sessions == 0


def test_ipv6(bmc_simulator, connect, protocol):
    machine = bmc_simulator.add("six", host="::1", protocols=[protocol])
    assert machine.address(protocol).endswith(f"://[::1]:{machine.port(protocol)}")
    assert connect(machine, protocol).login().read() == "on"


def test_slow(machine, client):
    machine.set_faults(slow=0.1)
    start = time.monotonic()
    assert client.read() == "on"
    assert time.monotonic() - start >= 0.09


@pytest.mark.parametrize("fault", [{"silent": True}, {"packet_loss": 1}])
def test_an_off_that_was_never_heard_never_takes_effect(machine, client, connect, protocol, fault):
    machine.set_faults(**fault)
    give_up_soon(client)
    with pytest.raises(NO_ANSWER):
        client.send("off")
    client.close()
    machine.restart_bmc()
    machine.clear_faults()
    assert connect(machine, protocol).login().read() == "on"
    assert machine.power_commands == []


def test_ignore_off(machine, client):
    machine.set_faults(ignore_off=True)
    client.send("off")
    assert (client.read(), machine.on, outcomes(machine, "off")) == ("on", True, ["ignored"])


def test_a_late_off_outlives_the_fault(machine, client):
    machine.set_faults(late=0.2)
    client.send("off")
    machine.clear_faults()
    wait_for(lambda: not machine.on)
    off = next(command for command in machine.commands if command.action == "off")
    assert off.outcome == "delayed"
    assert machine.power_changes[0][0] - off.time >= 0.19


def test_slow_commands_follow_a_quick_login(machine, connect, protocol):
    machine.set_faults(slow_commands=3600)
    client = connect(machine, protocol).login()
    give_up_soon(client)
    with pytest.raises(NO_ANSWER):
        client.read()
    wait_for(lambda: outcomes(machine, "status") == ["ok"])


def test_a_command_whose_reply_is_late_has_been_obeyed(machine, client, connect, protocol):
    machine.set_faults(late_replies=3600)
    give_up_soon(client)
    with pytest.raises(NO_ANSWER):
        client.send("off")
    reader = connect(machine, protocol).login()
    wait_for(lambda: reader.read() == "off")


def test_commands_in_flight_land_each_on_its_own(machine, client):
    machine.set_faults(obey_after="1h,10ms")
    client.send("on")
    client.send("off")
    wait_for(lambda: not machine.on)
    client.send("on")
    wait_for(lambda: machine.on and machine.in_flight == 1)
    assert outcomes(machine, "on") == ["delayed", "delayed"]


def test_a_later_on_does_not_cancel_an_off_in_flight(machine, client):
    machine.set_faults(obey_after=[0.3, 0])
    client.send("off")
    client.send("on")
    wait_for(lambda: machine.in_flight == 0)
    (landed, on), sent = machine.power_changes[0], machine.commands[1]
    assert (sent.action, on) == ("off", False)
    assert landed - sent.time >= 0.29


def test_failed_logins_in_a_row_lock_the_account_on_every_protocol(machine, client, connect, protocol):
    def fail():
        with pytest.raises(Refused):
            connect(machine, protocol).login(password="wrong")

    machine.set_faults(lock_after=2)
    fail()
    connect(machine, protocol).login()
    fail()
    assert not machine.locked
    fail()
    assert (machine.locked, machine.logins, machine.failed_logins) == (True, 5, 3)
    for other in CLIENTS:
        with pytest.raises(Refused):
            connect(machine, other).login()
    assert client.read() == "on"
    machine.clear_faults()
    assert connect(machine, protocol).login().read() == "on"


def test_a_lock_ends_after_its_time(machine, connect, protocol):
    machine.set_faults(lock_after=1, lock_for=3600)
    with pytest.raises(Refused):
        connect(machine, protocol).login(password="wrong")
    assert machine.locked
    machine.set_faults(lock_for=0.01)
    wait_for(lambda: not machine.locked)
    assert connect(machine, protocol).login().read() == "on"


def test_round_trips_are_counted(machine, client, protocol):
    for_login = {"ipmi": 4, "redfish": 1, "ssh": 1}[protocol]
    assert len(machine.round_trips) == for_login
    client.read()
    assert (len(machine.round_trips), machine.logins, machine.failed_logins) == (for_login + 1, 1, 0)


def test_stuck_powering_off_ends_when_cleared(machine, client, protocol):
    machine.set_faults(stuck_powering_off=True)
    client.send("off")
    assert client.read() == {"ipmi": "on", "redfish": "poweringoff", "ssh": "powering off"}[protocol]
    assert machine.on
    machine.clear_faults()
    wait_for(lambda: client.read() == "off")
    assert not machine.on


def test_errors(machine, client):
    machine.set_faults(errors=True)
    with pytest.raises(Failed):
        client.read()
    with pytest.raises(Failed):
        client.send("off")
    assert machine.on
    assert outcomes(machine, "off") == ["error"]


def test_session_limit_until_one_logs_out(machine, client, connect, protocol):
    machine.set_faults(session_limit=1)
    with pytest.raises(Refused):
        connect(machine, protocol).login()
    client.logout()
    wait_for(lambda: machine.sessions == 0)
    assert connect(machine, protocol).login().read() == "on"


def test_refuse_login_ends_open_sessions_too(machine, client, connect, protocol):
    machine.set_faults(refuse_login=True)
    with pytest.raises(Refused):
        connect(machine, protocol).login()
    give_up_soon(client)
    with pytest.raises((Refused, *NO_ANSWER)):
        client.send("off")
    assert machine.on


def test_a_restart_forgets_sessions_and_keeps_the_power(machine, client, connect, protocol):
    machine.restart_bmc()
    give_up_soon(client)
    with pytest.raises((Refused, *NO_ANSWER)):
        client.send("off")
    assert connect(machine, protocol).login().read() == "on"


def test_wrong_identity(machine, client):
    machine.set_faults(wrong_identity=True)
    assert client.uuid() != machine.uuid


def test_the_lie(machine, client):
    machine.set_faults(reads_off=True)
    assert (client.read(), machine.on) == ("off", True)


def test_a_hung_machine_ignores_a_graceful_shutdown_only(machine, client):
    machine.set_faults(hung=True)
    client.send("shutdown")
    assert (client.read(), outcomes(machine, "shutdown")) == ("on", ["ignored"])
    client.send("off")
    wait_for(lambda: not machine.on)


def test_a_machine_with_two_supplies_runs_until_both_are_off(bmc_simulator, machine, client, connect, protocol):
    second = bmc_simulator.add_supply(machine)
    other = connect(second, protocol).login()
    client.send("off")
    wait_for(lambda: not machine.supply_on)
    assert (client.read(), other.read(), machine.on, other.uuid()) == ("off", "on", True, machine.uuid)
    other.send("off")
    wait_for(lambda: not machine.on)
    client.send("on")
    wait_for(lambda: second.on)
    assert not second.supply_on
