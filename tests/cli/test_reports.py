"""status, why, check and history, on objects as the controller and the agents leave them."""

import re
import signal
import time

import pytest
import yaml

from fencing.api import keys, times
from fencing.api.device import FenceDevice
from fencing.api.fence import NodeFence
from fencing.api.lifecycle import NodeLifecycle
from fencing.api.maintenance import NodeMaintenance
from fencing.api.objects import Node
from fencing.api.policy import FencingPolicy
from tests.support.cli import OFF_SENT, PROOF, Stage, condition, run, started
from tests.support.wait import wait_for

TRIAGED = condition("FencingTriaged", reason="HeartbeatLate", message="It will be fenced after 2 m, through bmc")


@pytest.fixture
def stage(cluster):
    made = Stage(cluster)
    made.leader()
    made.node("worker-1")
    return made


def verdict(stage, name="worker-1"):
    result = stage.run("check", name, "-o", "json", "--timeout=0s")
    (node,) = result.json()["nodes"]
    assert result.code == (0 if node["fenceable"] else 1)
    return node


def test_check_says_how_each_node_is_fenced_and_fails_if_one_cannot_be(stage):
    stage.resource(FencingPolicy, "all", {})
    stage.device("bmc", "worker-1")
    stage.agent("worker-1")
    passed = stage.run("check")
    assert (passed.code, "Warnings" in passed.out) == (0, False)
    assert " ".join(passed.row("worker-1")) == "worker-1 yes bmc, then watchdog yes armed (hardware) 2"
    stage.node("worker-2")
    failed = stage.run("check")
    assert (failed.code, failed.row("worker-2")[1]) == (1, "no")
    assert "worker-2: No FenceDevice serves it" in failed.out
    assert stage.run("check", "worker-1").code == 0


def test_a_level_works_only_if_all_its_devices_do(stage):
    stage.device("pdu-a", "worker-1")
    stage.device("pdu-b", "worker-1", problem="it refused the login")
    assert "FenceDevice pdu-b is failing: it refused the login." in verdict(stage)["problems"]
    stage.device("bmc", "worker-1", level=2)
    node = verdict(stage)
    assert (node["how"], node["problems"]) == (["bmc"], [])
    assert "refused the login" in node["warnings"][0]


def test_a_device_counts_neither_unchecked_nor_edited_nor_distrusted(stage):
    stage.device("bmc", "worker-1", checked=False)
    assert not verdict(stage)["fenceable"]
    device = stage.device("bmc", "worker-1")
    assert verdict(stage)["fenceable"]
    stage.fence("void", "worker-1", phase="Cancelled", distrusted=[device.edition])
    assert verdict(stage)["devices"][0]["state"] == "distrusted"
    stage.device("bmc", "worker-1", checked=False, timeout="40s")
    assert verdict(stage)["devices"][0]["state"] == "unchecked"


def test_check_waits_for_the_first_check_of_a_new_device(stage, tmp_path):
    stage.device("bmc", "worker-1", checked=False)
    with started(tmp_path, "check", "--timeout=2m", stage.admin) as (process, printed):
        wait_for(lambda: "Waiting for the controller to check bmc" in printed(), printed)
        stage.device("bmc", "worker-1")
        assert process.wait(60) == 0


def test_a_shared_device_fails_only_for_the_nodes_that_it_names(stage):
    stage.node("worker-2")
    stage.node("worker-3")
    device = stage.device("bmc", None, checked=False, nodeSelector={})
    problem = {"node": "worker-2", "reason": "Unreachable", "message": "no answer"}
    checked = {"observedGeneration": 1, "problems": [problem], "conditions": [condition("Ready", "False")]}
    stage.status(type(device), "bmc", failing=1, seenOn=[device.hash_for(stage.node("worker-1"))], **checked)
    assert [verdict(stage, f"worker-{n}")["devices"][0]["state"] for n in (1, 2, 3)] == ["ok", "failing", "unchecked"]
    stage.status(type(device), "bmc", failing=200)
    assert not verdict(stage)["fenceable"]


