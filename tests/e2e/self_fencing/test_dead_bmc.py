"""A watchdog's wait that overlaps detection, with real agents of today and of release 1 in one group."""

import time

from fencing.api import keys
from fencing.controller.core.methods.watchdog import SINCE_LAST_LEAVE
from tests.support.fences import ask, untouched, wait_phase
from tests.support.self_fencing import agent_of, lease_of, no_early_release, resets, start, times
from tests.support.wait import wait_for
from tools.releases import unpacked


def test_a_brief_cut_is_survived_and_only_todays_agent_gets_the_shorter_wait_when_its_bmc_dies(lab):
    triggers = {"machineSilent": "10m", "heartbeatLate": "10m", "conditions": []}
    lab.add_policy(triggers=triggers, selfFence=times(isolationTimeout="8s", watchdogTimeout="2s"))
    with unpacked() as release:
        with release.in_use():
            old = lab.add_machine("old", agent=True, device="ipmi", heartbeat=60)
        new, *others = start(lab, ["new", "b", "c", "d", "e"], device="ipmi", heartbeat=60)

        # It comes back to the API server alone, so only its own write can lift the suspension.
        serial = agent_of(lab, "new").report.serial
        new.partition()
        wait_for(lambda: agent_of(lab, "new").suspended, "the Lease to be suspended")
        new.uplinks[0].heal()
        wait_for(lambda: agent_of(lab, "new").report.serial > serial, "the agent to lift its suspension")
        new.heal()
        wait_for(lambda: keys.SUSPENSION not in lease_of(lab, "new").metadata.annotations, "the controller to tidy up")
        assert untouched(lab, new) and not resets(lab)

        with no_early_release(lab, new, old):
            for machine in (new, old):
                machine.boot_time = None
                machine.bmc.set_faults(silent=True)
                machine.partition()
            wait_for(lambda: agent_of(lab, "new").suspended, "the Lease to be suspended again")
            asked = time.monotonic()
            for name in ("new", "old"):
                ask(lab, name)
            proofs = {name: wait_phase(lab, name, "Released").status.proof for name in ("new", "old")}
    assert {proof.kind for proof in proofs.values()} == {"WatchdogDeadline"}
    assert SINCE_LAST_LEAVE in proofs["new"].message and "was revoked" in proofs["old"].message
    assert time.monotonic() - asked >= agent_of(lab, "old").wait()
    assert keys.SUSPENSION not in lease_of(lab, "old").metadata.annotations
    assert resets(lab) == {"new": 1, "old": 1} and untouched(lab, *others)
