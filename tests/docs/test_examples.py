"""Every example in the manual is put to the program that would read it.

Commands meet the real parsers of fencing, kubectl, helm and make, and objects a real API server. Of other programs'
commands only the shell syntax and the paths are checked. A block marked `tested: FILE` is run by that test.
"""

import contextlib
import csv
import functools
import io
import itertools
import json
import os
import re
import subprocess
import tomllib

import pytest
import yaml

from fencing.cli import main
from fencing_simulator.bmc import rack
from fencing_simulator.lab import program
from tests.support.manual import PAGES, ROOT, Block, blocks, prose
from tools.parsers import arguments, subcommands

CHART = ROOT / "daemonset" / "chart"
SHELL, SHOWN = ("sh", "console"), ("text", "mermaid")
PARSERS = {"json": json.loads, "toml": tomllib.loads, "csv": lambda text: list(csv.reader(text.splitlines()))}
SOURCE = re.compile(r"(benchmarks|daemonset|docs|drivers|fencing|machine_tests|simulator|tests|tools|\.ci)/[\w./-]*")
PEERS_KINDS = {"baremetalhosts", "fenceagentsremediationtemplates"}
TAKE_A_KIND = ("annotate", "delete", "describe", "edit", "explain", "get", "label", "patch", "wait")


@functools.cache
def complaint(*argv, stdin=""):
    """What a program says if it fails. It has no cluster."""
    environment = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "KUBECONFIG": os.devnull}
    done = subprocess.run(argv, input=stdin, capture_output=True, text=True, cwd=ROOT, env=environment)
    return (done.stderr.strip() or f"exit status {done.returncode}") if done.returncode else ""


def check_fencing(words):
    said = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(said), contextlib.suppress(SystemExit):
        main.parse(words)
    return said.getvalue()


def check_command(words, kinds):
    name, *arguments = words
    name = os.path.basename(name)
    if missing := [word for word in words if SOURCE.fullmatch(word) and not (ROOT / word).exists()]:
        return f"there is no {missing[0]}"
    if name in ("fencing", "kubectl-fence"):
        return check_fencing(arguments)
    if words[:2] == ["kubectl", "fence"]:
        return check_fencing(words[2:])
    if name == "make":
        return complaint("make", "--dry-run", *arguments)
    if name not in ("kubectl", "helm"):
        return ""
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if refusal := complaint(program(name), *own, "--help"):
        return refusal
    if name == "helm":
        values = [f"--set={value}" for flag, value in itertools.pairwise(own) if flag == "--set"]
        return complaint(program("helm"), "template", CHART, "-n", "node-fencing", *values) if values else ""
    named = own[1].split(",") if own[0] in TAKE_A_KIND and not own[1].startswith("-") else []
    unknown = {re.split(r"[./]", each)[0].lower() for each in named} - kinds - PEERS_KINDS
    return f"there is no kind {unknown}" if unknown else ""


def check_objects(text, plane):
    documents = [each for each in yaml.safe_load_all(text) if each is not None]
    if not all(isinstance(each, dict) and {"apiVersion", "kind"} <= each.keys() for each in documents):
        return "it is no Kubernetes object, so mark it with <!-- yaml: helm, rack or policy --> or <!-- tested: -->"
    for name in {each.get("metadata", {}).get("namespace") for each in documents} - {None}:
        plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    flags = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
    return plane.kubectl("create", *flags, "-f-", stdin=text, check=False).stderr


def check_yaml(block, plane, scratch):
    match block.mark:
        case "yaml: helm":
            return complaint(program("helm"), "template", CHART, "-n", "node-fencing", "-f-", stdin=block.text)
        case "yaml: rack":
            (scratch / "rack.yaml").write_text(block.text)
            return "" if rack.read(str(scratch / "rack.yaml"), {}) else "it has no machine"
        case "yaml: policy":
            head = {"apiVersion": "nodefencing.io/v1", "kind": "FencingPolicy", "metadata": {"name": "example"}}
            return check_objects(json.dumps({**head, "spec": yaml.safe_load(block.text)}), plane)
    return check_objects(block.text, plane)


