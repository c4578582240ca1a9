"""Confirm that a machine is off. It counts as proof, and the node's pods are released at once.

If the machine still runs, two copies of its pods will write to the same volumes, and that destroys data. Unreachable
is not off. Confirm only after you have seen it off, pulled its plugs, or destroyed its VM.

This command refuses while the node's kubelet still sends heartbeats. To be sure, it may wait for the next one.
"""

from __future__ import annotations

import argparse
import time
from typing import TYPE_CHECKING

from fencing.api import durations, keys, times
from fencing.api.changes import Listed, Scope, Seen
from fencing.api.objects import Lease
from fencing.cli import cluster, fences, options, output
from fencing.cli.heartbeat import Heartbeat
from fencing.errors import FencingError

if TYPE_CHECKING:
    from fencing.kube.client import Client

EXAMPLES = """\
  fencing confirm worker-3 --reason "pulled both plugs"
  fencing confirm worker-3 --wait               # and show each step, until its pods are released"""
_HEARTBEAT_MARGIN, _LONGEST_LISTEN = 2.0, 30.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_node(parser, "the node whose machine is off")
    parser.add_argument("--reason", type=fences.reason, default="", metavar="TEXT", help="how you know, for the record")
    options.add_wait(parser, "the node's pods are released")
    fences.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    client = cluster.connect(args)
    name, node, fence = fences.find_target(client, args.name)
    if fence and fence.status.proof:
        said = f"{name} needs no confirmation. {output.sentence(fence.status.proof.message)}"
        return fences.conclude(client, args, fence, said, fences.released)

    heartbeat = _require_silence(client, name)
    output.warn(
        f"confirming releases the pods of {name} at once. If its machine still runs, two copies of them will write to "
        "the same volumes, and that destroys data. Unreachable is not off."
    )
    output.ask(f"Have you made sure that {name} is off?", yes=args.yes, word=name)
    # The admin may have taken minutes to answer.
    if _renewal(client.get(Lease, f"{keys.KUBELET_LEASES}/{name}")) not in (heartbeat, None):
        raise _still_running(name)
    if fence:
        reason = "; ".join(filter(None, (fence.spec.reason, args.reason)))[: fences.MAX_REASON]
        fence = fences.change(client, fence, {"confirmedOff": True, "reason": reason})
    else:
        assert node
        fence = fences.create(client, node, confirmed_off=True, reason=args.reason)
    return fences.conclude(client, args, fence, f"nodefence/{fence.name} confirmed", fences.released)


def _renewal(lease: object) -> str | None:
    return lease.spec.renew_time if isinstance(lease, Lease) else None


def _still_running(name: str) -> FencingError:
    return FencingError(
        f"{name} is not off: its kubelet has just sent a heartbeat. Nothing was confirmed. "
        f"Check that you switched off the right machine, or cut its power with: fencing node {name}"
    )


def _require_silence(client: Client, name: str) -> str | None:
    """Waits until the kubelet has missed a heartbeat, and returns the time of its last one."""
    lease = client.get(Heartbeat, f"{keys.KUBELET_LEASES}/{name}")
    if lease is None:
        return None
    last = max(lease.last or 0, times.parse(_renewal(lease)) or 0)
    silence = max(0, time.time() + cluster.clock_offset(client) - last)
    # A kubelet renews after a quarter of its Lease's duration.
    listen = min((lease.spec.lease_duration_seconds or 40) / 4 + _HEARTBEAT_MARGIN, _LONGEST_LISTEN) - silence
    if listen > 0:
        output.note(
            f"The kubelet of {name} was alive {durations.spoken(silence)} ago. "
            f"Listening {durations.spoken(max(listen, 1))} for its next heartbeat."
        )
        for batch in cluster.changes(client, [Scope(Lease, keys.KUBELET_LEASES, f"metadata.name={name}")], listen):
            heard = [each for event in batch if isinstance(event, Listed) for each in event.objects]
            heard += [event.obj for event in batch if isinstance(event, Seen)]
            if any(_renewal(each) != _renewal(lease) for each in heard):
                raise _still_running(name)
    return _renewal(lease)
