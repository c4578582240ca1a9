"""The alerts fire when they should, and they, the dashboard and the runbooks name only what we export."""

import contextlib
import json
import re
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from fencing.controller import node_metrics
from fencing.controller.node_metrics import Finding, Findings
from fencing.install.alerts import ALERTS
from fencing.install.dashboard import dashboard
from fencing_simulator.lab import Lab
from fencing_simulator.lab.processes import FENCING, Process, free_port
from simulation.story import Story
from tests.support.manual import blocks
from tests.support.wait import wait_for

ROOT = Path(__file__).parents[2]
RUNBOOKS = (ROOT / "docs/runbooks.md").read_text()
# Every value stays text: promtool's 0x200 is no hexadecimal number.
CASES = yaml.load(Path(__file__).with_name("alert_cases.yaml").read_text(), yaml.BaseLoader)
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
QUERIES = [
    *(target["expr"] for panel in dashboard()["panels"] for target in panel["targets"]),
    *blocks("docs/reboots-and-drills.md", "promql")[0].text.splitlines(),
]


def promtool(*args, stdin=""):
    done = subprocess.run(["promtool", *args], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def promtool_tests(alert):
    """It fires at its minute, not one sooner, and never on the quiet series."""
    case = CASES[alert["alert"]]
    labels = case.get("labels", {})

    def filled(text):
        text = re.sub(r"\{\{ \$labels\.(\w+) \}\}", lambda found: labels[found[1]], text)
        return text.replace("{{ $value }}", str(case.get("value")))

    annotations = {name: filled(text) for name, text in alert["annotations"].items()}
    fired = [{"exp_labels": alert["labels"] | labels, "exp_annotations": annotations}]
    minute = int(case["minute"])
    for series, expected in ((case["firing"], {minute - 1: [], minute: fired}), (case["quiet"], {minute: [], 180: []})):
        yield {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "alert_rule_test": [
                {"alertname": alert["alert"], "eval_time": f"{at}m", "exp_alerts": alerts}
                for at, alerts in expected.items()
            ],
        }


@pytest.mark.system
def test_each_alert_fires_on_time_and_only_for_its_cause(tmp_path):
    tests = [test for alert in ALERTS for test in promtool_tests(alert)]
    rules = str(ROOT / "daemonset/monitoring/alerts.yaml")
    (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": [rules], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yaml")


@pytest.mark.system
def test_each_panel_and_example_is_valid_promql(tmp_path):
    rules = [
        {"record": f"panel_{number}", "expr": query.replace("$__rate_interval", "5m")}
        for number, query in enumerate(QUERIES)
    ]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yaml")


def test_the_dashboard_shows_each_gauge_by_which_an_alert_names_a_node():
    named = {name for alert in ALERTS for name in re.findall(r"fencing_node_\w+", alert["expr"])}
    panels = (ROOT / "daemonset/monitoring/dashboard.json").read_text()
    assert named and named <= set(re.findall(r"fencing_node_\w+", panels))


def test_each_alert_has_a_runbook():
    assert re.findall(r"^### (Fencing\w+)$", RUNBOOKS, re.M) == [alert["alert"] for alert in ALERTS]


def settled(text):
    lines = {
        'fencing_nodes{policy="default"} 1.0',
        'fencing_devices{state="ready"} 1.0',
        "fencing_unfenceable_nodes 0.0",
    }
    return lines <= set(text.splitlines())


@pytest.fixture(scope="module")
def exported(installed, tmp_path_factory):
    """What a real leader and a real agent serve."""
    with Lab(installed) as lab:
        lab.add_machine("worker-1")
        lab.add_policy()
        controller, port, directory = lab.start_controller(), free_port(), tmp_path_factory.mktemp("agent")
        flags = [f"--kubeconfig={lab.plane.kubeconfig}", f"--state-dir={directory}", f"--watchdog={directory}/none"]
        flags += ["--node-name=worker-1", f"--listen=127.0.0.1:{free_port()}", f"--metrics-address=127.0.0.1:{port}"]
        agent = Process([*FENCING, "agent", *flags], directory / "agent.log")

        def agents():
            with contextlib.suppress(OSError), DIRECT.open(f"http://127.0.0.1:{port}/metrics") as reply:
                return reply.read().decode()

        try:
            # Until its device has passed a first check, the node cannot be fenced, and a gauge says so.
            leaders = wait_for(lambda: settled(text := controller.metrics()) and text, "a leader to check the device")
            return leaders, wait_for(agents, agent.log)
        finally:
            agent.kill()


@pytest.mark.system
def test_the_metrics_follow_the_conventions_of_prometheus(exported):
    for text in exported:
        promtool("check", "metrics", stdin=text)


def test_the_controller_has_no_series_for_a_healthy_node(exported):
    leaders, agents = exported
    assert "worker-1" not in leaders
    assert [line for line in agents.splitlines() if "worker-1" in line] == ['fencing_agent_info{node="worker-1"} 1.0']


def in_trouble(nodes):
    """The gauges that name nodes, for a simulated cluster that has every trouble on that many nodes."""
    now, names = time.time(), [f"n{number:03}" for number in range(nodes)]
    found = Findings(Story().the_leader.engine.ctx, now)
    for field, kinds in {
        "in_phase": ("Pending", "Fencing", "Fenced", "Released"),
        "fenced": ("Policy", "Drill", "Retirement"),
        "held": ("Storm", "Maintenance", "Quorum"),
        "left_off": ("FoundOff",),
        "stuck": ("NotBack", "Failed"),
    }.items():
        setattr(found, field, [Finding(name, kind, age) for age, name in enumerate(names) for kind in kinds] * 2)
    found.failing = [Finding(name, f"{name}-bmc") for name in names]
    found.void = found.unfenceable = found.draining = found.retiring = [Finding(name) for name in names]
    return {family.name: family for family in node_metrics.gauges(found)}


def test_the_series_that_name_a_node_are_bounded_and_keep_the_worst():
    few, many = in_trouble(node_metrics.NODES_NAMED), in_trouble(500)
    assert {name: len(each.samples) for name, each in many.items()} == {n: len(e.samples) for n, e in few.items()}
    pending = [each for each in many["fencing_node_phase_seconds"].samples if each.labels["phase"] == "Pending"]
    assert [each.labels["node"] for each in pending] == [f"n{number}" for number in range(499, 479, -1)]


def test_a_node_is_named_while_it_is_in_trouble_and_for_a_day_after_its_fence():
    def named(later=0):
        ctx = story.the_leader.engine.ctx
        families = node_metrics.gauges(Findings(ctx, ctx.wall + later))
        return {family.name: [list(x.labels.values()) for x in family.samples] for family in families if family.samples}

    story = Story()
    assert not named()
    story.devices["n2-bmc"].fail("dead")
    story.machines["n2"].hang()
    story.run(400)
    assert named() == {
        "fencing_node_phase_seconds": [["n2", "Fencing"]],
        "fencing_node_device_failing": [["n2", "n2-bmc"]],
        "fencing_node_unfenceable": [["n2"]],
    }
    story.devices["n2-bmc"].fail("")
    story.recover()
    story.the_leader.crash()
    story.restart_controllers()
    story.run(400)
    assert named() == {"fencing_node_fenced_timestamp_seconds": [["n2", "Policy"]]}
    assert not named(later=86400)


def test_alerts_panels_and_the_manual_name_what_we_export(exported):
    families = [each for text in exported for each in text_string_to_metric_families(text)]
    ours = {
        each.name + "_total" * (each.type == "counter"): each
        for each in families
        if each.name.startswith("fencing_") and not each.name.endswith("_created")
    }
    assert set(re.findall(r"^\| `(fencing_\w+)`", RUNBOOKS, re.M)) == ours.keys()
    troubled = in_trouble(1)
    assert troubled.keys() <= ours.keys()
    ours |= troubled

    for query in [alert["expr"] for alert in ALERTS] + QUERIES:
        for part in query.split(" or "):
            for name, label, values in re.findall(r'(fencing_\w+)(?:\{(\w+)[=!~]+"(.*?)"\})?', part):
                family = ours.get(name) or ours[re.sub("_(sum|count|bucket)$", "", name)]
                if label:
                    assert set(values.split("|")) <= {sample.labels[label] for sample in family.samples}, query
                for by in re.findall(r"by \((.*?)\)", part):
                    assert all(set(by.split(", ")) <= sample.labels.keys() for sample in family.samples), query
