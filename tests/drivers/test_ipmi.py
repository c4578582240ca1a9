"""What is particular to IPMI."""

import random
import socket
import threading
import time
from contextlib import contextmanager

import pytest

from fencing_drivers import ConfigError, Power, _config
from fencing_drivers._ipmi_session import IpmiSession
from fencing_drivers._pyghmi import Reply
from tests.support import peers
from tests.support.wait import wait_for

GUID, ACPI_STATE, STATUS = (6, 0x37), (6, 0x07), (0, 0x01)


@contextmanager
def relay(port, to_bmc=lambda packet: [packet], to_driver=lambda packet: [packet]):
    """The address of a go-between that turns each packet into any number of others."""
    with socket.socket(type=socket.SOCK_DGRAM) as middle:
        middle.bind(("127.0.0.1", 0))
        middle.settimeout(0.02)
        target, over = ("127.0.0.1", port), threading.Event()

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
    switch._idle._session.used_at -= _config.IDLE_LIMIT
    assert switch.read(60).error == ""
    assert [one.action for one in bmc.commands if one.action.startswith("log")][:3] == ["login", "logout", "login"]


@pytest.fixture
def answer_with(monkeypatch):
    """Replaces the BMC's reply to one command, given as (netfn, command)."""

    def replace_reply(command, reply):
        real = IpmiSession.ask

        def ask(session, attempt, *requests):
            replies = zip(requests, real(session, attempt, *requests), strict=True)
            return [Reply(*reply) if request[:2] == command else true for request, true in replies]

        monkeypatch.setattr(IpmiSession, "ask", ask)

    return replace_reply


@pytest.mark.parametrize(
    ("command", "reply", "power"),
    [
        (GUID, (0xC1, b""), Power.ON),
        (GUID, (0xCB, b""), Power.ON),
        (GUID, (0xC0, b""), Power.UNKNOWN),
        (GUID, (0, b"short"), Power.UNKNOWN),
        (STATUS, (0xFF, b"\0\0\0"), Power.UNKNOWN),
        (STATUS, (0, b"\0"), Power.UNKNOWN),
    ],
)
def test_only_a_bmc_with_no_guid_is_no_error(bmc, reach, answer_with, command, reply, power):
    answer_with(command, reply)
    outcome = reach(bmc, "ipmi").read(60 if power is Power.ON else 0.4)
    assert outcome.power is power
    assert command != GUID or outcome.uuid is None


@pytest.mark.parametrize(("state", "says"), [(3, "asleep"), (4, "hibernating"), (5, ""), (6, ""), (0x2A, "")])
def test_a_machine_that_sleeps_or_hibernates_is_not_off(bmc, reach, answer_with, state, says):
    bmc.lose_power()
    answer_with(ACPI_STATE, (0, bytes([state, 0])))
    switch = reach(bmc, "ipmi")
    for outcome in (switch.read(60), switch.read(60), switch.set(Power.OFF, 0.5 if state == 3 else 60)):
        assert (outcome.power is Power.OFF, says in outcome.error) == (not says, True), outcome
    assert switch.set(Power.ON, 60).error == ""


def test_mangled_and_replayed_replies_change_no_reading(bmc, connect):
    chance, earlier = random.Random(1), []

    def noisy(packet):
        if packet[4:6] != b"\x06\xc0":  # only a session's packets are signed
            return [packet[:17], packet, packet]
        at = chance.randrange(len(packet))
        noise = [packet[:at], packet[:at] + bytes([packet[at] ^ 1]) + packet[at + 1 :], *earlier[-70:]]
        earlier.append(packet)
        return [*chance.sample(noise, min(6, len(noise))), packet]

    with relay(bmc.port("ipmi"), to_driver=noisy) as address:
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

    with relay(
        bmc.port("ipmi"), to_bmc=lambda packet: (lost.append(packet) or []) if asked and not lost else [packet]
    ) as address:
        outcome = connect(address, secret=bmc.secret("ipmi")).set(Power.OFF, 60, permit)
        wait_for(lambda: bmc.sessions == 0, "the logout")
    assert (outcome.cause, outcome.sent, bmc.power_commands) == ("Refused", True, [])


