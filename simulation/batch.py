"""Running a range of seeds on several cores, in order, so that a run that is stopped can be taken up again."""

import signal
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from multiprocessing import Pool

from simulation import seeds

_CHUNK = 25


@dataclass
class Tally:
    ran: int = 0
    failures: list[seeds.Result] = field(default_factory=list)
    reached: Counter[str] = field(default_factory=Counter)  # how many seeds reached each state

    def add(self, other: "Tally") -> None:
        self.ran += other.ran
        self.failures += other.failures
        self.reached += other.reached


def run_range(numbers: range) -> Tally:
    tally = Tally()
    for seed in numbers:
        result = seeds.run(seed)
        tally.ran += 1
        tally.reached.update((+result.reached).keys())
        if result.rule:
            tally.failures.append(result)
    return tally


def _leave_stopping_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def in_chunks(numbers: range, jobs: int) -> Iterator[Tally]:
    chunks = (numbers[start : start + _CHUNK] for start in range(0, len(numbers), _CHUNK))
    if jobs == 1:
        yield from map(run_range, chunks)
    else:
        with Pool(jobs, _leave_stopping_to_the_parent) as pool:
            # A pool takes in its whole input at once, and the range may be far longer than the run.
            waiting = deque(pool.apply_async(run_range, [chunk]) for chunk in islice(chunks, 2 * jobs))
            while waiting:
                yield waiting.popleft().get()
                waiting.extend(pool.apply_async(run_range, [chunk]) for chunk in islice(chunks, 1))
