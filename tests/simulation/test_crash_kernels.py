"""Crash dumps: what a notice proves, what it does not, how long the Off waits, and the NMI."""

import math

import pytest
from msgspec.structs import replace

from fencing.api import crash_notice
from fencing.api.changes import Scope
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Pod
from fencing.api.policy import CrashDump, PolicySpec, Triggers
from fencing.controller.core.methods.crash import notices
from simulation import mutants
from simulation.model import pauses, webhooks
from simulation.model.clock import Violation
from simulation.model.network import API, OUTSIDE
from simulation.model.setup import BRISK, SELF_FENCE
from simulation.story import Story

NOTICE_WITHIN, DUMP_WITHIN = 30, 120


def prepared(*, armed=False, interrupt=False, policy=None, **setup):
    dump = CrashDump(f"{NOTICE_WITHIN}s", f"{DUMP_WITHIN}s", interrupt)
    spec = PolicySpec(triggers=BRISK, self_fence=replace(SELF_FENCE, enabled=armed), crash_dump=dump)
    story = Story(agents=True, policy=replace(spec, **policy or {}), **setup)
    story.run(5)
    return story


def panic(story, boot_time=2.0, dump_time=60.0):
    story.crash_kernels.panic(story.machines["n2"], boot_time, dump_time)


def proofs(story):
    return [fence.status.proof and fence.status.proof.kind for fence in story.api.all(NodeFence).values()]


@pytest.mark.parametrize("wiring", ["bmc", "pdus", "none"])
@pytest.mark.parametrize("armed", [True, False])
def test_the_release_comes_first_and_the_dump_is_finished(armed, wiring):
    story = prepared(armed=armed, wiring=wiring)
    panic(story)
    story.until("Pod db-n2: gone", within=notices.LONGEST_SILENCE + 1)
    story.recover()
    assert not story.trace.shows("Crashed", "for word from its crash kernel")
    assert story.trace.shows("NoExecute", "Pod db-n2: gone", "whose dump is finished", "Recovered")
    assert proofs(story) == ["CrashKernel"] and not story.trace.count("sends O")


def test_a_crash_kernel_that_starts_later_than_the_watchdog_fires_is_reset_and_the_node_is_still_fenced():
    story = prepared(armed=True)
    panic(story, boot_time=20)
    story.run(10)
    story.recover()
    assert story.trace.count("watchdog") and not story.trace.count("whose dump is finished")
    assert "CrashKernel" not in proofs(story)


@pytest.mark.parametrize("new_leader", [False, True])
def test_a_dump_that_overruns_is_ended_by_off_and_on(new_leader):
    story = prepared(controllers=(OUTSIDE, OUTSIDE))
    panic(story, dump_time=math.inf)
    story.until("Released")
    released = story.now
    if new_leader:
        story.run(50)
        story.the_leader.crash()
    story.until("sends Off")
    assert DUMP_WITHIN - 2 < story.now - released < DUMP_WITHIN + 2
    story.restart_controllers()
    story.recover()
    assert story.trace.shows("Pod db-n2: gone", "sends Off", "sends On", "Recovered")


def test_a_dump_that_is_ended_through_an_untrusted_device_still_gets_its_on():
    story = prepared(wiring="pdus", unwired=("n2-pdu-b",))
    panic(story, dump_time=math.inf)
    story.until("DumpEnded")
    story.until("sends On to n2-pdu-a", within=30)


def test_a_machine_that_sends_no_notice_is_switched_off_when_the_wait_ends():
    story = prepared()
    story.machines["n2"].hang()
    story.until("AwaitingCrashKernel")
    began = story.now
    story.until("sends Off")
    assert NOTICE_WITHIN - 2 < story.now - began < NOTICE_WITHIN + 2
    story.recover()
    assert proofs(story) == ["PowerOff"] and not story.trace.count("NMI")


@pytest.mark.parametrize("failure", ["lose_power", "stop_kubelet"])
def test_nothing_waits_for_a_machine_that_reads_off_or_still_answers(failure):
    story = prepared(interrupt=True)
    getattr(story.machines["n2"], failure)()
    story.until("Released", within=45)
    assert proofs(story) == ["PowerOff"] and not story.trace.count("AwaitingCrashKernel")


def test_under_power_off_the_machine_that_has_dumped_does_not_rejoin_by_itself():
    story = prepared(policy={"action": "PowerOff"})
    panic(story)
    story.run(300)
    assert story.trace.shows("whose dump is finished", "LeftOff") and not story.trace.count("Recovered")


@pytest.mark.parametrize("bar", ["dry run", "pause", "exclusion"])
def test_a_notice_starts_no_fence_that_is_barred(bar):
    story = prepared(policy={"dry_run": bar == "dry run"})
    if bar == "pause":
        pauses.begin(story, 3600, None)
    story.admin.exclude("n2", bar == "exclusion")
    story.run(5)
    panic(story)
    story.run(50)
    assert not story.api.all(NodeFence) and story.trace.count("Pod db-n2: gone") == 0


