"""Maintenances and retirements, and what holds them up."""

from functools import partial

from fencing.api.drain import PodDisruptionBudget
from fencing.api.lifecycle import Hook, Hooks
from fencing.api.maintenance import NodeMaintenance
from simulation.faults import Mend, fault
from simulation.story import Story


@fault(needs="planned", cause=1, harmless=True)
def maintenance_begins(story: Story, name: str) -> Mend:
    admin, random = story.admin, story.random
    work = admin.maintain(random.choice((name, name, None)), random.choice(("Idle", "Cordon", "Drain", "Drain")))
    story.clock.after(story.between(0.0, 5.0), admin.advance, work, "Drain")
    return random.choice((partial(admin.advance, work, "Complete"), partial(admin.delete_all, NodeMaintenance, work)))


@fault(needs="planned", cause=1)
def node_retires(story: Story, name: str) -> Mend:
    mend = hooks_are_added(story, name) if story.random.random() < 0.5 else None
    story.admin.edit_lifecycle(name, retire=True)
    return mend


@fault(needs="planned", harmless=True)
def hooks_are_added(story: Story, name: str) -> Mend:
    first, second = (Hook("Migrate", "app"),), (Hook("Quorum", "etcd"),)
    hooks = story.random.choice((Hooks(first), Hooks((), second), Hooks(first, second)))
    story.admin.edit_lifecycle(name, lifecycle_hooks=hooks)

    def remove() -> None:
        story.admin.edit_lifecycle(name, lifecycle_hooks=Hooks((), hooks.pre_terminate))
        story.clock.after(story.between(0.0, 5.0), partial(story.admin.edit_lifecycle, name, lifecycle_hooks=Hooks()))

    return remove


@fault(needs="planned", harmless=True)
def retirement_is_withdrawn(story: Story, name: str) -> Mend:
    story.admin.edit_lifecycle(name, retire=False)
    return None


@fault(needs="planned", harmless=True)
def budget_forbids_evictions(story: Story, name: str) -> Mend:
    story.admin.forbid_evictions()
    return partial(story.admin.delete_all, PodDisruptionBudget)


@fault(needs="planned", cause=1)
def drained_node_stays_down(story: Story, name: str) -> Mend:
    """Often for longer than plannedGrace."""
    work = story.admin.maintain(name)
    story.run(story.between(0.0, 10.0))
    story.machines[name].lose_power()
    story.run(story.between(30.0, 80.0))
    return partial(story.admin.advance, work, "Complete")
