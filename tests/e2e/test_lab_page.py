"""The examples in docs/lab.md, as they stand there."""

import json
import os
import subprocess
import sys
from pathlib import Path

from fencing_simulator.lab import program
from fencing_simulator.lab.processes import FENCING, Process
from tests.support.manual import blocks
from tests.support.wait import wait_for

PAGE = "docs/lab.md"


def test_the_python_example_passes():
    (example,) = blocks(PAGE, "python")
    done = subprocess.run([sys.executable, "-c", example.text], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_running_lab_is_broken_and_fenced_from_another_terminal(tmp_path):
    (example,) = [block for block in blocks(PAGE, "sh") if block.mark]
    own = {"XDG_RUNTIME_DIR": str(tmp_path)}
    lab = Process([*FENCING, "simulate", "cluster", "-o", "json"], tmp_path / "lab.log", own)
    try:
        lab.wait_until(lambda: "}\n" in lab.log())
        report = json.loads(next(line for line in lab.log().splitlines() if line.startswith("{")))
        path = os.pathsep.join([str(Path(sys.executable).parent), str(program("kubectl").parent), os.environ["PATH"]])
        environment = {
            **os.environ,
            **own,
            "PATH": path,
            "KUBECONFIG": report["kubeconfig"],
            "KUBECACHEDIR": str(tmp_path),
        }

        done = subprocess.run(["sh", "-ec", example.text], input="", capture_output=True, text=True, env=environment)

        assert done.returncode == 0, done.stdout + done.stderr
        assert "read back Off" in done.stdout
        wait_for(lambda: "worker-1: hang-kubelet" in lab.log(), "the fault to be logged")
    finally:
        status = lab.stop()
    assert status == 0 and "Traceback" not in lab.log()
