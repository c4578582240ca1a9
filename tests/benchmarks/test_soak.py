"""The soak's checks can fail."""

import pytest

from benchmarks.soak import shared_log
from benchmarks.soak.growth import growth
from fencing.api.objects import Pod
from fencing.errors import FencingError
from fencing_simulator.lab.truth import Run, Truth
from tests.support.wait import wait_for


def play(path, *ticks):
    """Each tick names the nodes on which db-0 runs."""
    truth = Truth()
    with shared_log.recording(truth, path):
        for nodes in ticks:
            for node in "abc":
                if node in nodes:
                    truth.started(Run("db-0", f"uid-{node}", node, f"boot-{node}", 0.0, volumes=("data",)))
                else:
                    truth.stopped(f"boot-{node}")
            truth.tick()
    return shared_log.check(path)


def test_writers_that_take_turns_pass(tmp_path):
    assert play(tmp_path / "log", "a", "a", "", "b", "c", "c") == (2, [])


def test_a_writer_that_outlives_its_successors_first_line_is_named_once(tmp_path):
    _, found = play(tmp_path / "log", "a", "ab", "ab", "ab", "b")
    assert found == ["line 5: db-0 on a wrote to data after db-0 on b had"]


@pytest.mark.parametrize(
    ("text", "said"),
    [("", "no soak's log"), ("fencing-soak-log 1\n", "no pod wrote"), ("fencing-soak-log 1\ndata db-0\n", "line 2")],
)
def test_a_log_that_shows_nothing_does_not_pass(tmp_path, text, said):
    (tmp_path / "log").write_text(text)
    with pytest.raises(FencingError, match=said):
        shared_log.check(tmp_path / "log")


def test_a_release_without_a_fence_is_caught(lab, tmp_path):
    machines = [lab.add_machine(name, device=None) for name in ("a", "b")]
    lab.add_stateful_set("db", prefer="a")
    with shared_log.recording(lab.truth, tmp_path / "log"):
        machines[0].partition()
        lab.plane.kubectl("taint", "node", "a", "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute")
        lab.client.delete(lab.client.get(Pod, "default/db-0"), grace=0)
        wait_for(lambda: (tmp_path / "log").read_text().count(" db-0 b ") > 2, "db-0 to write on b", 120)
    _, found = shared_log.check(tmp_path / "log")
    assert len(found) == 1 and "db-0 on a" in found[0] and "db-0 on b" in found[0]


def test_a_leak_is_growth_and_a_pool_that_has_filled_is_not():
    assert growth(range(30)) > 5
    assert growth([1, 5, 9, 12, 12, 11, 12, 30, 12]) == 0
