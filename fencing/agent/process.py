"""What keeps the agent running on a node that is short of memory or CPU, or whose log is stuck."""

import contextlib
import ctypes
import logging
import logging.handlers
import os
import queue
import resource
import time
from collections.abc import Iterator
from pathlib import Path

_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = (0x2000, 0x4000, 0x8000) if "ppc" in os.uname().machine else (1, 2, 4)
_CAP_IPC_LOCK = 14
_NICENESS = -10
log = logging.getLogger(__name__)


def clock() -> float:
    """Seconds on a clock that runs through suspend."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def protect() -> None:
    """Call it before starting threads, which inherit the priority."""
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, _NICENESS)
    # Under a limit, locking future pages would turn into failed allocations.
    may_lock = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY or _is_capable(_CAP_IPC_LOCK)
    if not may_lock or ctypes.CDLL(None).mlockall(_MCL_CURRENT | _MCL_FUTURE | _MCL_ONFAULT):
        log.warning("cannot lock memory (no CAP_IPC_LOCK), so heavy paging could reset this node")


def _is_capable(capability: int) -> bool:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines() if ":" in line)
    # In a user namespace the capability is shown but does not lift the limit.
    with contextlib.suppress(OSError):
        if Path("/proc/self/uid_map").read_text().split() != ["0", "0", "4294967295"]:
            return False
    return bool(int(fields.get("CapEff", "0"), 16) >> capability & 1)


class _Dropping(logging.handlers.QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(queue.Full):
            self.queue.put_nowait(record)


@contextlib.contextmanager
def logging_apart() -> Iterator[None]:
    """Log through a thread, and drop lines rather than wait for a pipe that nobody reads."""
    ours = logging.getLogger("fencing")
    lines: queue.Queue[logging.LogRecord] = queue.Queue(256)
    logging.handlers.QueueListener(lines, *ours.handlers).start()
    ours.handlers[:] = [_Dropping(lines)]
    try:
        yield
    finally:
        deadline = clock() + 1
        while lines.unfinished_tasks and clock() < deadline:
            time.sleep(0.01)
