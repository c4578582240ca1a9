"""`fencing pause` and its selectors against a real API server, and what the reports say of pauses and lost triggers."""

import time

import pytest

from fencing.api.objects import Node
from fencing.api.pause import FencingPause
from fencing.api.policy import FencingPolicy
from fencing.cli import selectors
from fencing.errors import FencingError
from tests.support.cli import Stage, run, run_on_terminal


@pytest.fixture
def stage(cluster):
    made = Stage(cluster)
    made.leader()
    made.resource(FencingPolicy, "all", {})
    for name, labels in {"a": {"rack": "7"}, "b": {"rack": "8", "x.io/gpu": ""}, "c": {}}.items():
        made.node(name, labels=labels)
    return made


def test_a_pause_is_stored_shown_and_ended_by_its_selector(stage):
    assert "did not agree" in run_on_terminal("pause", "--for", "1h", stage.admin, typed="n\n").out
    assert "no node has these labels" in stage.run("pause", "--for", "1h", "-l", "rack=9").error
    assert not stage.client.list(FencingPause)

    assert stage.run("pause", "--for", "1h", "-l", "rack=7", "--reason", "switch").code == 0
    [pause] = stage.client.list(FencingPause)
    assert abs(pause.ends - time.time() - 3600) < 120
    stage.resource(FencingPause, "over", {"until": "2020-01-01T00:00:00Z"})
    status = stage.run("status", "-o", "json").json()
    assert [(each["name"], each["nodes"], each["disarmed"]) for each in status["pauses"]] == [(pause.name, 1, False)]
    assert [node["reason"] for node in status["nodes"]] == ["Paused", "", ""]
    assert f"FencingPause {pause.name} (switch)" in stage.run("why", "a").out
    assert [node["automatic"] for node in stage.run("check", "-o", "json").json()["nodes"]] == [False, True, True]

    assert "stopped waiting" in stage.run("pause", "--for", "1h", "-l", "rack=8", "--timeout", "200ms").error
    assert "no pause has this selector" in stage.run("pause", "--end", "-l", "rack=9").error
    assert stage.run("pause", "--end", "-l", "rack=7", "-o", "json").json()["ended"] == [pause.name]
    assert stage.run("pause", "--end").out.count("deleted") == 2
    assert stage.run("pause", "--end").out == "Fencing is not paused.\n"


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["--for", "soon"],
        ["--for", "0s"],
        ["--for", "999999999h"],
        ["--for", "1h", "--end"],
        ["--end", "--reason", "done"],
        *(["--for", "1h", "-l", text] for text in ("", " ", "a=1,", "a in (1", "a=b=c", "a>1", "ä=1", "a," * 40 + "a")),
    ],
)
def test_wrong_usage_is_one_line(words):
    result = run("pause", *words)
    assert result.code == 2 and result.error


def test_a_selector_means_what_it_means_to_the_api_server(stage):
    nodes = stage.client.list(Node)
    for text in (
        "rack=7",
        "rack == 7",
        "rack!=7",
        "rack",
        "!rack",
        "rack in (7, 8),!x.io/gpu",
        "rack notin (7),rack",
        "x.io/gpu=",
        "rack=7,rack=8",
    ):
        ours = [node.name for node in nodes if selectors.parse(text).matches(node.metadata.labels)]
        assert ours == [node.name for node in stage.client.list(Node, labels=text)], text


def test_the_api_server_refuses_a_pause_with_no_end_that_we_can_read(stage):
    for spec in ({}, {"until": "tomorrow"}, {"until": "2030-02-30T00:00:00Z"}, {"until": "2030-01-01T00:00:00"}):
        with pytest.raises(FencingError, match="until"):
            stage.resource(FencingPause, "bad", spec)


def test_check_warns_of_a_policy_that_has_lost_its_triggers_on_ready(stage):
    assert "default triggers" not in stage.run("check").out
    stage.resource(
        FencingPolicy, "npd", {"triggers": {"conditions": [{"type": "Deadlock", "status": "True", "for": "1m"}]}}
    )
    said = stage.run("check")
    assert 'add {type: Ready, status: "Unknown", for: 2m} and {type: Ready, status: "False"' in said.out + said.err
