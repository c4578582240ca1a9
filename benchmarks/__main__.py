"""Run benchmarks, and print one table. The exit status is 1 if one cannot run, or misses a goal."""

import argparse
import functools
import importlib
import logging
import sys
import time
from pathlib import Path

from benchmarks import table
from benchmarks.rig import comparison
from fencing.errors import FencingError
from fencing_simulator.lab.processes import interrupt_on_termination

HEADLINE = (
    "recovery",
    "death",
    "defaults",
    "dead_bmc",
    "slow_bmcs",
    "slow_peer",
    "taint_only",
    "failover",
    "takeover",
    "hung_api",
    "stuck_pods",
    "leader_leases",
    "command",
)
DETAIL = (
    "request",
    "release",
    "scale",
    "traffic",
    "agent",
    "power",
    "drain",
    "roll",
    "simulator",
    "load",
)
SUITE = (*HEADLINE, *DETAIL)
NAMES = (*SUITE, "soak")
PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
DETAIL_PAGE = PAGE.with_name("figures.md")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all but soak by default")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="few runs on small clusters; a missed goal is no failure")
    mode.add_argument("--write", action="store_true", help="put the figures in the manual")
    parser.add_argument(
        "--against-release-1",
        type=int,
        nargs="?",
        const=2,
        metavar="ROUNDS",
        help="run release 1's programs and today's in turns, twice by default, and print the ratios",
    )
    args = parser.parse_args()
    if (rounds := args.against_release_1) is not None and (rounds < 1 or args.write):
        parser.error("--against-release-1 takes at least 1 round, and cannot go with --write")
    if unknown := [name for name in args.names if name not in NAMES]:
        parser.error(f"there is no benchmark {unknown[0]!r}. Choose from: {', '.join(NAMES)}")

    # Our own watches break whenever a benchmark stops the API server on purpose.
    logging.getLogger("fencing.kube.watch").setLevel(logging.ERROR)
    failed = False
    times = []
    print(comparison.HEADER if rounds else table.HEADER, flush=True)
    for name in args.names or SUITE:
        rows, began = [], time.monotonic()
        try:
            run = functools.partial(importlib.import_module(f"benchmarks.{name}").run, args.quick)
            if rounds:
                for compared in comparison.against_release_1(run, rounds):
                    print(compared.line(name), flush=True)
            else:
                for row in run():
                    print(row.line(name), flush=True)
                    rows.append(row)
            if args.write:
                table.rewrite(PAGE if name in HEADLINE else DETAIL_PAGE, NAMES, {name: rows})
        except FencingError as error:
            print(f"{name}: {error}", file=sys.stderr)
            failed = True
        failed |= not args.quick and any(row.met is False for row in rows)
        times.append(f"{name} {time.monotonic() - began:.0f} s")
    print(f"\nTime taken: {', '.join(times)}.", file=sys.stderr)
    return int(failed)


if __name__ == "__main__":
    interrupt_on_termination()
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
