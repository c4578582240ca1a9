"""Show, set or clear the faults of a BMC in a running simulator.

faults:
  slow=D              each reply waits                 silent              nothing is answered
  ignore_off          accepts Off and stays on         late=D              accepts Off and acts that much later
  stuck_powering_off  Off waits until this is cleared  errors              power reads and commands fail
  refuse_login        no login is valid                session_limit=N     at most N sessions
  packet_loss=0.3     loses that share of packets      wrong_identity      reports another machine's UUID
  reads_off           reads Off whatever the power     hung                ignores a graceful shutdown
  slow_commands=D     logs in at once, then is slow    late_replies=D      obeys at once, and says so D later
  obey_after=D,D,...  each power command in turn waits that long, so a later one can overtake an earlier one
  lock_after=N        N failed logins lock an account  lock_for=D          the lock ends after D
  cipher_suites=3,17  the IPMI suites on offer
  preset=ordinary     slow=1s late=3s                  preset=slow         slow=3s late=5s

Redfish only:
  tasks               a Reset becomes a task (202)     retry_after=D       a Reset first gets 503 and Retry-After
  paged               the systems come in pages        odd_reset_target    Reset is at an unusual path
  reset_types=On,...  the allowed ResetType values     action_info         lists those in an ActionInfo
  redfish_auth=basic  or session: that login alone     refusal_status=400  the status for a wrong password
  old_tls             TLS 1.0 only, with an old cipher

events: panic, power_loss, watchdog_reset, nmi, memory_error, processor_error, overheat, other
sensors: cpu_temperature, inlet_temperature, fan, voltage, power
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fencing.cli import options, output
from fencing.errors import UsageError

EXAMPLES = """\
  fencing simulate fault machine-1 late=20s packet_loss=0.1
  fencing simulate fault 'machine-*' silent
  fencing simulate fault machine-1 --restart 30s
  fencing simulate fault machine-1 --clear
  fencing simulate fault machine-1 --log panic --reading cpu_temperature=98
"""


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("machine", metavar="MACHINE", help="a name, or a pattern such as 'worker-*'")
    parser.add_argument("--control", type=Path, metavar="PATH", help="the simulator's socket, if several are running")
    options.add_output(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add = parser.add_argument
    add("faults", nargs="*", default=[], metavar="NAME[=VALUE]", help="faults to set. Others stay as they are")
    add("--clear", action="store_true", help="clear every other fault")
    add("--restart", type=options.duration, metavar="D", help="restart the BMC: sessions end, and it is silent for D")
    add("--add-supply", action="store_true", help="add a power supply, behind a device of its own")
    add("--by-hand", choices=("off", "on", "reset"), help="switch the machine itself, past its BMC and any fault")
    add("--log", action="append", default=[], metavar="EVENT[=TEXT]", help="add an entry to the machine's event log")
    add("--reading", action="append", default=[], metavar="SENSOR=N", help="set what a sensor reads")


def run(args: argparse.Namespace) -> int:
    from fencing_simulator.bmc import SimulatorError, control

    request = control.Request(
        machines=args.machine,
        clear=args.clear,
        faults=assignments(args.faults),
        restart=args.restart,
        add_supply=args.add_supply,
        by_hand=args.by_hand,
        log=[word.partition("=")[::2] for word in args.log],
        readings=dict(word.partition("=")[::2] for word in args.reading),
    )
    try:
        control.check(request)
    except SimulatorError as error:
        raise UsageError(str(error)) from None
    show(control.ask(request, args.control), args.output)
    return 0


def assignments(words: Sequence[str]) -> dict[str, str]:
    """`NAME=VALUE` words, checked. A name alone means true."""
    from fencing_simulator.bmc import SimulatorError, faults

    changes = {name: value if equals else "true" for name, equals, value in (word.partition("=") for word in words)}
    try:
        faults.changed(faults.Faults(), changes)
    except SimulatorError as error:
        raise UsageError(str(error)) from None
    return changes


def show(reports: Sequence[Any], form: str | None, **more: str) -> None:
    import msgspec

    if form:
        # JSON takes one line, so that a program can wait for the simulator by reading a line.
        encode = msgspec.json.encode if form == "json" else msgspec.yaml.encode
        print(encode({"version": output.REPORT_VERSION, **more, "machines": reports}).decode().rstrip(), flush=True)
        return
    rows = []
    for report in reports:
        addresses = " ".join(device.address for device in report.devices.values())
        faults = " ".join(_written(name, value) for name, value in report.faults.items())
        rows.append((report.name, report.power, report.uuid, addresses, faults))
    output.Table("NAME", "POWER", "UUID", "ADDRESSES", "FAULTS").print(rows)


def _written(name: str, value: object) -> str:
    if isinstance(value, list | tuple):
        return f"{name}={','.join(map(str, value))}"
    return name if value is True else f"{name}={value}"
