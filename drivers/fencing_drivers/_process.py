"""Runs a program with its input on a pipe, and leaves none of its processes behind."""

import os
import selectors
import signal
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fencing_drivers.contract import Attempt, DriverError

MAX_INPUT = 1 << 15  # half a pipe's buffer, so that the write never blocks
_MAX_OUTPUT = 1 << 20


def run(attempt: Attempt, program: str, stdin: bytes, env: Mapping[str, str]) -> tuple[int, str, str]:
    """Returns the exit status, the standard output and the standard error."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [program], stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, env=env, cwd="/", start_new_session=True
    ) as child:
        assert child.stdin
        # The child is reaped only after the last kill, so its ID cannot have passed to another process.
        killing = threading.Lock()
        reaped = False

        def kill() -> None:
            with killing:
                if not reaped:
                    _kill_tree(child.pid)

        try:
            with attempt.interrupting(kill):
                with attempt.sending(), suppress(BrokenPipeError), child.stdin:
                    child.stdin.write(stdin)
                output, errors = _read(attempt, child)
        finally:
            kill()
            with killing:
                reaped = True
    return child.returncode, output.decode(errors="replace"), errors.decode(errors="replace")


def _read(attempt: Attempt, child: "subprocess.Popen[bytes]") -> tuple[bytearray, bytearray]:
    """Read until the program ends, not until the pipes close: a child that it left behind may keep them open."""
    assert child.stdout and child.stderr
    output, errors = bytearray(), bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(child.stdout, selectors.EVENT_READ, output)
        selector.register(child.stderr, selectors.EVENT_READ, errors)
        while True:
            ended = _ended(child.pid)
            ready = selector.select(0 if ended else min(0.05 if selector.get_map() else 0.002, attempt.remaining()))
            if ended and not ready:
                return output, errors
            for key, _ in ready:
                if chunk := os.read(key.fd, 1 << 16):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fileobj)
            if len(output) + len(errors) > _MAX_OUTPUT:
                raise DriverError(f"the program printed more than {_MAX_OUTPUT >> 20} MiB")


def _ended(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def _kill_tree(root: int) -> None:
    """The group is not enough: an agent's ssh or telnet starts a session of its own."""
    with suppress(OSError):
        os.killpg(root, signal.SIGSTOP)
    for pid in () if _ended(root) else _descendants(root):
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    with suppress(OSError):
        os.killpg(root, signal.SIGKILL)


def _descendants(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            parent = int((stat / "stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.name))
    found = children.pop(root, [])
    for pid in found:
        found.extend(children.pop(pid, []))
    return found
