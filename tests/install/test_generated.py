"""daemonset/, the chart and the command all say what the code says."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fencing.cli.main import main
from fencing.install import generate, manifests
from fencing.install.settings import Settings
from fencing_simulator.lab import program

ROOT = Path(__file__).parents[2]
DAEMONSET, CHART = ROOT / "daemonset", ROOT / "daemonset/chart"
EVERY_VALUE = {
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
        "extraArgs": ["--flag", "it's: {{ text }}\n- still text"],
        "extraEnv": [{"name": "AWS_REGION", "value": "no"}],
        "serviceAccountAnnotations": {"example.com/role": "007"},
    },
    "agent": {"watchdog": "/dev/watchdog1", "nodeSelector": {"kubernetes.io/os": "linux", "metal": "yes"}},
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


def rendered(namespace, values):
    done = run("helm", "template", "x", CHART, "--include-crds", "-n", namespace, "-f-", stdin=json.dumps(values))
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


@pytest.mark.parametrize("values", [{}, EVERY_VALUE, {"agent": {"enabled": False}}], ids=["default", "all", "no-agent"])
def test_the_chart_holds_the_plain_manifests(values):
    chart, plain = rendered("123", values), by_name(manifests.objects("123", msgspec.convert(values, Settings)))
    assert {key: each for key, each in chart.items() if key[0] != "Namespace"} == {
        key: each for key, each in plain.items() if key[0] != "Namespace"
    }


def test_the_chart_can_add_the_alerts_and_the_dashboard():
    chart = rendered("n", {"monitoring": {"prometheusOperator": True, "dashboard": True, "labels": {"release": "p"}}})
    rule, board = chart["PrometheusRule", "n", "node-fencing"], chart["ConfigMap", "n", "node-fencing-dashboard"]
    assert rule["spec"] == yaml.safe_load((DAEMONSET / "monitoring/alerts.yaml").read_text())
    assert rule["metadata"]["labels"] == chart["PodMonitor", "n", "node-fencing"]["metadata"]["labels"]
    assert rule["metadata"]["labels"] == {"release": "p"}
    shipped = (DAEMONSET / "monitoring/dashboard.json").read_text()
    assert json.loads(board["data"]["node-fencing.json"]) == json.loads(shipped)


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
    assert homes == {None, "fence", "default", "kube-node-maintenance"}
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
