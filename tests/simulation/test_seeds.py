"""The first 750 seeds, those that ever found a fault, and that a run which passes could have failed."""

import subprocess
import sys
from collections import Counter

import pytest

from fencing.api.safety import GUARDS
from simulation import __main__ as command
from simulation import batch, mutants, plan, seeds
from tests.support.manual import ROOT

CHUNK = 250
# Add each seed that finds a fault. A seed's schedule moves with the code, so give the fault a story as well.
FOUND_A_FAULT = (252823, 278417, 424195, 488151, 505424, 506603, 541946, 564338, 695930, 923805, 966594, 978341)
FOUND_A_FAULT += (3413, 6852, 14844, 15044, 18188, 19060, 815576461540, 760241928138, 215206938750)
FOUND_A_FAULT += (982264833758, 422044406564, 422044410085, 376105479332, 376105480158, 376105490476)
FOUND_A_FAULT += (949076804396, 949076815570, 239791806332, 30277718745)
FOUND_A_FAULT_IN_THE_MODEL = (788, 804, 1636, 3684, 4756, 6260, 454415986057, 747899035476, 422044411940)
FOUND_A_FAULT_IN_THE_MODEL += (376105479171, 239791774308, 949076815668, 239791794675)


def mutant(name):
    return next(each for each in mutants.MUTANTS if each.name == name)


@pytest.mark.parametrize("first", range(0, 750, CHUNK))
def test_no_schedule_of_faults_breaks_a_rule(first):
    tally = batch.run_range(range(first, first + CHUNK))
    assert not tally.failures, tally.failures[0].report
    assert tally.reached["proof: PowerOff"] > CHUNK / 4
    assert sum(f"fault: {name}" in tally.reached for name in plan.KINDS) > len(plan.KINDS) * 3 / 4
    assert all(
        tally.reached[f"proof: {kind}"] for kind in ("WatchdogDeadline", "NewBoot", "CrashKernel", "StorageFence")
    )
    assert all(tally.reached[f"planned: {then}, Done"] for then in ("Reboot", "Drill"))


@pytest.mark.parametrize("seed", FOUND_A_FAULT + FOUND_A_FAULT_IN_THE_MODEL)
def test_a_seed_that_once_found_a_fault_passes(seed):
    result = seeds.run(seed)
    assert not result.rule, result.report


def test_a_timed_run_takes_fresh_seeds_and_prints_them_for_a_replay(capsys, monkeypatch):
    ran = []
    monkeypatch.setattr(seeds, "run", lambda seed: ran.append(seed) or seeds.Result(seed, "", "", Counter()))
    for _ in range(2):
        ran_before = len(ran)
        assert command.main(["--minutes", "0.0001", "--jobs", "1"]) == 0
        assert f"({ran[ran_before]}:{ran[-1] + 1})" in capsys.readouterr().out
    assert ran[0] != ran[ran_before]


def test_a_seed_gives_the_same_trace_in_every_process():
    script = "from simulation import seeds\nfor seed in range(20): print(seeds.run(seed, whole_trace=True).report)"
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env={"PYTHONHASHSEED": salt}) for salt in "12"
    )
    assert first == second and first.count(b"passed") >= 20


def test_each_named_safety_rule_has_a_mutant_and_each_mutant_a_rule():
    assert {each.guard for each in mutants.MUTANTS} == GUARDS.keys()


def test_each_mutant_needs_only_what_some_seed_can_have():
    known = {*plan.KINDS, *(trait for seed in range(2000) for trait in plan.draw(seed).traits)}
    assert {need for each in mutants.MUTANTS for need in each.needs.split(" + ") if need} <= known


def test_a_violation_prints_its_seed_and_a_short_trace(capsys):
    broken = mutant("Off is sent before it is stored")
    with mutants.applied(broken):
        status = command.main(["--seeds", "0:20", "--jobs", "1"])
        first = next(result for result in map(seeds.run, range(20)) if result.rule)
    printed = capsys.readouterr().out
    assert status == 1 and first.rule.startswith("3 ")
    assert first.report in printed and f"--seed {first.seed}" in printed
    assert len(first.report.splitlines()) < 70
