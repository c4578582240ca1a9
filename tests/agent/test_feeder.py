"""Every feed needs proof, and opening the device or setting its time-out is a feed."""

import pytest

from fencing.agent.feeder import Feeder, Mode, Order
from tests.support.agents import Timer

FEED = Order(1, Mode.FEED, 10, until=20.0)


class Bench:
    def __init__(self):
        self.now = 0.0
        self.timer = Timer(lambda: self.now)
        self.feeder = Feeder(self.timer, lambda: self.now)

    def step(self, now, order):
        self.now = now
        return self.feeder.step(order)


@pytest.fixture
def bench():
    return Bench()


def test_the_device_is_not_opened_without_proof(bench):
    assert not bench.step(20, FEED).open and not bench.timer.running


@pytest.mark.parametrize("order", [FEED, Order(2, Mode.FEED, 60, 20.0), Order(2, Mode.EXPIRE, 0, 20.0)])
def test_nothing_touches_the_device_once_the_proof_has_run_out(bench, order):
    bench.step(19, FEED)
    bench.step(20, order)
    assert bench.timer.deadline == 29


def test_after_a_revocation_no_order_feeds_or_disarms(bench):
    bench.step(0, FEED)
    bench.step(1, Order(2, Mode.EXPIRE, 0, 20.0))
    for order in (Order(3, Mode.EXPIRE, 0, 20.0), Order(4, Mode.FEED, 10, 99.0), Order(5, Mode.OFF)):
        bench.step(1.5, order)
    assert bench.timer.deadline == 2


def test_a_device_that_an_earlier_process_left_running_is_taken_over_and_stopped(bench):
    bench.timer.arm(10)
    bench.step(1, Order(1, Mode.OFF, 10))
    assert bench.timer.running
    bench.step(1, Order(2, Mode.OFF, 10, take_over=True))
    assert not bench.timer.running


def test_a_refusal_lasts_only_while_the_device_is_unusable(bench):
    bench.timer.refusal = "another program holds it"
    assert bench.step(0, FEED).refusal == "another program holds it"
    bench.timer.refusal = ""
    state = bench.step(2, FEED)
    assert (state.open, state.refusal, state.timeout) == (True, "", 10)
