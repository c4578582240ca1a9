"""What can happen to a machine, its kubelet and its Node."""

from functools import partial

from simulation.faults import Mend, fault
from simulation.model.network import API
from simulation.story import Story


@fault(cause=1)
def kernel_hangs(story: Story, name: str) -> Mend:
    story.machines[name].hang()
    return None


@fault(cause=1)
def power_fails(story: Story, name: str) -> Mend:
    story.machines[name].lose_power()
    return story.machines[name].switch_on if story.random.random() < 0.5 else None


@fault(cause=1)
def kubelet_hangs(story: Story, name: str) -> Mend:
    machine = story.machines[name]
    machine.stop_kubelet()
    return lambda: None if machine.well else machine.start_kubelet()


@fault(cause=1)
def kubelet_turns_unready(story: Story, name: str) -> Mend:
    story.machines[name].turn_unready()
    return None


@fault(cause=1)
def node_is_isolated(story: Story, name: str) -> Mend:
    return story.network.isolate(name)


@fault(cause=1)
def node_loses_the_api(story: Story, name: str) -> Mend:
    return story.network.cut((name, API))


@fault()
def many_nodes_fail(story: Story, name: str) -> Mend:
    for machine in story.random.sample(list(story.machines.values()), 2):
        story.random.choice((machine.hang, machine.turn_unready, machine.lose_power))()
    return None


@fault()
def machine_reboots(story: Story, name: str) -> Mend:
    story.machines[name].reset()
    return None


@fault()
def someone_switches_on(story: Story, name: str) -> Mend:
    story.machines[name].switch_on()
    return None


@fault()
def outlet_is_switched(story: Story, name: str) -> Mend:
    machine, outlet = story.machines[name], story.random.choice("ab")
    machine.switch(outlet, False)
    return partial(machine.switch, outlet, True)


@fault()
def node_is_deleted(story: Story, name: str) -> Mend:
    story.admin.delete_node(name)
    return None


@fault()
def node_is_made_again(story: Story, name: str) -> Mend:
    machine = story.machines[name]
    story.admin.delete_node(name)
    story.random.choice((machine.start_kubelet, machine.reset, machine.switch_on))()
    return None


@fault(cause=1)
def node_is_made_again_between_leaders(story: Story, name: str) -> Mend:
    """In the middle of its fence, so that no leader sees the Node missing."""
    story.admin.fence(name)
    story.run(story.between(0.0, 10 * story.network.latency))
    if story.leader:
        story.leader.crash()
    story.clock.after(2.0, story.restart_controllers)
    return node_is_made_again(story, name)


@fault(cause=1)
def node_fails_again_after_its_reboot(story: Story, name: str) -> Mend:
    machine = story.machines[name]
    for _ in range(2):
        machine.turn_unready()
        story.run(story.between(20.0, 40.0))
    return None
