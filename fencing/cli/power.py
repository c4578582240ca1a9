"""Read or switch one power device, with no cluster. Prints the confirmed state, `on` or `off`.

The login comes from FENCING_USERNAME and FENCING_PASSWORD, and other keys of the secret from files. Off is a hard
power cut: the machine gets no warning.

With --node, the address and the options are filled in from that Node as the controller would, and a device that names
another system UUID is refused. Only that needs a cluster.
"""

import argparse
import json
import os
import re

from fencing.api import identity
from fencing.cli import options
from fencing.errors import FencingError, UsageError

EXAMPLES = """\
  fencing power status ipmi://bmc-1.example.com
  fencing power off redfish://bmc-1.example.com --secret-file ca.crt=bmc-ca.pem
  fencing power on ssh://kvm-1.example.com -O preset=libvirt -O target=worker-1 -S known_hosts=known_hosts
  fencing power status 'ipmi://{label:node-restriction.kubernetes.io/bmc}' --node worker-1"""

_LOGIN = {"username": "FENCING_USERNAME", "password": "FENCING_PASSWORD"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("status", "off", "on"), help="read the power, cut it or restore it")
    parser.add_argument("address", metavar="ADDRESS", help="as in a FenceDevice, such as ipmi://HOST")
    parser.add_argument(
        "-O", "--option", action="append", default=[], metavar="KEY=VALUE", help="an option of the driver"
    )
    parser.add_argument(
        "-S",
        "--secret-file",
        action="append",
        default=[],
        metavar="KEY=FILE",
        help="a key of the secret, such as ca.crt, known_hosts or ssh-privatekey",
    )
    parser.add_argument(
        "--timeout", type=options.duration, default="30s", metavar="D", help="confirmation included (default: 30s)"
    )
    parser.add_argument(
        "--skip-identity", action="store_true", help="do not read the system UUID, as with checkIdentity: false"
    )
    parser.add_argument("--node", metavar="NAME", help="the Node that fills in {node} and the other placeholders")
    options.add_output(parser)
    options.add_cluster(parser)


def run(args: argparse.Namespace) -> int:
    from contextlib import closing

    from fencing_drivers import ConfigError, Power
    from fencing_drivers.switch import Switch

    if args.timeout <= 0:
        raise UsageError("--timeout must be longer than 0s")
    secret = {key: os.environ[name] for key, name in _LOGIN.items() if name in os.environ}
    secret |= {key: _read(path) for key, path in _pairs("--secret-file", "KEY=FILE", args.secret_file).items()}
    address, settings, node_uuid = _resolve(args)

    def refusal(uuid: str | None) -> str | None:
        if identity.compare(node_uuid, uuid) == "Mismatch":
            return f"it belongs to another machine than {args.node}: its system UUID is {uuid}"
        return None

    try:
        switch = Switch(address, settings, secret, identify=not args.skip_identity)
    except ConfigError as error:
        raise UsageError(_with_remedy(str(error))) from None
    with closing(switch):
        if args.action == "status":
            outcome = switch.read(args.timeout)
        else:
            outcome = switch.set(Power.OFF if args.action == "off" else Power.ON, args.timeout, refusal)
    if why := refusal(outcome.uuid):
        raise FencingError(f"{address}: {why}. Correct the address, or give --skip-identity")
    if outcome.error:
        remedy = ". Check FENCING_USERNAME and FENCING_PASSWORD" if outcome.cause == "LoginRefused" else ""
        remedy += ". The command may still take effect" if outcome.sent else ""
        raise FencingError(f"{address}: {outcome.error.rstrip('.')}{remedy}")
    state = outcome.power.value.lower()
    report = {"version": 1, "address": address, "power": state, "uuid": outcome.uuid, "sent": outcome.sent}
    if args.output == "yaml":
        import yaml

        print(yaml.safe_dump(report, sort_keys=False), end="")
    else:
        print(json.dumps(report) if args.output else state)
    return 0


def _resolve(args: argparse.Namespace) -> tuple[str, dict[str, str], str]:
    """The address, the options, and the system UUID that the device must not contradict."""
    settings = _pairs("-O", "KEY=VALUE", args.option)
    if args.node is None:
        if found := re.search(r"\{(node|providerID|(label|annotation):[^}]*)\}", args.address):
            raise UsageError(f"the address holds {found[0]}. Say whose with --node NAME")
        return args.address, settings, ""
    from fencing.api.device import DeviceSpec, FenceDevice
    from fencing.api.objects import Meta
    from fencing.cli import cluster

    node = cluster.find_node(cluster.connect(args), args.node)
    device = FenceDevice(Meta(), DeviceSpec(args.address, options=settings))
    try:
        return *device.resolve(node.metadata, node.spec.provider_id), node.status.node_info.system_uuid
    except ValueError as error:
        raise FencingError(f"{node.name}: {error}") from None


def _pairs(flag: str, form: str, words: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not key or not equals:
            raise UsageError(f"{flag} takes {form}")
        if key in pairs:
            raise UsageError(f"{flag} gives {key!r} twice")
        pairs[key] = value
    return pairs


def _read(path: str) -> str:
    from fencing import userfiles

    try:
        return userfiles.read_text(os.path.expanduser(path), megabytes=1)
    except FencingError as error:
        raise UsageError(f"{path!r} {error}") from None


def _with_remedy(error: str) -> str:
    """Rewords a driver's error about a missing key of the Secret, to name the variable or flag that supplies it."""
    _, missing, quoted = error.partition("the secret has no key ")
    if not missing:
        return error
    key = quoted.strip("'")
    return f"the {key} is missing: " + (f"set {_LOGIN[key]}" if key in _LOGIN else f"add --secret-file {key}=FILE")