def test_a_lost_command_is_not_repeated_after_the_time_out(bmc, reach):
    switch, before = reach(bmc, "ipmi"), set(threading.enumerate())
    assert switch.read(60).error == ""
    assert switch.set(Power.OFF, 0.5, lambda _: bmc.set_faults(silent=True) and None).error
    wait_for(lambda: all(one.name != "power-device" for one in set(threading.enumerate()) - before), "the call to end")
    bmc.clear_faults()
    assert (switch.read(60).power, bmc.power_commands) == (Power.ON, [])


def test_a_lost_command_is_repeated_once_the_bmc_has_shown_that_it_is_not_slow(bmc, connect, monkeypatch):
    monkeypatch.setattr("fencing_drivers._call.REPEAT_UNANSWERED", 0.5)
    lose = []
    with relay(bmc.port("ipmi"), to_bmc=lambda packet: [] if lose and lose.pop() else [packet]) as address:
        switch = connect(address, secret=bmc.secret("ipmi"))
        assert switch.read(60).error == ""
        lose.append(True)
        outcome = switch.set(Power.OFF, 60, after_read=True)
    assert (outcome.error, outcome.sends, bmc.power_commands, bmc.logins) == ("", 2, ["off"], 1)


def test_a_bmc_that_takes_one_request_at_a_time_is_read(bmc, connect):
    busy_until = [0.0]

    def drop_while_busy(packet):
        if packet[4:6] == b"\x06\xc0" and time.monotonic() < busy_until[0]:
            return []
        busy_until[0] = time.monotonic() + 0.05
        return [packet]

    bmc.set_faults(slow=0.06)
    with relay(bmc.port("ipmi"), to_bmc=drop_while_busy) as address:
        assert connect(address, secret=bmc.secret("ipmi")).set(Power.OFF, 60).error == ""


def test_a_bmc_with_only_ipmi_1_5_is_named(bmc, connect):
    def only_1_5(packet):
        return [] if packet[4] else [packet[:22] + bytes([packet[22] & 0x7F]) + packet[23:]]

    with relay(bmc.port("ipmi"), to_driver=only_1_5) as address:
        assert "does not offer IPMI 2.0" in connect(address, secret=bmc.secret("ipmi")).read(60).error


@pytest.mark.parametrize(
    "secret", [{"hexadecimal_kg": "0xabc"}, {"hexadecimal_kg": "ab", "kg": "a"}, {"kg": "ab" * 20}]
)
def test_a_bad_hex_key_is_named(bmc, reach, secret):
    with pytest.raises(ConfigError, match="hexadecimal_kg"):
        reach(bmc, "ipmi", **secret)


def test_a_hex_key_of_zeros_is_no_key(bmc, reach):
    assert reach(bmc, "ipmi", hexadecimal_kg="00" * 20).read(60).error == ""


@pytest.mark.system
def test_a_key_that_is_not_text_is_given_in_hex(connect):
    key = bytes(range(0xF0, 0x100))
    with peers.ipmi_sim(kg=key) as peer:
        assert "kg" in connect(peer.address, secret=peer.secret).read(60).error
        secret = peer.secret | {"hexadecimal_kg": f"0x{key.hex().upper()}\n"}
        assert connect(peer.address, secret=secret).set(Power.OFF, 60).error == ""


@pytest.mark.system
def test_ipmi_sim_gets_one_off_though_its_answer_is_late(connect):
    with peers.ipmi_sim(on_change=lambda on: time.sleep(2)) as peer:
        outcome = connect(peer.address, secret=peer.secret).set(Power.OFF, 60)
        assert (outcome.error, outcome.sends, peer.commands) == ("", 1, ["off"])


def test_a_bmc_that_drops_its_sessions_with_the_power_is_logged_in_to_again(bmc, reach, monkeypatch):
    monkeypatch.setattr("fencing_drivers._ipmi_session.PATIENCE", 0.5)
    bmc.on_power_change(lambda on: bmc.restart_bmc())
    bmc.set_faults(late=0.1)
    outcome = reach(bmc, "ipmi").set(Power.OFF, 25)
    assert (outcome.error, outcome.sends) == ("", 1)