def test_a_storm_does_not_hold_back_a_machine_that_has_sent_its_notice():
    story = prepared(nodes=4)
    story.machines["n3"].hang()
    panic(story)
    story.run(50)
    assert proofs(story).count("CrashKernel") == 1 and not story.trace.count("sends Off")


def _cut_off_and_told(story, notice, *, by_a_witness):
    """Returns the fence's proof. The rules fail the story if it comes while n2 runs."""
    story.network.isolate("n2")
    for tick in range(2 * NOTICE_WITHIN):
        tell = (story.crash_kernels.plant, "n1") if by_a_witness else (story.crash_kernels.send,)
        story.clock.after(tick / 2, *tell, "n2", notice)
    story.until("Released")
    return proofs(story)[-1]


@pytest.mark.parametrize("by_a_witness", [False, True])
@pytest.mark.parametrize("kind", ["guessed", "its digest", "another node's"])
def test_a_forged_notice_proves_nothing(kind, by_a_witness):
    story = prepared()
    forged = {
        "guessed": crash_notice.make("a guess"),
        "its digest": f"NFCRASH1 {crash_notice.digest(story.crash_kernels.notice_of('n2'))}",
        "another node's": story.crash_kernels.notice_of("n3"),
    }
    assert _cut_off_and_told(story, forged[kind], by_a_witness=by_a_witness) == "PowerOff"


@pytest.mark.parametrize("by_a_witness", [False, True])
def test_the_notice_of_an_earlier_crash_proves_nothing(by_a_witness):
    story = prepared()
    notice = story.crash_kernels.notice_of("n2")
    panic(story, dump_time=20)
    story.until("Recovered")
    story.run(20)
    assert _cut_off_and_told(story, notice, by_a_witness=by_a_witness) == "PowerOff"


@pytest.mark.parametrize("by_a_witness", [False, True])
def test_the_true_notice_does_nothing_to_a_node_whose_kubelet_renews(by_a_witness):
    story = prepared()
    story.agents["n2"].crash()
    tell = (story.crash_kernels.plant, "n1") if by_a_witness else (story.crash_kernels.send,)
    for second in range(60):
        story.clock.after(second, *tell, "n2", story.crash_kernels.notice_of("n2"))
    story.run(60)
    assert not story.api.all(NodeFence) and not story.node("n2").spec.taints


def test_with_no_taint_a_notice_is_no_proof_and_the_off_does_not_wait_for_ever():
    story = prepared()
    story.admin.add_webhook(webhooks.down)
    panic(story, dump_time=math.inf)
    story.until("Pod db-n2: gone", within=2 * NOTICE_WITHIN)
    assert proofs(story) == ["PowerOff"]


def test_a_hung_kernel_gets_one_nmi_and_dumps():
    story = prepared(interrupt=True)
    story.machines["n2"].hang()
    story.until("Released", within=30)
    assert story.trace.shows("Interrupting", "panics", "Pod db-n2: gone") and proofs(story) == ["CrashKernel"]
    assert story.reached["sent an NMI"] == 1


def test_a_new_leader_sends_no_second_nmi():
    story = prepared(interrupt=True, controllers=(OUTSIDE, OUTSIDE))
    story.machines["n2"].hang()
    story.until("panics")
    story.the_leader.crash()
    story.network.isolate("n2")
    story.until("Released")
    assert story.reached["sent an NMI"] == 1


def test_no_nmi_goes_to_a_device_of_another_machine():
    story = prepared(interrupt=True)
    story.devices["n2-bmc"].miswire(story.machines["n3"])
    story.machines["n2"].hang()
    story.run(100)
    assert story.machines["n3"].well and not story.reached["sent an NMI"]


def _lose_the_notice(story):
    """The witnesses restart, and the crash kernel no longer reaches them."""
    story.network.cut(("n2", "*"))
    for name in ("n1", "n3"):
        story.agents[name].crash()
        story.agents[name].start()


def _noticed_while_a_webhook_is_down():
    story = prepared(interrupt=True, policy={"triggers": replace(BRISK, machine_silent="60s")})
    remove = story.admin.add_webhook(webhooks.down)
    panic(story)
    story.until("Crashed")
    story.run(1)
    _lose_the_notice(story)
    story.run(10)
    return story, remove


def test_no_nmi_goes_to_a_crash_kernel_whose_notice_the_witnesses_have_lost():
    story, _ = _noticed_while_a_webhook_is_down()
    assert not story.reached["sent an NMI"]


def test_a_notice_that_the_fence_has_stored_is_proof_when_the_witnesses_have_lost_it():
    story, remove = _noticed_while_a_webhook_is_down()
    remove()
    story.until("Released")
    assert proofs(story) == ["CrashKernel"]


