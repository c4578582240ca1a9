"""Power drivers: the contract is here, and `fencing_drivers.switch` runs a driver under a time-out.

Importing this package loads no driver library and does no I/O, so pure decisions may use `Power`.
"""

from fencing_drivers.contract import (
    Attempt,
    CommandFailed,
    ConfigError,
    Driver,
    DriverError,
    LoginRefused,
    Outcome,
    Power,
    Unreachable,
)

__all__ = [
    "Attempt",
    "CommandFailed",
    "ConfigError",
    "Driver",
    "DriverError",
    "LoginRefused",
    "Outcome",
    "Power",
    "Unreachable",
]
