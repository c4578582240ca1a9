"""Installed outside the checkout, with only the dependencies that it declares, the demo passes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.demo import FENCE, assert_passed

CHECKOUT = Path(__file__).parents[2]
pytestmark = pytest.mark.timeout(600)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def built_wheel(directory):
    # With no option, the wheel is built from the source distribution, which tests that too.
    run(sys.executable, "-m", "build", "--outdir", directory, CHECKOUT)
    return next(directory.glob("*.whl"))


def git_url(directory):
    """A repository of its own, since the checkout may have changes that are not committed, or no history at all."""
    shutil.copytree(CHECKOUT, directory, ignore=shutil.ignore_patterns(".git", ".venv*", ".*_cache", "__pycache__"))
    git = [
        "git",
        "-C",
        directory,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgSign=no",
    ]
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "All of it"]):
        run(*git, *arguments)
    return f"git+{directory.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, pytest.param(git_url, marks=pytest.mark.system)])
def test_the_demo_passes(tmp_path, source):
    programs = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run(*pip, "install", "--no-compile", "-c", CHECKOUT / "requirements.txt", source(tmp_path / "source"))
    outside = {"cwd": tmp_path, "env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}}

    done = subprocess.run([programs / "fencing", "demo"], capture_output=True, text=True, **outside)

    assert_passed(done, ["kernel panic", "FencingTriaged=True", *FENCE])
    run(programs / "kubectl-fence", "manifests", "--crds", **outside)
    shutil.rmtree(programs.parent)
