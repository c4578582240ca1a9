"""What a process costs, from /proc. A busy machine distorts these far less than it does a stopwatch."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    cpu: float  # seconds so far
    resident: float  # MiB
    peak: float  # MiB
    threads: int
    sockets: int


def usage(pid: int) -> Usage:
    home = Path(f"/proc/{pid}")
    status = dict(line.partition(":")[::2] for line in (home / "status").read_text().splitlines())
    ticks = (home / "stat").read_text().rpartition(")")[2].split()[11:13]
    sockets = 0
    for descriptor in (home / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            sockets += os.readlink(descriptor).startswith("socket:")
    resident, peak = (int(status[name].split()[0]) / 1024 for name in ("VmRSS", "VmHWM"))
    return Usage(sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), resident, peak, int(status["Threads"]), sockets)
