"""Clients that others wrote drive the simulator, and are refused with a wrong password."""

import pytest

from tests.support.bmc_clients import ipmitool, run

pytestmark = pytest.mark.system


def freeipmi(program, machine, suite, *words, password="password"):
    where = machine.address("ipmi").removeprefix("ipmi://")
    return run(program, "-D", "LAN_2_0", "-I", suite, "-h", where, "-u", "admin", "-p", password, *words)


@pytest.mark.parametrize(("host", "suite"), [("127.0.0.1", ["-C", "3"]), ("127.0.0.1", ["-C", "17"]), ("::1", [])])
def test_ipmitool(bmc_simulator, host, suite):
    machine = bmc_simulator.add("a", host=host)
    assert ipmitool(machine, *suite, "power", "off", password="wrong").returncode == 1
    assert machine.on
    for state in ("off", "on"):
        assert ipmitool(machine, *suite, "power", state).returncode == 0
        assert ipmitool(machine, *suite, "power", "status").stdout == f"Chassis Power is {state}\n"
    assert machine.uuid in ipmitool(machine, *suite, "mc", "guid").stdout
    assert (machine.power_commands, machine.sessions) == (["off", "on"], 0)


def test_ipmitool_finds_the_one_suite_on_offer(bmc):
    bmc.set_faults(cipher_suites=[3])
    assert ipmitool(bmc, "power", "status").stdout == "Chassis Power is on\n"


@pytest.mark.parametrize("suite", ["3", "17"])
def test_freeipmi(bmc, suite):
    assert "password invalid" in freeipmi("ipmipower", bmc, suite, "--off", password="wrong").stdout
    assert bmc.on
    for state in ("off", "on"):
        assert freeipmi("ipmipower", bmc, suite, f"--{state}").stdout.endswith(": ok\n")
        status = freeipmi("ipmi-chassis", bmc, suite, "--get-chassis-status").stdout
        assert status.splitlines()[0].split() == ["System", "Power", ":", state]
    assert bmc.power_commands == ["off", "on"]


@pytest.mark.parametrize(
    ("agent", "protocol", "option"),
    [("fence_ipmilan", "ipmi", "lanplus"), ("fence_redfish", "redfish", "ssl_insecure")],
)
def test_fence_agents(bmc_simulator, agent, protocol, option):
    machine = bmc_simulator.add("a", tls=True)

    def fence(action, password="password"):
        lines = f"ip={machine.host} ipport={machine.port(protocol)} username=admin password={password} {option}=1"
        return run(agent, stdin=f"{lines} power_wait=0 action={action}\n".replace(" ", "\n")).returncode

    assert fence("off", password="wrong") == 1
    assert machine.on
    assert (fence("off"), machine.on, fence("status")) == (0, False, 2)
    assert (fence("on"), machine.on) == (0, True)
