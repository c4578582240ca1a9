"""Reading a BMC's event log: in words, only the recent entries, and never in the way of a command."""

import struct
import subprocess
import threading
import time
from datetime import UTC, datetime

import pytest

from fencing_drivers import Driver, LogEntry, Power, _ipmi_events, _ipmi_log, switch
from fencing_drivers._pyghmi import Reply
from tests.support import peers, web

PROTOCOLS = pytest.mark.parametrize("protocol", ["ipmi", "redfish"])
PANIC = bytes([0x41, 0, 4, 0x20, 0x46, 0x6F, 1, 0xFF, 0xFF])
YEAR = 365 * 86400


def messages(log):
    return [entry.message for entry in log.entries]


@PROTOCOLS
def test_the_entries_come_in_words_and_oldest_first(bmc_simulator, reach, protocol):
    machine = bmc_simulator.add("m")
    machine.add_log_entry("panic")
    machine.lose_power()
    log = reach(machine, protocol).read_event_log(20, 600)
    assert (log.error, log.remark, log.uuid) == ("", "", machine.uuid)
    first, second = messages(log)
    assert "OS Critical Stop" in first and "Power Supply" in second and "AC lost" in second
    assert all(0 <= entry.age < 600 for entry in log.entries)
    assert machine.power_commands == []


@PROTOCOLS
def test_an_empty_log_is_no_error(bmc_simulator, reach, protocol):
    log = reach(bmc_simulator.add("m"), protocol).read_event_log(20, 600)
    assert (log.entries, log.error, log.supported) == ((), "", True)


@PROTOCOLS
def test_of_a_huge_log_only_the_newest_entries_are_read(bmc_simulator, reach, protocol):
    machine = bmc_simulator.add("m")
    for _ in range(1100):
        machine.add_log_entry("other")
    machine.add_log_entry("panic")
    log = reach(machine, protocol).read_event_log(60, 600)
    assert "OS Critical Stop" in messages(log)[-1] and len(log.entries) <= 100 and "only the newest" in log.error
    assert len(machine.round_trips) < 130


@PROTOCOLS
def test_a_bmc_that_fails_gives_its_error(bmc_simulator, reach, protocol):
    assert "refused the login" in reach(bmc_simulator.add("m"), protocol, password="wrong").read_event_log(20, 1).error
    silent = bmc_simulator.add("silent")
    silent.set_faults(silent=True)
    assert "no answer" in reach(silent, protocol).read_event_log(0.3, 1).error


class Plain(Driver):
    """A plug-in as release 1 knew them."""

    def __init__(self):
        self.reads = 0

    def power(self, attempt):
        self.reads += 1
        return Power.ON

    cut = restore = power


def switch_of(monkeypatch, driver, secret=()):
    monkeypatch.setattr(switch, "build", lambda *arguments: driver)
    return switch.Switch("test://", {}, dict(secret))


def test_a_driver_with_no_log_is_asked_nothing(monkeypatch):
    driver = Plain()
    assert not switch_of(monkeypatch, driver).read_event_log(20, 600).supported
    assert driver.reads == 0


def test_the_reading_gives_way_to_a_command_and_keeps_what_it_has(monkeypatch):
    begun, logs = threading.Event(), []

    class Endless(Plain):
        def read_event_log(self, attempt):
            yield LogEntry("the password is hunter22\u202e", 1)
            begun.set()
            while True:
                time.sleep(0.5)
                yield "still reading"

    device = switch_of(monkeypatch, Endless(), {"password": "hunter22"})
    reader = threading.Thread(target=lambda: logs.append(device.read_event_log(60, 600)))
    reader.start()
    assert begun.wait(30) and not device.set(Power.ON, 30).error
    reader.join()
    assert messages(logs[0]) == ["the password is ***"] and "needed for something else" in logs[0].error


