"""The fixtures `bmc_simulator` and `bmc`. pytest loads this at every start, so the simulator is imported on use."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from fencing_simulator.bmc import BmcSimulator, Machine


@pytest.fixture
def bmc_simulator() -> Iterator[BmcSimulator]:
    """A BMC simulator with no machines yet. It stops when the test ends."""
    from fencing_simulator.bmc import BmcSimulator

    with BmcSimulator() as simulator:
        yield simulator


@pytest.fixture
def bmc(bmc_simulator: BmcSimulator) -> Machine:
    """One running machine, whose BMC speaks IPMI and Redfish on loopback."""
    return bmc_simulator.add("machine-1")
