"""Shared by `node`, `confirm`, `cancel` and `rejoin`: finding a node's active fence, changing it, and following it."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from fencing.api import durations
from fencing.api.changes import Gone, Listed, Scope, Seen
from fencing.api.fence import FenceSpec, NodeFence, active_fence
from fencing.api.objects import Meta, Node
from fencing.cli import cluster, options, output
from fencing.errors import FencingError
from fencing.kube.errors import ApiError

if TYPE_CHECKING:
    from fencing.kube.client import Client

MAX_REASON = 1024
_ATTEMPTS = 10


class Target(NamedTuple):
    """The node that a request names. A fence outlives its Node, so either may be missing, but not both."""

    name: str
    node: Node | None
    fence: NodeFence | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_yes(parser)
    options.add_output(parser)
    options.add_namespace(parser)
    options.add_cluster(parser)


def reason(text: str) -> str:
    if len(text) > MAX_REASON:
        raise argparse.ArgumentTypeError(f"it may have {MAX_REASON} characters at most")
    return text.encode(errors="replace").decode()


def find_target(client: Client, name: str) -> Target:
    name = cluster.bare_name(name)
    node = cluster.get_node(client, name)
    fences = [fence for fence in client.list(NodeFence) if fence.spec.node_name == name]
    fence = active_fence(fence for fence in fences if node is None or fence.spec.node_uid in ("", node.uid))
    if node is None and fence is None:
        raise cluster.no_such_node(name, (each.name for each in client.list(Node)))
    return Target(name, node, fence)


def create(client: Client, node: Node, **spec: object) -> NodeFence:
    """Creates a NodeFence for the node's present boot, so that a late controller never fences a later boot."""
    prefix = node.name[:57].rstrip(".-") + "-"
    bound = FenceSpec(node.name, node.uid, node.boot_id, **spec)  # type: ignore[arg-type]
    return client.create(NodeFence(Meta(generate_name=prefix), bound))


def change(
    client: Client, fence: NodeFence, spec: dict[str, object], check: Callable[[NodeFence], None] = lambda _: None
) -> NodeFence:
    """Patches the spec by compare-and-swap. It raises if the fence has ended, or if `check` does."""
    for _ in range(_ATTEMPTS):
        if fence.finished or fence.status.ending:
            raise FencingError(f"the fence {fence.name} has ended meanwhile. See: fencing history {fence.name}")
        check(fence)
        try:
            patch = {"metadata": {"resourceVersion": fence.metadata.resource_version}, "spec": spec}
            return client.patch(NodeFence, fence.name, patch)
        except ApiError as error:
            if error.status != 409:
                raise
        latest = client.get(NodeFence, fence.name)
        if latest is None or latest.uid != fence.uid:
            raise FencingError(f"the fence {fence.name} was deleted meanwhile")
        fence = latest
    raise FencingError(f"the fence {fence.name} keeps changing. Try again")


def released(fence: NodeFence) -> bool:
    return fence.status.phase in ("Released", "Recovered")


def conclude(
    client: Client,
    args: argparse.Namespace,
    fence: NodeFence,
    said: str,
    until: Callable[[NodeFence], bool] | None = None,
) -> int:
    """Prints the message `said`, and with `--wait` follows the fence. `-o` prints the NodeFence instead."""
    from fencing.kube.client import path_of

    tell = output.note if args.output else output.say
    tell(said)
    cluster.warn_if_no_controller(client, args.namespace)
    if until and (args.wait or args.timeout is not None):
        fence = _follow(client, fence, until, args.timeout, tell)
    elif until:
        output.note(f"Follow it with: fencing why {fence.spec.node_name}")
    if args.output:
        output.emit(args.output, cluster.as_printed(client.request("GET", path_of(NodeFence, fence.name))))
    return 0


def _follow(
    client: Client,
    fence: NodeFence,
    until: Callable[[NodeFence], bool],
    timeout: float | None,
    tell: Callable[..., None],
) -> NodeFence:
    seen, last_printed = set(fence.status.steps), fence.status.message
    for version in _versions(client, fence, timeout):
        fence, status = version, version.status
        for step in status.steps:
            if step not in seen:
                seen.add(step)
                tell(output.Text(f"{step.time[11:19]}Z  ", "dim"), output.Text(step.name, "bold"), f": {step.message}")
                last_printed = step.message
        if until(fence):
            return fence
        if fence.finished:
            raise FencingError(f"the fence {fence.name} ended as {status.phase}: {status.message}")
        if status.message not in ("", last_printed):
            last_printed = status.message
            tell(output.Text(f"{'':11}{last_printed}", "warn"))
    waits = f" {output.sentence(fence.status.message)}" if fence.status.message else ""
    raise FencingError(
        f"stopped waiting after {durations.spoken(timeout or 0)}; the fence {fence.name} goes on.{waits} "
        f"See: fencing why {fence.spec.node_name}"
    )


def _versions(client: Client, fence: NodeFence, timeout: float | None) -> Iterator[NodeFence]:
    yield fence
    for batch in cluster.changes(client, [Scope(NodeFence, fields=f"metadata.name={fence.name}")], timeout):
        for event in batch:
            if not isinstance(event, Listed | Seen | Gone):
                continue
            objects = event.objects if isinstance(event, Listed) else [event.obj]
            ours = [each for each in objects if isinstance(each, NodeFence) and each.uid == fence.uid]
            yield from ours
            if not ours or isinstance(event, Gone):
                raise FencingError(f"the fence {fence.name} was deleted")
