"""Half an hour of random faults against real controllers, agents and a real control plane. It stops at a violation."""

import random
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.rig import control_plane, deaths
from benchmarks.rig.usage import Usage, usage
from benchmarks.soak import growth, shared_log
from benchmarks.soak.episode import Episode, Outcome, settle
from benchmarks.soak.faults import Controllers
from benchmarks.table import Row, at_most
from fencing.api.fence import NodeFence
from fencing.controller.core.methods import watchdog
from fencing.errors import FencingError
from fencing_simulator.lab import Lab

REPLICAS, WORKERS, CONTROL_PLANE_NODES = 8, 4, 3
# For each preset of the BMC simulator, a device time-out that is enough for it.
_TIMEOUTS = {None: "5s", "ordinary": "15s", "slow": "30s"}
_PODS = [f"db-{index}" for index in range(REPLICAS)]
_EXPOSED = {"example.com/soak": "exposed"}
# Short times, so that half an hour holds many fences.
_POLICY = {
    "triggers": {
        **deaths.FAST,
        "heartbeatLate": "6s",
        "conditions": [{"type": "Ready", "status": "Unknown", "for": "8s"}],
    },
    "limits": control_plane.NO_REPEAT_LIMIT,
    "selfFence": {"isolationTimeout": "8s", "watchdogTimeout": "6s", "witnesses": WORKERS + CONTROL_PLANE_NODES - 1},
}


def run(quick: bool) -> Iterable[Row]:
    evidence = Path(tempfile.mkdtemp(prefix="fencing-soak-"))
    with Lab(control_plane_nodes=CONTROL_PLANE_NODES) as lab:
        try:
            yield from _soak(lab, 3 if quick else 30, evidence / "shared.log")
        except FencingError as error:
            for name, text in lab.logs().items():
                (evidence / f"{name}.log").write_text(text)
            raise FencingError(f"{error}. The logs are in {evidence}") from None
        except KeyboardInterrupt:
            shutil.rmtree(evidence)
            raise
    shutil.rmtree(evidence)


def _soak(lab: Lab, minutes: int, log: Path) -> Iterator[Row]:
    controllers = _set_up(lab)
    bystander = lab.machines["node-0"].start_agent()
    watched = {"a controller": controllers.veteran, "an agent": bystander}
    samples: dict[str, list[Usage]] = {name: [usage(process.pid)] for name, process in watched.items()}
    fences: dict[str, NodeFence] = {}
    chance, outcome, began = random.Random(), Outcome([], []), time.monotonic()
    with shared_log.recording(lab.truth, log):
        while (elapsed := time.monotonic() - began) < 60 * minutes:
            episode = Episode(lab, controllers, _PODS, chance)
            print(f"{elapsed:4.0f} s: {episode}", file=sys.stderr)
            outcome = episode.play()
            if any(outcome) or lab.truth.two_writers():
                break
            fences |= {fence.uid: fence for fence in lab.client.list(NodeFence) if fence.acted}
            for name, process in watched.items():
                if process.returncode is not None:
                    raise FencingError(f"{name} stopped by itself")
                samples[name].append(usage(process.pid))
    changes, twice = shared_log.check(log)
    # The lab's own record also has an overlap that is too short for a line in the log.
    twice = twice or lab.truth.two_writers()
    extent = f"{elapsed / 60:.0f} minutes, {len(fences)} fences and {changes} changes of a volume's writer"
    yield at_most(f"Two writers in {extent}", [len(twice)], 0, "")
    yield at_most("Healthy nodes fenced or reset", [len(outcome.harmed)], 0, "")
    yield at_most("Fences that did not end, and nodes and pods that did not return", [len(outcome.unended)], 0, "")
    if violations := [*twice, *outcome.harmed, *outcome.unended]:
        raise FencingError("; ".join(violations))
    proofs = [fence.status.proof.message for fence in fences.values() if fence.status.proof]
    overlapped = sum(watchdog.SINCE_LAST_LEAVE in message for message in proofs)
    yield Row("Fences whose watchdog's wait overlapped detection", [overlapped], "", "at least 1", overlapped > 0)
    for name, each in samples.items():
        yield from growth.rows(name, each)


def _set_up(lab: Lab) -> Controllers:
    """One group of agents. No pod runs on node-0 and no fault strikes it, so its agent lasts the whole run."""
    lab.add_policy("default", **_POLICY)
    lab.plane.start_workload_controllers(node_monitor_grace=12)
    for number, name in enumerate([*(f"node-{number}" for number in range(WORKERS)), *lab.plane.members]):
        protocol, preset = ("ipmi", "redfish")[number % 2], random.choice(list(_TIMEOUTS))
        labels = _EXPOSED if number else {}
        bmc = lab.add_machine(name, labels=labels, device=None, heartbeat=2, agent=True, boot_time=2).bmc
        lab.add_device(f"{name}-bmc", name, bmc.address(protocol), bmc.secret(protocol), timeout=_TIMEOUTS[preset])
        if preset:
            bmc.set_faults(preset=preset)
            print(f"The BMC of {name} has the preset {preset}.", file=sys.stderr)
    controllers = Controllers(lab)
    lab.add_stateful_set("db", REPLICAS, nodeSelector=_EXPOSED, **control_plane.ON_CONTROL_PLANE)
    if unready := settle(lab, _PODS):
        raise FencingError(f"the soak could not start: {'; '.join(unready)}")
    return controllers
