"""The runner prints one table and keeps the manual's copy of it. No test here asserts a speed."""

import shutil
import subprocess
import sys

import pytest

from benchmarks.__main__ import DETAIL_PAGE, NAMES, PAGE
from benchmarks.table import HEADER, Row, at_most, rewrite
from fencing.errors import FencingError

ROOT = PAGE.parent.parent


def bench(*args):
    return subprocess.run([sys.executable, "-m", "benchmarks", *args], cwd=ROOT, capture_output=True, text=True)


def test_a_quick_run_measures_a_real_fence_step_by_step():
    done = bench("request", "--quick")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(HEADER)
    assert "| request | Request to release" in done.stdout and "to Released" in done.stdout


@pytest.mark.parametrize(
    ("args", "said"), [(["nothing"], "Choose from: recovery"), (["--quick", "--write"], "not allowed")]
)
def test_wrong_usage_is_refused_before_anything_runs(args, said):
    done = bench(*args)
    assert (done.returncode, done.stdout) == (2, "") and said in done.stderr


def test_every_benchmark_is_listed_and_in_the_manual():
    found = {path.stem for path in (ROOT / "benchmarks").glob("[a-z]*.py")} - {"table"} | {"soak"}
    assert found == set(NAMES)
    assert [name for name in NAMES if f"`{name}`" not in PAGE.read_text()] == []


def test_a_goal_is_judged_by_the_worst_run():
    assert at_most("x", [1, 1, 1234.5], 2).line("b") == "| b | x | 1 s | 1,234 s | 3 | at most 2 s | MISSED |"
    assert at_most("x", [0], 0, "").line("b") == "| b | x | 0 | 0 | 1 | none | met |"


def test_writing_replaces_only_the_rows_of_what_was_measured(tmp_path):
    page = tmp_path / "page.md"
    old = [Row(what, [9]).line(name) for name, what in (("a", "old"), ("a", "older"), ("ab", "kept"))]
    page.write_text("\n".join(["Before", HEADER, *old, "", "| another | table |", ""]))
    rewrite(page, ["first", "a", "ab"], {"a": [Row("new", [1])], "first": [Row("added", [2])]})
    new = [Row("added", [2]).line("first"), Row("new", [1]).line("a"), old[2]]
    assert page.read_text() == "\n".join(["Before", HEADER, *new, "", "| another | table |", ""])


@pytest.mark.parametrize("page", [PAGE, DETAIL_PAGE])
def test_the_manual_has_a_table_to_rewrite(page, tmp_path):
    copy = shutil.copy(page, tmp_path / "page.md")
    rewrite(copy, NAMES, {})
    assert copy.read_text() == page.read_text()


def test_a_page_with_no_table_is_left_alone(tmp_path):
    (page := tmp_path / "page.md").write_text("Words\n")
    with pytest.raises(FencingError, match="has no table"):
        rewrite(page, NAMES, {"death": [Row("x", [1])]})
    assert page.read_text() == "Words\n"
