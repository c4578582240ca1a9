"""The release workflow, as far as it runs without GitHub and Docker. Other tests build the wheel and the image."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from fencing import __version__
from fencing_simulator.lab import program

ROOT = Path(__file__).parents[2]
WORKFLOW = ROOT / ".github/workflows/release.yaml"
STEPS = {step.get("name"): step for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["build"]["steps"]}


def run_step(name, directory, **variables):
    path = os.pathsep.join(map(str, (Path(sys.executable).parent, program("helm").parent, os.defpath)))
    environment = {"PATH": path, "HOME": str(directory), "GITHUB_ENV": str(directory / "variables"), **variables}
    shell = ["bash", "-e", "-c", STEPS[name]["run"]]
    return subprocess.run(shell, cwd=directory, env=environment, capture_output=True, text=True)


@pytest.mark.system
def test_actionlint_finds_nothing():
    done = subprocess.run([program("actionlint"), WORKFLOW], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_only_the_tag_of_the_sources_version_is_built(tmp_path):
    assert "has the version" in run_step("Check the tag", tmp_path, GITHUB_REF_NAME="v99.0.0").stderr
    assert not (tmp_path / "variables").exists()
    assert run_step("Check the tag", tmp_path, GITHUB_REF_NAME=f"v{__version__}").returncode == 0
    assert (tmp_path / "variables").read_text() == f"VERSION={__version__}\n"


def test_the_chart_is_packaged_under_that_version(tmp_path):
    shutil.copytree(ROOT / "daemonset", tmp_path / "daemonset")
    done = run_step("Build the chart", tmp_path, VERSION=__version__)
    assert done.returncode == 0, done.stdout + done.stderr
