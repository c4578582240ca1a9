"""The lab's record of writers, when a node is cut off from its storage."""

import time

import pytest

from fencing_simulator.lab.storage import DRIVER
from fencing_simulator.lab.truth import Run, Truth

FENCEABLE = f"kubernetes.io/csi/{DRIVER}^data"


def moved_behind_a_block(*volumes):
    truth = Truth()
    truth.started(Run("db-0", "old", "a", "boot-a", time.monotonic(), volumes=volumes))
    truth.set_blocked("a", True)
    truth.started(Run("db-0", "new", "b", "boot-b", time.monotonic(), volumes=volumes))
    return truth


def test_a_blocked_pod_is_no_writer_until_its_block_is_lifted():
    truth, wrote = moved_behind_a_block(FENCEABLE), []
    truth.on_write = lambda run: wrote.append(run.node)
    truth.tick()
    assert wrote == ["b"] and not truth.two_writers()
    truth.set_blocked("a", False)
    truth.tick()
    assert wrote == ["b", "a", "b"] and truth.two_writers()


@pytest.mark.parametrize("volumes", [(), (FENCEABLE, "kubernetes.io/csi/nfs.example.com^share")])
def test_a_block_excuses_no_pod_that_it_does_not_stop_from_writing(volumes):
    assert moved_behind_a_block(*volumes).two_writers()
