"""What is particular to IPMI."""

import random
import socket
import threading
from contextlib import contextmanager

import pytest

from fencing_drivers import ConfigError, Power, ipmi
from fencing_drivers._ipmi_session import IpmiSession
from tests.support.wait import stays, wait_for


@contextmanager
def relay(bmc, to_bmc=lambda packet: [packet], to_driver=lambda packet: [packet]):
    """The address of a go-between that turns each packet into any number of others."""
    with socket.socket(type=socket.SOCK_DGRAM) as middle:
        middle.bind(("127.0.0.1", 0))
        middle.settimeout(0.02)
        target, over = (bmc.host, bmc.port("ipmi")), threading.Event()

        def pass_on():
            driver = None
            while not over.is_set():
                try:
                    packet, sender = middle.recvfrom(2048)
                except TimeoutError:
                    continue
                driver = driver if sender == target else sender
                for one in (to_driver if sender == target else to_bmc)(packet):
                    middle.sendto(one, driver if sender == target else target)

        (thread := threading.Thread(target=pass_on)).start()
        try:
            yield f"ipmi://127.0.0.1:{middle.getsockname()[1]}"
        finally:
            over.set()
            thread.join()


@pytest.mark.parametrize(
    ("offered", "cipher", "cause"),
    [((17,), "auto", ""), ((3,), "auto", ""), ((3,), "3", ""), ((17,), "3", "BadConfig"), ((3,), "17", "BadConfig")],
)
def test_cipher_suites(bmc, reach, offered, cipher, cause):
    bmc.set_faults(cipher_suites=offered)
    assert reach(bmc, "ipmi", {"cipher": cipher}).read(60).cause == cause


def test_operator_privilege_is_enough(bmc, reach):
    assert reach(bmc, "ipmi", {"privilege": "operator"}).set(Power.OFF, 60).error == ""


def test_a_wrong_kg_is_named(bmc, reach):
    assert "kg" in reach(bmc, "ipmi", kg="another key").read(60).error


@pytest.mark.parametrize(("key", "value"), [("username", "u" * 17), ("password", "é" * 11)])
def test_a_login_that_ipmi_cannot_carry_is_refused(bmc, reach, key, value):
    with pytest.raises(ConfigError, match=f"the {key} is longer"):
        reach(bmc, "ipmi", **{key: value})


def test_an_idle_session_is_replaced_without_being_tried(bmc, reach):
    switch = reach(bmc, "ipmi")
    assert switch.read(60).error == ""
    switch._idle._session.used_at -= ipmi._IDLE_LIMIT
    assert switch.read(60).error == ""
    assert [one.action for one in bmc.commands if one.action.startswith("log")][:3] == ["login", "logout", "login"]


@pytest.mark.parametrize(
    ("command", "reply", "power"),
    [
        (0x37, (0xC1, b""), Power.ON),
        (0x37, (0xCB, b""), Power.ON),
        (0x37, (0xC0, b""), Power.UNKNOWN),
        (0x37, (0, b"short"), Power.UNKNOWN),
        (0x01, (0xFF, b"\0\0\0"), Power.UNKNOWN),
        (0x01, (0, b"\0"), Power.UNKNOWN),
    ],
)
def test_only_a_bmc_with_no_guid_is_no_error(bmc, reach, monkeypatch, command, reply, power):
    real = IpmiSession.request
    monkeypatch.setattr(IpmiSession, "request", lambda *args: reply if args[3] == command else real(*args))
    outcome = reach(bmc, "ipmi").read(60 if power is Power.ON else 0.4)
    assert outcome.power is power
    assert command != 0x37 or outcome.uuid is None


def test_mangled_and_replayed_replies_change_no_reading(bmc, connect):
    chance, earlier = random.Random(1), []

    def noisy(packet):
        if packet[4:6] != b"\x06\xc0":  # only a session's packets are signed
            return [packet[:17], packet, packet]
        at = chance.randrange(len(packet))
        noise = [packet[:at], packet[:at] + bytes([packet[at] ^ 1]) + packet[at + 1 :], *earlier[-70:]]
        earlier.append(packet)
        return [*chance.sample(noise, min(6, len(noise))), packet]

    with relay(bmc, to_driver=noisy) as address:
        switch = connect(address, secret=bmc.secret("ipmi"))
        for want in (Power.OFF, Power.ON):
            assert switch.set(want, 60).error == ""
            assert {switch.read(60).power for _ in range(40)} == {want}
        switch.close()


def test_a_lost_command_is_not_repeated_once_the_permit_is_withdrawn(bmc, connect):
    asked, lost = [], []

    def permit(uuid):
        asked.append(uuid)
        return "no longer the leader" if lost else None

    with relay(bmc, to_bmc=lambda packet: (lost.append(packet) or []) if asked and not lost else [packet]) as address:
        outcome = connect(address, secret=bmc.secret("ipmi")).set(Power.OFF, 60, permit)
        wait_for(lambda: bmc.sessions == 0, "the logout")
    assert (outcome.cause, outcome.sent, bmc.power_commands) == ("Refused", True, [])


def test_a_lost_command_is_not_repeated_after_the_time_out(bmc, reach):
    switch = reach(bmc, "ipmi")
    assert switch.read(60).error == ""
    assert switch.set(Power.OFF, 0.5, lambda _: bmc.set_faults(silent=True) and None).error
    stays(lambda: bmc.on, seconds=0.3)
    bmc.clear_faults()
    stays(lambda: bmc.on, seconds=1)
