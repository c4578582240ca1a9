"""Every driver against the one contract, with devices that others wrote where there are any."""

import re
from dataclasses import replace

import pytest

from fencing_drivers.conformance import Conformance, Device
from tests.support import peers


def moved(device, port):
    return replace(
        device,
        address=re.sub(r":\d+$", f":{port}", device.address),
        secret={key: re.sub(r"\]:\d+", f"]:{port}", value) for key, value in device.secret.items()},
    )


def of_peer(peer, **more):
    fields = {"address": peer.address, "options": peer.options, "secret": peer.secret, "uuid": peer.uuid}
    return Device(**{**fields, "is_on": lambda: peer.on, "at_port": moved, **more})


class TestOurSimulator(Conformance):
    @pytest.fixture(params=["ipmi", "redfish", "ssh"])
    def device(self, request, bmc_simulator):
        protocol = request.param
        machine = bmc_simulator.add("worker-1", protocols=(protocol,), tls=True)
        return Device(
            address=machine.address(protocol),
            options=machine.options(protocol),
            secret=machine.secret(protocol),
            wrong_secret=machine.secret(protocol) | {"password": "not-the-password"},
            uuid=machine.uuid,
            is_on=lambda: machine.on,
            at_port=moved,
        )


@pytest.mark.system
class TestIpmiSim(Conformance):
    @pytest.fixture(scope="class")
    @staticmethod
    def device():
        with peers.ipmi_sim() as peer:
            yield of_peer(peer, wrong_secret=peer.secret | {"password": "not-the-password"})


class TestSushyEmulator(Conformance):
    @pytest.fixture(scope="class")
    @staticmethod
    def device():
        with peers.sushy_emulator() as peer:
            yield of_peer(peer)


@pytest.mark.system
class TestOpenSsh(Conformance):
    @pytest.fixture(scope="class")
    @staticmethod
    def device():
        with peers.openssh() as peer:
            yield of_peer(peer, wrong_secret=peer.secret | {"username": "no-such-user"})


@pytest.mark.system
class TestFenceIpmilan(Conformance):
    @pytest.fixture(scope="class")
    @staticmethod
    def device():
        with peers.ipmi_sim() as peer:
            yield of_peer(
                peer,
                address="fence-agent://ipmilan",
                options={"ip": "127.0.0.1", "ipport": str(peer.port), "lanplus": "1", "cipher": "3", "power_wait": "0"},
                uuid=None,
                wrong_secret=peer.secret | {"password": "not-the-password"},
                at_port=lambda device, port: replace(device, options={**device.options, "ipport": str(port)}),
            )
