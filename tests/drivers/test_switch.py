"""Waiting, confirming and retrying, with a driver that each test scripts."""

import base64
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import EntryPoint
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fencing_drivers import ConfigError, Driver, DriverError, LoginRefused, Outcome, Power, Unreachable, _registry
from fencing_drivers.switch import Switch
from tests.support.wait import wait_for

UUID, OTHER = "4c4c4544-0042-3510-8052-b4c04f4d4e32", "4c4c4544-0042-3510-8052-000000000000"


class Scripted(Driver):
    script = None

    def __init__(self, address, options, secret):
        self.script = self.script

    def power(self, attempt):
        return self.script.power(attempt)

    def cut(self, attempt):
        self.script.cut(attempt)

    def restore(self, attempt):
        raise AssertionError("no test asks for On")

    def uuid(self, attempt):
        return self.script.uuid(attempt)

    def close(self, attempt):
        self.script.close(attempt)


@pytest.fixture
def device(monkeypatch):
    """Obeys at once, until a test replaces one of its functions."""
    script = SimpleNamespace(cuts=[], closes=[], hang=threading.Event(), uuid=lambda _: UUID.upper())
    script.cut, script.close = script.cuts.append, script.closes.append
    script.power = lambda _: Power.OFF if script.cuts else Power.ON
    monkeypatch.setattr(Scripted, "script", script)
    monkeypatch.setattr(_registry, "_plug_ins", lambda: {"test": SimpleNamespace(load=lambda: Scripted)})
    yield script
    script.hang.set()


@pytest.fixture
def switch(device, connect):
    return connect("test://")


def answers(*replies):
    """A function that gives each reply in turn, and then the last for ever. An exception is raised."""
    queue = list(replies)

    def answer(attempt):
        reply = queue.pop(0) if len(queue) > 1 else queue[0]
        if isinstance(reply, BaseException):
            raise reply
        return reply

    return answer


def device_threads():
    return {thread for thread in threading.enumerate() if thread.name == "power-device"}


def test_an_accepted_command_is_no_proof_and_is_not_repeated(device, switch):
    device.power = answers(Power.ON)
    outcome = switch.set(Power.OFF, 1)
    assert (outcome.power, outcome.cause, outcome.sent, len(device.cuts)) == (Power.ON, "NotConfirmed", True, 1)


def test_a_machine_found_off_gets_no_command_and_still_needs_the_permit(device, switch):
    device.power = answers(Power.OFF)
    assert switch.set(Power.OFF, 30) == Outcome(Power.OFF, UUID)
    assert switch.set(Power.OFF, 30, lambda _: "wrong") == Outcome(Power.UNKNOWN, UUID, "wrong", "Refused")
    assert not device.cuts


@pytest.mark.parametrize("permit", [lambda _: "", lambda _: 1 / 0])
def test_a_permit_that_fails_refuses(device, switch, permit):
    assert (switch.set(Power.OFF, 30, permit).cause, device.cuts) == ("Refused", [])


def test_a_failed_command_is_sent_again_under_a_new_permit(device, switch):
    failed, lose = [], answers(Unreachable("lost"))
    device.cut = lambda attempt: failed.append(attempt) or lose(attempt)
    outcome = switch.set(Power.OFF, 30, lambda _: "no longer the leader" if failed else None)
    assert outcome == Outcome(Power.UNKNOWN, UUID, "no longer the leader", "Refused", sent=True)


def test_after_a_fault_another_machine_s_off_is_no_proof(device, switch):
    device.uuid = answers(UUID, OTHER)
    device.power = answers(Power.ON, Unreachable("gone"), Power.OFF)
    outcome = switch.set(Power.OFF, 30, lambda uuid: None if uuid == UUID else "another machine")
    assert (outcome.power, outcome.error, outcome.uuid) == (Power.UNKNOWN, "another machine", OTHER)


