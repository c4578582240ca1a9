"""history as an incident report, on records as the controller leaves them."""

from fencing.api.lifecycle import NodeLifecycle
from tests.support.cli import PROOF, Stage


def test_history_reports_on_the_fence_that_acted_and_lists_the_incidents(cluster):
    stage, when = Stage(cluster), PROOF["time"]
    stage.node("worker-1")
    stage.fence(
        "a-real",
        "worker-1",
        phase="Recovered",
        proof=PROOF,
        failures=[{"method": "Device", "time": when, "reason": "Unreachable", "message": "pdu did not answer."}],
        releasedPods={"count": 30, "names": ["default/db-0"]},
        evidence=[{"source": "bmc", "message": "Fan\u202e: failed"}],
        logsRead=[{"device": "bmc", "result": "Read", "message": "it is full"}, {"device": "pdu", "result": "NoLog"}],
    )
    stage.fence("b-duplicate", "worker-1", phase="Cancelled")
    report = stage.run("history", "worker-1").out
    for line in ("Unreachable: pdu did not answer.", "30 pods", "and 29 more", "bmc: it is full.", "pdu has no log"):
        assert line in report
    assert "at an unknown time  bmc: Fan\\u202e: failed" in report

    stage.node("worker-2")
    incidents = [
        {"node": "worker-2", "kind": "WouldFence", "time": "2026-01-01T01:00:00Z", "message": "a dry run"},
        {"node": "worker-1", "kind": "UnplannedReboot", "time": "2026-01-01T02:00:00Z", "message": "a new boot"},
    ]
    for each in incidents:
        stage.resource(NodeLifecycle, each["node"], {}, {"incidents": [{k: each[k] for k in each if k != "node"}]})
    assert stage.run("history", "-o", "json").json()["incidents"] == incidents
    assert stage.run("history", "worker-2", "-o", "json").json()["incidents"] == incidents[:1]
    assert stage.run("history").row("UnplannedReboot")[1] == "worker-1"
    own = stage.run("history", "worker-2").out
    assert "a dry run" in own and "a new boot" not in own
