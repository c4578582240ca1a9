"""Telling a leak from a pool that fills: growth is what the last third of a run holds beyond all that came before."""

from collections.abc import Iterator, Sequence
from statistics import median

from benchmarks.rig.usage import Usage
from benchmarks.table import Row, at_most

# One more fence at once than ever before still adds a worker and its connection.
_ALLOWED = (("memory", "resident", 1, "MiB"), ("threads", "threads", 2, ""), ("sockets", "sockets", 2, ""))


def growth(samples: Sequence[float]) -> float:
    last = max(1, len(samples) // 3)
    return max(0.0, median(samples[-last:]) - max(samples[:-last]))


def rows(process: str, samples: Sequence[Usage]) -> Iterator[Row]:
    for name, field, allowed, unit in _ALLOWED:
        grown = growth([getattr(sample, field) for sample in samples])
        yield at_most(f"Growth in the {name} of {process}", [grown], allowed, unit)
