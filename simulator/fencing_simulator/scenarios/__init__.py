"""The stories that `fencing demo` tells. Each takes a Lab, prints a timeline, and returns a sentence or raises."""

from collections.abc import Callable

from fencing_simulator.lab import Lab
from fencing_simulator.scenarios import failures, restraint

__all__ = ["CONTROL_PLANE_NODES", "SCENARIOS"]

CONTROL_PLANE_NODES = {"control-plane": 3}
"""The scenarios whose Lab needs a control plane on nodes."""

SCENARIOS: dict[str, Callable[[Lab], str]] = {
    "panic": failures.panic,
    "manual": failures.manual,
    "hang": failures.hang,
    "partition": failures.partition,
    "dead-bmc": failures.dead_bmc,
    "control-plane": failures.control_plane,
    "storm": restraint.storm,
    "api-outage": restraint.api_outage,
    "maintenance": restraint.maintenance,
}
