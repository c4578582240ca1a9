"""The first 2,000 seeds, and that a run which passes could have failed."""

import subprocess
import sys

import pytest

from simulation import __main__ as command
from simulation import batch, mutants, seeds
from simulation.faults import FAULTS
from tests.support.manual import ROOT

CHUNK = 250


def mutant(name):
    return next(each for each in mutants.MUTANTS if each.name == name)


@pytest.mark.parametrize("first", range(0, 2000, CHUNK))
def test_no_schedule_of_faults_breaks_a_rule(first):
    tally = batch.run_range(range(first, first + CHUNK))
    assert not tally.failures, tally.failures[0].report
    assert tally.reached["proof: PowerOff"] > CHUNK / 4
    assert sum(f"fault: {each.name}" in tally.reached for each in FAULTS) > len(FAULTS) * 3 / 4


def test_a_seed_gives_the_same_trace_in_every_process():
    script = "from simulation import seeds\nfor seed in range(40): print(seeds.run(seed, whole_trace=True).report)"
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env={"PYTHONHASHSEED": salt}) for salt in "12"
    )
    assert first == second and first.count(b"passed") >= 40


@pytest.mark.parametrize("each", mutants.MUTANTS, ids=lambda each: each.name)
def test_a_mutant_still_fits_the_code(each):
    assert mutants.mutated(each).co_name == each.function.__name__


def test_a_violation_prints_its_seed_and_a_short_trace(capsys):
    broken = mutant("Off is sent before it is stored")
    with mutants.applied(broken, mutants.mutated(broken)):
        status = command.main(["--seeds", "0:20", "--jobs", "1"])
        first = next(result for result in map(seeds.run, range(20)) if result.rule)
    printed = capsys.readouterr().out
    assert status == 1 and first.rule.startswith("3 ")
    assert first.report in printed and f"--seed {first.seed}" in printed
    assert len(first.report.splitlines()) < 70
