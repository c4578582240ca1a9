"""What holds for every command: help, wrong usage, colour, pipes and completion."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from fencing.cli.main import COMMANDS
from fencing_simulator.lab import program
from tests.support.cli import FENCING, Stage, run, run_on_terminal

PROGRAMS = Path(sys.executable).parent
SLOW = {"kubernetes", "urllib3", "requests", "aiohttp", "paramiko", "pyghmi", "redfish", "cryptography", "rattler"}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(command):
    result = run(command, "--help")
    assert result.code == 0
    assert f"fencing {command}" in result.out.partition("examples:")[2]
    assert run("help", command) == result


def test_no_help_loads_a_slow_library():
    script = "import sys; from fencing.cli import main; main.build_parser(main.COMMANDS); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "fencing.cli.demo" in loaded
    assert SLOW.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["stauts"], "did you mean status?"),
        (["--context", "prod", "status"], "go after the command"),
        (["node"], "required: NAME. See: fencing node --help"),
        (["node", "a", "--for"], "unrecognized argument: --for."),
        (["node", "a", "--password=hunter2"], "unrecognized argument: --password."),
        (["node", "a", "--timeout", "soon"], "is not a duration"),
        (["node", "a", "--reason", "x" * 1025], "1024 characters"),
        (["status", "-o", "xml"], "invalid choice"),
        (["status", "-n", "../x"], "is not the name of a namespace"),
    ],
)
def test_wrong_usage_is_one_line_and_exit_status_2(words, said):
    result = run(*words)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert said in result.error


def test_colour_is_only_for_a_terminal_that_wants_it():
    assert "\x1b[" in run_on_terminal("catalog").out
    assert "\x1b[" not in run_on_terminal("catalog", NO_COLOR="1").out
    assert "\x1b[" not in run_on_terminal("catalog", "-o", "json").out
    assert "\x1b[" not in run("catalog").out


@pytest.mark.parametrize("words", [["catalog"], ["completion", "bash"]])
def test_a_closed_pipe_ends_a_command_quietly(words):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*FENCING, *words], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*FENCING, "catalog"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "error: [Errno 28] No space left on device\n")


def test_as_a_kubectl_plugin_it_goes_by_that_name(monkeypatch):
    monkeypatch.setenv("PATH", f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}")

    done = subprocess.run([program("kubectl"), "fence", "node", "--help"], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("usage: kubectl fence node")


def test_bash_and_kubectl_complete_commands_flags_and_node_names(cluster, tmp_path):
    Stage(cluster).node("worker-1")
    script = """
        source <(fencing completion bash)
        function=$(complete -p fencing | sed -E 's/.*-F ([^ ]+).*/\\1/')
        for COMP_LINE in "$@"; do
            COMP_POINT=${#COMP_LINE} COMP_TYPE=9
            $function fencing
            echo ${COMPREPLY[@]}
        done
    """
    environment = {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}", "KUBECONFIG": str(cluster.kubeconfig)}
    environment["HOME"] = str(tmp_path)  # for kubectl's cache
    lines = ["fencing hist", "fencing node --fo", "fencing why wo"]
    done = subprocess.run(["bash", "-c", script, "-", *lines], capture_output=True, text=True, env=environment)
    assert done.stdout.split() == ["history", "--force", "worker-1"]

    for words, offered in ((["hist"], "history"), (["node", "--fo"], "--force"), (["why", ""], "worker-1")):
        argv = [program("kubectl"), "__complete", "fence", *words]
        assert subprocess.run(argv, capture_output=True, text=True, env=environment).stdout.split() == [offered, ":4"]
