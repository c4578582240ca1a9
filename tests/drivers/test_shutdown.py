"""The graceful shutdown, an optional ability that only planned work uses."""

import pytest

from fencing_drivers import Driver, Power
from fencing_drivers.ipmi import Ipmi
from tests.support.wait import wait_for

every_protocol = pytest.mark.parametrize("protocol", ["ipmi", "redfish", "ssh"])


@every_protocol
def test_a_machine_that_is_asked_shuts_down(bmc_simulator, reach, protocol):
    machine = bmc_simulator.add("worker-1", protocols=(protocol,))
    switch = reach(machine, protocol)
    outcome = switch.shut_down(30)
    assert (outcome.error, outcome.sends) == ("", 1)
    wait_for(lambda: not machine.on)
    again = switch.shut_down(30)
    assert (again.power, again.sent, again.error) == (Power.OFF, False, "")


@every_protocol
def test_a_machine_that_ignores_it_keeps_its_power(bmc_simulator, reach, protocol):
    machine = bmc_simulator.add("worker-1", protocols=(protocol,))
    machine.set_faults(hung=True)
    outcome = reach(machine, protocol).shut_down(30)
    assert (outcome.power, outcome.sends, outcome.error, machine.on) == (Power.ON, 1, "", True)


@every_protocol
def test_nothing_is_sent_without_a_permit(bmc_simulator, reach, protocol):
    machine = bmc_simulator.add("worker-1", protocols=(protocol,))
    outcome = reach(machine, protocol).shut_down(30, lambda uuid: "another machine")
    assert (outcome.cause, outcome.sent, machine.on) == ("Refused", False, True)


def test_a_bmc_that_does_not_offer_it_is_sent_nothing(bmc_simulator, reach):
    machine = bmc_simulator.add("worker-1", protocols=("redfish",))
    machine.set_faults(reset_types=("On", "ForceOff"))
    outcome = reach(machine, "redfish").shut_down(30)
    assert (outcome.cause, outcome.sent, machine.on) == ("Unsupported", False, True)


def test_a_driver_that_was_written_without_it_says_so(bmc_simulator, reach, monkeypatch):
    monkeypatch.setattr(Ipmi, "shut_down", Driver.shut_down)
    machine = bmc_simulator.add("worker-1", protocols=("ipmi",))
    outcome = reach(machine, "ipmi").shut_down(30)
    assert (outcome.cause, outcome.sent, machine.on) == ("Unsupported", False, True)
