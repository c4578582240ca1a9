"""Runs a benchmark against release 1's programs and the working tree's in turns, and gives the ratio of each figure."""

import compileall
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.table import Row, rounded
from tools.releases import Release, unpacked

HEADER = "| Benchmark | What | Release 1 | Now | Ratio | Noise | Runs of each |\n|---|---|---|---|---|---|---|"
WORKING_TREE = Release(Path(__file__).parents[2])


@dataclass(frozen=True)
class Comparison:
    """One figure, with a row from each round for each side."""

    old: Sequence[Row]
    new: Sequence[Row]

    def line(self, benchmark: str) -> str:
        old, new = ([sample for row in rows for sample in row.samples] for rows in (self.old, self.new))
        figures = (f"{rounded(median(samples))} {self.old[0].unit}".strip() for samples in (old, new))
        ratio = f"{median(new) / median(old):.2f}" if median(old) else ""
        noise = f"{max(_spread(self.old), _spread(self.new)):.0%}" if len(self.old) > 1 else ""
        return "| " + " | ".join((benchmark, self.old[0].what, *figures, ratio, noise, str(len(new)))) + " |"


def _spread(rounds: Sequence[Row]) -> float:
    """How far the same program differs from one round to another."""
    medians = [median(row.samples) for row in rounds]
    return (max(medians) - min(medians)) / median(medians) if median(medians) else 0.0


def against_release_1(benchmark: Callable[[], Iterable[Row]], rounds: int) -> Iterator[Comparison]:
    """The order is old, new, new, old and so on, so that a machine whose speed drifts favours neither side."""
    with unpacked() as old:
        found: dict[Release, dict[str, list[Row]]] = {old: defaultdict(list), WORKING_TREE: defaultdict(list)}
        for release in found:
            # Otherwise the first start of release 1 would pay for compiling it.
            for package in ("fencing", "drivers"):
                compileall.compile_dir(release.root / package, quiet=1)
        for number in range(rounds):
            for release in reversed(found) if number % 2 else found:
                with release.in_use():
                    for row in benchmark():
                        found[release][row.what].append(row)
    for what, rows in found[old].items():
        if what in found[WORKING_TREE]:
            yield Comparison(rows, found[WORKING_TREE][what])
