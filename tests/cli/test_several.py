"""node, confirm and rejoin with several names or a selector: one list, one question, one result for each node."""

import pytest

from fencing.api.fence import NodeFence
from fencing.api.policy import FencingPolicy
from tests.support.cli import PROOF, Stage, run_on_terminal, started
from tests.support.wait import wait_for


@pytest.fixture
def stage(cluster):
    made = Stage(cluster)
    for name, rack in (("a", "7"), ("b", "7"), ("c", "8")):
        made.node(name, labels={"rack": rack})
    return made


def fenced(stage):
    return sorted(fence.spec.node_name for fence in stage.fences())


def test_each_node_gets_one_fence_and_one_result_and_a_bad_name_stops_no_other(stage):
    result = stage.run("node", "--force", "a", "nowhere", "node/a", "b", "-o", "json")
    assert (result.code, fenced(stage)) == (1, ["a", "b"])
    assert "error: nowhere: there is no node 'nowhere'" in result.err and result.err.count(" created") == 2
    listed = result.json()
    assert (listed["kind"], [each["spec"]["nodeName"] for each in listed["items"]]) == ("List", ["a", "b"])
    again = stage.run("node", "-l", "rack")
    assert (again.code, fenced(stage), again.out.count("already has the fence")) == (0, ["a", "b", "c"], 2)
    assert stage.run("node", "-l", "rack=8", "-o", "json").json()["kind"] == "List"


def test_a_selection_that_is_empty_ambiguous_or_malformed_changes_nothing(stage):
    for command in ("node", "confirm", "rejoin"):
        for words, code in (([], 2), (["-l", ""], 2), (["-l", " "], 2), (["a", "-l", "rack"], 2), (["-l", "x=y"], 1)):
            result = stage.run(command, *words)
            assert result.error and result.code == code
        assert stage.run(command, "-l", "rack in ((&limit=1").error
    assert not stage.fences()


def test_one_question_lists_every_node(stage):
    stage.node("b", ready="Unknown", labels={"rack": "7"})
    refused = run_on_terminal("node", "-l", "rack=7", stage.admin, typed="n\n")
    assert "a is Ready" in refused.out and "\n  b" in refused.out and "b is Ready" not in refused.out
    assert (refused.code, refused.out.count("[y/N]"), stage.fences()) == (1, 1, [])
    assert run_on_terminal("confirm", "a", "b", stage.admin, typed="y\n").code == 1
    assert run_on_terminal("confirm", "a", "b", stage.admin, typed="2 nodes\n").code == 0
    assert [fence.spec.confirmed_off for fence in stage.fences()] == [True, True]


def test_confirm_leaves_out_the_node_whose_kubelet_renews(stage, tmp_path):
    stage.heartbeat("a", seconds=120)
    stage.heartbeat("b", age=100)
    with started(tmp_path, "confirm", "-l", "rack=7", stage.admin) as (process, printed):
        wait_for(lambda: stage.heartbeat("a", seconds=120) or process.poll() is not None, printed)
        assert process.returncode == 1 and "a is not off" in printed()
    assert fenced(stage) == ["b"]


def test_rejoin_passes_over_a_selected_node_that_is_not_fenced_but_not_a_named_one(stage):
    stage.fence("f", "a", phase="Released", proof=PROOF)
    result = stage.run("rejoin", "-l", "rack=7")
    assert (result.code, stage.fences()[0].spec.rejoin) == (0, True)
    assert "a: nodefence/f may rejoin" in result.out and "b: not fenced" in result.out
    assert stage.run("rejoin", "a", "b").code == stage.run("rejoin", "-l", "rack=8").code == 1


def test_wait_follows_all_at_once_and_says_how_each_ended(stage, tmp_path):
    with started(tmp_path, "node", "a", "b", "c", "--wait", stage.admin) as (process, printed):
        wait_for(lambda: len(stage.fences()) == 3, printed)
        a, b, c = stage.fences()
        stage.status(NodeFence, b.name, phase="Cancelled", message="withdrawn")
        stage.client.delete(c)
        wait_for(lambda: "ended as Cancelled" in printed() and "was deleted" in printed(), printed)
        assert process.poll() is None
        stage.status(NodeFence, a.name, phase="Released")
        assert process.wait(60) == 1 and f"a: nodefence/{a.name} is Released" in printed()
    late = stage.run("node", "-l", "rack=7", "--timeout", "200ms")
    assert late.code == 1 and "error: b: stopped waiting" in late.err and "error: a" not in late.err


def test_strict_fails_the_check_on_a_warning_or_a_spare_device_that_fails(cluster):
    stage = Stage(cluster)
    stage.node("a")
    stage.leader()
    stage.resource(FencingPolicy, "default", {"selfFence": {"enabled": False}})
    stage.device("bmc", "a")

    def codes():
        return [stage.run("check", *flags).code for flags in ([], ["--strict"])]

    assert codes() == [0, 0]
    spare = stage.device("pdu", "a", problem="no answer", level=2)
    assert codes() == [0, 1] and stage.run("check", "--strict", "-o", "json").json()["passed"] is False
    stage.client.delete(spare)
    stage.device("bmc-of-nobody", "gone")
    assert codes() == [0, 1]
