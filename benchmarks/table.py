"""The one table that every benchmark reports into."""

from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Row:
    """One figure over repeated runs, where less is better. `goal` is in words; `met` is None if there is none."""

    what: str
    samples: list[float]
    unit: str = "s"
    goal: str = ""
    met: bool | None = None

    def line(self) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        figures = (f"{value:.3g} {self.unit}".strip() for value in (median(self.samples), max(self.samples)))
        return "| " + " | ".join((self.what, *figures, str(len(self.samples)), self.goal, verdict)) + " |"


HEADER = "| What | Median | Worst | Runs | Goal | |\n|---|---|---|---|---|---|"
