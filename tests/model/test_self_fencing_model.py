"""spin explores every run of self_fencing.pml, and finds an early release whenever one rule is taken out."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.system
MODEL = Path(__file__).with_name("self_fencing.pml")


def verify(directory, *flags):
    shutil.copy(MODEL, directory)
    for command in (["spin", *flags, "-a", MODEL.name], ["gcc", "-w", "-O1", "-DSAFETY", "-o", "pan", "pan.c"]):
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return subprocess.run(["./pan", "-E", "-m100000", "-w22"], cwd=directory, capture_output=True, text=True).stdout


def test_the_deadline_never_comes_before_the_reset(tmp_path):
    said = verify(tmp_path)
    assert "errors: 0" in said and not re.search("not completed|too small|out of memory", said), said


def test_the_model_does_reach_a_release(tmp_path):
    assert "assertion violated 0" in verify(tmp_path, "-DNEVER_RELEASES")


def test_the_model_does_reach_a_wait_that_is_over_before_the_acknowledgements(tmp_path):
    assert re.search("assertion violated.*timed", verify(tmp_path, "-DNEVER_OVERLAPS"))


@pytest.mark.parametrize(
    "flaw",
    [
        "TWO_TIMEOUTS",
        "SECOND_EXPIRY_UNREPORTED",
        "ONE_ACKNOWLEDGEMENT_SHORT",
        "OLD_LIST_ALONE",
        "PROOF_FROM_ANSWER",
        "OPEN_WITHOUT_PROOF",
        "DISARM_BEFORE_RECORDING",
        "WITNESS_FORGETS",
        "SUSPENDED_READ_COUNTS",
        "LIFT_UNNOTICED",
        "SUSPENSION_OUTLIVES_REPORT",
        "LAST_VOUCH_IGNORED",
        "SUSPENSION_TIME_IGNORED",
    ],
)
def test_without_any_one_rule_a_running_machine_is_released(tmp_path, flaw):
    assert "assertion violated reset" in verify(tmp_path, f"-D{flaw}")
