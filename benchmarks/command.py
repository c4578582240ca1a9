"""`fencing node`, from the start of its process until a watch shows its request. No controller runs."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import closing

from benchmarks.rig.fleet import fleet
from benchmarks.rig.observer import Observer
from benchmarks.rig.waiting import until
from benchmarks.table import Row, at_most
from fencing.api.changes import Scope
from fencing.api.fence import NodeFence
from fencing.errors import FencingError
from fencing_simulator.lab import ControlPlane


def run(quick: bool) -> Iterable[Row]:
    with ControlPlane() as plane, fleet(plane) as nodes, tempfile.TemporaryDirectory() as compiled:
        nodes.grow(4 if quick else 11)
        with closing(Observer(plane.client, Scope(NodeFence))) as observer:
            # The first run compiles the modules, which an install has done already. It must be able to keep them.
            environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": compiled}
            _, *runs = (_ask(plane, observer, member.name, environment) for member in nodes.members)
    yield at_most("`fencing node`, from its start until the request is stored", [each for each, _ in runs], 0.25)
    yield Row("CPU time of the whole command", [each for _, each in runs])


def _ask(plane: ControlPlane, observer: Observer, node: str, environment: dict[str, str]) -> tuple[float, float]:
    command = [sys.executable, "-m", "fencing", "node", node, "--yes", f"--kubeconfig={plane.kubeconfig}"]
    known, used, began = set(observer.changed), _cpu_of_children(), time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    if done.returncode:
        raise FencingError(f"fencing node failed: {done.stderr.strip()}")
    used = _cpu_of_children() - used
    (fence,) = until(lambda: set(observer.changed) - known, f"the request for {node}")
    return observer.changed[fence] - began, used


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
