"""List every label, annotation, taint, condition, finalizer and Lease that fencing reads or writes."""

import argparse
from typing import get_args

from fencing.api import keys
from fencing.cli import options, output

EXAMPLES = """\
  fencing catalog
  fencing catalog taint
  fencing catalog -o json"""
SORTS: tuple[keys.Sort, ...] = get_args(keys.Sort)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sort", nargs="?", choices=SORTS, help="only keys of this type")
    options.add_output(parser)


def run(args: argparse.Namespace) -> int:
    entries = [entry for sort in SORTS if args.sort in (None, sort) for entry in keys.CATALOG if entry.sort == sort]
    if args.output:
        names = ("type", "name", "usedOn", "meaning", "setBy", "clearedBy")
        output.emit_report(args.output, items=[dict(zip(names, entry, strict=True)) for entry in entries])
    else:
        output.Table("TYPE", "NAME", "ON", "SET-BY", "CLEARED-BY", "MEANING").print(
            (entry.sort, entry.name, entry.on, entry.set_by, entry.cleared_by, entry.meaning) for entry in entries
        )
    return 0