def test_old_entries_end_the_reading_and_few_undated_ones_are_kept(monkeypatch):
    class Listed(Plain):
        def read_event_log(self, attempt):
            return [LogEntry(str(number), age) for number, age in enumerate(self.ages)]

    device = switch_of(monkeypatch, driver := Listed())
    driver.ages = [1, None, 30, 100, 2]
    assert messages(device.read_event_log(20, 60)) == ["2", "1", "0"]
    driver.ages = [-YEAR] * 50
    assert [entry.age for entry in device.read_event_log(20, 60).entries] == [None] * 5


def sel(ids, clock, free=1000, written=lambda place: place):
    """An `ask` for a log with these IDs, and the list of its round trips."""
    asked, following = [], dict(zip(ids, [*ids[1:], 0xFFFF], strict=True))

    def answer(request):
        if request.command == 0x40:
            return Reply(0, struct.pack("<BHHIIB", 0x51, len(ids), free, 0, 0, 0))
        if request.command == 0x48:
            return Reply(0, struct.pack("<I", clock))
        wanted = int.from_bytes(request.data[2:4], "little")
        own = {0: ids[0], 0xFFFF: ids[-1]}.get(wanted, wanted)
        if own not in following:
            return Reply(0xCB, b"")
        return Reply(0, struct.pack("<HHBI", following[own], own, 2, written(ids.index(own))) + PANIC)

    return lambda *requests: asked.append(requests) or [answer(each) for each in requests], asked


@pytest.mark.parametrize("ids", [[7], [1, 2, 3, 4], [4, 24, 44, 64], [1, 2, 9, 10], [0xFFFD, 0xFFFE, 1, 2], [0, 1, 2]])
def test_ipmi_entries_come_newest_first_however_they_are_numbered(ids):
    ask, _ = sel(ids, clock=100)
    assert [entry.age for entry in _ipmi_log.read(ask)] == [100 - place for place in reversed(range(len(ids)))]


def test_the_newest_ipmi_entries_cost_a_round_trip_each_and_a_full_log_says_so():
    ask, asked = sel(list(range(16, 48000, 16)), clock=5000, free=0)
    entries = _ipmi_log.read(ask)
    assert "full" in next(entries)
    assert [next(entries).age for _ in range(3)] == [2002, 2003, 2004] and len(asked) == 4


def test_an_ipmi_entry_from_before_the_clock_was_set_has_no_age():
    ask, _ = sel([1], clock=1_800_000_000, written=lambda place: 30)
    assert [entry.age for entry in _ipmi_log.read(ask)] == [None]


@pytest.mark.parametrize(
    ("kind", "rest", "words"),
    [
        (2, "00000000 2000 04 08 41 6f 03ffff", "Power Supply AC lost (sensor 0x41)"),
        (2, "00000000 2000 04 08 41 ef 03ffff", "Power Supply AC lost, no longer (sensor 0x41)"),
        (2, "00000000 2000 04 01 30 01 59ffff", "Temperature: upper critical limit, going high (sensor 0x30)"),
        (2, "00000000 2000 04 20 46 6f 03ffff", "OS Stop: graceful shutdown (sensor 0x46)"),
        (2, "00000000 2000 04 c7 01 70 02ffff", "Sensor type 0xc7: event 0x70, offset 2 (sensor 0x01)"),
        (0xF0, "2000" + b"Fatal excep".hex(), "Text from the kernel, part 1: Fatal excep"),
        (0xC1, "00" * 12 + "1b", "Vendor record 0xc1: " + "00 " * 12 + "1b"),
    ],
)
def test_an_ipmi_record_is_put_in_words(kind, rest, words):
    assert _ipmi_events.describe(bytes([1, 0, kind]) + bytes.fromhex(rest)) == words


