"""Loads a captured Redfish tree in DMTF's mockup layout: a directory for each resource, with an `index.json` in it.

All of it is read at the start. A request only looks a path up in memory, so it cannot reach any file.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from fencing import userfiles
from fencing.errors import FencingError
from fencing_simulator.bmc.errors import SimulatorError

MAX_DIRECTORIES = 50_000
MAX_MEGABYTES = 200
ROOT = "/redfish/v1"
RESET, OUTLET_CONTROL = "#ComputerSystem.Reset", "#Outlet.PowerControl"


def key(link: object) -> str:
    """The form in which paths are compared. Some BMCs spell their own links in another case than their paths."""
    return unquote(link).rstrip("/").lower() if isinstance(link, str) else ""


def dig(value: Any, *names: str) -> Any:
    """`value[name]...`, or None where the capture has another shape."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


class Mockup:
    """`switches` maps the target of each power action to its system or outlet. `machine` is the simulated one."""

    def __init__(self, directory: Path) -> None:
        self.files: dict[str, bytes] = {}
        try:
            self._read(directory)
            root = self.document(key(ROOT))
        except SimulatorError as error:
            raise SimulatorError(f"mockup {directory}: {error}") from None
        self.systems = key(dig(root, "Systems", "@odata.id"))
        members = dig(self.document_or_none(self.systems), "Members")
        listed = [key(dig(member, "@odata.id")) for member in members] if isinstance(members, list) else []
        others = [path for name in (RESET, OUTLET_CONTROL) for path, raw in self.files.items() if name.encode() in raw]
        self.switches: dict[str, str] = {}
        for path in dict.fromkeys([*listed, *others]):
            actions = dig(self.document_or_none(path), "Actions")
            if target := key(dig(actions, RESET, "target") or dig(actions, OUTLET_CONTROL, "target")):
                self.switches.setdefault(target, path)
        self.machine = next(iter([*self.switches.values(), *listed]), "")

    def document(self, path: str) -> dict[str, Any]:
        """A fresh copy, which the caller may change."""
        try:
            return msgspec.json.decode(userfiles.decode(self.files[path]), type=dict[str, Any])
        except (FencingError, ValueError, RecursionError) as error:
            raise SimulatorError(f"the index.json of {path} is not a JSON object: {str(error)[:200]}") from None

    def document_or_none(self, path: str) -> dict[str, Any] | None:
        try:
            return self.document(path) if path in self.files else None
        except SimulatorError:
            return None

    def _read(self, directory: Path) -> None:
        limit = Path(os.path.realpath(directory))
        # The long form has the service root in redfish/v1, and the short form at the top.
        tops = [top for top in (limit / "redfish/v1", limit / "v1", limit) if _is_inside(top / "index.json", limit)]
        if not tops:
            raise SimulatorError("found neither index.json nor redfish/v1/index.json. Name the top of a Redfish mockup")
        room = MAX_MEGABYTES * 1_000_000
        for file in _index_files(tops[0], limit):
            try:
                if (room := room - file.stat().st_size) < 0:
                    raise SimulatorError(f"it is larger than {MAX_MEGABYTES} MB, which is the limit")
                raw = file.read_bytes()
            except OSError as error:
                raise SimulatorError(f"cannot read {file}: {error.strerror}") from None
            self.files.setdefault(key("/".join([ROOT, *file.parent.relative_to(tops[0]).parts])), raw)


def _index_files(top: Path, limit: Path) -> Iterator[Path]:
    for number, (directory, below, names) in enumerate(os.walk(top)):
        if number >= MAX_DIRECTORIES:
            raise SimulatorError(f"it has more than {MAX_DIRECTORIES} directories, which is the limit")
        below.sort()
        name = "index.xml" if directory.endswith("$metadata") else "index.json"
        if name in names and _is_inside(file := Path(directory, name), limit):
            yield file


def _is_inside(file: Path, limit: Path) -> bool:
    """Whether it is an ordinary file, and no link leads it out of the mockup."""
    return os.path.isfile(file) and Path(os.path.realpath(file)).is_relative_to(limit)
