"""Machines that are cut off, on a real network."""

import pytest

from tests.support.fences import wait_phase
from tests.support.self_fencing import no_early_release, resets, start, times, wait_armed
from tests.support.wait import stays
from tests.support.wired import wired_lab

pytestmark = pytest.mark.system


@pytest.fixture
def lab():
    with wired_lab() as made:
        yield made


@pytest.mark.parametrize("isolated", ["a", "ab"])
def test_machines_that_are_cut_off_reset_before_anything_is_released(lab, isolated):
    lab.add_policy(triggers={"machineSilent": "3s"}, selfFence=times())
    victims = start(lab, "abcde")[: len(isolated)]
    with no_early_release(lab, *victims):
        for victim in victims:
            victim.partition(side="island")
        for name in isolated:
            assert wait_phase(lab, name, "Released").status.proof.kind == "WatchdogDeadline"
    stays(lambda: not any(victim.watchdog_armed for victim in victims), "a new boot with no proof does not arm", 1)

    for victim in victims:
        victim.heal()
    for name in isolated:
        wait_phase(lab, name, "Recovered")
    wait_armed(lab)
    assert resets(lab) == dict.fromkeys(isolated, 1)
    assert not any(lab.truth.running(f"{name}-app") for name in isolated)