@pytest.mark.parametrize("reply", [DriverError("busy"), "not a uuid"])
def test_a_failed_uuid_reading_is_an_error_unless_identity_is_off(device, switch, connect, reply):
    device.uuid = answers(reply)
    assert (switch.set(Power.OFF, 0.5).power, device.cuts) == (Power.UNKNOWN, [])
    assert connect("test://", identify=False).set(Power.OFF, 30) == Outcome(Power.OFF, None, sent=True)


def test_a_device_that_cannot_tell_its_state_is_still_told_to_switch_off(device, switch):
    device.power = answers(DriverError("no status"), Power.OFF)
    assert switch.set(Power.OFF, 30) == Outcome(Power.OFF, UUID, sent=True)


def test_a_refused_login_is_not_tried_again(device, switch):
    device.uuid = answers(LoginRefused("no"), UUID)
    assert switch.set(Power.OFF, 30) == Outcome(error="no", cause="LoginRefused")


@pytest.mark.parametrize("reply", ["Off", False, None, KeyError("bug"), SystemExit(0)])
def test_a_faulty_driver_gives_an_error_and_never_off(device, switch, reply):
    device.power = answers(reply)
    outcome = switch.read(0.3)
    assert outcome.power is Power.UNKNOWN and outcome.error


@pytest.mark.parametrize("where", ["uuid", "permit", "connection"])
def test_nothing_is_sent_after_the_call_has_returned(device, switch, where):
    before = device_threads()

    def hang_in(step):
        if step == where:
            device.hang.wait()

    def cut(attempt):
        hang_in("connection")
        with attempt.sending():
            device.cuts.append(attempt)

    device.uuid, device.cut = lambda _: hang_in("uuid"), cut
    assert switch.set(Power.OFF, 0.3, lambda _: hang_in("permit")).cause == "Unreachable"
    device.hang.set()
    wait_for(lambda: device_threads() <= before, "the abandoned thread to end")
    assert device.cuts == []


def test_the_permit_is_asked_again_after_a_slow_connection(device, switch):
    connected = threading.Event()

    def cut(attempt):
        device.hang.wait(0.1)
        connected.set()
        with attempt.sending():
            device.cuts.append(attempt)

    device.cut = cut
    assert switch.set(Power.OFF, 30, lambda _: "deposed" if connected.is_set() else None).error == "deposed"
    assert device.cuts == []


def test_a_hung_call_does_not_block_the_next_and_threads_do_not_pile_up(device, switch):
    before, hung = device_threads(), []
    working, device.power = device.power, lambda _: hung.append(1) or device.hang.wait()
    wait_for(lambda: switch.read(0.2) and hung, "a hung call")
    hanging, device.power = device.power, working
    assert switch.read(30).power is Power.ON
    device.power = hanging
    for _ in range(7):
        assert switch.read(0.15).power is Power.UNKNOWN
    wait_for(lambda: len(device_threads() - before) <= 4, "at most four hung threads")


def test_close_returns_though_the_logout_hangs(device, switch):
    device.close = lambda attempt: device.closes.append(attempt) or device.hang.wait()
    switch.close()
    wait_for(lambda: device.closes)
    device.hang.set()


def test_threads_can_share_a_switch(switch):
    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(switch.read, [30] * 100)) == {Outcome(Power.ON, UUID)}


@pytest.mark.parametrize("timeout", [0, -1, float("nan")])
def test_no_time_means_no_command(device, switch, timeout):
    assert (switch.set(Power.OFF, timeout).power, device.cuts) == (Power.UNKNOWN, [])


def test_an_echoed_password_is_hidden_in_every_form(device, connect):
    password = "p@ss \"w\\ordé'-long"
    forms = [password, repr(password), json.dumps(password), quote(password, safe=""), repr(password.encode())]
    forms += [base64.b64encode(f"admin:{password}".encode()).decode(), "x" * 370 + password]
    switch = connect("test://", secret={"username": "admin", "password": password})
    for form in forms:
        device.power = answers(ConfigError(f"bad login:\n\x1b{form}"))
        error = switch.read(30).error
        assert "***" in error and "p@ss" not in error and "-long" not in error and error.isprintable()


