"""Follows the commands of the page on installing, as an admin does in a clone."""

import os
import subprocess
import sys
from pathlib import Path

from fencing_simulator.lab import program
from tests.support.manual import blocks


def example(words, page="docs/installing.md"):
    (script,) = [block.text for block in blocks(page, "sh") if words in block.text]
    return script


def follow_in(clone, plane, script, **environment):
    """What the script prints on standard error. It must succeed."""
    folders = [program("helm").parent, program("kubectl").parent, Path(sys.executable).parent, os.defpath]
    home = plane.directory / "home"
    environment |= {"PATH": ":".join(map(str, folders)), "HOME": str(home), "KUBECONFIG": str(plane.kubeconfig)}
    shell = ["bash", "-e", "-o", "pipefail", "-c", script]
    done = subprocess.run(shell, input="", capture_output=True, text=True, cwd=clone, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stderr
