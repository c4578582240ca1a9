"""What can go wrong with the agents, and with the network between them."""

from functools import partial

from fencing.api import agent_lease
from fencing.api.objects import Lease, RoleBinding, Secret
from simulation.faults import Mend, fault
from simulation.machine_faults import kubelet_hangs
from simulation.model.network import API, OUTSIDE
from simulation.story import Story


@fault(needs="agents", cause=1)
def network_splits(story: Story, name: str) -> Mend:
    """Into two sides, or along random links, each of which may be cut one way only."""
    places, random = [*story.machines, API, OUTSIDE], story.random
    side = {name, *random.sample(list(story.machines), random.randint(0, 2))}
    shapes = (
        [(one, other) for one in places for other in places if (one in side) != (other in side)],
        [(one, other) for one in places for other in places if one in side and other not in side],
        [(one, other) for one in places for other in places if one not in side and other in side],
        [(name, API), *((one, other) for one in places for other in story.machines if random.random() < 0.3)],
    )
    links = [link for link in random.choice(shapes) if link[0] != link[1]]
    story.trace.note("network", "cuts " + " ".join(f"{one}>{other}" for one, other in links))
    return story.network.cut(*links)


@fault(needs="agents", cause=1)
def kernel_hangs_while_kubernetes_stalls(story: Story, name: str) -> Mend:
    """So no pod is evicted before the watchdog's reset, and the new kubelet may start them all."""
    story.kubernetes.stalled_until = story.now + story.between(20.0, 60.0)
    story.machines[name].haste = 0.8
    story.machines[name].hang()
    story.admin.fence(name)
    return None


@fault(needs="agents", cause=4)
def machine_hangs_for_good(story: Story, name: str) -> Mend:
    """No new boot comes first, so the proof is the watchdog's deadline."""
    machine = story.machines[name]
    machine.fails_to_boot = True
    machine.hang()
    story.run(story.between(0.0, 40.0))
    return partial(setattr, machine, "fails_to_boot", False)


@fault(needs="agents", cause=1)
def node_fades_away(story: Story, name: str) -> Mend:
    """It is cut off until its Lease is suspended. Then its witnesses or the API server hear it again, for a while."""
    network, host, random = story.network, story.agents[name], story.random
    ends = {place: network.cut((name, place), (place, name)) for place in (*story.machines, API, OUTSIDE)}

    def cut_again(place: str) -> None:
        if place in ends:
            ends[place] = network.cut((name, place), (place, name))

    def let_through(places: list[str], seconds: float) -> None:
        for place in places if ends else ():
            ends[place]()
            ends[place] = lambda: None
            story.clock.after(seconds, cut_again, place)

    def mend() -> None:
        host.writes_are_lost = False
        while ends:
            ends.popitem()[1]()

    host.writes_are_lost = random.random() < 0.5
    places = random.choice(([API], [API], list(story.machines)))
    story.clock.after(story.between(1.5, 4.0), let_through, places, story.between(0.3, 5.0))
    return mend


@fault(needs="agents")
def datagrams_go_astray(story: Story, name: str) -> Mend:
    story.network.loss = story.between(0.05, 0.6)
    return partial(setattr, story.network, "loss", 0.0)


@fault(needs="agents")
def agent_crashes(story: Story, name: str) -> Mend:
    host = story.agents[story.random.choice((name, *story.agents))]
    host.crash()
    if story.random.random() < 0.6:
        story.clock.after(story.between(0.0, 4.0), host.start)
    return host.start


@fault(needs="agents")
def agent_loses_its_disk(story: Story, name: str) -> Mend:
    """With a reboot: the agent's promises for the running boot are on that disk too."""
    host = story.agents[story.random.choice(list(story.agents))]
    host.machine.reset()
    host.disk = None
    return None


@fault(needs="agents")
def agents_are_upgraded(story: Story, name: str) -> Mend:
    for host in story.random.choice(([story.agents[name]], list(story.agents.values()))):
        story.clock.after(
            story.between(0.0, 1.0), host.terminate, partial(story.clock.after, story.between(0.1, 3.0), host.start)
        )
    return None


@fault(needs="agents")
def agents_are_uninstalled(story: Story, name: str) -> Mend:
    """In any order, and perhaps only in part."""
    story.clock.after(story.between(0.0, 3.0), story.admin.delete_all, RoleBinding)
    for host in story.agents.values():
        host.installed = False
        story.clock.after(story.between(0.0, 3.0), host.terminate, host.start)
    return partial(story.clock.after, 3.0, story.install_agents)


@fault(needs="agents")
def agent_lease_is_deleted(story: Story, name: str) -> Mend:
    story.admin.delete_all(Lease, agent_lease.lease_name(name))
    return None


@fault(needs="agents")
def controller_keys_are_deleted(story: Story, name: str) -> Mend:
    story.admin.delete_all(Secret)
    return None


@fault(needs="agents")
def groups_or_times_change(story: Story, name: str) -> Mend:
    choices: dict[str, tuple[object, ...]] = {
        "witnesses": (0, 2, 2, 5),
        "isolation_timeout": ("4s", "20s"),
        "watchdog_timeout": ("2s", "9s"),
    }
    field, value = story.random.choice([(field, value) for field, values in choices.items() for value in values])
    story.admin.edit_self_fence(**{field: value})
    return None


@fault(needs="agents", cause=2)
def node_is_heard_just_before_its_fence(story: Story, name: str) -> Mend:
    """Its Lease is suspended, and then it gets leave to feed without the controller's knowing."""
    network, host, random = story.network, story.agents[name], story.random
    witness = random.choice([each for each in story.machines if each != name])
    ends = {place: network.cut((name, place), (place, name)) for place in (*story.machines, API, OUTSIDE)}
    story.run(story.between(2.0, 4.0))
    host.writes_are_lost, hear_witness = random.random() < 0.6, network.cut((witness, OUTSIDE))
    ends.pop(random.choice((API, witness)))()
    story.run(story.between(3.0, 8.0))
    ends["*"] = network.isolate(name)
    story.admin.fence(name)
    story.run(story.between(0.5, 2.0))
    hear_witness()
    story.run(story.between(0.0, 40.0))

    def mend() -> None:
        host.writes_are_lost = False
        for end in ends.values():
            end()

    return mend


@fault(needs="agents", cause=1)
def every_kubelet_hangs(story: Story, name: str) -> Mend:
    """The agents all answer, and it is a storm all the same."""
    mends = [kubelet_hangs(story, each) for each in story.machines]

    def mend() -> None:
        for end in filter(None, mends):
            end()

    return mend


@fault(needs="agents", cause=1)
def storm_begins_in_an_outage(story: Story, name: str) -> Mend:
    """Some of the machines that die have no agent, so only their kubelets can tell of them."""
    others = story.random.sample([each for each in story.machines if each != name], len(story.machines) // 2)
    for each in others:
        story.agents[each].installed = False
        story.agents[each].terminate()
    story.run(story.between(2.0, 15.0))
    mend = story.network.isolate(API)
    for each in (name, *others):
        story.machines[each].fails_to_boot = True
        story.machines[each].hang()
    story.run(story.between(10.0, 50.0))
    mend()
    story.run(story.between(0.0, 15.0))
    for each in (name, *others):
        story.machines[each].fails_to_boot = False
    return story.install_agents
