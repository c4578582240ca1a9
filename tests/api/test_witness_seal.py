"""Datagrams: only an authentic one gets through, and no bytes at all can crash the parser."""

import os
import random
from collections import Counter
from unittest import mock

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fencing.api import witness_seal
from fencing.api.witness import CONTROLLER, Answer, Ask, Freshness, Poll, Revocation, Sighting, Status
from fencing.api.witness_keys import KeyRing
from fencing.api.witness_seal import MAX_DATAGRAM, REASONS, Rejected, Sealer, new_key

ASK = Ask("uid", "boot", 1.5)
REVOCATION = Revocation("a", "uid", "boot")


def parties(*names):
    rings = {name: KeyRing(new_key(name == CONTROLLER), new_key(name == CONTROLLER)) for name in names}
    sealers = [Sealer(name, ring) for name, ring in rings.items()]
    for sealer in sealers:
        sealer.trust({name: ring.published for name, ring in rings.items()})
    return sealers


A, B, C, LEADER = parties("a", "b", "c", CONTROLLER)


def reason(receiver, datagram):
    with pytest.raises(Rejected) as caught:
        receiver.open(datagram)
    assert caught.value.reason in REASONS
    return caught.value.reason


def test_the_longest_message_of_each_kind_fits_and_arrives():
    one, two, uid, boot = "a" * 253, "b" * 253, "u" * 64, "o" * 128
    first, second, leader = parties(one, two, CONTROLLER)
    revocation, ask = leader.sign(Revocation(one, uid, boot)), Ask(uid, boot, 1e11)
    for sender, receiver, names, message in (
        (first, second, (one, two), ask),
        (second, first, (two, one), Answer(ask, boot, revocation, True, 1e11)),
        (leader, second, (CONTROLLER, two), Poll(uid, 2**60, 1e11, one, revocation)),
        (
            second,
            leader,
            (two, CONTROLLER),
            Status(uid, boot, 2**60, 1e11, 1e11, Sighting(one, boot, 1e11, True, 1e11)),
        ),
        (second, leader, (two, CONTROLLER), Status(uid, boot, 2**60, acknowledged=revocation.subject)),
    ):
        assert receiver.open(sender.seal(names[1], message)) == (names[0], message)


def test_every_flipped_bit_and_every_truncation_is_rejected():
    datagram = A.seal("b", ASK)
    for at in range(len(datagram)):
        reason(B, datagram[:at])
        for bit in range(8):
            reason(B, datagram[:at] + bytes([datagram[at] ^ 1 << bit]) + datagram[at + 1 :])


def test_each_fault_has_its_reason():
    datagram = A.seal("b", ASK)
    assert reason(B, datagram.ljust(MAX_DATAGRAM + 1)) == "oversized"
    assert reason(B, b"GET / HTTP/1.1\r\n" * 4) == "malformed"
    assert reason(B, datagram[:2] + b"\x02" + datagram[3:]) == "version"
    assert reason(B, parties("a", "b")[0].seal("b", ASK)) == "stranger"
    assert reason(B, datagram[:-16] + bytes(16)) == "forged"


def test_a_datagram_is_for_one_receiver_and_cannot_be_reflected():
    reason(C, A.seal("b", ASK))
    reason(A, A.seal("b", ASK))


def test_only_the_controller_can_sign_a_revocation():
    signed = LEADER.sign(REVOCATION)
    assert A.open(B.seal("a", Answer(ASK, "boot", signed)))[1].revocation == signed
    for forged in (REVOCATION, B.sign(REVOCATION), msgspec.structs.replace(signed, boot_id="another")):
        assert reason(A, B.seal("a", Answer(ASK, "boot", forged))) == "forged"


