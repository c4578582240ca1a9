"""Run benchmarks, and print one table. The exit status is 1 if one cannot run, or misses a goal."""

import argparse
import importlib
import logging
import sys
import time
from pathlib import Path

from benchmarks import table
from fencing.errors import FencingError
from fencing_simulator.lab.processes import interrupt_on_termination

SUITE = ("death", "defaults", "taint_only", "request", "release", "scale", "traffic", "agent", "power", "drain", "load")
NAMES = (*SUITE, "soak")
PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all but soak by default")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="few runs on small clusters; a missed goal is no failure")
    mode.add_argument("--write", action="store_true", help="put the figures in docs/performance.md")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in NAMES]:
        parser.error(f"there is no benchmark {unknown[0]!r}. Choose from: {', '.join(NAMES)}")

    # Our own watches break whenever a benchmark stops the API server on purpose.
    logging.getLogger("fencing.kube.watch").setLevel(logging.ERROR)
    failed = False
    times = []
    print(table.HEADER, flush=True)
    for name in args.names or SUITE:
        rows, began = [], time.monotonic()
        try:
            for row in importlib.import_module(f"benchmarks.{name}").run(args.quick):
                print(row.line(name), flush=True)
                rows.append(row)
            if args.write:
                table.rewrite(PAGE, NAMES, {name: rows})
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