@pytest.mark.parametrize(
    ("address", "options", "says"),
    [
        ("bmc-1", {}, "must start with a scheme"),
        ("telnet://bmc-1", {}, "no driver serves the scheme 'telnet'. The schemes are aws, "),
        ("ipmi://", {}, "no valid host"),
        ("ipmi://bmc 1", {}, "space"),
        ("ipmi://bmc-1\n", {}, "control character"),
        ("ipmi://{node}", {}, "no valid host"),
        ("ipmi://192.0.2.010", {}, "no valid host"),
        ("ipmi://2001:db8::1", {}, "in brackets"),
        ("ipmi://bmc-1:65536", {}, "port"),
        ("ipmi://bmc-1/x", {}, "no path"),
        ("ipmi://admin:hunter2@bmc-1", {}, "must not hold a login"),
        ("ipmi://" + "a" * 3000, {}, "longer than"),
        ("ipmi://bmc-1", {"chiper": "3"}, "no option 'chiper'. Its options are: cipher, privilege"),
        ("ipmi://bmc-1", {"cipher": "0"}, "one of auto, 17, 3"),
        ("redfish://bmc-1/redfish/v1/Managers/1", {}, "must name one system"),
        ("redfish://bmc-1/redfish/v1/Systems/..", {}, "must name one system"),
        ("redfish://bmc-1", {"insecure": "yes"}, "one of false, true"),
        ("redfish://bmc-1", {"fingerprint": "ab:cd"}, "64 hex digits"),
        ("redfish://bmc-1", {"fingerprint": "a" * 64, "insecure": "true"}, "exclude each other"),
        ("redfish+http://bmc-1", {"fingerprint": "a" * 64}, "needs TLS"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_configuration_is_named(address, options, says):
    with pytest.raises(ConfigError, match=says) as caught:
        Switch(address, options, {"username": "admin", "password": "s3cret"})
    assert "hunter2" not in str(caught.value)


@settings(derandomize=True, max_examples=200, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(["ipmi", "redfish", "ssh", "fence-agent"]), st.text("a1:/[]%.@-?#é\0", max_size=12))
def test_any_address_is_accepted_or_refused_in_our_own_words(scheme, rest):
    try:
        Switch(f"{scheme}://{rest}", {}, {"username": "admin", "password": "s3cret"})
    except ConfigError as error:
        assert "the driver failed" not in str(error)


@pytest.mark.parametrize(
    ("value", "says"), [("no_such_module:X", "cannot be loaded"), ("json:loads", "not a subclass")]
)
def test_a_broken_plug_in_is_named_and_cannot_replace_a_built_in(monkeypatch, value, says):
    points = {name: EntryPoint(name, value, _registry.GROUP) for name in ("pdu", "ipmi")}
    monkeypatch.setattr(_registry, "_plug_ins", lambda: points)
    with pytest.raises(ConfigError, match=says):
        Switch("pdu://pdu-1", {}, {})
    Switch("ipmi://bmc-1", {}, {"username": "", "password": ""})


def test_the_contract_imports_no_io_and_the_switch_no_library():
    program = """
import sys
before = set(sys.modules)
import fencing_drivers
assert not {"socket", "ssl", "subprocess", "threading"} & (set(sys.modules) - before)
import fencing_drivers.switch
assert not {"pyghmi", "redfish", "requests", "paramiko", "botocore"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_after_a_read_the_command_comes_first_and_the_permit_gets_that_uuid(device, switch):
    steps, power = [], device.power
    assert switch.read(30).power is Power.ON
    device.uuid = lambda _: steps.append("uuid")
    device.power = lambda attempt: steps.append(f"read after {len(device.cuts)}") or power(attempt)
    outcome = switch.set(Power.OFF, 30, steps.append, after_read=True)
    assert (outcome, outcome.sends) == (Outcome(Power.OFF, UUID, sent=True), 1)
    assert (set(steps[:-1]), steps[-1]) == ({UUID}, "read after 1")


@pytest.mark.parametrize("spoiled_by", ["no read", "a failed read", "close", "age", "another set"])
def test_a_read_that_no_longer_stands_is_taken_again(device, switch, monkeypatch, spoiled_by):
    if spoiled_by != "no read":
        assert switch.read(30).uuid == UUID
    device.uuid = answers(ConfigError("no"), OTHER) if spoiled_by == "a failed read" else answers(OTHER)
    {
        "no read": lambda: None,
        "a failed read": lambda: switch.read(30),
        "close": switch.close,
        "age": lambda: monkeypatch.setattr("fencing_drivers.switch.READ_LASTS", 0),
        "another set": lambda: switch.set(Power.ON, 30),
    }[spoiled_by]()
    outcome = switch.set(Power.OFF, 30, lambda uuid: None if uuid == UUID else "another machine", after_read=True)
    assert (outcome.cause, outcome.sends, device.cuts) == ("Refused", 0, [])


def test_an_earlier_off_reading_is_never_reported_as_a_new_one(device, switch):
    device.power = answers(Power.OFF, Power.ON)
    assert switch.read(30).power is Power.OFF
    assert switch.set(Power.OFF, 0.5, after_read=True).power is not Power.OFF


def test_only_a_check_asks_whether_the_device_can_do_the_job(device, connect, monkeypatch):
    switch = connect("test://", secret={"password": "hunter2"})
    assert (switch.check(30), switch.check(30).warning) == (Outcome(Power.ON, UUID), "")
    verdict = answers("mind hunter2", ConfigError("it cannot"))
    monkeypatch.setattr(Scripted, "check_capability", lambda self, attempt: verdict(attempt))
    assert switch.check(30).warning == "mind ***"
    assert switch.check(30) == Outcome(Power.UNKNOWN, UUID, "it cannot", "BadConfig")
    assert (switch.read(30).error, switch.set(Power.OFF, 30).error) == ("", "")


def unanswered(device):
    def cut(attempt):
        with attempt.sending():
            device.cuts.append(attempt)
        raise Unreachable("no answer")

    return cut


def test_a_command_that_may_be_on_its_way_is_watched_and_not_repeated(device, switch):
    device.cut, device.power = unanswered(device), answers(*[Power.ON] * 8, Power.OFF)
    outcome = switch.set(Power.OFF, 30)
    assert (outcome.error, outcome.sends, len(device.cuts)) == ("", 1, 1)


def test_a_command_that_stays_without_effect_is_repeated_ever_more_slowly_and_counted(device, switch, monkeypatch):
    monkeypatch.setattr("fencing_drivers._call.REPEAT_UNANSWERED", 0.1)
    device.cut, device.power = unanswered(device), answers(Power.ON)
    outcome = switch.set(Power.OFF, 1.4)
    assert outcome.cause == "Unreachable" and 2 <= len(device.cuts) <= outcome.sends <= 4


def test_after_a_refused_login_the_device_is_left_alone_for_ever_longer(device, switch, monkeypatch):
    clock, logins = SimpleNamespace(now=0), []
    monkeypatch.setattr("fencing_drivers._login_pause.time", SimpleNamespace(monotonic=lambda: clock.now))
    refuse = answers(LoginRefused("no"))
    device.uuid = lambda attempt: logins.append(clock.now) or refuse(attempt)
    for clock.now in range(900):
        assert (switch.read(30) if clock.now % 2 else switch.set(Power.OFF, 30)).cause == "LoginRefused"
        switch.close()
    assert logins == [0, 5, 20, 65, 200, 500, 800]
    clock.now, device.uuid = 1100, answers(UUID, LoginRefused("no"), UUID)
    assert [switch.read(30).error, switch.read(30).error] == ["", "no"]
    clock.now += 5
    assert switch.read(30).error == ""


def test_a_login_that_may_read_but_not_switch_goes_on_reading(device, switch):
    device.cut = answers(LoginRefused("no right"))
    assert (switch.set(Power.OFF, 30).cause, switch.read(30).power) == ("LoginRefused", Power.ON)
