"""The one error that the simulator raises."""

from fencing.errors import FencingError


class SimulatorError(FencingError):
    """A machine, a fault or a file that the simulator cannot take, or a port that it cannot have."""
