"""Real agents pass a crash kernel's notice on, and the real controller takes it as proof."""

from tests.support.fences import pods_on, steps, wait_phase, wait_reason
from tests.support.self_fencing import agent_of, no_early_release, resets, start, times
from tests.support.wait import wait_for

TRIGGERS = {"heartbeatLate": "4s", "machineSilent": "3s", "conditions": []}


def wait_prepared(lab, machine):
    """Until its crash kernel would find its notice, and its witnesses would know that."""

    def prepared():
        digest, others = agent_of(lab, machine.name).report.crash_digest, lab.machines.keys() - {machine.name}
        known = {p.crash_digest for n in others for p in agent_of(lab, n).assignment.peers if p.name == machine.name}
        files = [file.read_text() for file in machine.state_dir.glob("*.dump")]
        return digest and known == {digest} and files and machine.boot_id in files[0] and files[0]

    return wait_for(prepared, f"the notice of {machine.name} to be prepared")


def test_a_crashed_node_is_released_while_it_dumps_and_is_switched_only_if_the_dump_overruns(lab):
    lab.add_policy(triggers=TRIGGERS, selfFence=times(), crashDump={"noticeWithin": "5m"})
    machine, *_ = start(lab, ["a", "b", "c"], device="ipmi")
    notice = next(line[7:] for line in wait_prepared(lab, machine).splitlines() if line.startswith("notice "))
    machine.dump_time = None

    with no_early_release(lab, machine):
        machine.crash()
        fence = wait_reason(lab, "a", "Dumping")
    assert (fence.status.phase, fence.status.proof.kind) == ("Released", "CrashKernel")
    assert "a-app" not in pods_on(lab, "a")
    assert (machine.bmc.power_commands, resets(lab), machine.boots) == ([], {}, 1)

    lab.add_policy(triggers=TRIGGERS, selfFence=times(), crashDump={"dumpWithin": "1s"})
    fence = wait_phase(lab, "a", "Recovered")
    assert fence.status.proof.kind == "CrashKernel" and "DumpEnded" in steps(fence)
    assert machine.bmc.power_commands == ["off", "on"]
    assert notice not in wait_prepared(lab, machine)
