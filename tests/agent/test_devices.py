"""The watchdog devices, on a made-up sysfs and a plain file. `make qemu-test` tries a real one."""

import errno
import socket
import struct

import pytest

from fencing.agent import devices
from fencing.agent.devices import LinuxWatchdog, Watchdog
from fencing.agent.feeder import Unusable

GOOD = {"dev": "248:0", "nowayout": "0", "options": "0x8180", "identity": "iTCO_wdt"}


def examine(root, number=(248, 0), cpu="fpu", **changes):
    files = {f"sys/class/watchdog/watchdog0/{name}": text for name, text in (GOOD | changes).items() if text}
    for name, text in (files | {"proc/cpuinfo": f"flags: {cpu}"}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return LinuxWatchdog("the-device", root).examine(*number)


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({}, "hardware"),
        ({"number": (10, 130)}, "hardware"),
        ({"identity": "Software Watchdog"}, "software"),
        ({"cpu": "fpu hypervisor"}, "virtual"),
    ],
)
def test_weaker_watchdogs_are_reported_as_such(tmp_path, changes, kind):
    assert examine(tmp_path, **changes) == kind


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"nowayout": "1"}, "has nowayout set"),
        ({"nowayout": ""}, "does not say whether"),
        ({"options": "0x8080"}, "no magic close"),
        ({"options": "0x8580"}, "only raises an alarm"),
        ({"number": (1, 3)}, "is not listed"),
    ],
)
def test_a_device_that_could_not_be_disarmed_or_relied_on_is_refused_unopened(tmp_path, changes, reason):
    with pytest.raises(Unusable, match=reason):
        examine(tmp_path, **changes)


def test_a_path_that_is_no_watchdog_is_refused_and_left_as_it_is(tmp_path):
    (tmp_path / "file").write_text("precious")
    for name, reason in (("file", "neither a watchdog device nor"), ("missing", "Load a watchdog driver")):
        with pytest.raises(Unusable, match=reason):
            Watchdog(str(tmp_path / name)).arm(10)
    assert (tmp_path / "file").read_text() == "precious"


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """A file that answers the ioctls of a driver whose shortest time-out is 30 s."""
    state = {"options": 0x8180, "identity": b"", "timeout": 60, "file": tmp_path / "device"}

    def ioctl(descriptor, request, argument):
        if request & 0xFF == 0:
            return struct.pack("II32s", state["options"], 0, state["identity"])
        if request & 0xFF == 6:
            if (asked := struct.unpack("i", argument)[0]) < 30:
                raise OSError(errno.EINVAL, "Invalid argument")
            state["timeout"] = asked
        return struct.pack("i", state["timeout"])

    state["file"].touch()
    monkeypatch.setattr(devices.fcntl, "ioctl", ioctl)
    return state


def test_arming_gives_the_time_out_that_holds_and_only_disarming_writes_the_magic_letter(driver):
    device = LinuxWatchdog(str(driver["file"]))
    assert (device.arm(10), device.arm(40)) == (60, 40)
    device.feed()
    assert driver["file"].read_bytes() == b"\0"
    device.disarm()
    assert driver["file"].read_bytes() == b"\0V" and not device.is_open


def test_a_device_that_may_count_down_twice_reports_twice_its_time_out(driver):
    driver["identity"] = b"iTCO_wdt"
    assert LinuxWatchdog(str(driver["file"])).arm(40) == 80


def test_a_device_that_turns_out_to_have_no_magic_close_is_closed_again(driver):
    driver["options"] = 0x8080
    device = LinuxWatchdog(str(driver["file"]))
    with pytest.raises(Unusable, match="no magic close"):
        device.arm(40)
    assert not device.is_open


def test_a_device_that_another_program_holds_is_refused(driver, monkeypatch):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    with monkeypatch.context() as patch, pytest.raises(Unusable, match="another program holds"):
        patch.setattr(devices.os, "open", busy)
        LinuxWatchdog(str(driver["file"])).arm(40)


def test_a_labs_socket_gets_one_word_to_a_datagram(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as timer:
        timer.bind("timer")
        device = Watchdog("timer")
        assert (device.inspect(), device.arm(7)) == ("simulated", 7)
        device.feed()
        device.disarm()
        assert [timer.recv(64) for _ in range(3)] == [b"timeout 7", b"feed", b"disarm"]
