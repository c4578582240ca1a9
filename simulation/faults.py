"""Everything that a seed can make happen. A fault gets the node that it concerns, and may return what ends it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, get_args

from fencing.api import agent_lease, crash_notice, keys
from fencing.api.drain import PodDisruptionBudget
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import Hook, Hooks
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Lease, Node, RoleBinding, Secret
from simulation.model import admin, pauses, power, webhooks
from simulation.model.network import API, OUTSIDE
from simulation.story import Story

Mend = Callable[[], object] | None
Strike = Callable[[Story, str], Mend]


class Fault(NamedTuple):
    name: str
    strike: Strike
    cause: bool  # it can lead to a fence by itself
    harmless: bool  # no machine may be stopped because of it
    needs: str  # the part of the model without which it does nothing


FAULTS: list[Fault] = []


def fault(*, cause: bool = False, harmless: bool = False, needs: str = "") -> Callable[[Strike], Strike]:
    def register(strike: Strike) -> Strike:
        FAULTS.append(Fault(strike.__name__.replace("_", " "), strike, cause, harmless, needs))
        return strike

    return register


# Machines


@fault(cause=True)
def kernel_hangs(story: Story, name: str) -> Mend:
    story.machines[name].hang()
    return None


@fault(cause=True)
def power_fails(story: Story, name: str) -> Mend:
    story.machines[name].lose_power()
    return story.machines[name].switch_on if story.random.random() < 0.5 else None


@fault(cause=True)
def kubelet_hangs(story: Story, name: str) -> Mend:
    machine = story.machines[name]
    machine.stop_kubelet()
    return lambda: None if machine.well else machine.start_kubelet()


@fault(cause=True)
def kubelet_turns_unready(story: Story, name: str) -> Mend:
    story.machines[name].turn_unready()
    return None


@fault(cause=True)
def node_is_isolated(story: Story, name: str) -> Mend:
    return story.network.isolate(name)


@fault(cause=True)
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


# Devices


def _device_fault(kind: power.Fault, story: Story, name: str) -> Mend:
    devices = story.devices_of(name)
    struck = devices if story.random.random() < 0.5 else story.random.sample(devices, min(len(devices), 1))
    for device in struck:
        device.fail(kind, story.between(0.0, 2.5 * story.setup.device_timeout))

    def mend() -> None:
        for device in struck:
            if device.fault == kind:
                device.fail("")

    return mend


FAULTS += [
    Fault(f"device: {kind}", partial(_device_fault, kind), False, False, "") for kind in get_args(power.Fault) if kind
]


@fault()
def device_has_the_wrong_address(story: Story, name: str) -> Mend:
    devices, other = story.devices_of(name), story.random.choice(list(story.machines.values()))
    for device in devices:
        device.miswire(other)

    def mend() -> None:
        for device in devices:
            device.miswire(device.owner)

    return mend


@fault()
def two_nodes_name_one_device(story: Story, name: str) -> Mend:
    others = [device for device in story.devices.values() if device.owner.name != name]
    if not (others and (own := story.devices_of(name))):
        return None
    device, other = own[0], story.random.choice(others)
    story.readdress(device, other)
    return partial(story.readdress, device, device)


def _address_is_on_the_node(story: Story, name: str, source: str, edit: Callable[[str], object]) -> Mend:
    """The node's first device takes its address from the Node. A little later, `edit` gets the device's name."""
    if not (devices := story.devices_of(name)):
        return None
    device, mended = devices[0], list[bool]()
    story.admin.address_through_node(device.name, name, device.name, source)
    story.clock.after(story.between(0.0, 6.0), lambda: mended or edit(device.name))

    def mend() -> None:
        mended.append(True)
        story.readdress(device, device)

    return mend


@fault()
def label_is_mistyped(story: Story, name: str) -> Mend:
    return _address_is_on_the_node(
        story, name, "label", lambda device: story.admin.address_through_node(device, name, power.EMPTY + device)
    )


@fault(harmless=True)
def kubelet_edits_its_address(story: Story, name: str) -> Mend:
    edit = story.machines[name].annotate_itself
    return _address_is_on_the_node(
        story, name, "annotation", lambda device: edit(f"example.com/{device}", power.KUBELETS_CHOICE)
    )


@fault(harmless=True)
def device_is_edited(story: Story, name: str) -> Mend:
    for device in story.devices_of(name)[:1]:
        story.admin.edit_device(device.name)
    return None


# Controllers


@fault(harmless=True)
def leader_crashes(story: Story, name: str) -> Mend:
    if story.leader:
        story.leader.crash()
        story.clock.after(story.between(0.0, 5.0), story.restart_controllers)
    return None


@fault(harmless=True)
def leader_stops(story: Story, name: str) -> Mend:
    if story.leader:
        story.leader.stop()
        story.restart_controllers()
    return None


@fault(harmless=True)
def leader_pauses(story: Story, name: str) -> Mend:
    if story.leader:
        story.leader.pause(story.between(0.5, story.random.choice((6.0, 30.0))))
    return None


@fault(harmless=True)
def watch_stalls(story: Story, name: str) -> Mend:
    if story.leader:
        watches = list(story.leader.watches.values())
        kind = story.random.choice((Lease, Node, NodeFence, None))
        watch = next((each for each in watches if each.scope.kind is kind), watches[-1])
        seconds = story.between(1.0, 45.0)
        story.trace.note(story.leader.name, f"its watch of {watch.scope.kind.KIND.plural} stalls for {seconds:.1f} s")
        watch.stalled_until = story.now + seconds
    return None


@fault(harmless=True)
def watches_lag(story: Story, name: str) -> Mend:
    watches = [watch for controller in story.controllers for watch in controller.watches.values()]
    for watch in watches:
        watch.lag = story.random.choice((0.0, story.between(0.0, 8.0)))

    def mend() -> None:
        for watch in watches:
            watch.lag = 0.0

    return mend


@fault(harmless=True)
def watches_break(story: Story, name: str) -> Mend:
    for watch in list(story.leader.watches.values()) if story.leader else ():
        if story.random.random() < 0.5:
            watch.interrupt(expired=story.random.random() < 0.6)
    return None


# The API server


@fault(harmless=True)
def api_is_down(story: Story, name: str) -> Mend:
    watches_break(story, name)
    return story.network.isolate(API)


@fault(harmless=True)
def api_is_slow(story: Story, name: str) -> Mend:
    story.network.slowness = story.between(0.05, 0.5)
    return partial(story.network.calm, "slowness")


@fault(harmless=True)
def requests_go_astray(story: Story, name: str) -> Mend:
    story.network.mishaps = story.between(0.1, 0.6)
    return partial(story.network.calm, "mishaps")


@fault()
def one_api_server_hangs(story: Story, name: str) -> Mend:
    story.servers.fail(name)
    return None


@fault(harmless=True)
def one_api_server_lags(story: Story, name: str) -> Mend:
    watches = story.servers.watches_on(name)

    def delay(seconds: float) -> None:
        for watch in watches:
            watch.lag = seconds

    delay(story.between(0.0, 12.0))
    return lambda: delay(0.0)


@fault(harmless=True)
def etcd_is_restored(story: Story, name: str) -> Mend:
    return partial(story.servers.restore, story.servers.back_up())


@fault()
def leader_loses_the_api(story: Story, name: str) -> Mend:
    return story.network.cut((story.leader.place, API)) if story.leader else None


@fault(harmless=True)
def webhook_is_down(story: Story, name: str) -> Mend:
    return story.admin.add_webhook(story.random.choice((webhooks.down, webhooks.down, webhooks.down_for_status)))


@fault(harmless=True)
def webhook_hangs(story: Story, name: str) -> Mend:
    """When its time is up, its failurePolicy refuses the write or lets it pass."""
    return story.admin.add_webhook(story.random.choice((webhooks.down, webhooks.lets_all_pass)), story.between(1, 30))


@fault(harmless=True)
def webhook_rewrites(story: Story, name: str) -> Mend:
    return story.admin.add_webhook(story.random.choice(webhooks.REWRITING))


@fault(harmless=True)
def finalizer_holds_pods(story: Story, name: str) -> Mend:
    story.admin.hold_pods(name)
    return story.admin.let_pods_go


# Agents


@fault(needs="agents", cause=True)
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


@fault(needs="agents", cause=True)
def kernel_hangs_while_kubernetes_stalls(story: Story, name: str) -> Mend:
    """So no pod is evicted before the watchdog's reset, and the new kubelet may start them all."""
    story.kubernetes.stalled_until = story.now + story.between(20.0, 60.0)
    story.machines[name].hang()
    story.admin.fence(name)
    return None


