"""One state is behind every protocol: the boot settings, the event log, the readings and the accounts."""

import pytest

from fencing_simulator import Boot, SimulatorError
from fencing_simulator.bmc import event_log
from tests.support.bmc_clients import CLIENTS, SYSTEM, Failed, Refused
from tests.support.wait import wait_for

DRIVE = "/redfish/v1/Managers/1/VirtualMedia/Cd"
INSERT = f"{DRIVE}/Actions/VirtualMedia.InsertMedia"
LOG = f"{SYSTEM}/LogServices/SEL"
ACCOUNTS = "/redfish/v1/AccountService/Accounts"


@pytest.fixture
def ipmi(machine, connect):
    return connect(machine, "ipmi").login()


@pytest.fixture
def redfish(machine, connect):
    return connect(machine, "redfish").login()


def override(redfish):
    boot = redfish.get(SYSTEM)["Boot"]
    return tuple(boot[f"BootSourceOverride{name}"] for name in ("Target", "Enabled", "Mode"))


def set_override(redfish, target, enabled, **more):
    boot = {"BootSourceOverrideTarget": target, "BootSourceOverrideEnabled": enabled}
    return redfish.request("PATCH", SYSTEM, json={"Boot": boot}, **more).status_code


def test_a_boot_device_set_by_one_protocol_is_seen_by_the_other(ipmi, redfish):
    ipmi.call(0, 8, bytes.fromhex("05 80 04 000000"))
    assert override(redfish) == ("Pxe", "Once", "Legacy")
    set_override(redfish, "Cd", "Continuous")
    assert ipmi.call(0, 9, b"\x05\0\0") == bytes.fromhex("01 05 c0 14 000000")


@pytest.mark.parametrize("action", ["reset", "cycle"])
@pytest.mark.parametrize(
    ("enabled", "boots"), [("Once", "pxe disk"), ("Continuous", "pxe pxe"), ("Disabled", "disk disk")]
)
def test_only_a_boot_uses_up_a_one_time_override(machine, redfish, action, enabled, boots):
    seen = []
    machine.on_power_change(lambda on: on and seen.append(machine.last_boot.device))
    set_override(redfish, "Pxe", enabled)
    redfish.send("on")  # it is on already
    for count in (1, 2):
        redfish.send(action)
        wait_for(lambda count=count: len(seen) == count)
    assert seen == boots.split()


def test_the_on_command_is_told_the_boot_device_and_the_image_as_text(bmc_simulator, connect, tmp_path):
    command = f'echo "$FENCING_BOOT_DEVICE $FENCING_BOOT_MODE $FENCING_MEDIA" > {tmp_path}/told'
    machine = bmc_simulator.add("vm", on=False, on_command=command)
    redfish, image = connect(machine, "redfish").login(), "http://images.example/a b.iso?x=$(false);'"
    redfish.call("POST", INSERT, json={"Image": image})
    set_override(redfish, "Cd", "Once")
    assert machine.last_boot is None
    machine.switch_on()
    assert (tmp_path / "told").read_text() == f"cdrom uefi {image}\n"
    assert redfish.get(f"{SYSTEM}/VirtualMedia/Cd")["Image"] == image
    assert redfish.request("POST", INSERT, json={"Image": "http://images.example/b.iso"}).status_code == 409


@pytest.mark.parametrize("image", ["", "a\0b", "a\nb", "--help", "x" * 3000, None, 7])
def test_an_image_that_is_no_url_is_refused(machine, redfish, image):
    assert redfish.request("POST", INSERT, json={"Image": image}).status_code == 400
    assert machine.next_boot.media is None


def test_a_patch_with_a_stale_etag_or_a_bad_part_changes_nothing(machine, ipmi, redfish):
    etag = redfish.call("GET", SYSTEM).headers["ETag"]
    assert set_override(redfish, "Hdd", "Once", headers={"If-Match": etag}) == 204
    assert set_override(redfish, "Pxe", "Once", headers={"If-Match": etag}) == 412
    for bad in ({"Boot": {"BootSourceOverrideTarget": "Tape"}}, {"UUID": "0"}, {"Boot": None}, {"AssetTag": "x" * 64}):
        assert redfish.request("PATCH", SYSTEM, json={"IndicatorLED": "Lit"} | bad).status_code == 400
    assert (machine.next_boot, machine.identify_light) == (Boot("disk", uefi=True, media=None), False)


def test_both_protocols_serve_one_log(machine, ipmi, redfish):
    interrupts = []
    machine.on_interrupt(lambda: interrupts.append(machine.on))
    machine.add_log_entry("panic", "Kernel panic - not syncing")
    ipmi.call(0, 2, b"\x04")
    wait_for(lambda: interrupts == [True])
    machine.lose_power()
    machine.lose_power()
    entries = redfish.get(f"{LOG}/Entries")["Members"]
    assert [(entry["SensorType"], entry["Message"]) for entry in entries] == [
        ("OS Stop/Shutdown", "Kernel panic - not syncing"),
        ("Critical Interrupt", "NMI: diagnostic interrupt"),
        ("Power Supply / Converter", "Power Supply: AC lost"),
    ]
    first = ipmi.call(0x0A, 0x43, bytes.fromhex("0000 0000 00 ff"))
    assert (first[:2], first[12], first[15]) == (b"\x02\x00", 0x20, 1)  # the next record, a critical stop, at run time
    redfish.call("POST", f"{LOG}/Actions/LogService.ClearLog")
    with pytest.raises(Failed, match=str(0xCB)):
        ipmi.call(0x0A, 0x43, bytes.fromhex("0000 0000 00 ff"))


