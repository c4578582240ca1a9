"""Printing reports, tables and questions for every command.

Reports go to standard output, and everything else to standard error. Text from a cluster may come from a compromised
node, so no control character in it reaches the terminal.
"""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, TextIO

from fencing.errors import FencingError
from fencing.text import one_line

Tone = Literal["", "good", "warn", "bad", "bold", "dim"]
REPORT_VERSION = 1
_CODES = {"good": "32", "warn": "33", "bad": "1;31", "bold": "1", "dim": "2"}


class Text(NamedTuple):
    """Text with a tone: a colour or weight that shows only on a terminal."""

    text: str
    tone: Tone = ""


def _coloured(part: str | Text, stream: TextIO) -> str:
    text, tone = part if isinstance(part, Text) else Text(part)
    if tone and stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        return f"\x1b[{_CODES[tone]}m{one_line(text)}\x1b[0m"
    return one_line(text)


def say(*parts: str | Text, stream: TextIO | None = None) -> None:
    """Prints the parts as one line."""
    stream = stream or sys.stdout
    print("".join(_coloured(part, stream) for part in parts).rstrip(), file=stream, flush=True)


def note(*parts: str | Text) -> None:
    say(*parts, stream=sys.stderr)


def warn(message: str) -> None:
    note(Text("warning: ", "warn"), message)


def error(message: str) -> None:
    note(Text("error: ", "bad"), message)


class Table:
    """Columns as kubectl prints them. Rows that are added later keep the widths, so a watch can go on below."""

    def __init__(self, *header: str) -> None:
        self._unprinted: list[Sequence[str | Text]] = [[Text(name, "bold") for name in header]]
        self._header = header
        self._widths = [0] * len(header)

    def reserve(self, **widths: int) -> None:
        """Makes room, by the columns' names, for rows that are yet to come."""
        self._widths = [widths.get(name, 0) for name in self._header]

    def print(self, rows: Iterable[Sequence[str | Text]]) -> None:
        table = [[_cell(cell) for cell in row] for row in (*self._unprinted, *rows)]
        self._unprinted = []
        for row in table:
            self._widths = [max(width, len(cell.text)) for width, cell in zip(self._widths, row, strict=True)]
        for row in table:
            gaps = (" " * (width - len(cell.text) + 3) for width, cell in zip(self._widths, row, strict=True))
            say(*(part for pair in zip(row, gaps, strict=True) for part in pair))


def _cell(cell: str | Text) -> Text:
    text, tone = cell if isinstance(cell, Text) else Text(cell)
    return Text(one_line(text) or "-", tone)


def emit(form: str, document: Any) -> None:
    """A document as `json` or `yaml`. It may hold dataclasses and Structs."""
    import msgspec

    plain = msgspec.json.decode(msgspec.json.encode(document))
    if form == "json":
        import json

        print(json.dumps(plain, indent=2), flush=True)
    else:
        import yaml

        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        print(yaml.dump(plain, Dumper=dumper, sort_keys=False, width=120), end="", flush=True)


def emit_report(form: str, **fields: Any) -> None:
    """Prints a report, as opposed to an object of the API. Its version changes if one of its fields does."""
    emit(form, {"version": REPORT_VERSION, **fields})


def ask(question: str, *, yes: bool, word: str = "") -> None:
    """On a terminal and without `yes`, go on only if the user agrees: by typing `word`, if there is one."""
    if yes or not (sys.stdin and sys.stdin.isatty()):
        return
    hint = f"Type {word} to go on:" if word else "[y/N]"
    print(one_line(f"{question} {hint} "), end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().strip()
    if not (answer == word if word else answer.lower() in ("y", "yes")):
        raise FencingError("you did not agree, so nothing was changed")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A remark to append to a sentence about a mistyped word, or nothing."""
    import difflib

    names, word = sorted(set(known)), word[:253].lower()
    same_host = [name for name in names if name.partition(".")[0] == word.partition(".")[0]]
    close = same_host[:3] or difflib.get_close_matches(word, names, n=3)
    return f" (did you mean {' or '.join(close)}?)" if close else ""


def listing(names: Sequence[str], most: int = 5) -> str:
    """`a, b and c`, or the first few and a count of the rest."""
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most + 1 else list(names)
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def sentence(text: str) -> str:
    text = text.strip()
    return text if not text or text.endswith((".", "?", "!")) else f"{text}."