def test_an_agent_cannot_speak_as_the_controller_or_the_reverse():
    assert reason(B, A.seal("b", Poll("session", 1, 1.0))) == "forged"
    assert reason(B, A.seal("b", Status("session", "boot", 1))) == "forged"
    assert reason(LEADER, A.seal(CONTROLLER, ASK)) == "forged"
    assert reason(A, LEADER.seal("a", Answer(ASK, "boot"))) == "forged"


def test_parties_one_rotation_apart_understand_each_other_and_two_apart_do_not():
    first, second = parties("a", "b")
    ring = first.ring
    for rotations in (1, 2):
        ring = ring.rotated(new_key())
        rotated = Sealer("a", ring)
        rotated.trust({"b": second.ring.published})
        if rotations == 1:
            assert second.open(rotated.seal("b", ASK)) == ("a", ASK)
            assert rotated.open(second.seal("a", ASK)) == ("b", ASK)
        else:
            assert reason(second, rotated.seal("b", ASK)) == reason(rotated, second.seal("a", ASK)) == "stranger"


def test_a_key_that_is_withdrawn_stops_working():
    first, second = parties("a", "b")
    second.open(first.seal("b", ASK))
    second.trust({})
    assert reason(second, first.seal("b", ASK)) == "stranger"


@pytest.mark.parametrize("key", ["", "not base64!", "AAAA", "A" * 43 + "=", "é"])
def test_nothing_is_sealed_for_a_key_that_is_none(key):
    (first,) = parties("a")
    first.trust({"b": (key,)})
    assert first.seal("b", ASK) is None


def test_a_secret_key_is_not_printed():
    assert A.ring.current.secret not in repr(A.ring)


def test_a_number_is_admitted_once_in_each_run():
    freshness = Freshness()
    admitted = [freshness.admit(*each) for each in (("x", 2), ("x", 2), ("x", 1), ("y", 1), ("x", 3))]
    assert admitted == [True, False, False, True, True]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 60), st.binary(max_size=MAX_DATAGRAM + 10))
def test_noise_after_any_part_of_a_real_datagram_is_rejected(kept, noise):
    datagram = A.seal("b", ASK)
    if (spoiled := datagram[:kept] + noise) != datagram:
        reason(B, spoiled)


def with_body(body):
    """A datagram with a good MAC, as an agent with a bug or of a later version might send it."""
    A.seal("b", ASK)
    with mock.patch.object(witness_seal, "_encode", lambda message: body):
        return A.seal("b", ASK)


def test_any_authentic_body_is_a_message_or_is_rejected():
    chance, outcomes = random.Random(0), Counter()
    messages = (ASK, Answer(ASK, "boot", LEADER.sign(REVOCATION)), Poll("session", 1, 1.0, "a", REVOCATION))
    for _ in range(int(os.environ.get("FUZZ_RUNS", 5000))):
        body = bytearray(msgspec.msgpack.encode(chance.choice(messages)))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(body))
            body[at : at + chance.randint(0, 2)] = chance.randbytes(chance.randint(0, 2))
        try:
            _, message = B.open(with_body(bytes(body)))
        except Rejected as rejection:
            outcomes[rejection.reason] += 1
        else:
            assert isinstance(message, Ask) or message.revocation in (None, messages[1].revocation)
            outcomes["accepted"] += 1
    assert outcomes.keys() == {"accepted", "malformed", "forged"}


@pytest.mark.parametrize(
    "body",
    [
        *(msgspec.msgpack.encode([1, "uid", "boot", sent]) for sent in (float("nan"), float("inf"), 1e300, "soon")),
        msgspec.msgpack.encode([1, "u" * 65, "boot", 1.0]),
        b"\x91" * 1100,
        b"\xdd\xff\xff\xff\xff\x01",
        b"\x94\x01\xa2\xff\xfe\xa0\x00",
    ],
    ids=["nan", "inf", "huge", "text", "long", "deep", "vast", "not-utf8"],
)
def test_a_body_out_of_bounds_is_malformed(body):
    assert reason(B, with_body(body)) == "malformed"