@pytest.mark.parametrize(
    ("report", "fenceable", "said"),
    [
        ({"armed": False, "refusal": "the driver has nowayout"}, False, "the driver has nowayout"),
        ({"boot_id": "earlier"}, False, "another boot"),
        ({"watchdog_kind": "software"}, True, "panicked kernel"),
        ({"witnesses": ()}, True, "losing the API server alone resets it"),
    ],
)
def test_check_judges_the_watchdog(stage, report, fenceable, said):
    stage.agent("worker-1", **report)
    node = verdict(stage)
    assert node["fenceable"] == fenceable
    assert said in " ".join(node["warnings" if fenceable else "problems"])


def test_check_warns_of_what_is_too_low_for_real_use_and_still_passes(stage):
    stage.node("worker-1", labels={keys.CONTROL_PLANE_LABELS[0]: ""})
    stage.device("bmc", "worker-1", timeout="1s", identity="Unknown")
    assert "has not read On while worker-1 was alive" in " ".join(verdict(stage)["problems"])
    seen_on = [stage.client.get(FenceDevice, "bmc").hash_for(stage.client.get(Node, "worker-1"))]
    stage.client.patch(FenceDevice, "bmc", {"status": {"seenOn": seen_on}}, "status")
    stage.device("stale", "worker-9")
    triggers = dict.fromkeys(("heartbeatLate", "machineSilent", "plannedGrace"), "1s")
    triggers["conditions"] = [{"type": "Ready", "status": "False", "for": "1s"}]
    self_fence = {"isolationTimeout": "1s", "watchdogTimeout": "1s"}
    stage.resource(FencingPolicy, "lab", {"dryRun": True, "triggers": triggers, "selfFence": self_fence})
    result = stage.run("check")
    assert result.code == 0
    low = ["heartbeatLate", "Ready=False", "plannedGrace", *self_fence, "timeout"]
    assert re.findall(r"(\S+) is 1s, too low for real use", result.out) == low
    for warning in ("is a dry run", "there is no node worker-9", "no majority", "this machine and no other"):
        assert warning in result.out


def test_every_report_says_when_no_controller_runs(stage):
    stage.device("bmc", "worker-1")
    stage.leader(age=300)
    for words, code in ((["check"], 1), (["status"], 0), (["why", "worker-1"], 0)):
        result = stage.run(*words)
        assert (result.code, "No controller is running" in result.out) == (code, True)
        assert "No controller is running" in yaml.safe_load(stage.run(*words, "-o", "yaml").out)["problems"][0]


def test_a_controller_in_another_namespace_is_found(cluster):
    stage = Stage(cluster)
    stage.leader(namespace="elsewhere")
    assert "Leader: controller-1" in stage.run("status").out


def test_why_gives_the_silence_the_controllers_sentence_and_the_ways_out(stage):
    stage.resource(FencingPolicy, "all", {})
    stage.node("worker-1", conditions=[TRIAGED])
    stage.heartbeat("worker-1", age=7200)
    stage.agent("worker-1")
    stage.lease(keys.MAINTENANCE_LEASES, "worker-1", age=9999, holder="kubeadm-alice")
    lines = stage.run("why", "worker-1").out.splitlines()
    assert lines[0].startswith("worker-1 has been silent for 2 h")
    assert lines[1] == "It will be fenced after 2 m, through bmc."
    assert lines[2].startswith("kubeadm-alice holds the maintenance lease kube-node-maintenance/worker-1 until it")
    assert "To fence it now: fencing node worker-1" in lines
    assert "Watchdog:   armed (hardware). A fence by watchdog waits 52 s." in lines
    assert "Witnesses:  w-a, w-b" in lines


