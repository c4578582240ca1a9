"""Power drivers. This module exports what a driver implements, and `fencing_drivers.switch` runs one.

Importing this package loads no driver library and does no I/O, so the controller's core may use `Power`.
"""

from fencing_drivers.contract import (
    Attempt,
    CommandFailed,
    ConfigError,
    Driver,
    DriverError,
    EventLog,
    LogEntry,
    LoginRefused,
    Outcome,
    Power,
    Unreachable,
    Unsupported,
)

__all__ = [
    "Attempt",
    "CommandFailed",
    "ConfigError",
    "Driver",
    "DriverError",
    "EventLog",
    "LogEntry",
    "LoginRefused",
    "Outcome",
    "Power",
    "Unreachable",
    "Unsupported",
]
