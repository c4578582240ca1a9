"""Fence a node: cut its power, prove that it is off, and release its pods to run elsewhere.

Whatever runs on the machine is lost, as if its plug were pulled. A request skips the policy's waiting times, but not
its limits, the maintenance lease or control-plane quorum, unless it has --force. Nothing skips the proof.
"""

import argparse

from fencing.api import keys
from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing.api.policy import FencingPolicy, policy_for
from fencing.cli import cluster, fences, options, output
from fencing.errors import FencingError

EXAMPLES = """\
  fencing node worker-3 --wait                  # and show each step, until its pods are released
  fencing node worker-3 --action PowerOff --reason "smoke in rack 7"
  fencing node worker-3 --force                 # although a storm, a lease or quorum holds it back"""
_ACTIONS = {"reboot": "Reboot", "poweroff": "PowerOff"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node(parser, "the node to fence")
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
    client = cluster.connect(args)
    name, node, fence = fences.find_target(client, args.name)
    if node is None:
        raise FencingError(f"the Node {name} is gone, and its last fence has not ended. See: fencing why {name}")
    if fence is None or (fence.automatic and fence.status.phase == "Pending"):
        action = args.action or policy_for(node, client.list(FencingPolicy)).spec.action
        output.ask(_question(node, action, args.force), yes=args.yes)
        fence = fences.create(client, node, action=args.action, force=args.force, reason=args.reason)
        return fences.conclude(client, args, fence, f"nodefence/{fence.name} created", fences.released)

    _check_active_fence(fence, args.action)
    said = f"{name} already has the fence {fence.name}, which is {fence.status.phase}. {fence.status.message}"
    if args.force and not (fence.spec.force or fence.acted):
        output.ask(_question(node, _action(fence), force=True), yes=args.yes)
        fence = fences.change(client, fence, {"force": True})
        said = f"nodefence/{fence.name} forced"
    return fences.conclude(client, args, fence, said, fences.released)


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


def _question(node: Node, action: str, force: bool) -> str:
    facts = [f"{node.name} is Ready, so it may be serving."] if node.holds(keys.READY) else []
    if node.control_plane:
        facts.append("It is a control-plane node.")
    if force:
        facts.append("--force skips the storm limits, the maintenance lease and control-plane quorum.")
    then = "and leave it off" if action == "PowerOff" else "and start it again"
    return " ".join([*facts, f"Cut the power of {node.name}, release its pods, {then}?"])
