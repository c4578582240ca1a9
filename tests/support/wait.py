"""Waiting for a state, with a deadline that a busy machine cannot miss."""

import time


def wait_for(probe, what="the expected state", timeout=60):
    """The first true value of `probe()`. `what` may be a function, called only on failure."""
    deadline, pause = time.monotonic() + timeout, 0.02
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}; last saw {value!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value


def stays(probe, what="the expected state", seconds=3):
    """Assert that `probe()` is true throughout `seconds`: the length of a fault, or a deadline such as a watchdog's.

    Time alone does not show that a busy controller has decided. For that, see `wait_decided`.
    """
    deadline = time.monotonic() + seconds
    while True:
        over = time.monotonic() > deadline
        assert probe(), f"no longer true: {what}"
        if over:
            return
        time.sleep(0.2)
