"""`fencing import` on text that a test writes, with its result in a form that is short to compare."""

from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from tests.support.cli import run


class Imported(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def devices(self):
        """Each device's spec, with what its Secret holds under `login`."""
        assert self.code == 0, self.err
        made = list(yaml.safe_load_all(self.out))
        secrets = {one["metadata"]["name"]: one["stringData"] for one in made if one["kind"] == "Secret"}
        specs = [one["spec"] for one in made if one["kind"] == "FenceDevice"]
        return [spec | {"login": secrets.get(spec.get("secretName"))} for spec in specs]

    def pick(self, *fields):
        return [tuple(device.get(field) for field in fields) for device in self.devices]

    @property
    def refusal(self):
        assert (self.code, self.out) == (1, ""), self
        assert all(line.startswith(("error: ", "warning: ")) for line in self.err.splitlines()), self.err
        return self.err


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """The files are named a, b and so on."""
    monkeypatch.chdir(tmp_path)

    def import_files(*contents, flags=()):
        names = "abcdefgh"[: len(contents)]
        for name, content in zip(names, contents, strict=True):
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Imported(*run("import", *names, *flags))

    return import_files


@pytest.fixture
def sample():
    def read(name, old="", new=""):
        text = (Path(__file__).parent / "samples" / name).read_text(encoding="utf-8")
        assert old in text
        return text.replace(old, new)

    return read
