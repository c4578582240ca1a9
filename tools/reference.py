"""Writes docs/reference/ from the code: `make generate`. A test fails when the two differ."""

import argparse
import inspect
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fencing.api import keys
from fencing.api.crds import crds
from fencing.cli.catalog import SORTS
from fencing.cli.main import COMMANDS, build_parser
from tools.parsers import arguments, subcommands

DIRECTORY = Path(__file__).parent.parent / "docs" / "reference"
_HEADER = "<!-- Made by `make generate` from the code. Do not edit. -->"
Json = dict[str, Any]


def _prose(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|").replace("<", "&lt;")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(_prose, line))} |" for line in lines)


def _catalog() -> Iterator[str]:
    yield "# Catalog"
    yield (
        "Every label, annotation, taint, condition, finalizer and Lease that fencing reads or writes. "
        "`fencing catalog -o json` prints the same."
    )
    for sort in SORTS:
        yield f"## {sort.capitalize()}s"
        entries = (entry for entry in keys.CATALOG if entry.sort == sort)
        yield _table(
            ("Name", "On", "Meaning", "Set by", "Cleared by"),
            ((f"`{entry.name}`", entry.on, entry.meaning, entry.set_by, entry.cleared_by) for entry in entries),
        )


def _type(schema: Json) -> str:
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema.get("x-kubernetes-int-or-string"):
        return "integer or string"
    if schema["type"] == "array":
        return f"list of {_type(schema['items'])}"
    if "additionalProperties" in schema:
        return f"map of {_type(schema['additionalProperties'])}"
    return "time" if schema.get("format") == "date-time" else str(schema["type"])


def _rules(schema: Json) -> list[str]:
    bounds = {"minimum": "at least {}", "maximum": "at most {}", "maxItems": "at most {} items"}
    found = [text.format(schema[name]) for name, text in bounds.items() if name in schema]
    return found + [rule["message"] for rule in schema.get("x-kubernetes-validations", ())]


def _fields(schema: Json, path: str) -> Iterator[Sequence[str]]:
    for name, field in schema.get("properties", {}).items():
        default = field.get("default")
        shown = (
            "" if default in (None, {}, [], "") else f"`{json.dumps(default)}`".replace('`"', "`").replace('"`', "`")
        )
        inner = field.get("items", field)
        rules = "; ".join(_rules(field) + (_rules(inner) if inner is not field else []))
        yield (
            f"`{path}{name}`",
            _type(field),
            "required" if name in schema.get("required", ()) else shown,
            field.get("description", "") + (f" Rules: {rules}." if rules else ""),
        )
        if name != "conditions" or not path.startswith("status"):
            yield from _fields(inner, f"{path}{name}{'[]' if inner is not field else ''}.")


def _resources() -> Iterator[str]:
    yield "# Resources"
    yield (
        f"All are in `{keys.GROUP}/v1`. `kubectl explain` shows the same text, and `kubectl get fencing` lists them "
        "all. Durations are written like `90s`, `5m` or `1h30m`. The [catalog](catalog.md) has the conditions."
    )
    for crd in crds():
        spec = crd["spec"]
        schema = spec["versions"][0]["schema"]["openAPIV3Schema"]
        yield f"## {spec['names']['kind']}"
        yield f"{_prose(schema['description'])} {'Namespaced' if spec['scope'] == 'Namespaced' else 'Cluster-scoped'}."
        parts = {name: part for name, part in schema["properties"].items() if name in ("spec", "status")}
        yield _table(("Field", "Type", "Default", "Meaning"), _fields({**schema, "properties": parts}, ""))


def _argument(action: argparse.Action) -> Sequence[str]:
    value = "|".join(map(str, action.choices)) if action.choices else str(action.metavar or action.dest.upper())
    words = filter(None, (", ".join(action.option_strings), "" if action.nargs == 0 else value))
    optional = " (optional)" if action.nargs in ("?", "*") and not action.option_strings else ""
    return f"`{' '.join(words)}`{optional}", (action.help or "") % vars(action)


def _command(parser: argparse.ArgumentParser, depth: int) -> Iterator[str]:
    """Not argparse's own help, whose layout differs between versions of Python."""
    yield f"{'#' * depth} {parser.prog}"
    yield inspect.cleandoc(parser.description or "")
    actions = [each for each in arguments(parser) if each.help != argparse.SUPPRESS]
    if actions:
        yield _table(("Argument", "Meaning"), map(_argument, actions))
    if examples := (parser.epilog or "").partition("examples:\n")[2]:
        yield f"```sh\n{inspect.cleandoc(chr(10) + examples)}\n```"
    for command in subcommands(parser).values():
        yield from _command(command, depth + 1)


def _commands() -> Iterator[str]:
    yield "# Commands"
    yield (
        "`fencing COMMAND` and `kubectl fence COMMAND` are the same program. Flags go after the command. The exit "
        "status is 0 for success, 1 for failure and 2 for wrong usage. Colour appears only on a terminal, and "
        "`NO_COLOR=1` turns it off."
    )
    yield _table(("Command", "Does"), ((f"[`{name}`](#fencing-{name})", does) for name, does in COMMANDS.items()))
    for command in subcommands(build_parser(COMMANDS)).values():
        yield from _command(command, 2)


def pages() -> dict[str, str]:
    blocks = {"catalog.md": _catalog(), "resources.md": _resources(), "commands.md": _commands()}
    return {name: "\n\n".join(filter(None, (_HEADER, *page))) + "\n" for name, page in blocks.items()}


if __name__ == "__main__":
    DIRECTORY.mkdir(exist_ok=True)
    for name, text in pages().items():
        (DIRECTORY / name).write_text(text)
