"""Running `node`, `confirm` or `rejoin` on one node or on several: one list, one question, one result for each node.

A node that is refused stops no other, and makes the exit status 1.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fencing.api.fence import NodeFence
from fencing.api.objects import Node
from fencing.cli import cluster, fences, output
from fencing.cli.fences import Target
from fencing.errors import FencingError, UsageError

Stored = tuple[NodeFence, str]
"""The node's fence, and a line that says what was done."""


class Request(NamedTuple):
    """What a command is about to do for one node."""

    name: str
    store: Callable[[], Stored]
    asks: bool = True  # False if it changes nothing
    facts: str = ""  # what the admin should know before they agree

    @staticmethod
    def done_already(fence: NodeFence, said: str) -> Request:
        return Request(fence.spec.node_name, lambda: (fence, said), asks=False)


class Batch:
    """With one name, a refusal is raised as the command's own error, and `-o` prints the NodeFence and not a List."""

    def __init__(self, args: argparse.Namespace) -> None:
        if not args.names and args.selector is None:
            raise UsageError(f"without -l, this argument is required: NAME. See: fencing {args.command} --help")
        if args.names and args.selector is not None:
            raise UsageError("give the nodes by NAME or by -l SELECTOR, not both")
        if not (args.names or args.selector.strip()):
            raise UsageError("the selector is empty, which would mean every node")
        self._args, self._refused = args, False
        self.single = len(args.names) == 1
        self.client = cluster.connect(args)
        self.tell = output.note if args.output else output.say

    def targets(self) -> list[Target]:
        client, args = self.client, self._args
        if self.single:
            return [fences.find_target(client, args.names[0])]
        nodes = {node.name: node for node in client.list(Node, labels=args.selector or "")}
        if not (args.names or nodes):
            raise FencingError(f"no node matches {args.selector[:200]!r}. See: kubectl get nodes --show-labels")
        fences_of = defaultdict[str, list[NodeFence]](list)
        for fence in client.list(NodeFence):
            fences_of[fence.spec.node_name].append(fence)
        found = []
        for name in dict.fromkeys(map(cluster.bare_name, args.names or nodes)):
            if target := fences.target_among(name, nodes.get(name), fences_of[name]):
                found.append(target)
            else:
                self.refuse(name, cluster.no_such_node(name, nodes))
        return found

    def refuse(self, name: str, error: FencingError) -> None:
        if self.single:
            raise error
        self._refused = True
        output.error(f"{name[:253]}: {error}")

    @contextlib.contextmanager
    def about(self, name: str) -> Iterator[None]:
        try:
            yield
        except FencingError as error:
            self.refuse(name, error)

    def plan(self, targets: Sequence[Target], plan_one: Callable[[Target], Request]) -> list[Request]:
        requests = []
        for target in targets:
            with self.about(target.name):
                requests.append(plan_one(target))
        return requests

    def ask(self, requests: Sequence[Request], question: Callable[[str], str], *, typed: bool = False) -> None:
        """`question` is given the node's name, or "these 3 nodes". If `typed`, the admin must type "3 nodes"."""
        asking = [request for request in requests if request.asks]
        if len(asking) == 1:
            name, facts = asking[0].name, asking[0].facts
            output.ask(f"{facts} {question(name)}".strip(), yes=self._args.yes, word=name if typed else "")
        elif asking and will_ask(self._args):
            width, count = max(len(each.name) for each in asking), output.count(len(asking), "node")
            for each in asking:
                output.note(f"  {each.name:{width}}   {each.facts}")
            output.ask(question(f"these {count}"), yes=False, word=count if typed else "")

    def carry_out(self, requests: Sequence[Request], until: Callable[[NodeFence], bool]) -> int:
        """Stores every request before it waits for any. Returns the exit status."""
        client, args = self.client, self._args
        if self.single:
            return fences.conclude(client, args, *requests[0].store(), until)
        stored = []
        for request in requests:
            with self.about(request.name):
                fence, said = request.store()
                stored.append(fence)
                self.tell(f"{request.name}: {said}")
        if stored:
            cluster.warn_if_no_controller(client, args.namespace)
            if args.wait or args.timeout is not None:
                self._follow(stored, until)
            else:
                output.note("Follow them with: fencing status --watch")
        if args.output:
            output.emit(args.output, {"apiVersion": "v1", "kind": "List", "items": list(self._printed(stored))})
        return int(self._refused)

    def _follow(self, stored: list[NodeFence], until: Callable[[NodeFence], bool]) -> None:
        width = max(len(fence.spec.node_name) for fence in stored)
        waiting = {fence.uid: fences.Follower(fence, f"{fence.spec.node_name:{width}}  ") for fence in stored}
        for uid, version in fences.versions(self.client, stored, self._args.timeout):
            if follower := waiting.pop(uid, None):
                name = follower.fence.spec.node_name
                with self.about(name):
                    if follower.has_arrived(version, until, self.tell):
                        self.tell(f"{name}: nodefence/{follower.fence.name} is {follower.fence.status.phase}")
                    else:
                        waiting[uid] = follower
            if not waiting:
                return
        for follower in waiting.values():
            self.refuse(follower.fence.spec.node_name, follower.given_up(self._args.timeout))

    def _printed(self, stored: list[NodeFence]) -> Iterator[object]:
        for fence in stored:
            with self.about(fence.spec.node_name):
                yield fences.as_printed(self.client, fence)


def will_ask(args: argparse.Namespace) -> bool:
    return not args.yes and bool(sys.stdin and sys.stdin.isatty())
