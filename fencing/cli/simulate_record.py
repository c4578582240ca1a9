"""List the commands that a BMC in a running simulator has received, oldest first."""

import argparse
import datetime
import time

from fencing.cli import output, simulate_fault

EXAMPLES = """\
  fencing simulate record machine-1
  fencing simulate record '*' -o json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    simulate_fault.add_target(parser)
    parser.add_argument("--counts", action="store_true", help="show how many round trips and logins it has seen")


def run(args: argparse.Namespace) -> int:
    from fencing_simulator.bmc import control

    reports = control.ask(control.Request(machines=args.machine, record=True), args.control)
    if args.output:
        simulate_fault.show(reports, args.output)
        return 0
    if args.counts:
        counts = [(report.name, *map(str, report.counts.values())) for report in reports if report.counts]
        output.Table("MACHINE", "ROUND TRIPS", "LOGINS", "FAILED LOGINS").print(counts)
        return 0
    # The simulator runs on this machine, so it reads the same monotonic clock.
    to_wall_clock = time.time() - time.monotonic()
    received = [(command, report.name) for report in reports for command in report.commands or ()]
    rows = []
    for command, name in sorted(received, key=lambda pair: pair[0].time):
        when = datetime.datetime.fromtimestamp(command.time + to_wall_clock).time().isoformat("milliseconds")
        rows.append((when, name, command.protocol, command.action, command.outcome))
    output.Table("TIME", "MACHINE", "PROTOCOL", "ACTION", "OUTCOME").print(rows)
    return 0
