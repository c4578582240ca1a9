"""The log that every pod appends to while its machine runs, and the checker that reads it for two writers.

It stands for the pods' volumes. The checker knows only the order of the lines: no clock, and nothing from the API.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from fencing.errors import FencingError
from fencing_simulator.lab.truth import Run, Truth

_FIRST_LINE = "fencing-soak-log 1\n"


@contextlib.contextmanager
def recording(truth: Truth, path: Path) -> Iterator[None]:
    """Each pod that has a volume writes a line at every tick of the lab."""
    with path.open("w", buffering=1) as log:

        def append(run: Run) -> None:
            with contextlib.suppress(ValueError):  # The last tick may find the log closed.
                log.writelines(f"{volume} {run.pod} {run.node} {run.boot_id} {run.uid}\n" for volume in run.volumes)

        log.write(_FIRST_LINE)
        truth.on_write = append
        try:
            yield
        finally:
            truth.on_write = None


def check(path: Path) -> tuple[int, list[str]]:
    """How often a volume changed hands, and a sentence for each writer that wrote again after its successor had."""
    writer_of: dict[str, tuple[str, ...]] = {}
    replaced: set[tuple[str, ...]] = set()
    found: dict[frozenset[tuple[str, ...]], str] = {}
    with path.open() as log:
        if log.readline() != _FIRST_LINE:
            raise FencingError(f"{path} does not start with {_FIRST_LINE.strip()!r}, so it is no soak's log")
        for number, line in enumerate(log, 2):
            writer = tuple(line.split())
            if len(writer) != 5:
                raise FencingError(f"line {number} of {path} is not VOLUME POD NODE BOOT UID")
            volume, pod, node = writer[:3]
            last = writer_of.get(volume, writer)
            if writer in replaced and last != writer:
                sentence = f"line {number}: {pod} on {node} wrote to {volume} after {last[1]} on {last[2]} had"
                found.setdefault(frozenset((writer, last)), sentence)
            if last != writer:
                replaced.add(last)
            writer_of[volume] = writer
    if not writer_of:
        raise FencingError(f"no pod wrote to {path}, so it shows nothing")
    return len(replaced), list(found.values())
