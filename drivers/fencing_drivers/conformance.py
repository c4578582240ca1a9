"""The tests that every driver must pass. They need pytest, and a device or an emulator that may be switched.

Subclass `Conformance` under a name that starts with `Test`, and give it a fixture `device` that returns a `Device`.
"""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace

import pytest

from fencing_drivers.contract import ConfigError, Outcome, Power
from fencing_drivers.switch import Switch

__all__ = ["Conformance", "Device"]


@dataclass(frozen=True, kw_only=True)
class Device:
    """A device whose machine is on when each test starts."""

    address: str
    options: Mapping[str, str] = field(default_factory=dict)
    secret: Mapping[str, str] = field(default_factory=dict)
    is_on: Callable[[], bool]
    """The true power, learnt without the driver."""
    at_port: Callable[["Device", int], "Device"]
    """The same device, as it would be if it listened on another port of 127.0.0.1."""
    uuid: str | None = None
    wrong_secret: Mapping[str, str] | None = None
    """A login that the device refuses. None if it checks none."""
    timeout: float = 60.0

    def switch(self) -> "closing[Switch]":
        return closing(Switch(self.address, self.options, self.secret))


def _expect(outcome: Outcome, power: Power, sent: bool) -> None:
    assert (outcome.error, outcome.power, outcome.sent) == ("", power, sent), outcome


def _expect_unknown(outcome: Outcome, *secrets: Mapping[str, str]) -> None:
    assert outcome.power is Power.UNKNOWN and outcome.error and outcome.cause, outcome
    for secret in secrets:
        assert not secret.get("password") or secret["password"] not in outcome.error, "the error has the password"


class Conformance:
    @pytest.fixture
    def silent_port(self) -> Iterator[int]:
        """Takes TCP connections and UDP packets, and answers neither."""
        for _ in range(20):
            with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
                try:
                    udp.bind(tcp.getsockname())
                except OSError:
                    continue
                yield tcp.getsockname()[1]
                return

    def test_a_read_gives_power_and_identity_and_changes_nothing(self, device: Device) -> None:
        with device.switch() as switch:
            for _ in range(2):
                outcome = switch.read(device.timeout)
                _expect(outcome, Power.ON, sent=False)
                assert outcome.uuid == device.uuid, outcome
                switch.close()
        assert device.is_on()

    def test_off_and_on_are_true_when_they_are_reported(self, device: Device) -> None:
        with device.switch() as switch:
            for want in (Power.OFF, Power.ON):
                _expect(switch.set(want, device.timeout), want, sent=True)
                assert device.is_on() == (want is Power.ON)
                _expect(switch.set(want, device.timeout), want, sent=False)
                with device.switch() as another:
                    _expect(another.read(device.timeout), want, sent=False)

    def test_a_refusal_sends_nothing(self, device: Device) -> None:
        asked = []

        def refuse(uuid: str | None) -> str:
            asked.append(uuid)
            return "not this machine"

        with device.switch() as switch:
            outcome = switch.set(Power.OFF, device.timeout, refuse)
        assert outcome == Outcome(Power.UNKNOWN, device.uuid, "not this machine", "Refused", sent=False), outcome
        assert asked == [device.uuid] and device.is_on()

    def test_a_wrong_login_is_no_reading(self, device: Device) -> None:
        """A device that checks no login is read with none."""
        with replace(device, secret=device.wrong_secret or device.secret).switch() as switch:
            outcome = switch.read(device.timeout)
        if device.wrong_secret is None:
            _expect(outcome, Power.ON, sent=False)
        else:
            _expect_unknown(outcome, device.wrong_secret)

    def test_a_silent_device_is_unknown_and_keeps_no_thread(self, device: Device, silent_port: int) -> None:
        before = set(threading.enumerate())
        with device.at_port(device, silent_port).switch() as switch:
            _expect_unknown(switch.read(0.3), device.secret)
            _expect_unknown(switch.set(Power.OFF, 0.3), device.secret)
            # The port stays open, so only the driver's own time-outs can end these.
            deadline = time.monotonic() + 30
            while any(thread.name == "power-device" for thread in set(threading.enumerate()) - before):
                assert time.monotonic() < deadline, "the driver still waits: give its library attempt.remaining()"
                time.sleep(0.02)
        assert device.is_on()

    def test_an_unknown_option_is_named(self, device: Device) -> None:
        try:
            with replace(device, options={**device.options, "nosuchoption": "1"}).switch() as switch:
                error = switch.read(device.timeout).error
        except ConfigError as refusal:
            error = str(refusal)
        assert "nosuchoption" in error, error
