"""Every fault of the simulator, against every driver that reaches it."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fencing_drivers import Power
from tests.support.wait import wait_for

every_protocol = pytest.mark.parametrize("protocol", ["ipmi", "redfish", "ssh"])
NEVER_OFF = [
    {"silent": True},
    {"slow": 20},
    {"ignore_off": True},
    {"late": 120},
    {"stuck_powering_off": True},
    {"errors": True},
    {"refuse_login": True},
    {"packet_loss": 1.0},
    {"packet_loss": 0.4, "ignore_off": True},
    {"tasks": True, "ignore_off": True},
    {"tasks": True, "stuck_powering_off": True},
    {"session_limit": 0, "ignore_off": True},
    {"wrong_identity": True},
]
OFF_ALL_THE_SAME = [
    {"slow": 0.1},
    {"late": 0.5},
    {"packet_loss": 0.1},
    {"session_limit": 1},
    {"hung": True},
    {"cipher_suites": (3,)},
    {"tasks": True, "late": 0.3},
    {"retry_after": 1},
    {"paged": True},
    {"odd_reset_target": True},
    {"action_info": True},
    {"redfish_auth": "basic"},
    {"redfish_auth": "session"},
]


def switch_off_all(simulator, reach, protocol, faults, timeout, warm=False):
    """One machine for each fault, all at once. Gives (fault, outcome, whether it truly is on, seconds)."""

    def one(index, fault):
        machine = simulator.add(f"worker-{index}", protocols=(protocol,))
        switch = reach(machine, protocol)
        if warm:
            assert switch.read(60).power is Power.ON
        machine.set_faults(**fault)
        started = time.monotonic()
        outcome = switch.set(Power.OFF, timeout, lambda uuid: None if uuid == machine.uuid else "another machine")
        result = fault, outcome, machine.on, time.monotonic() - started
        machine.clear_faults()
        return result

    with ThreadPoolExecutor(len(faults)) as pool:
        return list(pool.map(one, range(len(faults)), faults))


@every_protocol
@pytest.mark.parametrize("warm", [False, True], ids=["new session", "open session"])
def test_no_fault_gives_a_false_off_or_outlasts_the_time_out(bmc_simulator, reach, protocol, warm):
    for fault, outcome, on, seconds in switch_off_all(bmc_simulator, reach, protocol, NEVER_OFF, 1, warm):
        assert on and outcome.power is not Power.OFF and outcome.error and outcome.cause, (fault, outcome)
        assert seconds < 15, f"{fault} was waited out"


@pytest.mark.system
@pytest.mark.parametrize(
    ("agent", "protocol", "option"), [("ipmilan", "ipmi", "lanplus"), ("redfish", "redfish", "ssl_insecure")]
)
def test_no_fault_gives_a_false_off_through_a_fence_agent(
    bmc_simulator, reach, connect, monkeypatch, agent, protocol, option
):
    monkeypatch.setattr("fencing_drivers._call._BACK_OFF", (0.0,))
    monkeypatch.setattr("fencing_drivers._login_pause.FIRST_PAUSE", 0.0)
    machine = bmc_simulator.add("worker-1", tls=True)
    options = {"ip": machine.host, "ipport": str(machine.port(protocol)), option: "1"}
    switch = connect(f"fence-agent://{agent}", options, machine.secret(protocol))
    machine.set_faults(stuck_powering_off=True)
    wait_for(lambda: reach(machine, protocol).set(Power.OFF, 0.5).cause == "NotConfirmed", "an Off to be accepted")
    assert switch.read(60).power is Power.ON
    for fault, timeout in (("errors", 60), ("refuse_login", 60), ("silent", 1)):
        machine.set_faults(**{fault: True})
        assert switch.read(timeout).power is Power.UNKNOWN, fault
    assert machine.on


@every_protocol
def test_faults_that_can_be_outlasted_are(bmc_simulator, reach, protocol, monkeypatch):
    monkeypatch.setattr("fencing_drivers._call.REPEAT_UNANSWERED", 1.0)
    for fault, outcome, on, _ in switch_off_all(bmc_simulator, reach, protocol, OFF_ALL_THE_SAME, 90):
        assert (outcome.error, outcome.power, on) == ("", Power.OFF, False), fault


@every_protocol
def test_a_session_is_reused_survives_a_restart_and_is_closed(bmc_simulator, reach, protocol, monkeypatch):
    machine = bmc_simulator.add("worker-1", protocols=(protocol,))
    monkeypatch.setattr("fencing_drivers._ipmi_session.PATIENCE", 1.0)
    switch = reach(machine, protocol, {"auth": "session"} if protocol == "redfish" else {})
    for _ in range(5):
        assert switch.read(60).power is Power.ON
    assert [command.action for command in machine.commands].count("login") < 3
    machine.restart_bmc(0.2)
    assert switch.set(Power.OFF, 60).error == ""
    assert set(machine.power_commands) == {"off"} and machine.sessions >= 1
    switch.close()
    wait_for(lambda: machine.sessions == 0, "the logout")


@every_protocol
def test_the_session_of_one_login_never_serves_another(bmc_simulator, reach, protocol):
    machine = bmc_simulator.add("worker-1", protocols=(protocol,))
    assert reach(machine, protocol).read(60).error == ""
    outcome = reach(machine, protocol, password="password\n").set(Power.OFF, 60)
    assert (outcome.cause, outcome.sent, machine.power_commands) == ("LoginRefused", False, [])
    assert "ends with a line break" in outcome.error


@every_protocol
def test_ipv6(bmc_simulator, reach, protocol):
    machine = bmc_simulator.add("worker-1", protocols=(protocol,), host="::1", tls=True)
    assert (reach(machine, protocol).set(Power.OFF, 60).error, machine.on) == ("", False)


@pytest.mark.parametrize("protocol", ["ipmi", "redfish"])
def test_silent_devices_hold_up_no_other(bmc_simulator, reach, protocol):
    machines = [bmc_simulator.add(f"worker-{index}", protocols=(protocol,)) for index in range(11)]
    healthy = machines.pop()
    for machine in machines:
        machine.set_faults(silent=True)
    with ThreadPoolExecutor(len(machines)) as pool:
        waiting = [pool.submit(reach(machine, protocol).read, 60) for machine in machines]
        assert reach(healthy, protocol).set(Power.OFF, 60).error == ""
        assert not any(call.done() for call in waiting)
        for machine in machines:
            machine.clear_faults()
            machine.restart_bmc()
