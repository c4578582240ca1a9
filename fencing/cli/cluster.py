"""Reaching the cluster from a command: the connection, a node by its name, and whether a controller runs.

The Kubernetes library is imported only on connecting, so a command may import this module and keep `--help` quick.
"""

from __future__ import annotations

import argparse
import math
import queue
import re
import time
from collections.abc import Generator, Iterable
from typing import TYPE_CHECKING, Any

from fencing.api import durations, keys, times
from fencing.api.changes import Broken, Change, Scope
from fencing.api.fence import NodeFence
from fencing.api.objects import Lease, Node
from fencing.cli import output
from fencing.cli.options import DEFAULT_NAMESPACE
from fencing.errors import FencingError
from fencing.kube.errors import ApiError

if TYPE_CHECKING:
    from fencing.kube.client import Client

# Longer than a standby takes to become the leader, with room for clocks that differ a little.
_LEADERLESS_AFTER = 20.0


def connect(args: argparse.Namespace) -> Client:
    from fencing.kube.client import Client

    return Client(args.kubeconfig, args.context)


def bare_name(name: str) -> str:
    """`worker-1` from `node/worker-1`, as `kubectl get -o name` prints it."""
    return re.sub(r"^(nodes?|nodefences?(\.[a-z.]+)?)/", "", name)


def get_node(client: Client, name: str) -> Node | None:
    name = bare_name(name)
    return client.get(Node, name) if re.fullmatch(r"[a-z0-9][-a-z0-9.]{0,252}", name) else None


def find_node(client: Client, name: str) -> Node:
    node = get_node(client, name)
    if node is None:
        raise no_such_node(name, (each.name for each in client.list(Node)))
    return node


def find_past_or_present(client: Client, name: str) -> str:
    """The name of a node that exists, or that has left a fence behind."""
    name = bare_name(name)
    if not get_node(client, name):
        fenced = {fence.spec.node_name for fence in client.list(NodeFence)}
        if name not in fenced:
            raise no_such_node(name, [*fenced, *(node.name for node in client.list(Node))])
    return name


def no_such_node(name: str, known: Iterable[str]) -> FencingError:
    hint = output.did_you_mean(bare_name(name), known)
    return FencingError(f"there is no node {name[:253]!r}{hint}. List them with: kubectl get nodes")


def as_printed(obj: dict[str, Any]) -> dict[str, Any]:
    """An object's JSON as kubectl prints it: without its managed fields."""
    return {**obj, "metadata": {key: value for key, value in obj["metadata"].items() if key != "managedFields"}}


def clock_offset(client: Client) -> float:
    """What to add to this machine's clock to get the API server's, so that a laptop's clock cannot mislead."""
    from email.utils import parsedate_to_datetime

    try:
        date = client.open("GET", "/version").headers.get("Date", "")
        offset = parsedate_to_datetime(date).timestamp() + 0.5 - time.time()
    except ValueError:
        return 0.0
    except ApiError as error:
        if error.status in (0, 401):
            raise
        return 0.0
    return offset if abs(offset) > 2 else 0.0


def find_controller(client: Client, namespace: str) -> tuple[str, Lease | None]:
    """The controller's namespace and its leader's Lease. With none in the default namespace, it looks everywhere."""
    lease = client.get(Lease, f"{namespace}/{keys.LEADER_LEASE}")
    if lease is None and namespace == DEFAULT_NAMESPACE:
        try:
            elsewhere = client.list(Lease, fields=f"metadata.name={keys.LEADER_LEASE}")
        except ApiError as error:
            if error.status != 403:
                raise
            elsewhere = []
        if len(elsewhere) == 1:
            return elsewhere[0].metadata.namespace, elsewhere[0]
    return namespace, lease


def controller_trouble(lease: Lease | None, namespace: str, now: float) -> str:
    """A sentence if no controller leads, else nothing."""
    renewed = times.parse(lease.spec.renew_time) if lease else None
    if lease and lease.spec.holder_identity and renewed and now - renewed < _LEADERLESS_AFTER:
        return ""
    last = f" The last one was seen {durations.spoken(now - renewed)} ago." if renewed else ""
    return f"No controller is running, so nothing is fenced.{last} Look with: kubectl -n {namespace} get pods"


def warn_if_no_controller(client: Client, namespace: str) -> None:
    """For a request that is stored already, which a failure here must not make look failed."""
    try:
        namespace, lease = find_controller(client, namespace)
        trouble = controller_trouble(lease, namespace, time.time() + clock_offset(client))
    except ApiError:
        return
    if trouble:
        output.warn(trouble)


def changes(
    client: Client, scopes: Iterable[Scope], timeout: float | None = None, tick: float = math.inf
) -> Generator[list[Change], None, None]:
    """Batches of changes from watches, each scope starting with its `Listed`. It ends at the time-out.

    After `tick` seconds without a change the batch is empty. A broken watch is retried, and reported once.
    """
    from fencing.kube.watch import Watch

    inbox: queue.SimpleQueue[Change] = queue.SimpleQueue()
    watches = [Watch(client, scope, inbox.put) for scope in scopes]
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    reported = -math.inf
    try:
        while (left := deadline - time.monotonic()) > 0:
            try:
                batch = [inbox.get(timeout=min(left, tick, 3600))]
            except queue.Empty:
                batch = []
            batch += [inbox.get() for _ in range(inbox.qsize())]
            for change in batch:
                if isinstance(change, Broken):
                    if time.monotonic() - reported > 30:
                        output.warn(f"{output.sentence(change.message)} Trying again.")
                    reported = time.monotonic()
            yield batch
    finally:
        for watch in watches:
            watch.stop()
