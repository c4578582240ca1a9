"""Simulated BMCs on real sockets, and a lab cluster whose machines follow their power.

The names here are the public surface. They load on first use, because pytest imports this package at every start.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fencing_simulator.bmc import BmcSimulator, Boot, Command, Faults, LogEntry, Machine, SimulatorError

__all__ = ["BmcSimulator", "Boot", "Command", "Faults", "LogEntry", "Machine", "SimulatorError"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fencing_simulator import bmc

    return getattr(bmc, name)
