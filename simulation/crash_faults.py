"""Kernel panics, and crash notices that must not be believed."""

from fencing.api import crash_notice
from fencing.controller.core.runtime.steps import Operate
from simulation.control_plane_faults import leader_stops
from simulation.faults import Mend, fault
from simulation.model.power import Device
from simulation.story import Story


@fault(cause=10, needs="crash")
def kernel_panics(story: Story, name: str) -> Mend:
    story.crash_kernels.panic(story.machines[name])
    return None


@fault(cause=1, needs="crash")
def old_notice_is_replayed(story: Story, name: str) -> Mend:
    """The machine restarts, and its next boot is then cut off while the last one's notice goes round."""
    notice = story.crash_kernels.notice_of(name)
    story.machines[name].reset()
    story.run(15.0)
    for second in range(30):
        story.clock.after(second, story.crash_kernels.send, name, notice)
    return story.network.isolate(name)


@fault(cause=1, needs="crash")
def witness_reports_a_forged_notice(story: Story, name: str) -> Mend:
    witness = story.random.choice([each for each in story.machines if each != name])
    for tick in range(60):
        story.clock.after(tick / 2, story.crash_kernels.plant, witness, name, crash_notice.make("a guess"))
    return story.network.isolate(name)


@fault(cause=2, needs="crash")
def leader_changes_after_the_nmi(story: Story, name: str) -> Mend:
    def change(step: Operate, device: Device) -> None:
        if story.leader and not changed:
            changed.append(True)
            story.clock.after(story.between(0.0, 0.5), leader_stops, story, name)

    changed: list[bool] = []
    story.interrupted.append(change)
    story.machines[name].hang()
    return None
