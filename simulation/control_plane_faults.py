"""What can go wrong with our controllers, their watches, and the API server."""

from functools import partial

from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node
from simulation.faults import Mend, fault
from simulation.model import webhooks
from simulation.model.network import API
from simulation.story import Story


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


@fault(cause=1, needs="standby")
def lagging_standby_takes_over(story: Story, name: str) -> Mend:
    """It has only just caught up, and meanwhile another tool's lease has kept a failed node from its fence."""
    standbys = (each for each in story.controllers if each is not story.leader)
    watches, lag = [watch for each in standbys for watch in each.watches.values()], story.between(8.0, 12.0)
    for watch in watches:
        watch.lag = lag
    story.machines[name].turn_unready()
    story.admin.take_lease(name, "upgrader")
    story.run(story.between(10.0, 20.0))
    for watch in watches:
        watch.lag = 0.0
    story.run(lag)
    story.admin.release_lease(name)
    return leader_stops(story, name)


@fault(harmless=True)
def watches_break(story: Story, name: str) -> Mend:
    for watch in list(story.leader.watches.values()) if story.leader else ():
        if story.random.random() < 0.5:
            watch.interrupt(expired=story.random.random() < 0.6)
    return None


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
