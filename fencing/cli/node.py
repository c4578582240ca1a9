"""Fence a node, or several: cut its power, prove that it is off, and release its pods to run elsewhere.

Whatever runs on the machine is lost, as if its plug were pulled. A request skips the policy's waiting times, but not
its limits, the maintenance lease or control-plane quorum, unless it has --force. Nothing skips the proof.
"""

import argparse

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing.api.policy import FencingPolicy, policy_for
from fencing.cli import fences, options, several
from fencing.cli.fences import Target
from fencing.cli.several import Batch, Request, Stored
from fencing.errors import FencingError

EXAMPLES = """\
  fencing node worker-3 --wait                  # and show each step, until its pods are released
  fencing node worker-3 --action PowerOff --reason "smoke in rack 7"
  fencing node -l example.com/rack=7            # every node with that label, after one question
  fencing node worker-3 --force                 # although a storm, a lease or quorum holds it back"""
_ACTIONS = {"reboot": "Reboot", "poweroff": "PowerOff"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_nodes(parser, "the nodes to fence")
    parser.add_argument(
        "--action",
        type=lambda text: _ACTIONS.get(text.lower(), text),
        choices=tuple(_ACTIONS.values()),
        help="switch it on again after the release, or leave it off (default: the policy's)",
    )
    parser.add_argument("--force", action="store_true", help="skip the limits, the maintenance lease and quorum")
    parser.add_argument("--reason", type=fences.reason, default="", metavar="TEXT", help="why, for the record")
    options.add_wait(parser, "the node's pods are released")
    fences.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    batch = Batch(args)
    targets = batch.targets()
    # They only word the question, so a request that asks none does not wait for them.
    policies = batch.client.list(FencingPolicy) if several.will_ask(args) and not args.action else []
    actions: dict[str, str] = {}

    def plan(target: Target) -> Request:
        name, node, fence = target
        if node is None:
            raise FencingError(f"the Node {name} is gone, and its last fence has not ended. See: fencing why {name}")

        def create() -> Stored:
            made = fences.create(batch.client, node, action=args.action, force=args.force, reason=args.reason)
            return made, f"nodefence/{made.name} created"

        if fence is None or (fence.automatic and fence.status.phase == "Pending"):
            actions[name] = args.action or policy_for(node, policies).spec.action
            return Request(name, create, facts=_facts(node))
        _check_active_fence(fence, args.action)
        if not args.force or fence.spec.force or fence.acted:
            said = f"{name} already has the fence {fence.name}, which is {fence.status.phase}. {fence.status.message}"
            return Request.done_already(fence, said)

        def force() -> Stored:
            return fences.change(batch.client, fence, {"force": True}), f"nodefence/{fence.name} forced"

        actions[name] = _action(fence)
        return Request(name, force, facts=_facts(node))

    requests = batch.plan(targets, plan)
    batch.ask(requests, lambda which: _question(which, actions, args.force))
    return batch.carry_out(requests, fences.released)


def _action(fence: NodeFence) -> str:
    return fence.spec.action or fence.status.action


def _check_active_fence(fence: NodeFence, action: str | None) -> None:
    """A node has one active fence, so the command follows that one. It refuses if that one does something else."""
    name = fence.spec.node_name
    if fence.status.ending or ((fence.spec.cancel or fence.deleting) and not fence.acted):
        raise FencingError(f"the last fence of {name}, {fence.name}, is just ending. Try again in a moment")
    if action not in (None, _action(fence)):
        way = f"See: fencing why {name}" if fence.acted else f"Withdraw it first: fencing cancel {name}"
        raise FencingError(f"{name} already has the fence {fence.name}, whose action is {_action(fence)}. {way}")


def _facts(node: Node) -> str:
    facts = [f"{node.name} is Ready, so it may be serving."] if node.holds(keys.READY) else []
    return " ".join([*facts, "It is a control-plane node."] if node.control_plane else facts)


def _question(which: str, actions: dict[str, str], force: bool) -> str:
    forced = "--force skips the storm limits, the maintenance lease and control-plane quorum. " if force else ""
    their, them = ("its", "it") if len(actions) == 1 else ("their", "them")
    left_off = [name for name, action in actions.items() if action == "PowerOff"]
    if len(left_off) == len(actions):
        then = f"leave {them} off"
    else:
        then = f"leave {', '.join(left_off)} off, and start the rest again" if left_off else f"start {them} again"
    return f"{forced}Cut the power of {which}, release {their} pods, and {then}?"