def test_why_says_that_a_storm_overrides_the_wait_and_needs_force(stage):
    stage.resource(FencingPolicy, "all", {}, {"holdingBack": True})
    stage.node("worker-1", conditions=[TRIAGED])
    node = stage.run("why", "worker-1", "-o", "json").json()["node"]
    assert "holding back in a storm" in node["sentences"][-1]
    assert node["waysOut"][0]["command"] == "fencing node worker-1 --force"


def test_a_wrong_clock_on_a_node_does_not_make_it_look_silent(stage):
    stage.resource(FencingPolicy, "all", {"triggers": {"heartbeatLate": "10m"}})
    stage.heartbeat("worker-1", clock_behind=7200)
    assert stage.run("status").row("worker-1")[1] == "Healthy"


def test_a_wrong_clock_on_the_admins_machine_makes_no_node_look_silent(stage, monkeypatch):
    stage.heartbeat("worker-1", age=-600)
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 7200)
    report = stage.run("why", "worker-1", "-o", "json").json()
    assert (report["node"]["state"], report["problems"]) == ("Healthy", [])


@pytest.mark.parametrize(
    ("status", "ways"),
    [
        ({"phase": "Pending"}, ["node worker-1 --force", "confirm worker-1", "cancel worker-1"]),
        ({"phase": "Fencing", "commands": OFF_SENT}, ["confirm worker-1"]),
        ({"phase": "Released", "proof": PROOF}, []),
        ({"phase": "Released", "proof": PROOF, "rejoin": "Manual"}, ["rejoin worker-1"]),
        ({"phase": "Released", "proof": PROOF, "conditions": [condition("LeftOff")]}, ["rejoin worker-1"]),
        ({"phase": "Released", "proof": PROOF | {"kind": "Confirmation"}, "conditions": [condition("LeftOff")]}, []),
    ],
)
def test_why_offers_only_what_would_work(stage, status, ways):
    stage.fence("f", "worker-1", message="It waits for something", **status)
    node = stage.run("why", "worker-1", "-o", "json").json()["node"]
    assert (node["state"], node["sentences"][-1]) == (status["phase"], "It waits for something.")
    assert [way["command"] for way in node["waysOut"]] == [f"fencing {way}" for way in ways]


@pytest.mark.parametrize(
    ("phase", "retire", "ways"), [("Maintenance", False, ["resume"]), ("Retiring", True, ["resume", "retire"])]
)
def test_why_and_status_tell_of_planned_work(stage, phase, retire, ways):
    node = stage.node("worker-1", ready="Unknown")
    stage.resource(NodeMaintenance, "rack-7", {"nodeSelector": {}, "stage": "Drain", "reason": "firmware"})
    owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
    status = {"phase": phase, "message": "Budget web holds pod web-0"}
    stage.resource(NodeLifecycle, node.name, {"retire": retire}, status, ownerReferences=[owner])
    said = stage.run("why", node.name, "-o", "json").json()["node"]
    assert said["sentences"][-2:] == ["NodeMaintenance rack-7 is at stage Drain: firmware.", f"{status['message']}."]
    assert [way["command"].split()[1] for way in said["waysOut"]] == ways
    shown = stage.run("status")
    assert (shown.row(node.name)[1], status["message"] in shown.out) == (phase, True)


def test_status_lists_every_node_and_explains_those_in_trouble(stage):
    stage.resource(FencingPolicy, "all", {}, {"nodes": 3, "unhealthy": 2, "holdingBack": True})
    stage.agent("worker-1")
    stage.node("worker-2", conditions=[TRIAGED])
    stage.node("worker-3", ready="False")
    stage.fence("f", "deleted", phase="Released", proof=PROOF)
    result = stage.run("status")
    assert " ".join(result.row("all")) == "all 3 2 holding back: a storm"
    assert " ".join(result.row("worker-1")) == "worker-1 Healthy all - armed (hardware) 2 -"
    assert [result.row(name)[1] for name in ("worker-2", "worker-3", "deleted")] == ["Triaged", "NotReady", "Released"]
    assert "It will be fenced after 2 m" in result.out
    report = yaml.safe_load(stage.run("status", "-o", "yaml").out)
    assert [node["state"] for node in report["nodes"]] == ["Released", "Healthy", "Triaged", "NotReady"]


