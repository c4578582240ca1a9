"""Machines that are cut off, on a real network."""

import pytest

from tests.support.fences import wait_phase
from tests.support.self_fencing import no_early_release, resets, start, times, wait_armed
from tests.support.wait import wait_for
from tests.support.wired import wired_lab

pytestmark = pytest.mark.system


@pytest.fixture
def lab():
    with wired_lab() as made:
        yield made


def gave_up_on_the_api(machine):
    return "cannot" in machine.agent.log().partition(f"in boot {machine.boot_id}")[2]


@pytest.mark.parametrize("isolated", ["a", "ab"])
def test_machines_that_are_cut_off_reset_before_anything_is_released(lab, isolated):
    lab.add_policy(triggers={"machineSilent": "3s"}, selfFence=times())
    victims = start(lab, "abcde")[: len(isolated)]
    with no_early_release(lab, *victims):
        for victim in victims:
            victim.partition(side="island")
        for name in isolated:
            assert wait_phase(lab, name, "Released").status.proof.kind == "WatchdogDeadline"
    for victim in victims:
        wait_for(lambda victim=victim: gave_up_on_the_api(victim), f"the next agent of {victim.name} to find no proof")
        assert victim.boots == 2 and not victim.watchdog_armed

    for victim in victims:
        victim.heal()
    for name in isolated:
        wait_phase(lab, name, "Recovered")
    wait_armed(lab)
    assert resets(lab) == dict.fromkeys(isolated, 1)
    assert not any(lab.truth.running(f"{name}-app") for name in isolated)