@pytest.fixture(scope="module")
def faults(shared_control_plane, tmp_path_factory):
    """A function that says what is wrong with a block."""
    plane, scratch = shared_control_plane, tmp_path_factory.mktemp("examples")
    listed = plane.kubectl("api-resources", "--no-headers").stdout
    kinds = {"all", "fencing", *re.split(r"[\s,]+", listed.lower())}

    def find(block):
        if tested := re.fullmatch(r"tested: (.*)", block.mark):
            page, test = block.where.partition(":")[0], ROOT / tested[1]
            if not (test.is_file() and page in test.read_text()):
                yield f"{tested[1]} does not read {page}"
        if block.language in SHELL:
            yield complaint("bash", "-n", stdin=block.script)
            yield "" if block.commands else "it has no command"
            yield from (check_command(words, kinds) for words in block.commands)
            yield from (check_objects(text, plane) for text in block.manifests)
        elif block.language in PARSERS:
            PARSERS[block.language](block.text)
        elif block.language == "yaml" and not tested:
            yield check_yaml(block, plane, scratch)
        elif not tested and block.language not in SHOWN:
            yield f"no test runs this {block.language or 'unnamed'} block: name its language, or mark it as tested"

    yield lambda block: [f"{block.where}: {fault}" for fault in find(block) if fault]
    plane.reset()


@pytest.mark.parametrize("page", PAGES)
def test_examples_are_accepted(page, faults):
    found = [fault for block in blocks(page) for fault in faults(block)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("language", "text", "mark", "said"),
    [
        ("sh", "true && X=1 fencing node worker-1 --froce > log\n", "", "--froce"),
        ("console", "$ kubectl fence stauts\nNODE\n", "", "stauts"),
        ("sh", "kubectl get nodes --wacth\n", "", "--wacth"),
        ("sh", "kubectl get nodefenecs\n", "", "nodefenecs"),
        ("sh", "helm install a daemonset/chart --set imgae=x\n", "", "imgae"),
        ("sh", "kubectl apply -k daemonset/missing\n", "", "daemonset/missing"),
        ("sh", "make tset\n", "", "tset"),
        ("sh", "echo 'open\n", "", "bash"),
        ("sh", "kubectl apply -f - <<'END'\napiVersion: v1\nkind: Nod\nmetadata: {name: a}\nEND\n", "", "Nod"),
        ("yaml", "dryRun: true\n", "", "no Kubernetes object"),
        ("yaml", "dryrun: true\n", "yaml: policy", "spec.dryrun"),
        ("yaml", "imgae: x\n", "yaml: helm", "imgae"),
        ("python", "pass\n", "", "no test runs"),
        ("python", "pass\n", "tested: tests/conftest.py", "does not read"),
    ],
)
def test_a_wrong_example_is_noticed(language, text, mark, said, faults):
    assert said in " ".join(faults(Block("docs/example.md:1", language, text, mark)))


def flags_of(parser):
    own = {"-h", "--help", *(flag for action in arguments(parser) for flag in action.option_strings)}
    return own.union(*map(flags_of, subcommands(parser).values()))


@pytest.mark.parametrize("page", PAGES)
def test_what_the_prose_names_exists(page):
    commands = subcommands(main.build_parser(main.COMMANDS))
    unknown = []
    for span in re.findall(r"`([^`]+)`", prose(page)):
        if found := re.match(r"(?:fencing|kubectl fence)\s+([a-z]+)([^|]*)", span):
            flags = set(re.findall(r"(?<=\s)--?[a-zA-Z][-\w]*", found[2].partition(" -- ")[0]))
            wrong = found[1] != "help" and (found[1] not in commands or flags - flags_of(commands[found[1]]))
        elif re.fullmatch(r"make( [-a-z]+)+", span):
            wrong = complaint("make", "--dry-run", *span.split()[1:])
        else:
            wrong = SOURCE.fullmatch(span) and not (ROOT / span).exists()
        unknown += [span] if wrong else []
    assert not unknown
