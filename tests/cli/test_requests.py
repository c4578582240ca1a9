"""node, confirm, cancel and rejoin: what they store, ask and refuse."""

import pytest

from fencing.api.fence import NodeFence
from fencing.install import manifests, names
from tests.support.cli import OFF_SENT, PROOF, Stage, condition, run, run_on_terminal, started
from tests.support.wait import wait_for


@pytest.fixture
def stage(cluster):
    made = Stage(cluster)
    made.node("worker-1")
    return made


def test_node_asks_for_a_fence_of_the_boot_that_it_saw(stage):
    node = stage.node("worker-1")
    result = stage.run("node", "node/worker-1", "--action", "poweroff", "--reason", "smoke", "-o", "json")
    (fence,) = stage.fences()
    assert (fence.spec.node_uid, fence.spec.boot_id) == (node.uid, "boot-worker-1")
    assert (fence.spec.action, fence.spec.reason, fence.spec.force) == ("PowerOff", "smoke", False)
    assert (result.code, result.json()["metadata"]["name"]) == (0, fence.name)
    assert "No controller is running" in result.err


def test_a_node_with_the_longest_name_can_be_fenced(stage):
    name = ".".join(["a" * 56] * 4) + "." + "b" * 25
    stage.node(name)
    assert stage.run("node", name).code == 0
    assert [fence.spec.node_name for fence in stage.fences()] == [name]


def test_a_second_request_joins_the_first_and_can_force_it(stage):
    stage.fence("first", "worker-1")
    assert "already has the fence first" in stage.run("node", "worker-1").out
    assert "fencing cancel worker-1" in stage.run("node", "worker-1", "--action", "PowerOff").error
    assert stage.run("node", "worker-1", "--force").code == 0
    assert [(fence.name, fence.spec.force) for fence in stage.fences()] == [("first", True)]


def test_a_fence_of_an_earlier_node_of_that_name_is_not_touched(stage):
    stage.fence("earlier", "worker-1", {"nodeUID": "another"})
    assert "no fence to cancel" in stage.run("cancel", "worker-1").error


@pytest.mark.parametrize("command", ["node", "confirm", "cancel", "rejoin", "why", "check", "history"])
def test_a_mistyped_name_gets_one_line_with_the_right_one(stage, command):
    assert "no node 'wroker-1' (did you mean worker-1?)" in stage.run(command, "wroker-1").error
    for hostile in ("", "..", "a,b=c", "../secrets", "\x1b[2J\n", "\udcff", "x" * 100_000):
        result = stage.run(command, hostile)
        assert "there is no node" in result.error
        assert len(result.err) < 500
    assert not stage.fences()


def test_on_a_terminal_only_yes_fences(stage):
    refused = run_on_terminal("node", "worker-1", stage.admin, typed="\n")
    assert "worker-1 is Ready, so it may be serving" in refused.out
    assert (refused.code, stage.fences()) == (1, [])
    assert run_on_terminal("node", "worker-1", stage.admin, typed="y\n").code == 0
    assert "[y/N]" not in run_on_terminal("cancel", "worker-1", "--yes", stage.admin).out
    assert [fence.spec.cancel for fence in stage.fences()] == [True]


def test_confirm_says_what_a_wrong_word_costs_and_wants_the_name_typed(stage):
    refused = run_on_terminal("confirm", "worker-1", stage.admin, typed="y\n")
    assert "destroys data" in refused.out
    assert (refused.code, stage.fences()) == (1, [])
    assert run_on_terminal("confirm", "worker-1", stage.admin, typed="worker-1\n").code == 0
    assert [fence.spec.confirmed_off for fence in stage.fences()] == [True]


@pytest.mark.parametrize("clock_behind", [0, 3600])
def test_confirm_refuses_while_the_kubelet_renews(stage, tmp_path, clock_behind):
    stage.heartbeat("worker-1", seconds=120, clock_behind=clock_behind)
    with started(tmp_path, "confirm", "worker-1", stage.admin) as (process, printed):

        def renew_until_it_ends():
            stage.heartbeat("worker-1", seconds=120, clock_behind=clock_behind)
            return process.poll() is not None

        wait_for(renew_until_it_ends, printed)
        assert process.returncode == 1
        assert "worker-1 is not off" in printed()
    assert not stage.fences()


def test_confirm_goes_ahead_once_the_kubelet_has_missed_a_heartbeat(stage):
    stage.fence("stuck", "worker-1", {"reason": "hung"}, phase="Fencing", commands=OFF_SENT)
    stage.heartbeat("worker-1", seconds=1)
    result = stage.run("confirm", "worker-1", "--reason", "pulled the plug")
    assert (result.code, "destroys data" in result.err) == (0, True)
    assert [(each.spec.confirmed_off, each.spec.reason) for each in stage.fences()] == [(True, "hung; pulled the plug")]