@fault(needs="agents", cause=True)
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


# Planned work


@fault(needs="planned", cause=True, harmless=True)
def maintenance_begins(story: Story, name: str) -> Mend:
    admin, random = story.admin, story.random
    work = admin.maintain(random.choice((name, name, None)), random.choice(("Idle", "Cordon", "Drain", "Drain")))
    story.clock.after(story.between(0.0, 5.0), admin.advance, work, "Drain")
    return random.choice((partial(admin.advance, work, "Complete"), partial(admin.delete_all, NodeMaintenance, work)))


@fault(needs="planned", cause=True)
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


# Pauses


@fault(harmless=True)
def fencing_is_paused(story: Story, name: str) -> Mend:
    """For every node or one zone. It runs out, or an admin ends it, or it outlasts the faults."""
    random, zone = story.random, {keys.ZONE: story.machines[name].labels[keys.ZONE]}
    pause = pauses.begin(story, random.choice((story.between(1.0, 40.0), 3600.0)), random.choice((None, zone)))
    return random.choice((None, partial(pauses.end, story, pause)))


@fault(cause=True)
def node_fails_in_a_pause(story: Story, name: str) -> Mend:
    mend = fencing_is_paused(story, name)
    failure = story.random.choice((kernel_hangs, power_fails, kubelet_turns_unready, health_checker_asks))
    failure(story, name)
    return mend


