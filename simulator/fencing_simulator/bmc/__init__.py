"""Machines that are managed over IPMI, Redfish and SSH, and whose BMCs go wrong on request.

`chassis` is a machine's true state, and `device` what a BMC makes of it. Each protocol translates for `device`.
All of that runs on one event loop, and `simulator` and `machine` are how other threads reach it.
"""

from fencing_simulator.bmc.boot import Boot
from fencing_simulator.bmc.device import Command
from fencing_simulator.bmc.errors import SimulatorError
from fencing_simulator.bmc.event_log import LogEntry
from fencing_simulator.bmc.faults import Faults
from fencing_simulator.bmc.machine import Machine
from fencing_simulator.bmc.simulator import BmcSimulator

__all__ = ["BmcSimulator", "Boot", "Command", "Faults", "LogEntry", "Machine", "SimulatorError"]
