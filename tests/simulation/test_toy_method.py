"""A new way of fencing needs no change to the core. This one asks a robot to pull the plug."""

from dataclasses import dataclass

from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.waits import WaitReason
from fencing.controller.core.methods.method import Attempt, Method, Way
from fencing.controller.core.policy import limits
from fencing.controller.core.reconcilers import METHODS
from fencing.controller.core.runtime.result import Result
from fencing.controller.core.runtime.steps import PatchNode
from simulation.model.api import with_meta
from simulation.story import Story

PLUG = "example.com/plug"  # we write "pull" or "insert", and the robot answers "out" or "in"


@dataclass
class Asked:
    times: int = 0


class Robot(Method):
    name = "Robot"
    proof_kinds = ("Unplugged",)

    def available(self, ctx, node):
        return [Way("the robot")]

    def attempt(self, fence, node):
        plug = node.metadata.annotations.get(PLUG, "in")
        if plug == "out":
            return Attempt(proof=fence.proof("Unplugged", "The robot holds the plug."))
        if blocked := limits.may_cut(fence.ctx, node, fence.resource):
            return Attempt(blocked.result, waiting=blocked.why)
        if not self.has_acted(fence.resource):
            return Attempt(fence.act(self, "Unplugging", "The robot is sent."))
        if plug == "in":
            fence.progress.part(Asked).times += 1
            return Attempt(Result(PatchNode(node, annotations={PLUG: "pull"})))
        return Attempt(waiting=WaitReason("AwaitingRobot", f"It was asked {fence.progress.part(Asked).times} time."))

    def undo(self, fence, *, patient):
        out = fence.node and fence.node.metadata.annotations.get(PLUG) == "out"
        return Result(PatchNode(fence.node, annotations={PLUG: "insert"})) if out else None


class CableRobot(Robot):
    strength = "Isolated"


def story_with(method):
    story = Story(wiring="none", methods=(*METHODS, method))

    def answer(name, order):
        machine = story.machines[name]
        machine.lose_power() if order == "pull" else machine.switch_on()
        done = {PLUG: "out" if order == "pull" else "in"}
        story.api.edit_node(name, "robot", lambda node: with_meta(node, annotations=node.metadata.annotations | done))

    def watch(old, new, by):
        order = new.metadata.annotations.get(PLUG)
        if order in ("pull", "insert") and order != old.metadata.annotations.get(PLUG):
            story.clock.after(3, answer, new.name, order)

    story.api.listeners[type(story.node("n1"))].append(watch)
    return story


def test_it_fences_a_node_and_is_undone():
    story = story_with(Robot())
    assert story.api.get(NodeLifecycle, "n2").condition("Fenceable").reason == "Robot"
    story.machines["n2"].hang()
    story.until("Recovered")
    assert story.trace.shows(
        "through the robot", "Unplugging", "It was asked", "is off", "The robot holds", "Pod db-n2: gone", "starts n2"
    )
    assert not story.trace.shows("asked 0 time")
    (fence,) = story.api.all(NodeFence).values()
    assert (fence.status.acted_by, fence.status.proof.kind) == (("Robot",), "Unplugged")


def test_once_it_has_acted_the_fence_cannot_be_withdrawn():
    story = story_with(Robot())
    story.admin.fence("n2")
    story.until("Unplugging")
    story.admin.amend("n2", cancel=True)
    story.until("Recovered")
    assert story.trace.shows("Pod db-n2: gone")


def test_proof_of_isolation_does_not_release_the_node():
    story = story_with(CableRobot())
    story.admin.fence("n2")
    story.run(120)
    assert story.node("n2").metadata.annotations[PLUG] == "out"
    assert not story.trace.shows("Fenced/")
