"""A lab's everyday jobs over IPMI, done with the real ipmitool and pyghmi."""

import json
import re
import sys

import pytest

from fencing_simulator import Boot
from tests.support.bmc_clients import SYSTEM, ipmitool, run
from tests.support.wait import wait_for

pytestmark = pytest.mark.system


@pytest.fixture
def tool(bmc):
    def call(command):
        done = ipmitool(bmc, *command.split())
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return call


def fields(text):
    return dict(re.findall(r"^\s*(\S.*?)\s*: +(.*?)\s*$", text, re.MULTILINE))


def rows(text):
    return [[cell.strip() for cell in line.split("|")] for line in text.splitlines()]


def test_ipmitool_sets_the_boot_device(bmc, tool):
    tool("chassis bootdev pxe")
    assert "only next boot" in tool("chassis bootparam get 5")
    assert fields(tool("chassis bootparam get 5"))["- Boot Device Selector"] == "Force PXE"
    bmc.reset()
    assert bmc.last_boot == Boot("pxe", uefi=False, media=None)
    assert "Boot Flag Invalid" in tool("chassis bootparam get 5")
    tool("chassis bootdev cdrom options=persistent,efiboot")
    bmc.reset()
    assert bmc.last_boot == bmc.next_boot == Boot("cdrom", uefi=True, media=None)


def test_ipmitool_reads_adds_to_and_clears_the_log(bmc, tool):
    for event in ("panic", "watchdog_reset", "memory_error", "processor_error", "other"):
        bmc.add_log_entry(event)
    tool("chassis power diag")
    tool("event 1")
    bmc.lose_power()
    assert [(row[3].partition(" #")[0], row[4]) for row in rows(tool("sel list"))] == [
        ("OS Critical Stop", "Run-time critical stop"),
        ("Watchdog2", "Hard reset"),
        ("Memory", "Uncorrectable ECC"),
        ("Processor", "IERR"),
        ("System Event", "System Reconfigured"),
        ("Critical Interrupt", "NMI/Diag Interrupt"),
        ("Temperature", "Upper Critical going high"),
        ("Power Supply", "Power Supply AC lost"),
    ]
    assert bmc.log_entries[6].event == "overheat"
    tool("sel clear")
    assert (bmc.log_entries, fields(tool("sel info"))["Entries"]) == ([], "0")


def test_ipmitool_reads_sensors_and_power(bmc, tool):
    bmc.set_readings(cpu_temperature=98, voltage=12.3, power=347)
    assert rows(tool("sdr")) == [
        ["CPU Temp", "98 degrees C", "cr"],
        ["Inlet Temp", "22 degrees C", "ok"],
        ["Fan", "6000 RPM", "ok"],
        ["12V", "12.30 Volts", "ok"],
        ["Power", "350 Watts", "ok"],
    ]
    assert rows(tool("sensor"))[3] == ["12V", "12.300", "Volts", "ok", "na", "10.800", "na", "na", "13.200", "na"]
    assert fields(tool("dcmi power reading"))["Instantaneous power reading"] == "347 Watts"
    assert rows(tool("sel elist"))[0][-1] == "Reading 98 > Threshold 95 degrees C"
    bmc.lose_power()
    assert rows(tool("sdr"))[2] == ["Fan", "no reading", "ns"]


@pytest.mark.parametrize("tag", ["7", "x" * 63])
def test_ipmitool_and_redfish_describe_the_same_machine(bmc, tool, connect, tag):
    redfish = connect(bmc, "redfish").login()
    redfish.call("PATCH", SYSTEM, json={"AssetTag": tag})
    system, fru = redfish.get(SYSTEM), fields(tool("fru"))
    named = ("Product Manufacturer", "Product Name", "Product Serial", "Product Asset Tag")
    assert [fru[name] for name in named] == [system["Manufacturer"], system["Model"], system["SerialNumber"], tag]
    lan, manager = fields(tool("lan print")), "/redfish/v1/Managers/1"
    assert lan["IP Address"] == bmc.host
    assert lan["MAC Address"] == redfish.get(f"{manager}/EthernetInterfaces/1")["MACAddress"] != bmc.mac_address
    assert fields(tool("mc info"))["Firmware Revision"] == redfish.get(manager)["FirmwareVersion"]


def test_ipmitool_lights_the_chassis_and_resets_the_bmc(bmc, tool, connect):
    for interval, lit in (("", True), ("0", False), ("force", True)):
        tool(f"chassis identify {interval}")
        assert bmc.identify_light == lit
    connect(bmc, "redfish").login()
    tool("mc reset warm")
    assert bmc.sessions == 1
    tool("mc reset cold")
    wait_for(lambda: bmc.sessions == 0, "the reset, for which ipmitool awaits no answer")
    assert bmc.on


PYGHMI = """
import json, sys
from pyghmi.ipmi.command import Command

bmc = Command("127.0.0.1", "admin", "password", port=int(sys.argv[1]))
bmc.set_bootdev("network", persist=True, uefiboot=True)
bmc.set_identify(True)
bmc.set_power("diag")
print(json.dumps({
    "boot": bmc.get_bootdev(),
    "log": [entry["event"] for entry in bmc.get_event_log(clear=True)],
    "sensors": {reading.name: reading.value for reading in bmc.get_sensor_data()},
    "model": dict(bmc.get_inventory())["System"]["Product name"],
    "address": bmc.get_net_configuration()["ipv4_address"],
    "watts": bmc.get_system_power_watts(),
}))
bmc.reset_bmc()
"""


def test_pyghmi(bmc):
    """In a process of its own, because pyghmi keeps its sessions and a thread in globals."""
    bmc.add_log_entry("panic")
    done = run(sys.executable, "-c", PYGHMI, str(bmc.port("ipmi")))
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "boot": {"bootdev": "network", "persistent": True, "uefimode": True},
        "log": ["OS crash", "Front panel diagnostic interrupt"],
        "sensors": {"CPU Temp": 45, "Inlet Temp": 22, "Fan": 6000, "12V": 12, "Power": 200},
        "model": "Simulated Machine",
        "address": "127.0.0.1/24",
        "watts": 200,
    }
    assert (bmc.next_boot.device, bmc.identify_light, bmc.log_entries, bmc.sessions) == ("pxe", True, [], 0)
