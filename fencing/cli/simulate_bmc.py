"""Run simulated machines until Ctrl-C. Each has a BMC that speaks IPMI over LAN, Redfish and SSH.

The login is admin and password, unless flags, the file, or FENCING_USERNAME and FENCING_PASSWORD give another.
"""

import argparse
import os
import signal
from typing import Any

from fencing import logs
from fencing.cli import options, simulate_fault
from fencing.errors import UsageError

EXAMPLES = """\
  fencing simulate bmc --ipmi-port 6230 --redfish-port 8000
  fencing simulate bmc --machines 100 --tls --fault slow=200ms -o json
  fencing simulate bmc --name vm-1 --off-command 'virsh destroy vm-1' --on-command 'virsh start vm-1'
  fencing simulate bmc --mockup captures/dl360 --tls
  fencing simulate bmc --file rack.yaml
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-f", "--file", help="a YAML file that lists the machines")
    add("--machines", dest="count", type=int, metavar="N", help="how many machines. Names and ports count up")
    add("--name", help="the machine's name, or with --machines what each starts with (default: machine-1)")
    add("--uuid", help="the system UUID (default: made from the name)")
    add("--host", metavar="IP", help="the address to listen on (default: 127.0.0.1)")
    for protocol in ("ipmi", "redfish", "ssh"):
        add(f"--{protocol}-port", type=int, metavar="P", help="default: any free port")
    add("--protocols", type=lambda text: text.split(","), metavar="LIST", help="default: ipmi,redfish,ssh")
    add("--tls", action="store_true", default=None, help="serve Redfish over HTTPS, with a self-signed certificate")
    add(
        "--username",
        metavar="U",
        default=os.environ.get("FENCING_USERNAME"),
        help="default: $FENCING_USERNAME, else admin",
    )
    add(
        "--password",
        metavar="W",
        default=os.environ.get("FENCING_PASSWORD"),
        help="default: $FENCING_PASSWORD, else password",
    )
    add("--power", choices=("on", "off"), help="the power at the start (default: on)")
    add("--supplies", type=int, metavar="N", help="power supplies in each machine, each behind its own device")
    add("--on-command", metavar="COMMAND", help="a shell command to run when a machine is switched on")
    add("--off-command", metavar="COMMAND", help="the same for off. The BMC reads Off only once it has succeeded")
    add("--mockup", metavar="DIR", help="serve this captured Redfish tree, with our power, logins and faults behind it")
    add("--fault", action="append", default=[], metavar="NAME[=VALUE]", help="see: fencing simulate fault --help")
    add("--control", metavar="PATH", help="where to put the socket that `fault` and `record` use")
    options.add_output(parser)


def run(args: argparse.Namespace) -> int:
    from fencing_simulator.bmc import BmcSimulator, SimulatorError, control, rack

    flags = {name: value for name, value in vars(args).items() if name in rack.Entry.__struct_fields__}
    flags = {name: value for name, value in flags.items() if value is not None}
    flags["faults"] = simulate_fault.assignments(args.fault)
    if args.file and flags.keys() & {"count", "name", "uuid"}:
        raise UsageError("--machines, --name and --uuid do not go with --file, which lists the machines itself")
    try:
        from_flags = rack.entry(flags if args.name else {"count": 1} | flags)
    except SimulatorError as error:
        raise UsageError(str(error).replace("`$.count`", "--machines").replace("`$.supplies`", "--supplies")) from None
    entries = rack.read(args.file, flags) if args.file else [from_flags]

    logs.configure("text")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, signal.default_int_handler)
    with BmcSimulator() as simulator:
        try:
            rack.fill(simulator, entries)
            path = simulator.serve_control(args.control)
            machines = list(simulator.machines.values())
            simulate_fault.show([control.report(machine) for machine in machines], args.output, control=str(path))
            if not args.output:
                print(*_hints(machines[0], path), sep="\n", flush=True)
            while True:
                signal.pause()
        except KeyboardInterrupt:
            return 0


def _hints(first: Any, control: object) -> list[str]:
    password = "password" if first.password == "password" else "as given"
    lines = ["", f"Login: {first.username}, password: {password}"]
    if "ca.crt" in (first.secret("redfish") if "redfish" in first.protocols else {}):
        lines.append(f"TLS fingerprint (SHA-256): {first.fingerprint}")
    return [*lines, f"Control socket: {control}", "Ready. Ctrl-C stops the simulator."]
