"""The alerts fire when they should, and they, the dashboard and the runbooks name only what we export."""

import contextlib
import json
import re
import subprocess
import urllib.request
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from fencing.install.alerts import ALERTS
from fencing.install.dashboard import dashboard
from fencing_simulator.lab import Lab
from fencing_simulator.lab.processes import FENCING, Process, free_port
from tests.support.wait import wait_for

ROOT = Path(__file__).parents[2]
RUNBOOKS = (ROOT / "docs/runbooks.md").read_text()
# Every value stays text: promtool's 0x200 is no hexadecimal number.
CASES = yaml.load(Path(__file__).with_name("alert_cases.yaml").read_text(), yaml.BaseLoader)
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
PANEL_QUERIES = [target["expr"] for panel in dashboard()["panels"] for target in panel["targets"]]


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
def test_each_panel_is_valid_promql(tmp_path):
    rules = [
        {"record": f"panel_{number}", "expr": query.replace("$__rate_interval", "5m")}
        for number, query in enumerate(PANEL_QUERIES)
    ]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yaml")


def test_each_alert_has_a_runbook():
    assert re.findall(r"^### (Fencing\w+)$", RUNBOOKS, re.M) == [alert["alert"] for alert in ALERTS]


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
            leaders = wait_for(lambda: "fencing_nodes{" in (text := controller.metrics()) and text, "a leader")
            return leaders, wait_for(agents, agent.log)
        finally:
            agent.kill()


@pytest.mark.system
def test_the_metrics_follow_the_conventions_of_prometheus(exported):
    for text in exported:
        promtool("check", "metrics", stdin=text)


def test_no_metric_names_a_node(exported):
    assert not any("worker-1" in text for text in exported)


def test_alerts_panels_and_the_manual_name_what_we_export(exported):
    families = [each for text in exported for each in text_string_to_metric_families(text)]
    ours = {
        each.name + "_total" * (each.type == "counter"): each
        for each in families
        if each.name.startswith("fencing_") and not each.name.endswith("_created")
    }
    assert set(re.findall(r"^\| `(fencing_\w+)`", RUNBOOKS, re.M)) == ours.keys()

    for query in [alert["expr"] for alert in ALERTS] + PANEL_QUERIES:
        for name, label, values in re.findall(r'(fencing_\w+)(?:\{(\w+)[=!~]+"(.*?)"\})?', query):
            family = ours.get(name) or ours[re.sub("_(sum|count|bucket)$", "", name)]
            if label:
                assert set(values.split("|")) <= {sample.labels[label] for sample in family.samples}, query
            for by in re.findall(r"by \((.*?)\)", query):
                assert all(set(by.split(", ")) <= sample.labels.keys() for sample in family.samples), query
