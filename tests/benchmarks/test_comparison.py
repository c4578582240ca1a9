"""Comparing with release 1: who runs when, and what the table says. No test here asserts a speed."""

import subprocess
import sys

import pytest

from benchmarks.rig.comparison import WORKING_TREE, Comparison, against_release_1
from benchmarks.table import Row


def test_the_table_has_the_ratio_of_the_medians_and_the_noise_between_rounds():
    old, new = [Row("x", [1, 2, 3]), Row("x", [2])], [Row("x", [2.7, 2.7]), Row("x", [3.3, 3.3])]
    assert Comparison(old, new).line("b") == "| b | x | 2 s | 3 s | 1.50 | 20% | 4 |"
    assert Comparison([Row("x", [0], "")], [Row("x", [1], "")]).line("b") == "| b | x | 0 | 1 |  |  | 1 |"


@pytest.mark.system
def test_the_two_sides_take_turns_and_each_starts_its_own_programs():
    order = []

    def benchmark():
        child = [sys.executable, "-P", "-c", "import fencing; print(fencing.__file__)"]
        order.append(subprocess.check_output(child, text=True).startswith(str(WORKING_TREE.root / "fencing")))
        yield Row("x", [2 if order[-1] else 1])

    (comparison,) = against_release_1(benchmark, rounds=2)
    assert order == [False, True, True, False]
    assert "| 1 s | 2 s | 2.00 |" in comparison.line("b")
