"""Debian's kdump-tools in the guest, with our notifier. The dump waits for the test, so that no race decides it."""

import base64

from machine_tests.images import ROOT

_FILES = {
    "node-fencing-notify": ("/usr/local/sbin", "755"),
    "debian/node-fencing-notify.service": ("/etc/systemd/system", "644"),
}
_GATE = "/etc/systemd/system/kdump-tools-dump.service.d"
_WAIT = "[Service]\nExecStartPre=/bin/sh -c 'until [ -e /run/go ]; do sleep 1; done'"


def install(guest):
    for name, (folder, mode) in _FILES.items():
        _write(guest, f"{folder}/{name.rpartition('/')[2]}", (ROOT / "kdump" / name).read_text(), mode)
    _write(guest, f"{_GATE}/gate.conf", _WAIT, "644")
    guest.sh("systemctl enable node-fencing-notify; rm -rf /var/crash/*; kdump-config load; sync")
    assert guest.sh("cat /sys/kernel/kexec_crash_loaded") == "1"


def is_held_before_the_dump(guest):
    return guest.sh("test -s /proc/vmcore && ! ls /var/crash/*/dump* 2>/dev/null && echo yes || true") == "yes"


def finish(guest):
    """Lets the dump go on. Once the machine has restarted, returns the end of the kernel's log, read from the dump."""
    guest.leave_kernel("touch /run/go")
    guest.sh("test ! -e /proc/vmcore; makedumpfile -R /tmp/dump <$(ls /var/crash/*/dump.*)")
    return guest.sh("rm -f /tmp/log; makedumpfile --dump-dmesg /tmp/dump /tmp/log >/dev/null; tail -n 100 /tmp/log")


def _write(guest, path, text, mode):
    encoded = base64.b64encode(text.encode()).decode()
    guest.sh(f"echo {encoded} | base64 -d >/tmp/file; install -D -m {mode} /tmp/file {path}")
