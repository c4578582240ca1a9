"""BMCs that are slow, late, or quick to lock an account. Round trips are counted, not timed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from fencing_drivers import Power
from tests.support.wait import wait_for

every_protocol = pytest.mark.parametrize("protocol", ["ipmi", "redfish", "ssh"])


def requests_before_the_off(machine, switch):
    """How many requests the BMC had heard when the Off came, the Off aside."""
    assert switch.set(Power.OFF, 60, after_read=True).error == ""
    off = next(command for command in machine.commands if command.action == "off")
    return sum(heard <= off.time for heard in machine.round_trips) - 1


@pytest.mark.parametrize(
    ("protocol", "faults", "cold"), [("ipmi", {}, 6), ("redfish", {}, 2), ("redfish", {"action_info": True}, 2)]
)
def test_the_off_is_the_first_request_after_a_read(bmc_simulator, reach, monkeypatch, protocol, faults, cold):
    # A busy test machine must not look like a lost packet.
    monkeypatch.setattr("fencing_drivers._ipmi_session._FIRST_GAP", 30)
    monkeypatch.setattr("fencing_drivers._ipmi_session._FIRST_LOGIN_GAP", 30)
    machine = bmc_simulator.add("worker-1", protocols=(protocol,), tls=True)
    machine.set_faults(**faults)
    switch = reach(machine, protocol)
    assert switch.read(60).power is Power.ON
    assert len(machine.round_trips) == cold
    assert requests_before_the_off(machine, switch) == cold


def test_a_second_redfish_read_is_one_request(bmc, reach):
    switch = reach(bmc, "redfish")
    assert switch.read(60).error == ""
    before = len(bmc.round_trips)
    assert (switch.read(60).uuid, len(bmc.round_trips) - before) == (bmc.uuid, 1)


def test_a_second_ipmi_read_sends_both_its_requests_before_any_answer(bmc, reach, monkeypatch):
    # A late answer to the first read must not look like a BMC that takes one request at a time.
    monkeypatch.setattr("fencing_drivers._ipmi_session._FIRST_GAP", 30)
    switch = reach(bmc, "ipmi")
    assert switch.read(60).error == ""
    before = len(bmc.commands)
    bmc.set_faults(slow=30)
    assert switch.read(1).error
    wait_for(lambda: len({one.action for one in bmc.commands[before:]} - {"logout"}) == 2, "the UUID and the power")


def test_bmcs_that_answer_late_get_one_off(bmc_simulator, connect):
    cases = [
        (protocol, faults)
        for protocol in ("ipmi", "redfish", "ssh")
        for faults in ({"slow_commands": 2, "late": 1}, {"late_replies": 2.5, "late": 3})
    ]

    def switch_off(index, case):
        protocol, faults = case
        machine = bmc_simulator.add(f"worker-{index}", protocols=(protocol,))
        options = {"status": "power status", "off": "power off", "on": "power on"} if protocol == "ssh" else {}
        switch = connect(machine.address(protocol), options, machine.secret(protocol))
        if protocol == "ssh" or "late_replies" in faults:
            assert switch.read(60).power is Power.ON
        machine.set_faults(**faults)
        outcome = switch.set(Power.OFF, 60, after_read=True)
        return outcome.error, outcome.sends, machine.power_commands, machine.in_flight

    with ThreadPoolExecutor(len(cases)) as pool:
        for case, result in zip(cases, pool.map(switch_off, range(len(cases)), cases), strict=True):
            assert result == ("", 1, ["off"], 0), case


@every_protocol
@pytest.mark.parametrize("status", [400, 401, 403])
@pytest.mark.parametrize("wrong", ["username", "password"])
def test_a_wrong_login_costs_two_tries_at_most_however_often_we_ask(bmc_simulator, reach, protocol, status, wrong):
    machine = bmc_simulator.add("worker-1", protocols=(protocol,))
    machine.set_faults(lock_after=3, refusal_status=status)
    switch = reach(machine, protocol, **{wrong: "wrong"})
    causes = {switch.set(Power.OFF, 10).cause, switch.read(10).cause, switch.check(10).cause}
    wait_for(lambda: machine.failed_logins, "the BMC to note the failure")
    assert (causes, machine.failed_logins <= 2, machine.locked) == ({"LoginRefused"}, True, False)


@pytest.mark.parametrize("auth", ["basic", "session"])
def test_a_bmc_with_one_kind_of_login_works_again_once_it_stops_refusing(bmc, reach, monkeypatch, auth):
    monkeypatch.setattr("fencing_drivers._login_pause.FIRST_PAUSE", 0.0)
    switch = reach(bmc, "redfish")
    for refuse, cause in ((False, ""), (True, "LoginRefused"), (False, "")):
        bmc.set_faults(redfish_auth=auth, refuse_login=refuse)
        bmc.restart_bmc()
        assert switch.read(60).cause == cause


@pytest.mark.system
@pytest.mark.parametrize(
    ("agent", "protocol", "option"), [("ipmilan", "ipmi", "lanplus"), ("redfish", "redfish", "ssl_insecure")]
)
def test_a_wrong_password_through_a_fence_agent_costs_two_tries(bmc_simulator, connect, agent, protocol, option):
    machine = bmc_simulator.add("worker-1", tls=True)
    options = {"ip": machine.host, "ipport": str(machine.port(protocol)), option: "1"}
    switch = connect(f"fence-agent://{agent}", options, machine.secret(protocol) | {"password": "wrong"})
    outcome = switch.set(Power.OFF, 20)
    assert "login" in outcome.error and switch.read(20).error == outcome.error
    assert 1 <= machine.failed_logins <= 2
