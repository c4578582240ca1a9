"""daemonset/, the chart and the command all say what the code says."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fencing import __version__
from fencing.cli.main import main
from fencing.install import generate, manifests
from fencing.install.settings import Settings
from fencing_simulator.lab import program

ROOT = Path(__file__).parents[2]
DAEMONSET, CHART = ROOT / "daemonset", ROOT / "daemonset/chart"
POD_VALUES = {
    "podAnnotations": {"k8s.v1.cni.cncf.io/networks": "bmc", "prometheus.io/scrape": "false"},
    "podLabels": {"team": "007", "app.kubernetes.io/name": "another"},
    "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}},
    "priorityClassName": "infra",
    "extraArgs": ["--flag", "it's: {{ text }}\n- still text"],
    "extraEnv": [{"name": "AWS_REGION", "value": "no"}],
    "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
}
EVERY_VALUE = {
    "openshift": True,
    "networkPolicy": {"enabled": True},
    "extraObjects": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ca"}, "data": {"a": "{{ on }}"}}],
    "image": "registry.example.com:5000/fencing@sha256:" + "0" * 64,
    "imagePullPolicy": "Always",
    "imagePullSecrets": [{"name": "registry"}],
    "logFormat": "json",
    "dryRunPolicy": False,
    "controller": {
        "replicas": 3,
        "resources": {"requests": {"cpu": "1", "memory": "1Gi"}},
        "nodeSelector": {"kubernetes.io/os": "linux", "trusted": "true"},
        "extraTolerations": [{"key": "infra", "operator": "Exists"}],
        "hostNetwork": True,
        **POD_VALUES,
        "serviceAccountAnnotations": {"example.com/role": "007"},
    },
    "agent": {
        "watchdog": "/dev/watchdog1",
        "nodeSelector": {"kubernetes.io/os": "linux", "metal": "yes"},
        **POD_VALUES,
    },
}


def run(name, *args, stdin=""):
    return subprocess.run([program(name), *args], input=stdin, capture_output=True, text=True)


def by_name(objects):
    """The objects, without the fields that are empty, which the API server drops too."""

    def pruned(value):
        if isinstance(value, dict):
            return {key: pruned(each) for key, each in value.items() if each not in (None, {})}
        return [pruned(each) for each in value] if isinstance(value, list | tuple) else value

    return {(o["kind"], o["metadata"].get("namespace"), o["metadata"]["name"]): pruned(o) for o in objects if o}


def rendered(namespace, values, chart=CHART):
    done = run("helm", "template", "x", chart, "--include-crds", "-n", namespace, "-f-", stdin=json.dumps(values))
    assert done.returncode == 0, done.stderr
    return by_name(yaml.load_all(done.stdout, yaml.CSafeLoader))


def test_daemonset_holds_exactly_what_the_code_generates():
    found = {str(path.relative_to(DAEMONSET)): path.read_text() for path in DAEMONSET.rglob("*") if path.is_file()}
    expected = generate.files()
    stale = sorted(name for name in found.keys() | expected.keys() if found.get(name) != expected.get(name))
    assert not stale, "run `make generate`"


def test_the_kustomization_holds_the_plain_manifests():
    built = run("kubectl", "kustomize", DAEMONSET).stdout
    assert by_name(yaml.load_all(built, yaml.CSafeLoader)) == by_name(manifests.objects())


@pytest.mark.parametrize(
    "values",
    [{}, EVERY_VALUE, {"agent": {"enabled": False}, "openshift": True}, {"openshift": True}],
    ids=["default", "all", "no-agent", "openshift"],
)
def test_the_chart_holds_the_plain_manifests(values):
    chart, plain = rendered("123", values), by_name(manifests.objects("123", msgspec.convert(values, Settings)))
    assert {key: each for key, each in chart.items() if key[0] != "Namespace"} == {
        key: each for key, each in plain.items() if key[0] != "Namespace"
    }


@pytest.mark.parametrize(("kind", "component"), [("Deployment", "controller"), ("DaemonSet", "agent")])
def test_each_pod_takes_the_usual_values_and_keeps_what_it_needs(kind, component):
    workload = rendered("n", EVERY_VALUE)[kind, "n", f"node-fencing-{component}"]["spec"]
    metadata, pod = workload["template"]["metadata"], workload["template"]["spec"]
    (container,) = pod["containers"]
    assert metadata["labels"] == {"team": "007", **workload["selector"]["matchLabels"]}
    assert metadata["annotations"].items() > POD_VALUES["podAnnotations"].items()
    assert (pod["priorityClassName"], pod["hostNetwork"]) == ("infra", True)
    assert pod["affinity"]["nodeAffinity"] == POD_VALUES["affinity"]["nodeAffinity"]
    assert ("podAntiAffinity" in pod["affinity"]) == (component == "controller")
    lists = {"Args": container["args"], "Env": container["env"], "VolumeMounts": container["volumeMounts"]}
    for name, found in (lists | {"Volumes": pod["volumes"]}).items():
        extra = POD_VALUES[f"extra{name}"]
        assert len(found) > len(extra) and found[-len(extra) :] == extra


def test_the_values_of_release_1_alone_give_the_same_objects():
    """`helm upgrade --reuse-values` has no others. A null takes a value away."""
    added = dict.fromkeys(POD_VALUES.keys() - {"extraArgs", "extraEnv"})
    missing = dict.fromkeys(("enabled", "openshift", "networkPolicy", "extraObjects"))
    missing |= {"controller": {**added, "hostNetwork": None}, "agent": dict.fromkeys(POD_VALUES)}
    assert rendered("n", missing) == rendered("n", {})


def test_the_chart_can_be_a_subchart_that_its_parent_switches_off(tmp_path):
    shutil.copytree(CHART, tmp_path / "charts/node-fencing")
    ours = {"name": "node-fencing", "version": __version__, "alias": "fencing", "condition": "fencing.enabled"}
    parent = {"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [ours]}
    (tmp_path / "Chart.yaml").write_text(json.dumps(parent))
    values = {"enabled": True, "logFormat": "json", "monitoring": {"dashboard": True}}
    assert rendered("n", {"global": {"a": "b"}, "fencing": values}, tmp_path) == rendered("n", values)
    assert rendered("n", {"fencing": {"enabled": False}}, tmp_path) == {}
    assert {kind for kind, *_ in rendered("n", EVERY_VALUE | {"enabled": False})} == {"CustomResourceDefinition"}


def test_the_chart_can_add_the_alerts_and_the_dashboard():
    chart = rendered("n", {"monitoring": {"prometheusOperator": True, "dashboard": True, "labels": {"release": "p"}}})
    rule, board = chart["PrometheusRule", "n", "node-fencing"], chart["ConfigMap", "n", "node-fencing-dashboard"]
    assert rule["spec"] == yaml.safe_load((DAEMONSET / "monitoring/alerts.yaml").read_text())
    assert rule["metadata"]["labels"] == chart["PodMonitor", "n", "node-fencing"]["metadata"]["labels"]
    assert rule["metadata"]["labels"] == {"release": "p"}
    shipped = (DAEMONSET / "monitoring/dashboard.json").read_text()
    assert json.loads(board["data"]["node-fencing.json"]) == json.loads(shipped)


def test_each_alert_links_to_its_section_of_the_runbooks_wherever_they_are():
    base = "https://wiki.example.com/fencing?page=runbooks&v=1"
    chart = rendered("n", {"monitoring": {"prometheusOperator": True, "runbookUrl": base}})
    rules = chart["PrometheusRule", "n", "node-fencing"]["spec"]["groups"][0]["rules"]
    assert [rule["annotations"]["runbook_url"] for rule in rules] == [f"{base}#{x['alert'].lower()}" for x in rules]


def test_the_chart_passes_lint():
    done = run("helm", "lint", "--strict", CHART)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("setting", ["imgae=x", "controller.replicas=0", "agent.enabled=maybe", "image=two words"])
def test_the_chart_refuses_a_bad_value(setting):
    done = run("helm", "template", "x", CHART, "--set", setting)
    assert done.returncode and setting.partition("=")[0].rpartition(".")[2] in done.stderr


def test_the_command_prints_the_manifests_for_a_namespace_and_an_image(capsys):
    assert main(["manifests", "-n", "fence", "--image", "registry.example.com/f:1"]) == 0
    printed = list(yaml.load_all(capsys.readouterr().out, yaml.CSafeLoader))
    assert by_name(printed) == by_name(manifests.objects("fence", Settings(image="registry.example.com/f:1")))
    homes = {part.get("namespace") for each in printed for part in (each["metadata"], *each.get("subjects", ()))}
    assert homes == {None, "fence", "default", "kube-node-maintenance", "kube-system"}
    assert [each["spec"]["dryRun"] for each in printed if each["kind"] == "FencingPolicy"] == [True]


def test_the_command_prints_the_crds_alone(capsys):
    assert main(["manifests", "--crds", "-o", "json"]) == 0
    assert {each["kind"] for each in json.loads(capsys.readouterr().out)["items"]} == {"CustomResourceDefinition"}


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--namespace", "Not_A_Name"),
        ("--namespace", "a\n"),
        ("--namespace", "kube-system"),
        ("--image", ""),
        ("--image", "a\nkind: Secret"),
        ("--image", "https://registry.example.com/f"),
        ("--image-pull-secret", "a b"),
    ],
)
def test_the_command_refuses_a_bad_flag_in_one_line(capsys, flag, value):
    with pytest.raises(SystemExit, match="2"):
        sys.exit(main(["manifests", flag, value]))
    out, err = capsys.readouterr()
    assert not out and flag in err and err.count("\n") == 1


def test_every_dependency_of_the_image_is_pinned_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [line for name in ("", "-cloud") for line in (ROOT / f"requirements{name}.txt").read_text().splitlines()]
    pins = dict(line.partition(" ")[0].split("==") for line in lines if line[:1].isalnum())
    clouds = [need for cloud in ("aws", "gce", "azure") for need in project["optional-dependencies"][cloud]]
    for need in map(Requirement, project["dependencies"] + clouds):
        assert pins.get(canonicalize_name(need.name), "0") in need.specifier, f"{need}: run `make requirements`"