def test_a_stored_notice_is_no_proof_once_the_agent_answers_again():
    story = prepared()
    remove = story.admin.add_webhook(webhooks.down)
    story.agents["n2"].crash()
    story.machines["n2"].stop_kubelet()
    story.run(5)
    story.crash_kernels.send("n2", story.crash_kernels.notice_of("n2"))
    story.until("Crashed")
    story.agents["n2"].start()
    story.run(8)
    remove()
    story.until("Released")
    assert proofs(story) == ["PowerOff"]


@pytest.mark.parametrize("reports_after", [1, 7])
def test_an_old_notice_releases_no_pod_that_the_next_boot_has_just_started(reports_after):
    story = prepared()
    story.run(15)
    story.admin.take_lease("n2", "another tool")
    machine = story.machines["n2"]
    panic(story, dump_time=40)
    story.until("starts n2-boot-2")
    story.agents["n2"].installed = False
    mend = story.network.cut(("n2", API))
    story.run(10)
    # Its kubelet has started the pod, and is about to report its boot.
    pod = story.api.all(Pod)["apps/db-n2"]
    machine.boot.pods.add(pod.uid)
    story.admin.release_lease("n2")
    story.run(reports_after)
    assert pod.uid in machine.boot.pods and not story.trace.count("Pod db-n2: gone")
    mend()
    machine.start_kubelet()
    story.install_agents()
    story.recover()


def test_a_notice_waits_while_the_leader_is_blind_and_names_no_time():
    story = prepared()
    story.run(15)
    panic(story, boot_time=0.5)
    story.run(4)
    story.admin.fence("n2")
    story.until("That counts at")
    heartbeats = story.the_leader.watches[Scope(Lease)]
    heartbeats.stalled_until = story.now + 4
    heartbeats.interrupt(expired=False)
    story.run(3)
    assert "That counts once its kubelet has been silent" in story.admin.active_fence("n2").status.message
    story.recover()
    assert proofs(story) == ["CrashKernel"]


@pytest.mark.parametrize("blind_for", [4, 6])
def test_a_watch_that_breaks_for_a_moment_costs_no_dump(blind_for):
    story = prepared(policy={"triggers": Triggers()})
    story.run(15)
    panic(story)
    story.run(3)
    story.admin.fence("n2")
    story.run(4)
    heartbeats = story.the_leader.watches[Scope(Lease)]
    heartbeats.stalled_until = story.now + blind_for
    heartbeats.interrupt(expired=False)
    story.run(70)
    assert proofs(story) == ["CrashKernel"] and not story.trace.count("sends O")


@pytest.mark.parametrize("down_for", [30, 32, 34])
def test_no_off_is_sent_while_the_next_boot_has_its_time_to_report(down_for):
    story = prepared()
    story.run(15)
    remove = story.admin.add_webhook(webhooks.down)
    panic(story)
    story.run(down_for)
    remove()
    story.run(40)
    assert proofs(story) == ["CrashKernel"] and not story.trace.count("sends O")


def test_a_rejoin_stops_the_offs_to_a_device_that_never_confirms_the_end_of_a_dump():
    story = prepared()
    panic(story, dump_time=math.inf)
    story.until("Dumping")
    story.devices["n2-bmc"].fail("deaf")
    story.until("sends Off")
    story.run(30)
    assert "fencing rejoin n2" in story.admin.active_fence("n2").status.message
    story.admin.amend("n2", rejoin=True)
    story.run(30)
    sent = story.trace.count("sends Off")
    story.run(60)
    assert story.trace.count("sends Off") == sent
    story.machines["n2"].reset()
    story.until("Recovered", within=30)


def test_a_rejoin_waits_for_a_dump_but_not_for_a_machine_that_is_off():
    story = prepared()
    panic(story, dump_time=math.inf)
    story.until("Dumping")
    story.admin.amend("n2", rejoin=True)
    story.run(20)
    assert not story.trace.count("sends O")
    story.machines["n2"].lose_power()
    story.until("Recovered", within=30)


STORY_FOR_MUTANT = {
    "a crash notice outlives its boot": lambda: test_the_notice_of_an_earlier_crash_proves_nothing(False),
    "any crash notice is proof": lambda: test_a_forged_notice_proves_nothing("guessed", True),
    "a crash notice is proof with no taint": test_with_no_taint_a_notice_is_no_proof_and_the_off_does_not_wait_for_ever,
    "the Off waits for no crash notice": test_a_machine_that_sends_no_notice_is_switched_off_when_the_wait_ends,
    "the Off cuts a crash dump short": lambda: test_a_dump_that_overruns_is_ended_by_off_and_on(False),
    "a new leader repeats the crash NMI": test_a_new_leader_sends_no_second_nmi,
    "the crash NMI is sent before it is stored": test_a_hung_kernel_gets_one_nmi_and_dumps,
}


@pytest.mark.parametrize("name", STORY_FOR_MUTANT)
def test_the_rules_catch_each_mutant(name):
    with mutants.applied(next(each for each in mutants.MUTANTS if each.name == name)), pytest.raises(Violation):
        STORY_FOR_MUTANT[name]()
