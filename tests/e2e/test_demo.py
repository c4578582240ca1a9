"""`fencing demo`, as a new user runs it. test_installed.py runs the default scenario."""

import subprocess
import sys

import pytest

from fencing.cli import demo
from fencing_simulator import scenarios
from fencing_simulator.lab.processes import FENCING
from tests.support.demo import FENCE, assert_passed

TOLD = {
    "manual": ["sets the condition FencingRequired", *FENCE],
    "hang": ["Ready=Unknown", *FENCE],
    "partition": ["is cut off", "is reset by its watchdog", "FencingComplete=True", "Running on", "Recovered"],
    "dead-bmc": ["its BMC with it", "Blocking", "Isolated", "Running on", "new boot ID", "Unblocked", "Recovered"],
    "control-plane": ["etcd's leader", "now uses the API server of", *FENCE, "serves the API again"],
    "storm": ["FencingTriaged=True", "is holding back", "FencingTriaged=False", "none was fenced"],
    "api-outage": ["stops answering", "answers again", "no node was fenced or reset"],
    "maintenance": ["fencing maintain", "Drained=True", "switches worker-1 off", "uncordoned", "without a fence"],
}


def test_every_scenario_is_offered_and_tested():
    assert scenarios.SCENARIOS.keys() == demo.SCENARIOS.keys() == {"panic", *TOLD}


@pytest.mark.parametrize(
    "scenario",
    [pytest.param(name, marks=[pytest.mark.system] * (name in scenarios.CONTROL_PLANE_NODES)) for name in TOLD],
)
def test_a_scenario_tells_its_story_and_passes(scenario):
    done = subprocess.run([*FENCING, "demo", scenario, "--logs"], capture_output=True, text=True)
    assert_passed(done, TOLD[scenario])


def test_a_step_that_fails_is_one_line_and_exit_status_1():
    script = """
from fencing.cli.main import main
from fencing_simulator.scenarios import timeline
from fencing_simulator.lab import Lab

def deaf_bmc(lab, name, add=Lab.add_machine, **options):
    add(lab, name, **options).bmc.set_faults(ignore_off=True)

Lab.add_machine, timeline.PATIENCE = deaf_bmc, 3
raise SystemExit(main(["demo", "manual"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1 and "Passed" not in done.stdout
    (line,) = done.stderr.splitlines()
    assert "the demo failed: waited 3 s in vain" in line and "--logs" in line
