"""Shared by `node`, `confirm`, `cancel` and `rejoin`: finding a node's active fence, changing it, and following it."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fencing.api import durations
from fencing.api.changes import Gone, Listed, Scope, Seen
from fencing.api.fence import FenceSpec, NodeFence, active_fence
from fencing.api.objects import Meta, Node
from fencing.cli import authors, cluster, options, output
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
    target = target_among(name, cluster.get_node(client, name), client.list(NodeFence))
    if target is None:
        raise cluster.no_such_node(name, (each.name for each in client.list(Node)))
    return target


def target_among(name: str, node: Node | None, fences: Iterable[NodeFence]) -> Target | None:
    named = (fence for fence in fences if fence.spec.node_name == name)
    fence = active_fence(fence for fence in named if node is None or fence.spec.node_uid in ("", node.uid))
    return Target(name, node, fence) if node or fence else None


def create(client: Client, node: Node, **spec: object) -> NodeFence:
    """Creates a NodeFence for the node's present boot, so that a late controller never fences a later boot."""
    prefix = node.name[:57].rstrip(".-") + "-"
    bound = FenceSpec(node.name, node.uid, node.boot_id, **spec)  # type: ignore[arg-type]
    asked = {"nodeName": True, "force": bound.force, "confirmedOff": bound.confirmed_off}
    signed = authors.signature(client, (field for field, is_set in asked.items() if is_set))
    return client.create(NodeFence(Meta(generate_name=prefix, annotations=signed), bound))


def change(
    client: Client, fence: NodeFence, spec: dict[str, object], check: Callable[[NodeFence], None] = lambda _: None
) -> NodeFence:
    """Patches the spec by compare-and-swap. It raises if the fence has ended, or if `check` does."""
    signed = authors.signature(client, spec)
    for _ in range(_ATTEMPTS):
        if fence.finished or fence.status.ending:
            raise FencingError(f"the fence {fence.name} has ended meanwhile. See: fencing history {fence.name}")
        check(fence)
        try:
            metadata = {"resourceVersion": fence.metadata.resource_version, "annotations": signed}
            return client.patch(NodeFence, fence.name, {"metadata": metadata, "spec": spec})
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
    tell = output.note if args.output else output.say
    tell(said)
    cluster.warn_if_no_controller(client, args.namespace)
    if until and (args.wait or args.timeout is not None):
        fence = _follow(client, fence, until, args.timeout, tell)
    elif until:
        output.note(f"Follow it with: fencing why {fence.spec.node_name}")
    if args.output:
        output.emit(args.output, as_printed(client, fence))
    return 0


def as_printed(client: Client, fence: NodeFence) -> object:
    from fencing.kube.client import path_of

    return cluster.as_printed(client.request("GET", path_of(NodeFence, fence.name)))


def _follow(
    client: Client,
    fence: NodeFence,
    until: Callable[[NodeFence], bool],
    timeout: float | None,
    tell: Callable[..., None],
) -> NodeFence:
    follower = Follower(fence)
    for _, version in versions(client, [fence], timeout):
        if follower.has_arrived(version, until, tell):
            return follower.fence
    raise follower.given_up(timeout)


class Follower:
    """Prints each new step of one fence, and what it waits for."""

    def __init__(self, fence: NodeFence, prefix: str = "") -> None:
        self.fence, self._prefix = fence, prefix
        self._seen, self._last_printed = set(fence.status.steps), fence.status.message

    def has_arrived(
        self, version: NodeFence | None, until: Callable[[NodeFence], bool], tell: Callable[..., None]
    ) -> bool:
        """Raises if the fence will never get there."""
        if version is None:
            raise FencingError(f"the fence {self.fence.name} was deleted")
        self.fence, status = version, version.status
        for step in status.steps:
            if step not in self._seen:
                self._seen.add(step)
                time = output.Text(f"{step.time[11:19]}Z  ", "dim")
                tell(time, self._prefix, output.Text(step.name, "bold"), f": {step.message}")
                self._last_printed = step.message
        if until(version):
            return True
        if version.finished:
            raise FencingError(f"the fence {version.name} ended as {status.phase}: {status.message}")
        if status.message not in ("", self._last_printed):
            self._last_printed = status.message
            tell(output.Text(f"{'':11}{self._prefix}{status.message}", "warn"))
        return False

    def given_up(self, timeout: float | None) -> FencingError:
        fence = self.fence
        waits = f" {output.sentence(fence.status.message)}" if fence.status.message else ""
        return FencingError(
            f"stopped waiting after {durations.spoken(timeout or 0)}; the fence {fence.name} goes on.{waits} "
            f"See: fencing why {fence.spec.node_name}"
        )


def versions(
    client: Client, fences: Sequence[NodeFence], timeout: float | None
) -> Iterator[tuple[str, NodeFence | None]]:
    """Each version of the fences with its UID, from the given ones on. None means that the fence was deleted."""
    ours: dict[str, NodeFence | None] = {fence.uid: fence for fence in fences}
    yield from ours.items()
    scope = Scope(NodeFence, fields=f"metadata.name={fences[0].name}" if len(fences) == 1 else "")
    for batch in cluster.changes(client, [scope], timeout):
        for event in batch:
            if isinstance(event, Listed):
                present = {each.uid: each for each in event.objects if isinstance(each, NodeFence)}
                yield from ((uid, present.get(uid)) for uid in ours)
            elif isinstance(event, Seen | Gone) and isinstance(event.obj, NodeFence) and event.obj.uid in ours:
                yield event.obj.uid, event.obj
                if isinstance(event, Gone):
                    yield event.obj.uid, None