def test_confirm_reaches_a_fence_whose_node_is_gone_and_leaves_a_proof_alone(stage):
    stage.fence("a", "gone", phase="Fencing")
    stage.fence("b", "worker-1", phase="Released", proof=PROOF)
    assert stage.run("confirm", "gone").code == 0
    assert "needs no confirmation" in stage.run("confirm", "worker-1").out
    assert [fence.spec.confirmed_off for fence in stage.fences()] == [True, False]


def test_cancel_is_too_late_once_the_fence_has_acted(stage):
    stage.fence("f", "worker-1", phase="Fencing", commands=OFF_SENT)
    assert "too late" in stage.run("cancel", "worker-1").error
    assert not stage.fences()[0].spec.cancel


def test_cancel_notices_a_fence_that_acts_while_the_question_stands(stage, monkeypatch):
    stage.fence("f", "worker-1")
    monkeypatch.setattr("fencing.cli.output.ask", lambda *_, **__: stage.status(NodeFence, "f", commands=OFF_SENT))
    assert "too late" in stage.run("cancel", "worker-1").error
    assert not stage.fences()[0].spec.cancel


def test_cancel_tells_how_to_spare_a_node_that_is_only_triaged(stage):
    stage.node("worker-1", conditions=[condition("FencingTriaged")])
    assert "kubectl label node worker-1 nodefencing.io/exclude=true" in stage.run("cancel", "worker-1").error


def test_a_retirements_fence_is_neither_cancelled_nor_let_back(stage):
    stage.fence("f", "worker-1", {"source": "Retirement"})
    assert "fencing retire worker-1 --cancel" in stage.run("cancel", "worker-1").error
    stage.status(NodeFence, "f", phase="Released", proof=PROOF)
    assert "is retiring" in stage.run("rejoin", "worker-1").error


def test_rejoin_needs_a_fenced_node(stage):
    assert "is not fenced" in stage.run("rejoin", "worker-1").error
    stage.fence("f", "worker-1")
    assert "fencing cancel worker-1" in stage.run("rejoin", "worker-1").error
    stage.status(NodeFence, "f", phase="Released", proof=PROOF)
    assert stage.run("rejoin", "worker-1").code == 0
    assert stage.fences()[0].spec.rejoin


@pytest.mark.parametrize(("ending", "code"), [("Released", 0), ("Cancelled", 1), ("deleted", 1)])
def test_wait_shows_each_step_and_succeeds_only_on_a_release(stage, tmp_path, ending, code):
    with started(tmp_path, "node", "worker-1", "--wait", stage.admin) as (process, printed):
        (fence,) = wait_for(stage.fences, printed)
        step = {"name": "Admitted", "time": "2026-01-01T03:00:00Z", "message": "it is its turn"}
        stage.status(NodeFence, fence.name, steps=[step], message="bmc does not answer")
        wait_for(lambda: "bmc does not answer" in printed(), printed)
        assert process.poll() is None
        if ending == "deleted":
            stage.client.delete(fence)
        else:
            stage.status(NodeFence, fence.name, phase=ending)
        assert process.wait(60) == code
        assert printed().count("it is its turn") == 1


def test_a_wait_that_times_out_says_that_the_fence_goes_on(stage):
    stage.fence("f", "worker-1", message="bmc does not answer")
    assert "the fence f goes on. bmc does not answer." in stage.run("node", "worker-1", "--timeout", "200ms").error


def test_the_shipped_roles_are_enough_and_no_more(stage):
    stage.plane.apply(*manifests.access())
    stage.leader()
    stage.heartbeat("worker-1", age=100, seconds=1)
    viewer, operator = stage.as_holder_of(names.VIEWER), stage.as_holder_of(names.OPERATOR)
    stage.device("bmc", "worker-1")
    for words in (["status"], ["why", "worker-1"], ["history", "worker-1", "-o", "yaml"], ["check"]):
        assert run(*words, viewer)[::2] == (0, "")
    assert "Ask a cluster admin" in run("node", "worker-1", viewer).error
    assert "Ask a cluster admin" in run("uninstall", viewer).error
    for command in ("node", "confirm", "cancel"):
        assert run(command, "worker-1", "-o", "json", operator).code == 0
    stage.status(NodeFence, stage.fences()[0].name, phase="Released", proof=PROOF)
    assert run("rejoin", "worker-1", operator).code == 0
    user, report = f"system:serviceaccount:default:{names.OPERATOR}", run("history", "worker-1", viewer).out
    for signed in (f"asked for by {user}", f"{user} confirmed that", f"{user} withdrew it", f"{user} let the node"):
        assert signed in report
