"""Work leaves a reconciler only in its result."""

from fencing.api.changes import Listed
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Meta, Node
from fencing.api.pause import FencingPause
from fencing.controller.core.engine import Engine
from fencing.controller.core.reconcilers import reconcilers
from fencing.controller.core.runtime import events, steps
from fencing.controller.core.runtime.context import Settings
from fencing.controller.core.runtime.result import At, Result

NODE = Node(Meta("n", uid="u", resource_version="1"))


def leading(reconcile):
    """An engine with the real reconcilers' watches, of which only `fence` decides anything."""
    idle = [each._replace(reconcile=lambda ctx, key: Result()) for each in reconcilers()]
    engine = Engine(
        Settings("ours"), [each._replace(reconcile=reconcile) if each.name == "fence" else each for each in idle]
    )
    for scope in engine.cache.scopes:
        engine.handle(Listed(scope, [NODE] * (scope.kind is Node), 1), 10)
    engine.handle(events.Elected("term"), 10)
    for kind in (FencingPause, NodeFence):
        (listing,) = engine.run(10, 10)
        assert listing.step.scope.kind is kind
        engine.handle(events.Done(listing, listed=Listed(listing.step.scope, [], 2)), 10)
    return engine


def test_a_result_becomes_its_first_step_its_effects_and_its_soonest_timer():
    first, second = steps.Read(Node, "n"), steps.Read(Lease, "a/b")
    engine = leading(lambda ctx, key: Result(At(5), Result(first, At(30)), second, steps.HandOver(), None, At(20)))
    assert [job.step for job in engine.run(10, 10)] == [first, steps.HandOver()]
    assert engine.next_timer == 20


def test_a_decision_that_raises_sends_nothing_and_is_tried_again():
    def reconcile(ctx, key):
        return Result(steps.HandOver(), ctx.read_lately(Node, key), At(1 / 0))

    engine = leading(reconcile)
    for now in (10, 12):
        assert [type(job.step) for job in engine.run(now, now)] == [steps.Crashed]
