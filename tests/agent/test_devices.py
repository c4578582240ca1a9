"""The watchdog devices, on a made-up sysfs and a plain file. `make qemu-test` tries a real one."""

import errno
import socket
import struct
import subprocess
import sys

import pytest

from fencing.agent import devices
from fencing.agent.devices import LinuxWatchdog, Watchdog
from fencing.agent.feeder import Unusable

GOOD = {"dev": "248:0", "nowayout": "0", "options": "0x8180", "identity": "iTCO_wdt"}


def examine(root, number=(248, 0), cpu="fpu", **changes):
    files = {f"sys/class/watchdog/watchdog0/{name}": text for name, text in (GOOD | changes).items() if text}
    write(root, files | {"proc/cpuinfo": f"flags: {cpu}"})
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


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


def test_a_node_that_is_a_container_is_armed_only_when_that_is_allowed(tmp_path):
    write(tmp_path, {"proc/sys/net/core/somaxconn": "4096"})
    with pytest.raises(Unusable, match=r"kind or k3d.*--allow-shared-kernel"):
        examine(tmp_path)
    assert LinuxWatchdog("the-device", tmp_path, allow_shared_kernel=True).examine(248, 0) == "hardware"
    write(tmp_path, {"proc/sys/net/core/netdev_max_backlog": "1000"})
    assert examine(tmp_path) == "hardware"


@pytest.mark.system
def test_the_real_kernel_shows_that_a_network_namespace_is_not_its_first():
    script = "from fencing.agent.devices import LinuxWatchdog; LinuxWatchdog('absent').examine(0, 0)"
    done = subprocess.run(["unshare", "--net", sys.executable, "-c", script], capture_output=True, text=True)
    assert "this node is a container" in done.stderr


def ipmi_watchdog(root, path="the-device", **changes):
    parameters = {"nowayout": "N", "action": "reset"} | changes
    write(root, {f"sys/module/ipmi_watchdog/parameters/{name}": text for name, text in parameters.items()})
    device = LinuxWatchdog(str(path), root)
    assert device.examine(10, 130) == "hardware"
    return device


@pytest.mark.parametrize(("changes", "reason"), [({"nowayout": "Y"}, "nowayout"), ({"action": "none"}, "not reset")])
def test_an_ipmi_watchdog_that_cannot_be_stopped_or_resets_nothing_is_refused(tmp_path, changes, reason):
    with pytest.raises(Unusable, match=reason):
        ipmi_watchdog(tmp_path, **changes)


def test_ipmi_watchdog_is_started_by_a_write_and_held_to_what_a_bmc_can_count(tmp_path, driver):
    driver |= {"options": 0, "identity": b"IPMI"}
    device = ipmi_watchdog(tmp_path, driver["file"])
    assert device.arm(40) == 40 and driver["file"].read_bytes() == b"\0"
    assert device.arm(86400) == driver["timeout"] == 6553
    device.disarm()
    assert driver["file"].read_bytes().endswith(b"V")


def test_a_bmc_that_refuses_a_time_out_is_not_armed_but_is_never_stopped_for_it(tmp_path, driver):
    driver |= {"options": 0, "identity": b"IPMI"}
    device = ipmi_watchdog(tmp_path, driver["file"])
    with pytest.raises(Unusable, match="cannot be armed"):
        device.arm(1)
    assert (device.arm(40), device.arm(1)) == (40, 40)
    assert device.is_open and b"V" not in driver["file"].read_bytes()


def test_another_old_driver_is_not_taken_for_ipmi_watchdog(tmp_path, driver):
    driver |= {"options": 0, "identity": b"WDT500"}
    with pytest.raises(Unusable, match="other than ipmi_watchdog"):
        ipmi_watchdog(tmp_path, driver["file"]).arm(40)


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