def test_what_a_node_writes_cannot_reach_the_terminal(stage):
    stage.agent("worker-1", armed=False, refusal="\x1b]0;title\x07\nerror: forged")
    stage.node("worker-1", conditions=[condition("FencingTriaged", reason="\x1b[2J", message="\x9b2J\rfine")])
    for words in (["status"], ["why", "worker-1"], ["check"]):
        shown = stage.run(*words).out
        assert "\\x" in shown
        assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]|^error", shown, re.MULTILINE)


def test_watch_prints_a_node_when_it_changes_and_rides_out_an_outage(stage, tmp_path):
    proxy = stage.plane.proxy()
    kubeconfig = stage.plane.write_kubeconfig(server=proxy.url)
    with started(tmp_path, "status", "--watch", f"--kubeconfig={kubeconfig}") as (process, printed):

        def states():
            return re.findall(r"^worker-1 +([A-Z]\w+)", printed(), re.MULTILINE)

        wait_for(states, printed)
        stage.heartbeat("worker-1", age=-600)
        stage.node("worker-1", conditions=[TRIAGED])
        wait_for(lambda: "It will be fenced" in printed(), printed)
        proxy.refuse()
        wait_for(lambda: "Trying again" in printed(), printed)
        stage.fence("f", "worker-1", phase="Fencing")
        proxy.heal()
        wait_for(lambda: "Fencing" in states(), printed)
        assert [state for state in states() if state != "Pending"] == ["Healthy", "Triaged", "Fencing"]
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), "Traceback" in printed()) == (130, False)


def test_history_outlives_the_node_and_shows_any_timeline(stage):
    for name, proof in (("gone-a", "first proof"), ("gone-b", "second proof")):
        start = times.parse(stage.fence(name, "gone", {"reason": "hung"}).metadata.creation_timestamp)
        steps = [
            {"name": step, "time": times.micro_stamp(start + after), "message": message}
            for step, after, message in (("Requested", 0, ""), ("Fenced", 1.5, proof), ("Released", 1.75, ""))
        ]
        stage.status(NodeFence, name, phase="Recovered", proof=PROOF, steps=steps)
    assert stage.run("history").row("gone-a")[3:] == ["Admin", "Recovered", "PowerOff", "1.75", "s"]
    assert re.search(r"1\.50 s +Fenced +second proof", stage.run("history", "gone").out)
    assert "first proof" in stage.run("history", "gone-a").out
    items = stage.run("history", "gone", "-o", "json").json()["items"]
    assert [(item["kind"], item["metadata"]["name"]) for item in items] == [("NodeFence", f"gone-{x}") for x in "ab"]
    assert stage.run("history", "worker-1")[:2] == (0, "There is no fence on record for worker-1.\n")
    assert "fencing history gone-b" in stage.run("why", "gone").out


@pytest.mark.parametrize("words", [["status"], ["check"], ["history"], ["why", "a"], ["node", "a"], ["uninstall"]])
def test_a_cluster_that_cannot_be_used_gets_one_line(cluster, tmp_path, words):
    proxy = cluster.proxy()
    proxy.refuse()
    for kubeconfig, advice in (
        (tmp_path / "missing", "Set KUBECONFIG"),
        (cluster.write_kubeconfig(server=proxy.url), "Check --kubeconfig"),
        (cluster.write_kubeconfig(token="wrong"), "Log in again"),
    ):
        result = run(*words, "--kubeconfig", kubeconfig)
        assert (result.code, advice in result.error, result.err.count("\n")) == (1, True, 1)
