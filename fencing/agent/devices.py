"""The watchdogs that an agent can drive: Linux's device, and a Unix datagram socket that stands for one in a lab."""

import contextlib
import errno
import fcntl
import functools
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
# ipmi_watchdog is older than the kernel's watchdog framework. It is not in /sys/class/watchdog and reports no options,
# though it honours the magic close. The BMC counts tenths of a second in 16 bits.
_IPMI_PARAMETERS, _IPMI_IDENTITY, _IPMI_LONGEST_TIMEOUT = "sys/module/ipmi_watchdog/parameters", b"IPMI", 6553


class Watchdog:
    """Whatever the path names when it is next opened: a driver may be loaded, or a lab's socket made, later."""

    def __init__(self, path: str, allow_shared_kernel: bool = False) -> None:
        self._path = path
        self._linux = functools.partial(LinuxWatchdog, path, allow_shared_kernel=allow_shared_kernel)
        self._device: LinuxWatchdog | LabWatchdog = self._linux()

    def inspect(self) -> WatchdogKind:
        self._device = LabWatchdog(self._path) if Path(self._path).is_socket() else self._linux()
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
    def __init__(self, path: str, root: Path = Path("/"), allow_shared_kernel: bool = False) -> None:
        self._path = path
        self._root = root
        self._descriptor: int | None = None
        self._allow_shared_kernel = allow_shared_kernel
        self._expiries = 1
        self._is_ipmi = False
        self._held = 0  # the longest time-out that the open device may be counting with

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
        if self._node_is_a_container() and not self._allow_shared_kernel:
            raise Unusable(
                f"this node is a container, as in kind or k3d, so {self._path} would reset the machine under it. "
                "If you want that, pass --allow-shared-kernel"
            )
        directories = sorted((self._root / "sys/class/watchdog").glob("watchdog*"))
        if (major, minor) == _LEGACY_DEVICE:
            directory = next((one for one in directories if one.name == "watchdog0"), None)
        else:
            directory = next((one for one in directories if _text(one / "dev") == f"{major}:{minor}"), None)
        # The framework leaves out watchdog0 when an older driver has taken /dev/watchdog.
        self._is_ipmi = (major, minor) == _LEGACY_DEVICE and not directory and (self._root / _IPMI_PARAMETERS).is_dir()
        if self._is_ipmi:
            return self._examine_ipmi()
        if directory is None:
            raise Unusable(f"{self._path} is not listed in /sys/class/watchdog, so it may not be safe to open")
        self._check_way_out(
            _text(directory / "nowayout") or _text(directory / "device/driver/module/parameters/nowayout")
        )
        with contextlib.suppress(ValueError):
            self._check_options(int(_text(directory / "options"), 16))
        if _text(directory / "identity") == "Software Watchdog":
            return "software"
        return "virtual" if self._in_virtual_machine() else "hardware"

    def _examine_ipmi(self) -> WatchdogKind:
        parameters = self._root / _IPMI_PARAMETERS
        self._check_way_out(_text(parameters / "nowayout"))
        if _text(parameters / "action") not in ("reset", "power_cycle", "power_off"):
            raise Unusable(f"{self._path} does not reset the machine. Load ipmi_watchdog with action=reset")
        return "virtual" if self._in_virtual_machine() else "hardware"

    def _node_is_a_container(self) -> bool:
        """The agent runs in its node's network namespace, and only the kernel's first one has the second setting."""
        settings = self._root / "proc/sys/net/core"
        return settings.is_dir() and not (settings / "netdev_max_backlog").exists()

    def _check_way_out(self, nowayout: str) -> None:
        if not nowayout:
            raise Unusable(f"the kernel does not say whether {self._path} can be disarmed (no CONFIG_WATCHDOG_SYSFS)")
        if nowayout not in ("0", "N"):
            raise Unusable(f"{self._path} has nowayout set, so it could never be disarmed. Load it with nowayout=0")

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
                if not self._is_ipmi:
                    self._check_options(options)
                elif identity.rstrip(b"\0") != _IPMI_IDENTITY:
                    raise Unusable(f"{self._path} belongs to an old driver other than ipmi_watchdog")
                self._expiries = 2 if identity.startswith(_COUNTS_TWICE.encode()) else 1
            if self._is_ipmi:
                return self._start_ipmi(self._descriptor, min(timeout, _IPMI_LONGEST_TIMEOUT))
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

    def _start_ipmi(self, descriptor: int, timeout: int) -> int:
        """Its timer starts at the first write, and the driver reports a time-out even if the BMC has not taken it."""
        try:
            fcntl.ioctl(descriptor, _SET_TIMEOUT, _INT.pack(timeout))
            os.write(descriptor, b"\0")
            self._held = timeout
        except OSError:
            # A timer that runs must not be stopped for this: the boot may have been revoked.
            if not self._held:
                raise
            self._held = max(self._held, timeout)
        return self._held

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
        descriptor, self._descriptor, self._held = self._descriptor, None, 0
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
