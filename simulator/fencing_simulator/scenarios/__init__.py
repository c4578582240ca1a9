"""The stories that `fencing demo` tells. Each takes a Lab, prints a timeline, and returns a sentence or raises."""

from collections.abc import Callable

from fencing_simulator.lab import Lab
from fencing_simulator.scenarios import failures, restraint

__all__ = ["SCENARIOS"]

SCENARIOS: dict[str, Callable[[Lab], str]] = {
    "panic": failures.panic,
    "manual": failures.manual,
    "hang": failures.hang,
    "partition": failures.partition,
    "storm": restraint.storm,
    "api-outage": restraint.api_outage,
    "maintenance": restraint.maintenance,
}
