"""The table in which every benchmark reports its figures, and the copy of it in the manual."""

import fcntl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from fencing.errors import FencingError

HEADER = "| Benchmark | What | Median | Worst | Runs | Goal | Result |\n|---|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    """One figure over repeated runs, where less is better. `goal` is in words; `met` is None if there is none."""

    what: str
    samples: list[float]
    unit: str = "s"
    goal: str = ""
    met: bool | None = None

    def line(self, benchmark: str) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        figures = (f"{rounded(value)} {self.unit}".strip() for value in (median(self.samples), max(self.samples)))
        return "| " + " | ".join((benchmark, self.what, *figures, str(len(self.samples)), self.goal, verdict)) + " |"


def at_most(what: str, samples: list[float], limit: float, unit: str = "s") -> Row:
    """A row whose goal is for its worst run."""
    return Row(what, samples, unit, f"at most {limit:g} {unit}".strip() if limit else "none", max(samples) <= limit)


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def rewrite(page: Path, order: Sequence[str], measured: Mapping[str, Sequence[Row]]) -> None:
    """Replace these benchmarks' rows in the page's table, and keep the others. Runs side by side take turns."""
    with page.open("r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        before, header, after = file.read().partition(HEADER + "\n")
        if not header:
            raise FencingError(f"{page} has no table that starts with: {HEADER.splitlines()[0]}")
        rest = after.splitlines()
        old = []
        while rest and rest[0].startswith("|"):
            old.append(rest.pop(0))
        lines = []
        for name in order:
            kept = [line for line in old if line.startswith(f"| {name} |")]
            lines += [row.line(name) for row in measured[name]] if name in measured else kept
        file.seek(0)
        file.write(before + header + "".join(f"{line}\n" for line in (*lines, *rest)))
        file.truncate()
