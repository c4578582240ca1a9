"""Reads the files that a user hands to a command: limited in size, in any Unicode encoding, and with YAML as text.

YAML's own types would turn the password `0123` into 83 and the key `on` into True, so every scalar stays a string.
"""

import json
import re
import sys
from typing import Any

import yaml

from fencing.errors import FencingError

MAX_DEPTH = 40
MAX_VALUES = 1_000_000
_SLIPS = {
    r"^ *\t": "Indent with spaces, not tabs",
    "\u00a0": "Replace the no-break space there, or on the line before, with a plain one",
    r"^```": "Remove the ``` lines of Markdown",
}
_NULL = "null"
_NULLS = ("", "~", "null", "Null", "NULL")


def read_text(path: str, megabytes: int) -> str:
    """The text of a file, or of standard input for `-`."""
    return decode(read_bytes(path, megabytes))


def read_bytes(path: str, megabytes: int) -> bytes:
    limit = megabytes * 1_000_000
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise FencingError(f"cannot be read: {error.strerror}") from None
    if len(raw) > limit:
        raise FencingError(f"is larger than {megabytes} MB, which is the limit")
    return raw


def decode(raw: bytes, errors: str = "strict") -> str:
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise FencingError("is a workbook or an archive. Save it as text, such as CSV UTF-8")
    try:
        # This goes by the first bytes. A statistical detector misreads short files, and would change a password.
        text = raw.decode(json.detect_encoding(raw), errors)
    except UnicodeDecodeError as error:
        line = raw[: error.start].count(b"\n") + 1
        raise FencingError(f"line {line} is not UTF-8 or UTF-16 text. Save the file as UTF-8") from None
    if "\0" in text:
        raise FencingError("is not text: it holds a zero byte")
    return text


def yaml_documents(text: str) -> list[object]:
    """Each document as dicts, lists, strings and None. No error quotes the file, which may hold passwords."""
    try:
        _check_limits(text)
        return list(yaml.load_all(text, _TextLoader))
    except RecursionError:
        raise FencingError(f"has aliases that are nested more than {MAX_DEPTH} deep") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise FencingError(f"line {line} is not valid YAML: {error.problem}{_likely_cause(text, line)}") from None
    except yaml.YAMLError:
        raise FencingError("is not valid YAML: it holds a control character") from None


def _likely_cause(text: str, line: int) -> str:
    """What an editor or a web page has slipped in, on that line or just before it."""
    nearby = "\n".join(text.split("\n")[max(line - 2, 0) : line])
    return next((f". {advice}" for pattern, advice in _SLIPS.items() if re.search(pattern, nearby, re.M)), "")


def _check_limits(text: str) -> None:
    """PyYAML has no limits of its own. This pass builds nothing, so it refuses a file quickly and in little memory."""
    values = 0
    sizes: dict[str | None, int] = {}  # by anchor: an alias counts as all the values that it stands for
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.NodeEvent):
            if len(opened) > MAX_DEPTH:
                raise _refusal(event, f"is nested more than {MAX_DEPTH} deep")
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, values))
            elif isinstance(event, yaml.ScalarEvent):
                if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
                    raise _refusal(event, "has a tag. Quote a value that starts with !")
                sizes[event.anchor] = 1
            elif event.anchor not in sizes:
                raise _refusal(event, "has an alias with no anchor. Quote a value that starts with *")
            values += sizes[event.anchor] if isinstance(event, yaml.AliasEvent) else 1
            if values > MAX_VALUES:
                raise _refusal(event, f"takes the file past {MAX_VALUES} values")


class _TextLoader(yaml.composer.Composer, yaml.CBaseLoader):
    """Knows no type but null, and refuses a repeated key, of which PyYAML would keep the last."""

    def __init__(self, text: str) -> None:
        yaml.CBaseLoader.__init__(self, text)
        self._anchors_so_far: dict[Any, Any] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """An anchor lasts to the end of the file, and may be set again. PyYAML alone allows neither."""
        self.anchors = self._anchors_so_far
        event: Any = self.peek_event()
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)
        node = self.anchors[event.anchor] = super().compose_node(parent, index)
        return node

    def construct_scalar(self, node: Any) -> Any:
        return None if node.tag == _NULL else node.value

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        return _NULL if kind is yaml.ScalarNode and implicit[0] and value in _NULLS else ""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        for key_node, value_node in node.value:
            key, value = self.construct_object(key_node), self.construct_object(value_node)
            if not isinstance(key, str):
                raise _refusal(key_node, "has a key that is not text")
            if key in own:
                raise _refusal(key_node, f"repeats the key {key[:40]!r}")
            if key != "<<":
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _refusal(key_node, "merges something that is not a mapping")
                merged = source | merged
        return merged | own


def _refusal(place: yaml.Event | yaml.Node, what: str) -> FencingError:
    return FencingError(f"line {place.start_mark.line + 1 if place.start_mark else 1} {what}")
