"""The last checks before a power command: leadership and identity."""

import queue
import uuid

import pytest

from fencing.api.device import DeviceSpec, FenceDevice
from fencing.api.objects import Meta, Secret
from fencing.controller.core.runtime.steps import Operate
from fencing.controller.power import Devices
from fencing_drivers import Power


@pytest.fixture
def machine(bmc_simulator):
    return bmc_simulator.add("n")


def switch_off(machine, *, leads=True, node_uuid=None, data=None, **spec):
    login = {key: value.encode() for key, value in machine.secret("redfish").items()}
    secret = Secret(Meta("login"), login | data) if data is not None else None
    device = FenceDevice(Meta("bmc"), DeviceSpec(machine.address("redfish"), secret_name="login", **spec))
    outcomes, devices = queue.SimpleQueue(), Devices(lambda term: leads)
    devices.start("term", Operate("n", device, "off", node_uuid or str(machine.uuid), "", 30), secret, outcomes.put)
    outcome = outcomes.get(timeout=60)
    devices.close_idle(everything=True)
    return outcome


def test_the_leader_switches_the_right_machine_off(machine):
    assert switch_off(machine, data={}).power is Power.OFF
    assert machine.power_commands == ["off"]


def test_a_deposed_leader_sends_no_command(machine):
    assert switch_off(machine, data={}, leads=False).cause == "Refused"
    assert machine.power_commands == []


def test_another_machine_gets_no_command_unless_the_check_is_off(machine):
    other = str(uuid.uuid4())
    assert switch_off(machine, data={}, node_uuid=other).cause == "Refused"
    assert machine.power_commands == []
    assert switch_off(machine, data={}, node_uuid=other, check_identity=False).power is Power.OFF


@pytest.mark.parametrize(("data", "cause"), [(None, "no Secret login"), ({"password": b"\xff"}, "not UTF-8")])
def test_a_bad_secret_is_named(machine, data, cause):
    outcome = switch_off(machine, data=data)
    assert (outcome.cause, outcome.sent) == ("BadConfig", False)
    assert cause in outcome.error
