"""A virtual machine with an i6300esb watchdog: its link, its resets, and a shell in it."""

import json
import queue
import socket
import threading

from fencing_simulator.lab.processes import Process
from tests.support.wait import wait_for

# An emulated machine on a busy host is very slow.
PATIENCE = 1200


class Qemu:
    """It changes neither of its disks. `resets` has the time of each reset by watchdog."""

    def __init__(self, boot_files, image_disk, tap, directory):
        self.resets = []
        self._replies, self._lines = queue.Queue(), queue.Queue()
        drives = [f"-drive file={path},format=raw,if=virtio,snapshot=on" for path in (boot_files / "disk", image_disk)]
        # With two emulated processors, a kernel now and then locks up while it boots.
        flags = f"""
            -nodefaults -display none -accel tcg -cpu max -smp 1 -m 2048
            -kernel {boot_files}/vmlinuz -initrd {boot_files}/initramfs {" ".join(drives)}
            -netdev tap,id=net,ifname={tap},script=no,downscript=no -device virtio-net-pci,netdev=net,id=nic,romfile=
            -device i6300esb -action watchdog=reset
            -serial file:{directory}/console.log -serial unix:{directory}/shell,server=on,wait=off
            -qmp unix:{directory}/qmp,server=on,wait=off
        """
        kernel = "console=ttyS0 quiet mitigations=off no_timer_check crashkernel=256M unknown_nmi_panic net.ifnames=0"
        self.process = Process(["qemu-system-x86_64", *flags.split(), "-append", kernel], directory / "qemu.log")
        self._shell = self._connect(directory / "shell", self._on_line)
        self._monitor = self._connect(directory / "qmp", self._on_message)
        self._up = False
        self._ask("qmp_capabilities")

    def set_link(self, up):
        self._ask("set_link", name="nic", up=up)

    def interrupt(self):
        """An NMI, at which its kernel panics."""
        self._up = False
        self._ask("inject-nmi")

    def leave_kernel(self, command):
        """Runs a command that ends the kernel, and so gives no answer."""
        self.sh("sync")
        self._up = False
        self._shell.sendall(f"{command}\n".encode())

    def sh(self, script):
        """Runs a script once the machine is up, and returns what it printed."""
        wait_for(lambda: self._up, "the guest's shell", timeout=PATIENCE)
        self._shell.sendall(f"(set -e\n{script}\n) </dev/null; printf '\\n@@status %s\\n' $?\n".encode())
        lines = []
        while not (line := self._lines.get(timeout=PATIENCE)).startswith("@@status"):
            lines.append(line)
        output = "".join(lines).strip()
        assert line.split()[1] == "0", f"{script}: {output}"
        return output

    def _connect(self, path, handle):
        connection = socket.socket(socket.AF_UNIX)
        self.process.wait_until(lambda: connection.connect_ex(str(path)) == 0)

        def read():
            for line in connection.makefile(errors="replace"):
                handle(line)

        threading.Thread(target=read, daemon=True).start()
        return connection

    def _on_line(self, line):
        if "@@ready" in line:
            self._up = True
        else:
            self._lines.put(line)

    def _on_message(self, line):
        message = json.loads(line)
        if message.get("event") == "WATCHDOG":
            self._up = False
            self.resets.append(message["timestamp"]["seconds"] + message["timestamp"]["microseconds"] / 1e6)
        elif "return" in message or "error" in message:
            self._replies.put(message)

    def _ask(self, command, **arguments):
        self._monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        reply = self._replies.get(timeout=PATIENCE)
        assert "error" not in reply, reply
