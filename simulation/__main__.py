"""Runs seeds of the deterministic simulation, and stops at the first violation."""

import argparse
import math
import os
import secrets
import signal
import sys
import time

from simulation import batch, seeds

_PROGRESS_EVERY = 30.0
_MOST_SEEDS = 10**9


def seed_range(text: str) -> range:
    first, _, end = text.partition(":")
    if not (first.isdecimal() and end.isdecimal() and int(first) < int(end) <= int(first) + _MOST_SEEDS):
        raise argparse.ArgumentTypeError(f"{text!r} is not FIRST:END with 1 to {_MOST_SEEDS} seeds, such as 0:2000")
    return range(int(first), int(end))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m simulation", description=__doc__)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--seeds", type=seed_range, metavar="FIRST:END", help="from FIRST up to, but without, END")
    which.add_argument("--minutes", type=float, help="fresh seeds, for this long")
    which.add_argument("--seed", type=int, help="run one seed, and print its whole trace")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="processes (default: one for each core)")
    args = parser.parse_args(argv)
    if args.jobs < 1:
        parser.error("--jobs must be 1 or more")
    if args.minutes is not None:
        if not 0 < args.minutes < 10**6:
            parser.error("--minutes must be more than 0")
        first = secrets.randbelow(_MOST_SEEDS) * 1000
        print(f"Running the seeds from {first} for {args.minutes:g} minutes.", flush=True)
        return _run_many(range(first, first + _MOST_SEEDS), args.jobs, 60 * args.minutes)
    if args.seeds:
        return _run_many(args.seeds, args.jobs)
    result = seeds.run(args.seed, whole_trace=True)
    print(result.report)
    return int(bool(result.rule))


def _run_many(numbers: range, jobs: int, seconds: float = math.inf) -> int:
    total = batch.Tally()
    began = told = time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for tally in batch.in_chunks(numbers, jobs):
            total.add(tally)
            if total.failures or time.monotonic() - began > seconds:
                break
            if time.monotonic() - told > _PROGRESS_EVERY:
                told = time.monotonic()
                print(f"seeds {numbers.start}:{numbers.start + total.ran} have passed", flush=True)
    except KeyboardInterrupt:
        print("Stopped.")
    for state, count in sorted(total.reached.items()):
        print(f"{count:9}  {state}")
    for failure in total.failures[:1]:
        print(f"\n{failure.report}\nFor the whole trace: python -m simulation --seed {failure.seed}\n")
    reached = numbers.start + total.ran
    failed = (
        f"These failed: {', '.join(str(each.seed) for each in total.failures)}." if total.failures else "No violation."
    )
    print(f"Ran {total.ran} seeds ({numbers.start}:{reached}) in {time.monotonic() - began:.0f} s. {failed}")
    if unfinished := reached < numbers.stop and seconds == math.inf:
        print(f"To go on: make simulate SEEDS={reached}:{numbers.stop}")
    return int(bool(total.failures) or unfinished)


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # a trace is often piped into `head`
    sys.exit(main())
