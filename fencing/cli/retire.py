"""Retire a node for good: wait for its hooks, drain it, switch its machine off, and delete the Node.

The drain evicts, so every PodDisruptionBudget holds. A machine with no FenceDevice is left running. If the machine no
longer exists, its device cannot give proof: use `fencing confirm` instead.
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from fencing.api.device import FenceDevice
from fencing.api.lifecycle import Hooks, NodeLifecycle, hook_names
from fencing.api.objects import Node
from fencing.cli import cluster, fences, options, output
from fencing.cli.planned import preview, quorum
from fencing.cli.planned.progress import Progress
from fencing.errors import FencingError

if TYPE_CHECKING:
    from fencing.kube.client import Client

EXAMPLES = """\
  fencing retire worker-3 --dry-run             # which pods would go, and which budgets and hooks would block?
  fencing retire worker-3 --wait
  fencing retire worker-3 --cancel"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node(parser)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--dry-run", action="store_true", help="show what would happen, and change nothing")
    either.add_argument(
        "--cancel", action="store_true", help="withdraw it. This does not undo what its hooks have done"
    )
    options.add_wait(parser, "the Node is gone")
    fences.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    client = cluster.connect(args)
    node = cluster.find_node(client, args.name)
    lifecycle = client.get(NodeLifecycle, node.name)
    lifecycle = lifecycle if lifecycle and lifecycle.belongs_to(node) else None
    if not args.cancel:
        quorum.warn(client, [node], "A machine with a FenceDevice is switched off only once more of them are.")
    if args.dry_run:
        return preview.show(
            client, args, node, then=_next_steps(client, node, lifecycle.spec.lifecycle_hooks if lifecycle else Hooks())
        )
    if lifecycle is None:
        cluster.warn_if_no_controller(client, args.namespace)
        raise FencingError(f"the controller has not made the NodeLifecycle of {node.name} yet. Try again once it has")
    if args.cancel and node.deleting:
        raise FencingError(f"the Node {node.name} is being deleted, and Kubernetes cannot take that back")
    outcome = "is not retiring" if args.cancel else "is retiring already"
    if bool(lifecycle.spec.retire) == args.cancel:
        if not args.cancel:
            steps = " ".join(_next_steps(client, node, lifecycle.spec.lifecycle_hooks))
            output.ask(f"{node.name} would be drained and go away for good. {steps}", yes=args.yes, word=node.name)
        client.patch(
            NodeLifecycle, lifecycle.name, {"metadata": {"uid": lifecycle.uid}, "spec": {"retire": not args.cancel}}
        )
        outcome = "is no longer retiring" if args.cancel else "is retiring"
    progress = Progress(client, args, node.name)
    if progress.report_change(f"nodelifecycle/{lifecycle.name} {outcome}") and (
        gone := _follow(progress, lifecycle, args.cancel)
    ):
        return _retired(client, args, progress, node, gone)
    return progress.print(lifecycle)


def _next_steps(client: Client, node: Node, hooks: Hooks) -> list[str]:
    devices = [device.name for device in client.list(FenceDevice) if device.serves(node)]
    power = (
        f"is switched off through {output.listing(devices)}" if devices else "has no FenceDevice, and is left running"
    )
    return [
        *([f"The drain waits for the hooks {hook_names(hooks.pre_drain)}."] if hooks.pre_drain else []),
        *(
            [f"After it, the rest waits for the hooks {hook_names(hooks.pre_terminate)}."]
            if hooks.pre_terminate
            else []
        ),
        f"Its machine {power}. The Node is deleted last.",
    ]


def _follow(progress: Progress, lifecycle: NodeLifecycle, cancel: bool) -> NodeLifecycle | None:
    """Waits until the NodeLifecycle is deleted, and returns its last version. With `cancel`, None is the success."""
    for version in progress.versions(lifecycle):
        lifecycle = version
        if cancel and not lifecycle.status.retiring_since:
            return None
        if not (cancel or lifecycle.spec.retire):
            raise FencingError(f"the retirement of {lifecycle.name} was withdrawn")
        if lifecycle.status.retiring_since and not cancel:
            progress.say(lifecycle.status.reason, lifecycle.status.message)
    return lifecycle


def _retired(client: Client, args: argparse.Namespace, progress: Progress, node: Node, lifecycle: NodeLifecycle) -> int:
    still = client.get(Node, node.name)
    if args.cancel or (still and still.uid == node.uid):
        raise FencingError(f"the NodeLifecycle of {node.name} was deleted meanwhile. See: fencing why {node.name}")
    progress.say("Retired", f"Node {node.name} is gone.")
    if args.output:
        from fencing.kube.client import to_json

        output.emit(args.output, to_json(lifecycle))
    return 0