@fault(needs="agents", harmless=True)
def agents_are_paused(story: Story, name: str) -> Mend:
    return fencing_is_paused(story, name)


# Admins and other tools


@fault(cause=True)
def health_checker_asks(story: Story, name: str) -> Mend:
    story.admin.fence(name, source="NodeHealthCheck")
    return None


@fault(cause=True)
def admin_asks_by_resource(story: Story, name: str) -> Mend:
    story.admin.fence(name, force=story.random.random() < 0.2, action=story.random.choice((None, None, "PowerOff")))
    return None


@fault(cause=True)
def admin_asks_by_condition(story: Story, name: str) -> Mend:
    story.admin.set_condition(name, keys.REQUIRED)
    return None


@fault(cause=True)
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


@fault(cause=True)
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


# Crash dumps


@fault(cause=True, needs="crash")
def kernel_panics(story: Story, name: str) -> Mend:
    story.crash_kernels.panic(story.machines[name])
    return None


@fault(cause=True, needs="crash")
def old_notice_is_replayed(story: Story, name: str) -> Mend:
    """The machine restarts, and its next boot is then cut off while the last one's notice goes round."""
    notice = story.crash_kernels.notice_of(name)
    story.machines[name].reset()
    story.run(15.0)
    for second in range(30):
        story.clock.after(second, story.crash_kernels.send, name, notice)
    return story.network.isolate(name)


@fault(cause=True, needs="crash")
def witness_reports_a_forged_notice(story: Story, name: str) -> Mend:
    witness = story.random.choice([each for each in story.machines if each != name])
    for tick in range(60):
        story.clock.after(tick / 2, story.crash_kernels.plant, witness, name, crash_notice.make("a guess"))
    return story.network.isolate(name)
