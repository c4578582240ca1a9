"""A lab's everyday jobs over Redfish, done with the real sushy and redfishtool, and DMTF's protocol validator."""

import json
import sys
from pathlib import Path

import pytest

from fencing_simulator import Boot
from tests.support.bmc_clients import Refused, run
from tests.support.wait import wait_for

pytestmark = pytest.mark.system

IMAGE = "http://images.example/install.iso"


@pytest.fixture
def root(bmc, monkeypatch):
    import sushy

    monkeypatch.setenv("no_proxy", "*")
    login = sushy.auth.SessionAuth("admin", "password")
    yield sushy.Sushy(f"http://{bmc.host}:{bmc.port('redfish')}/redfish/v1", auth=login)
    login.close()  # or else the garbage collector would, and would keep trying a simulator that has stopped


@pytest.mark.parametrize("owner", ["get_system", "get_manager"])
def test_sushy_boots_once_from_an_image(bmc, root, owner):
    import sushy

    system, (drive,) = root.get_system(), getattr(root, owner)().virtual_media.get_members()
    drive.insert_media(IMAGE)
    system.set_system_boot_options(
        sushy.BootSource.CD, sushy.BootSourceOverrideEnabled.ONCE, sushy.BootSourceOverrideMode.UEFI
    )
    system.reset_system(sushy.ResetType.FORCE_RESTART)
    wait_for(lambda: bmc.last_boot == Boot("cdrom", uefi=True, media=IMAGE))
    system.refresh()
    drive.refresh()
    assert (system.boot.enabled, drive.inserted, drive.image) == (sushy.BootSourceOverrideEnabled.DISABLED, True, IMAGE)
    drive.eject_media()
    assert bmc.next_boot == Boot("disk", uefi=True, media=None)


def test_sushy_inspects_the_machine(bmc, root):
    import sushy

    bmc.set_readings(inlet_temperature=31, fan=7200, voltage=11.9)
    system = root.get_system()
    (chassis,), (manager,) = system.chassis, system.managers
    assert system.ethernet_interfaces.summary == {bmc.mac_address: sushy.State.ENABLED}
    assert {each.name: each.reading_celsius for each in chassis.thermal.temperatures}["Inlet Temp"] == 31
    assert [fan.reading for fan in chassis.thermal.fans] == [7200]
    assert [supply.status.state for supply in chassis.power.power_supplies] == [sushy.State.ENABLED]
    assert [each.uuid for each in manager.systems] == [bmc.uuid]
    system.set_indicator_led(sushy.IndicatorLED.BLINKING)
    chassis.refresh()
    assert (bmc.identify_light, chassis.indicator_led) == (True, sushy.IndicatorLED.BLINKING)
    manager.reset_manager(sushy.ResetType.GRACEFUL_RESTART)
    wait_for(lambda: bmc.sessions == 0)
    system.refresh()
    assert (bmc.logins, system.power_state) == (2, sushy.PowerState.ON)


@pytest.fixture
def tool(bmc):
    def call(command):
        login = ["-r", f"{bmc.host}:{bmc.port('redfish')}", "-S", "Never", "-u", "admin", "-p", "password"]
        done = run(Path(sys.executable).with_name("redfishtool"), *login, *command.split())
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if done.stdout.startswith("{") else done.stdout

    return call


def test_redfishtool_boots_and_reads_the_machine(bmc, tool):
    tool("Systems -1 setBootOverride Once Pxe")
    assert bmc.next_boot.device == "pxe"
    bmc.set_readings(power=321)
    assert tool("Chassis -1 getPowerReading consumed") == {"PowerConsumedWatts": 321}
    assert tool("Chassis -1 Thermal")["Fans"][0]["Reading"] == 6000
    assert tool("Systems -1 EthernetInterfaces -i 1")["MACAddress"] == bmc.mac_address
    bmc.add_log_entry("panic", "Kernel panic - not syncing")
    for owner in ("Systems", "Managers"):
        assert [each["Message"] for each in tool(f"{owner} -1 -E Logs -i SEL")["Members"]] == [
            "Kernel panic - not syncing"
        ]
    assert "Systems" in [each["name"] for each in tool("odata")["value"]]
    assert 'Namespace="ComputerSystem"' in tool("metadata")


def test_redfishtool_manages_accounts(bmc, tool, connect):
    tool("AccountService adduser ironic first Operator")
    tool("AccountService setpassword ironic second")
    assert connect(bmc, "ipmi").login("ironic", "second", role=3).read() == "on"
    tool("AccountService deleteuser ironic")
    with pytest.raises(Refused):
        connect(bmc, "redfish").login("ironic", "second")


VALIDATOR = """
import subprocess, sys
from fencing_simulator import BmcSimulator
from redfish_protocol_validator import console_scripts, utils

utils.discover_ssdp = lambda **arguments: {}  # it has no flag that turns discovery off
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
with BmcSimulator() as simulator:
    port = simulator.add("a", tls=True).port("redfish")
    sys.argv += ["-r", f"https://127.0.0.1:{port}", "-u", "admin", "-p", "password", "--no-cert-check"]
    console_scripts.main()
"""


def test_dmtfs_protocol_validator_finds_no_failure(tmp_path):
    """It runs in a network namespace that has only loopback."""
    done = run("unshare", "--net", sys.executable, "-c", VALIDATOR, "--report-dir", tmp_path, "--report-type", "tsv")
    assert list(tmp_path.glob("*.tsv")), done.stderr
    results = [line.split("\t") for line in next(tmp_path.glob("*.tsv")).read_text().splitlines()]
    assert [result for result in results if "FAIL" in result] == []
    assert sum("PASS" in result for result in results) > 300
    assert done.returncode == 0
