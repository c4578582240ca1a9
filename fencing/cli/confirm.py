"""Confirm that a machine is off. It counts as proof, and the node's pods are released at once.

If the machine still runs, two copies of its pods will write to the same volumes, and that destroys data. Unreachable
is not off. Confirm only after you have seen it off, pulled its plugs, or destroyed its VM.

This command refuses while the node's kubelet still sends heartbeats. To be sure, it may wait for the next one.
"""

import argparse
import time
from functools import partial

from fencing.api import durations, keys, times
from fencing.api.changes import Listed, Scope, Seen
from fencing.api.objects import Lease
from fencing.cli import cluster, fences, options, output
from fencing.cli.fences import Target
from fencing.cli.heartbeat import Heartbeat
from fencing.cli.several import Batch, Request, Stored
from fencing.errors import FencingError

EXAMPLES = """\
  fencing confirm worker-3 --reason "pulled both plugs"
  fencing confirm worker-3 worker-4             # one question for both
  fencing confirm worker-3 --wait               # and show each step, until its pods are released"""
_HEARTBEAT_MARGIN, _LONGEST_LISTEN = 2.0, 30.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_nodes(parser, "the nodes whose machines are off")
    parser.add_argument("--reason", type=fences.reason, default="", metavar="TEXT", help="how you know, for the record")
    options.add_wait(parser, "the node's pods are released")
    fences.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    batch = Batch(args)
    targets = batch.targets()
    silent = _find_silent(batch, [name for name, _, fence in targets if not (fence and fence.status.proof)])
    requests = []
    for target in targets:
        name, _, fence = target
        if name in silent:
            requests.append(Request(name, partial(_confirm, batch, target, silent[name], args.reason)))
        elif fence and fence.status.proof:
            said = f"{name} needs no confirmation. {output.sentence(fence.status.proof.message)}"
            requests.append(Request.done_already(fence, said))
    machine, verb = ("its machine", "is") if len(silent) == 1 else ("one of the machines", "are")
    if silent:
        output.warn(
            f"confirming releases the pods of {output.listing(list(silent))} at once. If {machine} still runs, two "
            "copies of them will write to the same volumes, and that destroys data. Unreachable is not off."
        )
    batch.ask(requests, lambda which: f"Have you made sure that {which} {verb} off?", typed=True)
    return batch.carry_out(requests, fences.released)


def _confirm(batch: Batch, target: Target, heartbeat: str | None, reason: str) -> Stored:
    client, (name, node, fence) = batch.client, target
    # The admin may have taken minutes to answer.
    if _renewal(client.get(Lease, f"{keys.KUBELET_LEASES}/{name}")) not in (heartbeat, None):
        raise _still_running(name)
    if fence:
        reason = "; ".join(filter(None, (fence.spec.reason, reason)))[: fences.MAX_REASON]
        fence = fences.change(client, fence, {"confirmedOff": True, "reason": reason})
    else:
        assert node
        fence = fences.create(client, node, confirmed_off=True, reason=reason)
    return fence, f"nodefence/{fence.name} confirmed"


def _renewal(lease: object) -> str | None:
    return lease.spec.renew_time if isinstance(lease, Lease) else None


def _still_running(name: str) -> FencingError:
    return FencingError(
        f"{name} is not off: its kubelet has just sent a heartbeat. Nothing was confirmed. "
        f"Check that you switched off the right machine, or cut its power with: fencing node {name}"
    )


def _find_silent(batch: Batch, names: list[str]) -> dict[str, str | None]:
    """Waits until each kubelet has missed a heartbeat, and refuses the others. Returns the time of each last one."""
    client = batch.client
    leases = {name: client.get(Heartbeat, f"{keys.KUBELET_LEASES}/{name}") for name in names}
    silent = {name: _renewal(lease) for name, lease in leases.items()}
    offset = cluster.clock_offset(client) if any(leases.values()) else 0.0
    listening: dict[str, float] = {}
    for name, lease in leases.items():
        if lease is None:
            continue
        last = max(lease.last or 0, times.parse(_renewal(lease)) or 0)
        silence = max(0, time.time() + offset - last)
        # A kubelet renews after a quarter of its Lease's duration.
        listen = min((lease.spec.lease_duration_seconds or 40) / 4 + _HEARTBEAT_MARGIN, _LONGEST_LISTEN) - silence
        if listen > 0:
            listening[name] = listen
            output.note(
                f"The kubelet of {name} was alive {durations.spoken(silence)} ago. "
                f"Listening {durations.spoken(max(listen, 1))} for its next heartbeat."
            )
    if not listening:
        return silent
    scope = Scope(Lease, keys.KUBELET_LEASES, f"metadata.name={names[0]}" if len(names) == 1 else "")
    for events in cluster.changes(client, [scope], max(listening.values())):
        heard = [each for event in events if isinstance(event, Listed) for each in event.objects]
        for each in (*heard, *(event.obj for event in events if isinstance(event, Seen))):
            if each.name in silent and _renewal(each) != silent[each.name]:
                del silent[each.name]
                batch.refuse(each.name, _still_running(each.name))
        if silent.keys().isdisjoint(listening):
            break
    return silent