def test_an_entry_that_comes_during_a_clear_is_not_lost(machine, ipmi):
    reservation = ipmi.call(0x0A, 0x42)
    machine.add_log_entry("panic")
    with pytest.raises(Failed, match=str(0xC5)):
        ipmi.call(0x0A, 0x47, reservation + b"CLR\xaa")
    assert len(machine.log_entries) == 1


def test_a_full_log_drops_its_oldest_entry(machine):
    for _ in range(event_log.MAX_ENTRIES + 1):
        machine.add_log_entry("other")
    assert [entry.id for entry in machine.log_entries] == list(range(2, event_log.MAX_ENTRIES + 2))


def test_a_reading_is_logged_once_when_it_passes_a_threshold(machine, ipmi, redfish):
    for degrees in (94, 96, 99):
        machine.set_readings(cpu_temperature=degrees)
    assert [entry.message for entry in machine.log_entries] == ["CPU Temp: upper critical, at 96 degrees C"]
    cpu = redfish.get("/redfish/v1/Chassis/1/Thermal")["Temperatures"][0]
    assert (cpu["ReadingCelsius"], cpu["Status"]["Health"], ipmi.call(4, 0x2D, b"\x30")[0]) == (99, "Critical", 99)


@pytest.mark.parametrize("wrong", [{"fan": -1}, {"fan": "fast"}, {"fan": "nan"}, {"voltage": 26}, {"humidity": 1}])
def test_a_bad_reading_is_refused_whole(machine, wrong):
    with pytest.raises(SimulatorError, match=next(iter(wrong))):
        machine.set_readings(power=1, **wrong)
    assert machine.readings["power"] == 200


def test_an_account_has_its_role_on_every_protocol(machine, redfish, connect, protocol):
    path = redfish.call("POST", ACCOUNTS, json={"UserName": "eye", "Password": "see", "RoleId": "ReadOnly"}).headers[
        "Location"
    ]
    client = connect(machine, protocol).login("eye", "see", **{"role": 2} if protocol == "ipmi" else {})
    with pytest.raises(Failed):
        client.send("off")
    assert (client.read(), machine.commands[-2].outcome) == ("on", "refused")
    redfish.call("PATCH", path, json={"Enabled": False})
    with pytest.raises(Refused):
        connect(machine, protocol).login("eye", "see")


def test_a_reader_changes_nothing_but_its_password(machine, redfish, connect):
    path = redfish.call("POST", ACCOUNTS, json={"UserName": "eye", "Password": "see", "RoleId": "ReadOnly"}).headers[
        "Location"
    ]
    reader = connect(machine, "redfish").login("eye", "see")
    for method, target, body in [
        ("PATCH", path, {"RoleId": "Administrator"}),
        ("PATCH", f"{ACCOUNTS}/2", {"Password": "mine"}),
        ("PATCH", SYSTEM, {"AssetTag": "mine"}),
        ("POST", INSERT, {"Image": "http://images.example/a.iso"}),
        ("POST", f"{LOG}/Actions/LogService.ClearLog", {}),
        ("POST", "/redfish/v1/Managers/1/Actions/Manager.Reset", {"ResetType": "ForceRestart"}),
        ("DELETE", redfish.session, {}),
    ]:
        assert reader.request(method, target, json=body).status_code == 403
    with pytest.raises(Failed):
        connect(machine, "ipmi").login("eye", "see", role=4)
    reader.call("PATCH", path, json={"Password": "new"})
    assert connect(machine, "ssh").login("eye", "new").read() == "on"


def test_an_administrator_unlocks_an_account(machine, redfish, connect):
    machine.set_faults(lock_after=1)
    with pytest.raises(Refused):
        connect(machine, "ssh").login(password="wrong")
    assert redfish.get(f"{ACCOUNTS}/2")["Locked"]
    redfish.call("PATCH", f"{ACCOUNTS}/2", json={"Locked": False})
    assert [connect(machine, protocol).login().read() for protocol in CLIENTS] == ["on"] * 3


def test_every_link_leads_to_a_resource_whose_schema_the_metadata_names(machine, redfish):
    def links(value):
        if isinstance(value, dict):
            yield from [value["@odata.id"].partition("#")[0]] if "@odata.id" in value else []
        for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            yield from links(child)

    machine.add_log_entry("panic")
    metadata, paths = redfish.call("GET", "/redfish/v1/$metadata").text, ["/redfish/v1"]
    for path in paths:
        document = redfish.get(path)
        assert document["@odata.id"] == path
        assert f'Namespace="{document["@odata.type"][1:].rpartition(".")[0]}"' in metadata
        paths += set(links(document)) - set(paths)
    assert {DRIVE, f"{LOG}/Entries/1", f"{ACCOUNTS}/2", "/redfish/v1/Chassis/1/Power"} <= set(paths)
