"""Show, take or release a node's maintenance lease, or hold it while a command runs.

Only its holder may disrupt the node. No fence, maintenance or retirement acts while it is held, so a node that dies
in that time is not fenced. It affects neither the kubelet nor scheduling.
"""

from __future__ import annotations

import argparse
import getpass
import math
import os
import socket
from typing import TYPE_CHECKING, Any

from fencing.api import durations, locks, times
from fencing.api.objects import Lease
from fencing.cli import cluster, options, output
from fencing.cli.planned import leases
from fencing.errors import FencingError, UsageError

if TYPE_CHECKING:
    from fencing.kube.client import Client

EXAMPLES = """\
  fencing lease show worker-3
  fencing lease run worker-3 -- ./upgrade-firmware.sh worker-3
  fencing lease acquire worker-3 --duration 30m
  fencing lease acquire worker-3 --admin        # until you release it
  fencing lease release worker-3"""
_ACTIONS = {
    "show": "say who holds it, and until when",
    "acquire": "take it, or fail if it is held",
    "release": "give it back",
    "run": "hold it while a command runs, pass on its exit status, and stop it if the lease is lost",
}
_MAX_HOLDER = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    class Action(type(parser)):  # type: ignore[misc]
        """Splits off the program to run before argparse sees it, since argparse would drop a `--` in it."""

        def parse_known_args(self, args: list[str], namespace: Any = None) -> Any:
            if self.get_default("program") is None or "--" not in args:
                return super().parse_known_args(args, namespace)
            parsed, unknown = super().parse_known_args(args[: args.index("--")], namespace)
            parsed.program = args[args.index("--") + 1 :]
            return parsed, unknown

    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True, parser_class=Action)
    show, acquire, release, holding = (
        actions.add_parser(name, help=summary, description=output.sentence(summary.capitalize()))
        for name, summary in _ACTIONS.items()
    )
    for each in (show, acquire, release, holding):
        options.add_node(each)
        if each is not show:
            each.add_argument("--holder", type=_holder, metavar="NAME", help="the holder's name (default: USER@HOST)")
        if each is not holding:
            options.add_output(each)
        options.add_cluster(each)
    for each, default, what in ((acquire, "1h", "how long to take it"), (holding, "1m", "how long a renewal lasts")):
        each.add_argument(
            "--duration", type=_seconds, default=default, metavar="D", help=f"{what}, at most 1h (default: {default})"
        )
        each.add_argument("--wait", action="store_true", help="wait until it is free")
        each.add_argument("--timeout", type=options.duration, metavar="D", help="wait at most this long for it")
    acquire.add_argument("--admin", action="store_true", help="take it as an admin, so that it never runs out")
    acquire.add_argument("--renew", action="store_true", help="extend the lease that this holder has")
    release.add_argument("--force", action="store_true", help="release it whoever holds it")
    options.add_yes(release)
    holding.usage = "%(prog)s [flags] NAME -- COMMAND [ARGUMENT ...]"
    holding.set_defaults(program=[])


def _holder(text: str) -> str:
    if not (0 < len(text) <= _MAX_HOLDER and text.isprintable() and text == text.strip()):
        raise argparse.ArgumentTypeError(f"it needs 1 to {_MAX_HOLDER} printable characters, and no space at an end")
    if text == locks.OUR_HOLDER:
        raise argparse.ArgumentTypeError(f"{text} is the controller's name. Choose another")
    return text


def _seconds(text: str) -> int:
    seconds = options.duration(text)
    if not 1 <= seconds <= locks.LONGEST:
        raise argparse.ArgumentTypeError(f"{text} is not from 1s to 1h. For longer, renew it, or acquire with --admin")
    return math.ceil(seconds)


def _default_holder() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = str(os.getuid())
    name = f"{user}@{socket.gethostname()}"
    # An account that happens to have the admins' prefix must not get a lease that never runs out.
    return f"user-{name}" if name.startswith(locks.ADMIN_PREFIX) else name


def _as_admin(holder: str) -> str:
    return holder if holder.startswith(locks.ADMIN_PREFIX) else f"{locks.ADMIN_PREFIX}-{holder}"


def run(args: argparse.Namespace) -> int:
    if args.action == "run" and not args.program:
        raise UsageError("there is no command to run. Put it after --, as in: fencing lease run worker-3 -- ./script")
    client = cluster.connect(args)
    node = cluster.find_node(client, args.name)
    if args.action == "release":
        _release(client, args, node.name)
    elif args.action != "show":
        wait_up_to = args.timeout if args.timeout is not None else math.inf if args.wait else 0.0
        if args.action == "run":
            from fencing.cli.planned import under_lease

            taken = leases.take(
                client, node, args.holder or f"{_default_holder()}/{os.getpid()}", args.duration, wait_up_to=wait_up_to
            )
            return under_lease.run(client, taken, args.program)
        holder = _as_admin(args.holder or _default_holder()) if args.admin else args.holder or _default_holder()
        leases.take(client, node, holder, args.duration, wait_up_to=wait_up_to, renew=args.renew)
    _show(client, args, node.name)
    return 0


def _release(client: Client, args: argparse.Namespace, name: str) -> None:
    lease = client.get(Lease, locks.key_of(name))
    if lease is None or not lease.spec.holder_identity:
        return
    holder, me = locks.holder(lease, leases.now(client)), args.holder or _default_holder()
    if holder == locks.OUR_HOLDER:
        raise FencingError(f"the controller holds the lease of {name} until its work ends. See: fencing why {name}")
    if holder not in ("", me, _as_admin(me)):
        if not args.force:
            raise FencingError(f"{leases.held(lease)}. Pass its name with --holder, or take it away with --force")
        output.ask(f"{leases.held(lease)}, and may be at work on {name}. Release it?", yes=args.yes)
    # A lease that has run out is free already. Clearing it could hit a holder who is just renewing it.
    if holder and not leases.release(client, lease):
        raise FencingError(f"the lease of {name} has just been taken by someone else. See: fencing lease show {name}")


def _show(client: Client, args: argparse.Namespace, name: str) -> None:
    lease, wall = client.get(Lease, locks.key_of(name)), leases.now(client)
    theirs = leases.medik8s_lease(client, name)
    holder = locks.holder(lease, wall)
    expiry = locks.expiry(lease) if lease and holder else math.inf
    if args.output:
        output.emit_report(
            args.output,
            node=name,
            holder=holder,
            acquired=lease.spec.acquire_time if lease and holder else None,
            expires=times.stamp(expiry) if expiry < math.inf else None,
            medik8sHolder=locks.holder(theirs, wall),
        )
        return
    if lease and holder:
        left = f", which is in {durations.spoken(expiry - wall)}" if expiry < math.inf else ""
        output.say(f"{leases.held(lease)}{left}.")
        if holder == locks.OUR_HOLDER:
            output.say(f"That is the controller. See: fencing why {name}")
    else:
        output.say(f"The maintenance lease of {name} is free.")
    if theirs and locks.holder(theirs, wall):
        output.say(f"{leases.held(theirs)}. That lease belongs to medik8s, and it holds fencing back too.")
