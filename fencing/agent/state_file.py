"""The agent's files on the host: its memory, and the crash kernel's instructions. Writes are atomic and durable."""

import fcntl
import hashlib
import logging
import os
from pathlib import Path

import msgspec

from fencing.agent import crashes
from fencing.agent.memory import FORMAT, Memory
from fencing.errors import FencingError

_MAX_BYTES = 4_000_000
_LONGEST_STEM = 255 - len(".json")
log = logging.getLogger(__name__)


class StateFile:
    """Named after the node, so that a lab's agents can share a directory. Raises OSError if that is unusable."""

    def __init__(self, directory: Path, node: str, watchdog: str = "/dev/watchdog") -> None:
        self._watchdog = watchdog
        self._instructions: str | None = None
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        stem = node if len(node) <= _LONGEST_STEM else hashlib.sha256(node.encode()).hexdigest()
        self.path = directory / f"{stem}.json"
        self._lock = os.open(directory / f"{stem}.lock", os.O_WRONLY | os.O_CREAT | os.O_CLOEXEC, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise FencingError(f"another agent for {node} is using {directory}. Stop it first") from None

    def load(self) -> Memory | None:
        try:
            with self.path.open("rb") as file:
                memory = msgspec.json.decode(file.read(_MAX_BYTES), type=Memory)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, RecursionError):
            memory = None
        if memory is None or memory.version != FORMAT:
            log.warning("%s is damaged or of another version; starting with new keys", self.path)
            return None
        return memory

    def save(self, memory: Memory) -> None:
        _write(self.path, msgspec.json.encode(memory))
        instructions, path = crashes.instructions(memory, self._watchdog), self.path.with_suffix(".dump")
        if instructions and instructions != self._instructions:
            _write(path, instructions.encode(errors="surrogateescape"))
        elif instructions != self._instructions:
            path.unlink(missing_ok=True)
        self._instructions = instructions


def _write(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".new")
    with open(draft, "wb", opener=lambda path, flags: os.open(path, flags | os.O_NOFOLLOW, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
