"""The watchdogs that an agent can drive: Linux's device, and a Unix datagram socket that stands for one in a lab."""

import contextlib
import errno
import fcntl
import os
import socket
import stat
import struct
from pathlib import Path

from fencing.agent.feeder import Unusable
from fencing.api.agent_lease import WatchdogKind

# From linux/watchdog.h. The direction bits are those of x86, Arm, RISC-V and s390; POWER and MIPS have their own.
_READ, _READ_WRITE = (0x40000000, 0xC0000000) if os.uname().machine.startswith(("ppc", "mips")) else (2 << 30, 3 << 30)
_INFO, _INT = struct.Struct("II32s"), struct.Struct("i")
_GET_SUPPORT = _READ | _INFO.size << 16 | 0x5700
_SET_TIMEOUT = _READ_WRITE | _INT.size << 16 | 0x5706
_GET_TIMEOUT = _READ | _INT.size << 16 | 0x5707
_MAGIC_CLOSE, _ALARM_ONLY = 0x0100, 0x0400
_LEGACY_DEVICE = (10, 130)  # /dev/watchdog, another name for watchdog0
# Many Intel boards reset only when the timer runs out a second time, and the driver does not say which.
_COUNTS_TWICE = "iTCO_wdt"


class Watchdog:
    """Whatever the path names when it is next opened: a driver may be loaded, or a lab's socket made, later."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._device: LinuxWatchdog | LabWatchdog = LinuxWatchdog(path)

    def inspect(self) -> WatchdogKind:
        self._device = LabWatchdog(self._path) if Path(self._path).is_socket() else LinuxWatchdog(self._path)
        return self._device.inspect()

    def arm(self, timeout: int) -> int:
        if not self._device.is_open:
            self.inspect()
        return self._device.arm(timeout)

    def feed(self) -> None:
        self._device.feed()

    def disarm(self) -> None:
        self._device.disarm()


class LabWatchdog:
    def __init__(self, path: str) -> None:
        self._path = path
        self.is_open = False

    def inspect(self) -> WatchdogKind:
        return "simulated"

    def arm(self, timeout: int) -> int:
        self._send(f"timeout {timeout}")
        self.is_open = True
        return timeout

    def feed(self) -> None:
        self._send("feed", may_drop=True)

    def disarm(self) -> None:
        self._send("disarm")
        self.is_open = False

    def _send(self, text: str, may_drop: bool = False) -> None:
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.settimeout(0 if may_drop else 1)
                sender.sendto(text.encode(), self._path)
        except OSError as error:
            if not (may_drop and isinstance(error, BlockingIOError)):
                self.is_open = False
                raise Unusable(f"the socket {self._path} takes no datagram: {error.strerror or error}") from None


class LinuxWatchdog:
    def __init__(self, path: str, root: Path = Path("/")) -> None:
        self._path = path
        self._root = root
        self._descriptor: int | None = None
        self._expiries = 1

    @property
    def is_open(self) -> bool:
        return self._descriptor is not None

    def inspect(self) -> WatchdogKind:
        """Opening starts the device, for good under `nowayout`. So this asks sysfs, and refuses when in doubt."""
        try:
            found = os.stat(self._path)
        except OSError as error:
            raise Unusable(f"{self._path}: {error.strerror}. Load a watchdog driver, or softdog") from None
        if not stat.S_ISCHR(found.st_mode):
            raise Unusable(f"{self._path} is neither a watchdog device nor a Unix datagram socket")
        return self.examine(os.major(found.st_rdev), os.minor(found.st_rdev))

    def examine(self, major: int, minor: int) -> WatchdogKind:
        directories = sorted((self._root / "sys/class/watchdog").glob("watchdog*"))
        if (major, minor) == _LEGACY_DEVICE:
            directory = next((one for one in directories if one.name == "watchdog0"), None)
        else:
            directory = next((one for one in directories if _text(one / "dev") == f"{major}:{minor}"), None)
        if directory is None:
            raise Unusable(f"{self._path} is not listed in /sys/class/watchdog, so it may not be safe to open")
        nowayout = _text(directory / "nowayout") or _text(directory / "device/driver/module/parameters/nowayout")
        if not nowayout:
            raise Unusable(f"the kernel does not say whether {self._path} can be disarmed (no CONFIG_WATCHDOG_SYSFS)")
        if nowayout not in ("0", "N"):
            raise Unusable(f"{self._path} has nowayout set, so it could never be disarmed. Load it with nowayout=0")
        with contextlib.suppress(ValueError):
            self._check_options(int(_text(directory / "options"), 16))
        if _text(directory / "identity") == "Software Watchdog":
            return "software"
        return "virtual" if self._in_virtual_machine() else "hardware"

    def _check_options(self, options: int) -> None:
        if not options & _MAGIC_CLOSE:
            raise Unusable(f"{self._path} has no magic close, so it would stop if the agent crashed")
        if options & _ALARM_ONLY:
            raise Unusable(f"{self._path} only raises an alarm, and does not reset the machine")

    def _in_virtual_machine(self) -> bool:
        if _text(self._root / "sys/hypervisor/type"):
            return True
        vendor = _text(self._root / "sys/class/dmi/id/sys_vendor") + _text(self._root / "sys/class/dmi/id/product_name")
        if any(word in vendor for word in ("QEMU", "KVM", "VMware", "Virtual", "Xen", "OpenStack")):
            return True
        return "hypervisor" in _text(self._root / "proc/cpuinfo", 8192).split()

    def arm(self, timeout: int) -> int:
        try:
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CLOEXEC)
                options, _, identity = _INFO.unpack(fcntl.ioctl(self._descriptor, _GET_SUPPORT, bytes(_INFO.size)))
                self._check_options(options)
                self._expiries = 2 if identity.startswith(_COUNTS_TWICE.encode()) else 1
            # A device that refuses the value keeps its own, and the Lease then names that.
            with contextlib.suppress(OSError):
                fcntl.ioctl(self._descriptor, _SET_TIMEOUT, _INT.pack(timeout))
            held = int(_INT.unpack(fcntl.ioctl(self._descriptor, _GET_TIMEOUT, bytes(_INT.size)))[0])
            if held < 1:
                raise Unusable(f"{self._path} does not say what its time-out is")
        except Unusable:
            self.disarm()
            raise
        except OSError as error:
            self.disarm()
            if error.errno == errno.EBUSY:
                raise Unusable(f"another program holds {self._path}, perhaps systemd (RuntimeWatchdogSec)") from None
            raise Unusable(f"{self._path} cannot be armed: {error.strerror}") from None
        return held * self._expiries

    def feed(self) -> None:
        assert self._descriptor is not None
        try:
            os.write(self._descriptor, b"\0")
        except OSError as error:
            # Only a device that is gone is given up: any other may still be counting down.
            if error.errno == errno.ENODEV:
                self.disarm()
                raise Unusable(f"{self._path} has gone away") from None

    def disarm(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with contextlib.suppress(OSError):
                os.write(descriptor, b"V")
            os.close(descriptor)


def _text(path: Path, limit: int = 256) -> str:
    try:
        with path.open(errors="replace") as file:
            return file.read(limit).strip()
    except OSError:
        return ""
