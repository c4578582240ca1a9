"""What a fault is: it gets the node that it concerns, and may return what ends it. Each `*_faults` module has some."""

from collections.abc import Callable
from typing import NamedTuple

from simulation.story import Story

Mend = Callable[[], object] | None
Strike = Callable[[Story, str], Mend]


class Fault(NamedTuple):
    name: str
    strike: Strike
    cause: int  # its weight among the faults that can lead to a fence by themselves, or 0
    harmless: bool  # no machine may be stopped because of it
    needs: str  # the part of the model without which it does nothing


FAULTS: list[Fault] = []


def fault(*, cause: int = 0, harmless: bool = False, needs: str = "") -> Callable[[Strike], Strike]:
    def register(strike: Strike) -> Strike:
        FAULTS.append(Fault(strike.__name__.replace("_", " "), strike, cause, harmless, needs))
        return strike

    return register
