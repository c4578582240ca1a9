"""`fencing simulate cluster`."""

import json
import subprocess
from pathlib import Path

import pytest

from fencing_simulator.lab import program
from fencing_simulator.lab.processes import FENCING, Process

CHART = Path(__file__).parents[3] / "daemonset" / "chart"


def test_helm_installs_the_chart_in_a_bare_lab(tmp_path):
    own = {"XDG_RUNTIME_DIR": str(tmp_path)}
    lab = Process([*FENCING, "simulate", "cluster", "--bare", "--nodes=1", "-o", "json"], tmp_path / "lab.log", own)
    try:
        lab.wait_until(lambda: "}\n" in lab.log())
        report = json.loads(next(line for line in lab.log().splitlines() if line.startswith("{")))
        install = [program("helm"), "install", "any-name", CHART, "--namespace=node-fencing", "--create-namespace"]
        environment = {"KUBECONFIG": report["kubeconfig"], "HOME": str(tmp_path)}
        done = subprocess.run(install, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
    finally:
        lab.stop()


@pytest.mark.parametrize("count", ["-1", "6"])
def test_a_control_plane_of_an_impossible_size_is_one_line(count):
    argv = [*FENCING, "simulate", "cluster", f"--control-plane-nodes={count}"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "between 0 and 5" in done.stderr
