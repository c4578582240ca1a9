"""Nodes whose names have the 253 characters that Kubernetes allows."""

from tests.support.fences import wait_phase
from tests.support.self_fencing import start, times

NAMES = [".".join([letter * 63] * 4)[:253] for letter in "abc"]


def test_their_agents_arm_and_one_that_is_cut_off_is_fenced_by_its_watchdog(lab):
    lab.add_policy(triggers={"machineSilent": "3s"}, selfFence=times())
    victim, *others = start(lab, NAMES)

    victim.partition()

    assert wait_phase(lab, victim.name, "Released").status.proof.kind == "WatchdogDeadline"
    assert [entry.event for entry in victim.bmc.log_entries] == ["watchdog_reset"]
    assert not any(machine.watchdog_resets for machine in others)
