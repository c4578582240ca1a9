"""The seeds that reboot, switch off or drill their nodes, and what can go wrong with that."""

from functools import partial
from typing import Any

from fencing.api.drain import PodDisruptionBudget
from fencing.api.fence import NodeFence
from fencing.api.maintenance import NodeMaintenance
from fencing.api.planned_power import WATCHDOG, Then
from simulation.faults import Mend, fault
from simulation.model import rolls
from simulation.story import Story

ONE_SEED_IN = 8
_THEN: tuple[Then, ...] = ("Reboot", "Reboot", "Reboot", "Reboot", "PowerOff", "Drill", "Drill", "None")
_LONGEST_DRILL = 90


@fault(needs="rolls")
def roll_begins(story: Story, name: str) -> Mend:
    """Each of these seeds has one. It mostly outlasts the faults, and must then finish."""
    random, names = story.random, list(story.machines)
    then, other = random.choice(_THEN), random.choice([each for each in names if each != name])
    spec: dict[str, Any] = {"shutdown_timeout": random.choice(("5s", "15s", "30s"))}
    spec["max_unavailable"] = 1 if then == "None" else random.choice((None, None, 2, "50%", "100%"))
    if then == "Drill":
        spec["through"] = random.choice(("", "1", "1", "2", *[WATCHDOG] * (4 if story.agents else 1)))
    for machine in story.machines.values():
        machine.ignores_shutdown |= random.random() < 0.15
    roll = rolls.begin(story, then, random.choice((name, (name, other), (name, other), None)), **spec)
    return partial(_end, story, roll) if random.random() < 0.25 else None


def _end(story: Story, roll: str) -> None:
    if story.random.random() < 0.5:
        story.admin.advance(roll, "Complete")
    else:
        story.admin.delete_all(NodeMaintenance, roll)


@fault(needs="rolls")
def roll_is_withdrawn(story: Story, name: str) -> Mend:
    for roll in rolls.under_way(story):
        _end(story, roll.name)
    return None


@fault(needs="rolls")
def max_unavailable_changes(story: Story, name: str) -> Mend:
    for roll in rolls.under_way(story):
        rolls.edit(story, roll.name, max_unavailable=story.random.choice((1, 2, "100%")))
    return None


@fault(needs="rolls")
def node_leaves_its_roll(story: Story, name: str) -> Mend:
    for roll in rolls.under_way(story):
        if others := tuple(each for each in roll.spec.node_names or () if each != name):
            rolls.edit(story, roll.name, node_names=others)
    return None


@fault(needs="rolls")
def every_node_gets_its_own_reboot(story: Story, name: str) -> Mend:
    """No maxUnavailable spans them, so only quorum keeps the control plane up."""
    for each in list(story.machines)[:3]:
        rolls.begin(story, "Reboot", each)
    return None


@fault(needs="rolls")
def drill_meets_other_work(story: Story, name: str) -> Mend:
    """In either order. The other node waits for someone to reboot it."""
    other = story.random.choice([each for each in story.machines if each != name])
    works: list[tuple[Then, str]] = [("Drill", name), ("None", other)]
    for then, node in story.random.sample(works, 2):
        rolls.begin(story, then, node, max_unavailable=1)
        story.run(story.between(0.0, 10.0))
    return None


@fault(needs="rolls")
def machine_stops_as_its_drill_begins(story: Story, name: str) -> Mend:
    """By no doing of the drill, which must then not pass."""
    machine, struck = story.machines[name], list[bool]()

    def stored(old: NodeFence | None, new: NodeFence | None, by: object) -> None:
        if new and (new.spec.source, new.spec.node_name) == ("Drill", name) and not struck:
            struck.append(True)
            story.clock.after(story.between(0.0, 5 * story.network.latency), machine.lose_power)

    story.api.listeners[NodeFence].append(stored)
    rolls.begin(story, "Drill", name)
    return None


@fault(needs="rolls")
def machines_ignore_the_shutdown(story: Story, name: str) -> Mend:
    for machine in story.machines.values():
        machine.ignores_shutdown = True
    return None


@fault(needs="rolls")
def machine_hangs_on_the_way_down(story: Story, name: str) -> Mend:
    story.machines[name].hangs_in_shutdown = True
    return None


@fault(needs="rolls")
def shutdown_is_slow(story: Story, name: str) -> Mend:
    """So it may end just as the power is cut, or after the work was withdrawn."""
    story.machines[name].longest_shutdown = 35.0
    return None


@fault(needs="rolls")
def machine_does_not_come_back(story: Story, name: str) -> Mend:
    story.machines[name].fails_to_boot = True
    return partial(setattr, story.machines[name], "fails_to_boot", False)


@fault(needs="rolls")
def drained_node_is_uncordoned(story: Story, name: str) -> Mend:
    """The scheduler puts its pods back before our cordon is back."""
    story.admin.cordon(name, False)
    story.kubernetes.tend(name)
    return None


@fault(needs="rolls")
def pods_return_to_a_node_that_ignores_its_shutdown(story: Story, name: str) -> Mend:
    """A budget keeps them there past the shutdownTimeout."""
    story.machines[name].ignores_shutdown = True
    rolls.begin(story, "Reboot", name)
    story.run(story.between(3.0, 12.0))
    story.admin.forbid_evictions()
    drained_node_is_uncordoned(story, name)
    story.run(story.between(0.0, 30.0))
    return partial(story.admin.delete_all, PodDisruptionBudget)


@fault(needs="rolls")
def hard_off_is_sent_again_and_again(story: Story, name: str) -> Mend:
    story.machines[name].ignores_shutdown = True
    rolls.begin(story, "Reboot", name, shutdown_timeout="5s")
    for device in story.devices_of(name):
        device.fail("laggy", story.between(0.3, 0.9) * story.setup.device_timeout)
    story.run(story.between(10.0, 30.0))

    def mend() -> None:
        for device in story.devices_of(name):
            device.fail("")

    return mend


@fault(needs="watchdog drills")
def watchdog_fails_its_drill(story: Story, name: str) -> Mend:
    """It does not fire until the drill has ended. Later the machine hangs, and its watchdog must give no proof."""
    roll, watchdog = rolls.begin(story, "Drill", name, through=WATCHDOG), story.agents[name].watchdog

    def drills() -> list[NodeFence]:
        fences = story.api.all(NodeFence).values()
        return [each for each in fences if (each.spec.source, each.spec.node_name) == ("Drill", name)]

    watchdog.stuck = lambda: any(each.status.watchdog and not each.finished for each in drills())
    for _ in range(_LONGEST_DRILL):
        if any(each.finished for each in drills()):
            break
        story.run(1.0)
    story.admin.advance(roll, "Complete")
    story.run(20.0)
    story.machines[name].hang()
    story.admin.fence(name)
    return None
