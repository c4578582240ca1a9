"""Files that a user hands to a command: bounded in size, in any common encoding, and with YAML read as text.

YAML's own types would turn the password `0123` into 83 and the key `on` into True, so every scalar stays a string.
"""

import codecs
import sys
from collections.abc import Iterator

import yaml

from fencing.errors import FencingError

MAX_DEPTH = 40
MAX_VALUES = 1_000_000
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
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
    encoding = next((name for mark, name in _BOMS if raw.startswith(mark)), None)
    # UTF-16 with no mark shows in the zero byte that goes with each ASCII character.
    encoding = encoding or {0: "utf-16-be", 1: "utf-16-le"}.get(raw[:2].find(0), "utf-8-sig")
    try:
        text = raw.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = raw[: error.start].count(b"\n") + 1
        raise FencingError(f"line {line} is not UTF-8 or UTF-16 text. Save the file as UTF-8") from None
    if "\0" in text:
        raise FencingError("is not text: it holds a zero byte")
    return text


def yaml_documents(text: str) -> list[object]:
    """Each document as dicts, lists, strings and None. No error quotes the file, which may hold passwords."""
    try:
        return _Builder(yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise FencingError(f"line {line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise FencingError("is not valid YAML: it holds a control character") from None


class _Builder:
    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[object, int]] = {}
        self._values = 0  # an alias counts as all that it stands for

    def documents(self) -> list[object]:
        return [self._value(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]

    def _value(self, event: yaml.NodeEvent, depth: int) -> object:
        before = self._values
        self._values += 1
        value: object
        if depth > MAX_DEPTH:
            raise _refusal(event, f"is nested more than {MAX_DEPTH} deep")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _refusal(event, "has an alias with no anchor. Quote a value that starts with *")
            value, size = self._anchors[event.anchor]
            self._values += size
        elif isinstance(event, yaml.ScalarEvent):
            if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
                raise _refusal(event, "has a tag. Quote a value that starts with !")
            value = None if event.implicit[0] and event.value in _NULLS else event.value
        else:
            children = self._children(depth)
            value = _mapping(children) if isinstance(event, yaml.MappingStartEvent) else [item for _, item in children]
        if self._values > MAX_VALUES:
            raise _refusal(event, f"takes the file past {MAX_VALUES} values")
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - before)
        return value

    def _children(self, depth: int) -> Iterator[tuple[yaml.Event, object]]:
        while isinstance(event := next(self._events), yaml.NodeEvent):
            yield event, self._value(event, depth + 1)


def _mapping(children: Iterator[tuple[yaml.Event, object]]) -> dict[str, object]:
    merged: dict[str, object] = {}
    own: dict[str, object] = {}
    for (event, key), (_, value) in zip(children, children, strict=True):
        if not isinstance(key, str):
            raise _refusal(event, "has a key that is not text")
        if key in own:
            raise _refusal(event, f"repeats the key {key[:40]!r}")
        if key != "<<":
            own[key] = value
            continue
        for source in value if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise _refusal(event, "merges something that is not a mapping")
            merged = source | merged
    return merged | own


def _refusal(event: yaml.Event, what: str) -> FencingError:
    return FencingError(f"line {event.start_mark.line + 1 if event.start_mark else 1} {what}")
