"""What admins and other tools do, wisely or not: requests, marks and pauses."""

from collections.abc import Callable
from functools import partial

from fencing.api import keys
from simulation.faults import Mend, fault
from simulation.machine_faults import kernel_hangs, kubelet_turns_unready, power_fails
from simulation.model import admin, pauses
from simulation.story import Story


@fault(cause=1)
def health_checker_asks(story: Story, name: str) -> Mend:
    story.admin.fence(name, source="NodeHealthCheck")
    return None


@fault(cause=1)
def admin_asks_by_resource(story: Story, name: str) -> Mend:
    story.admin.fence(name, force=story.random.random() < 0.2, action=story.random.choice((None, None, "PowerOff")))
    return None


@fault(cause=1)
def admin_asks_by_condition(story: Story, name: str) -> Mend:
    story.admin.set_condition(name, keys.REQUIRED)
    return None


@fault(cause=1)
def admin_asks_by_taint(story: Story, name: str) -> Mend:
    story.admin.taint(name, admin.REQUEST_TAINT)
    return None


@fault()
def admin_asks_for_every_node(story: Story, name: str) -> Mend:
    for each in story.machines:
        story.admin.fence(each)
    return None


@fault(harmless=True)
def admin_withdraws(story: Story, name: str) -> Mend:
    ways: tuple[Callable[[], None], ...] = (
        partial(story.admin.amend, name, cancel=True),
        partial(story.admin.delete_fence, name),
        partial(story.admin.untaint, name, admin.REQUEST_TAINT),
        partial(story.admin.set_condition, name, keys.REQUIRED, "False"),
    )
    story.random.choice(ways)()
    return None


@fault(cause=1)
def admin_confirms(story: Story, name: str) -> Mend:
    if story.random.random() < 0.7:
        story.machines[name].lose_power()
    story.admin.confirm(name)
    return None


@fault(harmless=True)
def admin_lets_it_rejoin(story: Story, name: str) -> Mend:
    story.admin.amend(name, rejoin=True)
    return None


@fault(harmless=True)
def someone_writes_fencing_complete(story: Story, name: str) -> Mend:
    story.admin.set_condition(name, keys.COMPLETE)
    return None


@fault(harmless=True)
def admin_cordons(story: Story, name: str) -> Mend:
    story.admin.cordon(name)
    return partial(story.admin.cordon, name, False)


@fault(harmless=True)
def admin_excludes(story: Story, name: str) -> Mend:
    story.admin.exclude(name)
    return partial(story.admin.exclude, name, False)


@fault(harmless=True)
def admin_taints(story: Story, name: str) -> Mend:
    taint = story.random.choice((admin.FOREIGN_TAINT, admin.OUT_OF_SERVICE_BY_HAND))
    story.admin.taint(name, taint)
    return partial(story.admin.untaint, name, taint)


@fault(harmless=True)
def another_tool_takes_the_lease(story: Story, name: str) -> Mend:
    story.admin.take_lease(name, *story.random.choice((("kubeadm-admin", 1), ("upgrader", 20))))
    return partial(story.admin.release_lease, name)


@fault(harmless=True)
def fencing_is_paused(story: Story, name: str) -> Mend:
    """For every node or one zone. It runs out, or an admin ends it, or it outlasts the faults."""
    random, zone = story.random, {keys.ZONE: story.machines[name].labels[keys.ZONE]}
    pause = pauses.begin(story, random.choice((story.between(1.0, 40.0), 3600.0)), random.choice((None, zone)))
    return random.choice((None, partial(pauses.end, story, pause)))


@fault(cause=1)
def node_fails_in_a_pause(story: Story, name: str) -> Mend:
    mend = fencing_is_paused(story, name)
    failure = story.random.choice((kernel_hangs, power_fails, kubelet_turns_unready, health_checker_asks))
    failure(story, name)
    return mend


@fault(needs="agents", harmless=True)
def agents_are_paused(story: Story, name: str) -> Mend:
    return fencing_is_paused(story, name)
