"""Unpacks release 1 from git's history, so that tests and benchmarks can run it beside the working tree.

Only its source is unpacked. It runs on the libraries of the present environment.
"""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from fencing.errors import FencingError
from fencing_simulator.lab.processes import FENCING

RELEASE_1 = "9c61f4c"
_REPOSITORY = Path(__file__).parent.parent


@dataclass(frozen=True)
class Release:
    """The files of one commit, under `root`."""

    root: Path

    @property
    def environment(self) -> dict[str, str]:
        """The variables that make `python -P` import this release's packages."""
        return {"PYTHONPATH": os.pathsep.join(str(self.root / each) for each in ("", "drivers", "simulator"))}

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Every controller, agent and command that a lab starts meanwhile is this release's."""
        with mock.patch.dict(os.environ, self.environment):
            yield

    def fencing(self, *args: str) -> subprocess.CompletedProcess[str]:
        """Run this release's command line."""
        environment = {**os.environ, **self.environment}
        return subprocess.run([*FENCING, *args], input="", capture_output=True, text=True, timeout=300, env=environment)


@contextlib.contextmanager
def unpacked(commit: str = RELEASE_1) -> Iterator[Release]:
    archive = subprocess.run(["git", "-C", _REPOSITORY, "archive", commit], capture_output=True)
    if archive.returncode:
        why = archive.stderr.decode(errors="replace").strip()
        raise FencingError(f"cannot unpack commit {commit} ({why}). Use a clone that has the whole history")
    with tempfile.TemporaryDirectory(prefix=f"fencing-{commit}-") as root:
        subprocess.run(["tar", "--extract", "--directory", root], input=archive.stdout, check=True)
        yield Release(Path(root))