def redfish_bmc(count, newest_first=False, skips=True, links_only=False, status=200, padding=0):
    """Its clock is nine years slow. Its log is under its manager, in pages of 50, with an entry each minute."""
    now, logs = time.time() - 9 * YEAR, "/redfish/v1/Managers/1/LogServices"
    entries = f"{logs}/Sel/Entries"

    def date(instant):
        return datetime.fromtimestamp(instant, UTC).isoformat()

    def entry(number):
        created = date(now - 60 * (count - number))
        return {"@odata.id": f"{entries}/{number}", "Created": created, "Message": f"e{number}", "Oem": "x" * padding}

    def page(query):
        skip = int(query.get("from") or (query.get("$skip", 0) if skips else 0))
        size = int(query.get("$top", count if padding else 50))
        numbers = sorted(range(1, count + 1), reverse=newest_first)[skip : skip + size]
        members = [{"@odata.id": f"{entries}/{each}"} if links_only else entry(each) for each in numbers]
        more = {"Members@odata.nextLink": f"{entries}?from={skip + size}"} if skip + size < count else {}
        return {"Members": members, "Members@odata.count": count, **more}

    pages = {
        "/redfish/v1/Systems/1": {
            "PowerState": "On",
            "Links": {"ManagedBy": [{"@odata.id": "/redfish/v1/Managers/1"}]},
        },
        "/redfish/v1/Managers/1": {"DateTime": date(now), "LogServices": {"@odata.id": logs}},
        logs: {"Members": [{"@odata.id": f"{logs}/Journal"}, {"@odata.id": f"{logs}/Sel"}]},
        f"{logs}/Sel": {"Entries": {"@odata.id": entries}},
    }

    def answer(request):
        if request.path.startswith(entries):
            number = request.path.removeprefix(entries).strip("/")
            return status, entry(int(number)) if number else page(request.query)
        return 200, pages[request.path]

    return web.serve(answer)


@pytest.mark.parametrize(
    "shape",
    [
        {"count": 9000},
        {"count": 9000, "newest_first": True},
        {"count": 220, "skips": False},
        {"count": 220, "links_only": True},
        {"count": 2000, "padding": 1000},
    ],
    ids=str,
)
def test_a_redfish_log_is_read_by_its_own_clock_however_it_is_paged(connect, shape):
    with redfish_bmc(**shape) as server:
        log = connect(f"redfish+http://127.0.0.1:{server.port}/redfish/v1/Systems/1").read_event_log(30, 150)
    assert messages(log) == [f"e{shape['count'] - back}" for back in (2, 1, 0)], log
    assert [entry.age // 60 for entry in log.entries] == [2, 1, 0] and not log.error


def test_an_account_that_may_not_read_the_log_can_still_fence(connect):
    with redfish_bmc(5, status=403) as server:
        address = f"redfish+http://127.0.0.1:{server.port}/redfish/v1/Systems/1"
        device = connect(address, secret={"username": "fencer", "password": "s3cret"})
        assert "HTTP 403" in device.read_event_log(30, 150).error
        assert device.read(30).power is Power.ON


@pytest.mark.system
def test_ipmi_sim_s_log_is_read(connect):
    with peers.ipmi_sim() as peer:
        login = ["-H", "127.0.0.1", "-p", str(peer.port), "-U", peer.secret["username"], "-P", peer.secret["password"]]
        for event in ("0x20 0x46 0x6f 0x01", "0x23 0x42 0x6f 0x01", "0x08 0x41 0x6f 0x03"):
            add = f"raw 0x0a 0x44 0 0 2 0 0 0 0 0x20 0 4 {event} 0xff 0xff".split()
            subprocess.run(["ipmitool", "-I", "lanplus", "-C", "3", *login, *add], check=True, capture_output=True)
        log = connect(peer.address, secret=peer.secret).read_event_log(30, 600)
    assert [each.partition(" (")[0] for each in messages(log)] == [
        "OS Critical Stop: run-time critical stop",
        "Watchdog: hard reset",
        "Power Supply AC lost",
    ]
    assert not log.error and all(0 <= entry.age < 600 for entry in log.entries)
