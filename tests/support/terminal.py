"""A reader's shell, with `fencing` and `kubectl` on its PATH."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fencing_simulator.lab import program


def typed(script, kubeconfig):
    """What the script prints. It must succeed."""
    path = os.pathsep.join(map(str, (Path(sys.executable).parent, program("kubectl").parent, os.environ["PATH"])))
    with tempfile.TemporaryDirectory() as home:
        environment = {"PATH": path, "KUBECONFIG": str(kubeconfig), "HOME": home}
        done = subprocess.run(["bash", "-ec", script], input="", capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
